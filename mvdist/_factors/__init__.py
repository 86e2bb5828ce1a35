"""Factored matrices, as laws hold them."""
