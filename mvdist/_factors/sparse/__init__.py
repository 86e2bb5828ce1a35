"""Sparse precisions, with their constraints."""
