"""Records of the copulas."""
