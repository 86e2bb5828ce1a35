"""Copulas, and joint laws made of them."""
