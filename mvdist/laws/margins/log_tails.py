"""The logs of a margin's tail probabilities from its density, for where its own `cdf` and `sf` round off.

The `side` is -1 for the lower tail and 1 for the upper. A result that has not converged is NaN.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._core.checks import Array

_SUMMED_ATOMS = 1024  # enough for any tail that falls by 4% an atom
_DIED_OUT = 40.0  # the log of a sum over its last term, from which the rest is below rounding
# An integral counts if it errs by less than this share, and by less than ``1 - cdf`` does. One of a
# density that SciPy takes from differences does not.
_ROUGHEST, _PLAIN_ERROR = 1e-3, 2.0**-53


def by_summing(logpmf: Callable[[Array], Array], firsts: Array, side: int) -> Array:
    """Add up the masses of the integers from each of `firsts` outward."""
    from scipy.special import logsumexp

    firsts, which = np.unique(firsts, return_inverse=True)
    masses = logpmf(firsts[:, None] + side * np.arange(_SUMMED_ATOMS))
    logs = logsumexp(masses, axis=1)
    return np.where(masses[:, -1] <= logs - _DIED_OUT, logs, np.nan)[which]


def by_integrating(
    logpdf: Callable[[Array], Array], starts: Array, median: float, end: float, side: int
) -> Array:
    """Integrate the density from each start to the support's end, by the tanh-sinh rule."""
    from scipy.integrate import tanhsinh

    # In this unit a heavy tail falls over about 1, and the rule finds a faster fall by itself.
    unit = np.minimum(abs(starts - median), abs(end - starts))
    found = tanhsinh(
        # The rule cannot add a log of -inf, where the margin's own density underflows.
        lambda t, start, unit: np.fmax(logpdf(start + side * unit * t), -1e300),
        0.0,
        np.where(unit > 0, abs(end - starts) / unit, 1.0),
        args=(starts, unit),
        log=True,
        rtol=math.log(1e-12),
        minlevel=4,
        maxlevel=6,  # a smooth density has converged by then, and a rough one never does
    )
    logs, errors = found.integral.real + np.log(unit), found.error.real + np.log(unit)
    is_sure = errors < np.minimum(logs + math.log(_ROUGHEST), math.log(_PLAIN_ERROR))
    return np.where(unit > 0, np.where(is_sure, logs, np.nan), -np.inf)
