"""The margins of a `Joint`: their quantiles, tails and moments. Nothing here knows a copula's class."""
