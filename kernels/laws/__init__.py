"""Each law as a record, with its `prepare`, `fill` and `log_density`."""
