"""The small chance that any of hundreds of components leaves its side.

This is the estimator of Owen, Maximov and Chertkov (2019), "Importance sampling the union of rare
events with an application to power systems analysis". A point is drawn given that one side is passed,
chosen by its chance, and is weighed by the inverse of the number passed. Here the components are
common factors plus independent noise, and the noise is integrated out, which makes the weights smooth.
"""

import math

import numpy as np

from .._core.checks import Array
from ..kernels.boxes.lattice import SHIFTS
from ..kernels.boxes.standard import SIDE, WIDTH, Boxes
from ..kernels.maths.elementary import TINY
from ..kernels.maths.student import NORMAL_DF
from .integration import SAFETY, Tolerance, shortfall

_FIRST_POINTS = 256  # under each scrambling
_MOST_VALUES = 1e9  # of components, at some 50 ns each
_VALUES_AT_ONCE = 1 << 19
_LEAST_NOISE = 1e-12  # a variance that keeps a singular law's steps finite
_LEADING = 4  # uniforms before the factors': for the side, its value, the radius and its own noise


def _as_factors(corr: Array, loadings: Array) -> Array:
    """Without common factors, the least eigenvalue is the noise, and the principal axes are the rest."""
    if loadings.shape[1]:
        return loadings
    values, vectors = np.linalg.eigh(corr)
    return (vectors * np.sqrt((values - max(values[0], 0)).clip(0)))[:, ::-1]


def _weights(u: Array, limits: Array, outside: Array, loadings: Array, df: float) -> Array:
    """Return the chance that any side is passed, over the expected number, given each point's factors."""
    from scipy.special import gammaincinv, ndtr, ndtri, stdtrit

    noise = np.sqrt((1 - np.vecdot(loadings, loadings)).clip(_LEAST_NOISE))
    chances = outside.ravel()
    passed = np.searchsorted(chances.cumsum(), u[:, 0] * chances.cumsum()[-1])
    (component, is_above), tails = np.divmod(passed, 2), (u[:, 1] * chances[passed]).clip(TINY)
    if df >= NORMAL_DF:
        value, radius = ndtri(tails), np.ones(len(u))
    else:  # a t is a normal over a radius, whose square has a gamma law given the t
        t = -abs(stdtrit(df, tails)) * np.where(tails < 0.5, 1, -1)
        radius = np.sqrt(2 * gammaincinv((df + 1) / 2, u[:, 2])) / np.hypot(math.sqrt(df), t)
        value = t * radius
    z, own = ndtri(u[:, _LEADING - 1 :]), loadings[component]
    gap = np.where(is_above, -value, value) - np.vecdot(own, z[:, 1:]) - noise[component] * z[:, 0]
    means, each = (z[:, 1:] + own * gap[:, None]) @ loadings.T, 0.0
    for side, sign in enumerate((1, -1)):
        if outside[:, side].any():
            each = each + ndtr(sign * (limits[:, side] * radius[:, None] - means) / noise)
    count = np.sum(each, axis=1)
    return np.where(count > TINY, -np.expm1(np.log1p(-np.minimum(each, 1)).sum(axis=1)) / count, 1)


@np.errstate(all="ignore")
def probability(box: Boxes, outside: Array, loadings: Array, tolerance: Tolerance) -> float:
    """Estimate the chance outside one box, from that below and above each side. Loadings may be empty."""
    from scipy.stats import qmc

    limits, loadings = (
        box.sides.reshape(-1, SIDE)[:, :WIDTH],
        _as_factors(box.corr[box.which[0]], loadings),
    )
    axes, dim, bound = _LEADING + loadings.shape[1], len(limits), outside.sum()
    sequences = [qmc.Sobol(axes, rng=shift) for shift in range(SHIFTS)]
    sums, done, points = np.zeros(SHIFTS), 0, _FIRST_POINTS
    while True:
        step = min(points - done, 1 << (_VALUES_AT_ONCE // dim).bit_length() - 1)
        for shift, sequence in enumerate(sequences):
            for _ in range(done, points, step):
                u = sequence.random(step) + 2.0**-31  # the middles of Sobol's cells
                sums[shift] += _weights(u, limits, outside, loadings, box.df[0]).sum()
        estimates = bound * sums / points
        mean = float(estimates.mean())
        error = SAFETY * mean * float((estimates / mean).std(ddof=1)) / math.sqrt(SHIFTS)
        if (excess := error / min(tolerance.atol, tolerance.rtol * mean)) <= 1:
            return mean
        if SHIFTS * points * dim * max(excess, 2) > _MOST_VALUES:
            raise ValueError(shortfall(0, mean, error, "rtol", True))
        done, points = points, 2 * points
