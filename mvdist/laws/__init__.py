"""The laws. Import them from `mvdist`."""
