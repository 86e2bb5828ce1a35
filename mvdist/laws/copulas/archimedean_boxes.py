"""The chance of a box under an Archimedean copula, given some components, however narrow or far out.

It is a sum over the box's corners with alternating signs. The difference along the narrowest side is
taken between minus logs of conditional chances, which do not cancel. Where the others still do, the
first side is integrated over instead.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..._core.checks import Array
from ...kernels.boxes.plane import gauss_rule
from .. import folding
from ..folding import BOTTOM

_CANCELLED = 1e-7  # of the largest term; a smaller sum has fewer than nine digits left
_NODES, _WEIGHTS = gauss_rule(16)

# Each takes rows of known components. The first also takes a corner; see `ArchimedeanOrthant`.
Surprises = Callable[[Array, Array], Array]
LogDensity = Callable[[Array], Array]


def _by_corners(surprises: Surprises, known: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Return the logs of the chances, and each chance's share of its largest term."""
    order = np.argsort(-np.where(low == BOTTOM, 2, folding.width(low, high)), kind="stable")
    low, high = (np.take_along_axis(limits, order, 1) for limits in (low, high))
    bounded = max(1, (low != BOTTOM).sum(axis=1).max(initial=0))  # which now come last
    terms, signs = [], []
    for lowered in itertools.product((False, True), repeat=bounded - 1):
        corner = high.copy()
        corner[:, -bounded:-1] = np.where(lowered, low[:, -bounded:-1], high[:, -bounded:-1])
        at_high, corner[:, -1] = surprises(known, corner), low[:, -1]
        share = -np.expm1(np.minimum(at_high[:, -1] - surprises(known, corner)[:, -1], 0))
        terms.append(np.fmax(np.log(share) - at_high.sum(axis=1), -np.inf))
        signs.append((-1) ** sum(lowered))
    largest = np.max(terms, axis=0)
    share = np.where(largest > -np.inf, (signs @ np.exp(terms - largest)).clip(0), 1)
    return largest + np.log(share), share


@np.errstate(all="ignore")
def log_chance(
    surprises: Surprises, log_density: LogDensity, known: Array, low: Array, high: Array
) -> Array:
    """Return the log-probability of each row's box, given its known components. All are folded."""
    from scipy.special import logsumexp

    logs, shares = _by_corners(surprises, known, low, high)
    if len(rows := np.flatnonzero((shares < _CANCELLED) & (low[:, 0] != BOTTOM))):
        known, low, high = (np.repeat(each[rows], len(_NODES), 0) for each in (known, low, high))
        nodes = folding.between(low[:, 0], high[:, 0], np.tile(_NODES, len(rows)))
        more = np.c_[known, nodes]
        terms = log_chance(surprises, log_density, more, low[:, 1:], high[:, 1:])
        terms += (
            log_density(more) - log_density(known) + np.log(folding.width(low[:, 0], high[:, 0]))
        )
        logs[rows] = logsumexp(
            np.fmax(terms, -np.inf).reshape(len(rows), -1) + np.log(_WEIGHTS), axis=1
        )
    return logs
