"""Sparse precisions: orders, factors and solves."""
