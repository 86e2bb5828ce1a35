"""Tables of a margin's quantiles, checked against its `ppf`; see `kernels.laws.copulas.quantiles`.

Whatever fails the check, such as a kink, a gap or noise, is left to the `ppf` itself.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..._core.checks import Array, IndexArray
from ...kernels.laws.copulas.quantiles import EDGE, OCTAVES, POLYNOMIALS, SORTED, STEPS, TERMS
from .data import Atoms
from .margin import Margin

# Near Chebyshev's points, and such that 1 less any p that they give is a float. So the `ppf` is
# asked about the very u that a piece stands for.
_NODES = np.array([0, 6, 22, 42, 58, 64]) / 64
# These are as arbitrary as draws are. Round ones would hide a `ppf`'s rounding, and its round steps.
_CHECKS = np.array([0.2031419, 0.5027183, 0.7957721])
_FROM_RISES = np.linalg.inv(_NODES[1:, None] ** np.arange(1, TERMS)).T
_ERROR = 2e-11  # at the checks, so that it stays below 1e-10 between them
_WHOLE_BELOW = 2.0**52  # smaller values that are all whole are counts, and no curve may join them
_PIECES = (16, 64, 256, 1024)  # of an octave, in turn
_TOLERABLE = 2e-4  # of all draws: what an octave may leave to the `ppf`, and so not be cut finer
_RAREST = 1e-6  # the least probability of a value that repays its checks
_MOST_REPEATS = 16  # of a value, on average; a step and its guide take more room than that
_MARGIN = 1e-8  # at each end of a step, for rounding in its probabilities


class Quantile(NamedTuple):
    kind: int
    cells: int  # equal parts of u
    table: Array


def table_of(margin: Margin) -> Quantile:
    with np.errstate(all="ignore"):
        if margin.atoms is None:
            return _polynomials(margin.quantiles)
        return (margin.is_data and _sorted(margin.atoms)) or _steps(margin)


def _fitted(
    ppf: Callable[[Array], Array], octaves: IndexArray, count: int, floor: float | None
) -> tuple[Array, float]:
    """Coefficients for the pieces of these octaves, or NaN; and the size below which errors are absolute."""
    above, depth = np.divmod(octaves[:, None, None], OCTAVES)
    starts = np.arange(count, 2 * count + 1)[:, None]
    tails = np.ldexp((starts + np.r_[_NODES[:-1], _CHECKS]) / count, -2 - depth).clip(max=0.5)
    u = np.where(above, 1 - tails, tails)
    x = ppf(u.ravel()).reshape(tails.shape)
    if floor is None:  # only a quantile that changes sign has one
        spread = x[OCTAVES, 0, 0] - x[0, 0, 0]
        floor = 0.1 * max(0, np.nanmin([spread, -x[OCTAVES - 1, 0, 0], x[-1, 0, 0]]))
    nodes = np.concatenate((x[:, :-1, : TERMS - 1], x[:, 1:, :1]), axis=2)
    pieces = np.concatenate(
        (nodes[..., :1], (nodes[..., 1:] - nodes[..., :1]) @ _FROM_RISES), axis=2
    )
    # Above the median, u has rounded the checks' tails.
    asked = (np.ldexp(np.minimum(u, 1 - u), 2 + depth) * count - starts)[:, :-1, TERMS - 1 :]
    fitted = polyval(asked, np.moveaxis(pieces, 2, 0)[..., None], tensor=False)
    errors = abs(fitted - x[:, :-1, TERMS - 1 :]).max(axis=2)
    passed = errors <= _ERROR * np.maximum(abs(nodes).min(axis=2), floor)
    passed &= ~((x[:, :-1] % 1 == 0) & (abs(x[:, :-1]) < _WHOLE_BELOW)).all(axis=2)
    # Where most of an octave's pieces fail, the others may have passed by luck.
    passed &= passed.mean(axis=1, keepdims=True) >= 0.5
    is_flat = (errors == 0) & (nodes[..., 0] == nodes[..., -1])
    pieces[~(passed | is_flat)] = np.nan
    return pieces, floor


def _polynomials(ppf: Callable[[Array], Array]) -> Quantile:
    octaves, floor = np.arange(2 * OCTAVES), None
    found: dict[int, Array] = {}
    for count in _PIECES:
        pieces, floor = _fitted(ppf, octaves, count, floor)
        found.update(zip(octaves.tolist(), pieces, strict=True))
        failed = np.isnan(pieces[..., 0]).mean(axis=1)
        is_noise = (failed > 0.5) & (count >= _PIECES[2])
        octaves = octaves[(np.ldexp(failed, -2 - octaves % OCTAVES) > _TOLERABLE) & ~is_noise]
        if not len(octaves):
            break
    counts = np.array([len(found[octave]) for octave in range(2 * OCTAVES)]).reshape(2, OCTAVES)
    directory = np.zeros((2, OCTAVES + 1, 2))
    directory[..., 1] = directory.size  # a piece of NaNs follows it
    directory[:, :-1, 0] = counts * 2.0 ** np.arange(2, OCTAVES + 2)
    directory[:, :-1, 1] += TERMS * (1 + counts.cumsum().reshape(2, -1) - 2 * counts)
    parts = (directory, np.full(TERMS, np.nan), *(found[octave] for octave in range(2 * OCTAVES)))
    return Quantile(POLYNOMIALS, 0, np.concatenate(parts, axis=None))


def _sorted(atoms: Atoms) -> Quantile | None:
    """Unless the shares are not counts, or ties make steps the smaller table."""
    ends = atoms.below * np.round(1 / atoms.masses.min())
    if ends[-1] > _MOST_REPEATS * len(ends) or abs(ends - ends.round()).max() > 0.1 * EDGE:
        return None
    values = np.repeat(atoms.values, np.diff(ends.round().astype(np.int64), prepend=0))
    return Quantile(SORTED, len(values), np.append(values, np.nan))


def _steps(margin: Margin) -> Quantile:
    """A `ppf` never falls, so one that is right at both ends of a step is right between them."""
    values, masses, last = cast(Atoms, margin.atoms)
    first = np.zeros(len(values))
    if not margin.is_data:
        common, ppf = masses > _RAREST, margin.quantiles
        values = values[common]
        first = (last - masses)[common] + _MARGIN
        last = last[common] - _MARGIN
        values = np.where(
            (ppf(np.r_[first, last]).reshape(2, -1) == values).all(axis=0), values, np.nan
        )
    cells = 1 << int(np.clip(32 * len(values), 1024, max(1 << 15, len(values)))).bit_length() - 1
    guide = cells + 1 + 3 * np.searchsorted(last, np.arange(cells + 1) / cells)
    steps = np.c_[last, first, values], [np.inf, 0, np.nan]
    return Quantile(STEPS, cells, np.concatenate((guide, *steps), axis=None))
