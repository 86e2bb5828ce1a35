"""Users' data: with missing values, and as the law that draws them."""

from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.checks import Array


class Atoms(NamedTuple):
    """A discrete law's values. A long tail's are cut off."""

    values: Array
    masses: Array
    below: Array  # the distribution function


class Data:
    """The law that draws given values, each with its share."""

    def __init__(self, name: str, data: Any) -> None:
        data = data.cdf if hasattr(getattr(data, "cdf", None), "quantiles") else data
        if hasattr(data, "quantiles"):  # from scipy.stats.ecdf
            values = checks.floats(name, data.quantiles)
            below = checks.floats(name, data.probabilities)
            if abs(below[-1] - 1) > 1e-9:
                raise ValueError(
                    f"{name} must be a distribution function that ends at 1, not {below[-1]}"
                )
        else:
            given = with_nans(name, data)
            if given.ndim != 1 or np.isnan(given).all():
                raise ValueError(
                    f"{name} must be a vector with some values, but has shape {given.shape}"
                )
            values, counts = np.unique(given[given == given], return_counts=True)
            below = counts.cumsum() / counts.sum()
        checks.require(np.isfinite(values), f"the values of {name}", "be finite", values)
        masses = np.diff(below / below[-1], prepend=0)
        self.atoms = Atoms(values[masses > 0], masses[masses > 0], below[masses > 0] / below[-1])

    def ppf(self, u: Array) -> Array:
        return self.atoms.values[np.searchsorted(self.atoms.below, u)]

    def cdf(self, x: Array, side: Any = "right") -> Array:
        below = np.r_[0, self.atoms.below][np.searchsorted(self.atoms.values, x, side)]
        return np.where(x == x, below, np.nan)

    def logpmf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(x) - self.cdf(x, "left"))

    def mean(self) -> float:
        return float(self.atoms.masses @ self.atoms.values)

    def var(self) -> float:
        return float(self.atoms.masses @ (self.atoms.values - self.mean()) ** 2)


def with_nans(name: str, data: Any) -> Array:
    """As floats, with NaN for each missing value."""
    if hasattr(data, "iloc"):  # its nullable columns have a missing value of their own
        if any(dtype.kind in "mM" for dtype in (data.dtypes if data.ndim > 1 else [data.dtype])):
            raise TypeError(f"{name} must hold real numbers, not dates or durations")
        try:
            return data.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from None
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    return np.asarray(checks.numbers(name, data), np.float64)
