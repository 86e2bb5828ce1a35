"""Where to evaluate a law for a picture. Ranges come from quantiles of draws, which every law has."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import Array
from .._core.law import Continuous, Discrete, Law
from ..laws.copulas.copula import Copula
from ..laws.elliptical import MultivariateT
from ..laws.gmrf import GMRF
from ..laws.location_scale import Elliptical

_PILOT_DRAWS = 20_000
_CELL_DRAWS = 500_000  # for a few percent of noise in the colour of a typical dot
_MOST_VALUES = 2 * 10**8  # drawn for one histogram of a large law
_TAIL = 3e-4  # the probability left out on each side
_WIDEST = 4.0  # interquartile ranges each side of the median; tails that reach further are heavy
_MOST_CUT = 0.04  # from a heavy tail: all that a Cauchy law has beyond that reach
_GRID, _BINS, _STEPS = 141, 60, 45
_TERMS = 2000  # from each end of a bin: enough for five digits of its mass
_RIDGE = 0.95  # the correlation from which a square grid would miss the shape


def is_copula(law: Law) -> bool:
    return isinstance(law, Copula)


def _reach(values: Array) -> tuple[float, float, bool]:
    """The ends of the range to show, and whether heavy tails were cut short."""
    low, first, middle, third, high = np.quantile(
        values, [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL], method="nearest"
    )
    widest = _WIDEST * (third - first) or math.inf
    left, right = np.quantile(values, [_MOST_CUT, 1 - _MOST_CUT], method="nearest")
    return (
        max(low, min(left, middle - widest)),
        min(high, max(right, middle + widest)),
        bool(max(high - middle, middle - low) > widest),
    )


class Plane(NamedTuple):
    x: Array
    y: Array
    density: Array
    heavy: bool
    floor: float  # 97% of draws have a higher density


def plane(law: Continuous) -> Plane:
    draws = law.sample(_PILOT_DRAWS, rng=0)
    floor = float(np.quantile(law.pdf(draws), 0.03, method="nearest"))
    if is_copula(law):  # its density may have poles on the edge
        x, y = np.meshgrid(*[np.linspace(0.02, 0.98, _GRID)] * 2)
        return Plane(x, y, law.pdf(np.stack([x, y], axis=-1)), True, floor)
    *x_ends, x_heavy = _reach(draws[:, 0])
    *y_ends, y_heavy = _reach(draws[:, 1])
    low, width = np.array([x_ends[0], y_ends[0]]), np.diff([x_ends, y_ends])[:, 0]
    if not width.all():
        raise ValueError("the law must vary in both components; draw the other with plot.marginal")
    unit = (draws - low) / width
    unit = unit[((unit >= 0) & (unit <= 1)).all(axis=1)]
    across, up = np.meshgrid(*[np.linspace(0, 1, _GRID)] * 2)
    if abs(np.corrcoef(unit.T)[0, 1]) > _RIDGE:  # shear the grid along the ridge
        slope = np.polyfit(unit[:, 0], unit[:, 1], 1)[0]
        below, above, _ = _reach(unit[:, 1] - slope * unit[:, 0])
        up = slope * across + below + (above - below) * up
    points = low + width * np.stack([across, up], axis=-1)
    return Plane(points[..., 0], points[..., 1], law.pdf(points), x_heavy or y_heavy, floor)


def component_draws(law: Law, k: int, size: int, rng: Any) -> Array:
    chunks = law.chunks(
        min(size, max(100, _MOST_VALUES // law.dim)), max(16, 10**6 // law.dim), rng=rng
    )
    return np.concatenate([draws[:, k].copy() for draws in chunks])


def bins(values: Array, whole: bool) -> tuple[Array, Array]:
    """A histogram's edges, and the points at which to draw its curve."""
    low, high, _ = _reach(values)
    if whole:
        width = math.ceil((high - low + 1) / _BINS)
        starts = low + width * np.arange((high - low) // width + 2)
        return starts - 0.5, starts[:-1] + (width - 1) / 2
    if low == high:
        raise ValueError(f"the component must vary, but is always {low}")
    return np.linspace(low, high, _BINS + 1), np.linspace(low, high, 5 * _BINS)


def mean_probabilities(law: Law, k: int, edges: Array) -> Array:
    """The exact mass of each bin of whole numbers, over its width.

    A wide bin is summed by the trapezoid rule, on a grid that has every number near its two ends.
    """
    width = round(edges[1] - edges[0])
    near = np.unique(np.rint(np.geomspace(1, width, _TERMS))) - 1
    offsets = np.union1d(near, width - 1 - near)
    weights = np.diff(offsets, prepend=-1) / 2 + np.diff(offsets, append=width) / 2
    values = np.ceil(edges[:-1, None]) + offsets
    return law._margin_density(k, values.ravel()).reshape(values.shape) @ weights / width


def level_set(law: Elliptical, probability: float) -> Array:
    """Points on the ellipse that holds `probability` of a law of two components."""
    matrix = law.shape if isinstance(law, MultivariateT) else law.cov
    scales, angles = np.sqrt(matrix.diagonal()), np.linspace(0, 2 * np.pi, 241)
    lag = math.acos(np.clip(matrix[0, 1] / (scales.prod() or 1), -1, 1))
    radius = math.sqrt(2 * law._half_square_radius(math.log1p(-probability)))
    return law.loc + radius * scales * np.cos(np.c_[angles, angles - lag])


def triangle(law: Law) -> tuple[Array, Array, list[str]]:
    """A lattice on the simplex, or on a smaller triangle that holds the mass.

    Returns its barycentric weights, its points, and the largest value of each component.
    """
    draws, whole = law.sample(_PILOT_DRAWS, rng=0), isinstance(law, Discrete)
    total, floors = draws[0].sum() if whole else 1.0, draws.min(axis=0)
    if (whole and total <= _STEPS) or floors.sum() < total / 2 or floors.sum() == total:
        floors = 0 * floors
    side = total - floors.sum()
    steps = min(side, _STEPS) if whole else 3 * _STEPS
    lattice = np.array(
        [(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)]
    )
    shares = lattice / steps if steps else np.full((1, 3), 1 / 3)
    if whole:
        points = floors + np.diff(np.rint(side * shares.cumsum(axis=1)), prepend=0)
        return shares, points, [f"{value:,}" for value in floors + side]
    digits = 3 - math.floor(math.log10(side))
    points = floors + side * (0.997 * shares + 0.001)  # just off the edge, where a pole may be
    return shares, points, [f"{value:.{digits}g}" for value in floors + side]


def cell_masses(law: Discrete, points: Array) -> Array:
    """The probability of each point of a `triangle`; or if it skips counts, of all that lie nearest."""
    if points[:, 0].max() - points[:, 0].min() <= _STEPS:
        return law.pmf(points)
    from scipy.spatial import KDTree

    nearest = KDTree(points).query(law.sample(_CELL_DRAWS, rng=0))[1]
    return np.bincount(nearest, minlength=len(points)) / _CELL_DRAWS


def lattice_shape(law: Law) -> tuple[int, int]:
    """The lattice that a field's precision shows; for any other law, a square one."""
    nodes, side = law.dim, math.isqrt(law.dim)
    if not isinstance(law, GMRF):
        if side * side != nodes:
            raise ValueError(
                f"{nodes} components form no evident lattice; pass shape, or draw one with plot.marginal"
            )
        return side, side
    precision = law.precision
    for columns in [*precision[[0]].indices[2:].tolist(), nodes]:
        # The first link may be a queen's diagonal on a torus, or a second neighbour.
        for width in (columns + 1, columns):
            if _is_lattice(precision, width):
                return nodes // width, width
    raise ValueError(
        f"the field's {nodes} nodes form no lattice; pass shape if they lie on one, "
        "or draw a map with geopandas: frame.plot(column=law.sample())"
    )


def _is_lattice(precision: Any, columns: int) -> bool:
    """Whether all cells that share a side are linked, and none that are more than two apart on a torus."""
    nodes = precision.shape[0]
    if nodes % columns or not precision.diagonal(columns).all():
        return False
    along = np.append(precision.diagonal(1) != 0, True).reshape(-1, columns)[:, :-1]
    first, second = (np.array(np.divmod(ends, columns)).T for ends in precision.nonzero())
    gaps = abs(first - second)
    return bool(along.all() and np.minimum(gaps, (nodes // columns, columns) - gaps).max() <= 2)
