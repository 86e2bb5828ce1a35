"""Factored matrices."""
