"""Elementary and special functions on vectors."""
