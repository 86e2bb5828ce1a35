"""Where to evaluate a law for a picture. Ranges come from quantiles of draws, which every law has."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import Array
from .._core.law import Continuous, Discrete, Law
from ..laws.copulas.copula import Copula

_PILOT_DRAWS = 20_000
_MOST_VALUES = 2 * 10**8  # drawn for one histogram of a large law
_TAIL = 3e-4  # the probability left out on each side
_WIDEST = 4.0  # interquartile ranges each side of the median; tails that reach further are heavy
_GRID, _BINS, _STEPS = 141, 60, 45
_RIDGE = 0.95  # the correlation from which a square grid would miss the shape


def is_copula(law: Law) -> bool:
    return isinstance(law, Copula)


def _reach(values: Array) -> tuple[float, float, bool]:
    """The ends of the range to show, and whether heavy tails were cut short."""
    low, first, middle, third, high = np.quantile(
        values, [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL], method="nearest"
    )
    widest = _WIDEST * (third - first) or math.inf
    return (
        max(low, middle - widest),
        min(high, middle + widest),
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


def bins(values: Array) -> tuple[Array, Array, bool]:
    """A histogram's edges, the points at which to draw its curve, and whether these are whole."""
    low, high, _ = _reach(values)
    if (values == np.floor(values)).all() and abs(values).max() <= 2**53:
        width = math.ceil((high - low + 1) / _BINS)
        starts = low + width * np.arange((high - low) // width + 2)
        return starts - 0.5, starts[:-1] + width // 2, True
    if low == high:
        raise ValueError(f"the component must vary, but is always {low}")
    return np.linspace(low, high, _BINS + 1), np.linspace(low, high, 5 * _BINS), False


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


def lattice_shape(nodes: int, precision: Any) -> tuple[int, int]:
    """The lattice whose rook neighbours are all linked in `precision`, or else a square one."""

    def fits(columns: int) -> Any:
        along = np.append(precision.diagonal(1) != 0, True)
        return (
            nodes % columns == 0
            and precision.diagonal(columns).all()
            and along.reshape(-1, columns)[:, :-1].all()
        )

    for columns in () if precision is None else [*precision[[0]].indices[2:].tolist(), nodes]:
        if fits(columns):
            columns += columns < nodes and fits(
                columns + 1
            )  # the first may be a queen's diagonal on a torus
            return nodes // columns, int(columns)
    side = math.isqrt(nodes)
    if side * side != nodes:
        raise ValueError(
            f"{nodes} components form no evident lattice; pass shape, or draw one with plot.marginal"
        )
    return side, side
