"""Random words, and the univariate draws made of them."""
