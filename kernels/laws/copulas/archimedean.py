"""Draws from the Clayton, Gumbel and Frank copulas.

In general u[k] = psi(E[k] / V), for exponentials E and a frailty V whose Laplace transform is the
generator psi (Marshall and Olkin 1988; Hofert 2008 lists the frailties). Two dimensions invert the
conditional distribution instead, where it has a closed form: that is faster, and allows a negative
theta. At strong dependence exp(A) would overflow, so the part of A beyond `HUGE_LOG` is carried
past the log that undoes it.
"""

from typing import NamedTuple

from ...blocks import Block, store_rows, take
from ...compiler.arena import new_scratch
from ...compiler.functions import implements, inline, subroutine
from ...compiler.hints import Floats, OutRows, Tile
from ...compiler.memory import part
from ...compiler.vectors import as_words, floats, floor, fma, maximum, minimum
from ...maths.elementary import exp_moderate, exp_pair, expm1, log, log1p, log_near, sin_pi
from ...run import fill
from ...variates.bits import FIRST, Stream, take_random, uniform
from ...variates.gamma import gamma_row, log_power_base
from ...variates.normal import take_normals
from .cube import HUGE_LOG, inside

# How far inside the edge of its support a draw of the negative Clayton stays, so that rounding
# cannot carry it out. That is a few rounding errors itself.
_EDGE_MARGIN = 2.0**-49


class Independent(NamedTuple):
    theta: float


class ClaytonPair(NamedTuple):
    theta: float  # >= -1


class Clayton(NamedTuple):
    theta: float  # > 0


class Gumbel(NamedTuple):
    theta: float  # > 1


class FrankPair(NamedTuple):
    theta: float  # any but 0


class Frank(NamedTuple):
    theta: float  # > 0


@inline
def _uniform(bits: Tile, k: int, s: int) -> Floats:
    return uniform(as_words(bits[k, s]))


@inline
def _to_log_uniforms(bits: Tile) -> Tile:
    for i in range(bits.size):
        bits[i] = log(uniform(as_words(bits[i])))
    return bits


@inline
def _split_huge(power: Floats) -> tuple[Floats, Floats]:
    return minimum(power, HUGE_LOG), maximum(power - HUGE_LOG, 0.0)


@inline
def log_one_minus_exp(a: Floats) -> Floats:
    """log(1 - exp(-a)), for a >= TINY."""
    value, excess = exp_pair(-a)
    return log_near(-excess, -value)


@implements(fill)
def _fill_independent(law: Independent, stream: Stream, block: Block, out: OutRows) -> None:
    u = take_random(stream, block, FIRST, out.shape[1])
    for i in range(u.size):
        u[i] = uniform(as_words(u[i]))
    store_rows(u, block, out)


@inline
def _exponentiate(scale: float, u: Tile) -> None:
    """u = exp(scale u). As a loop of its own, its iterations overlap better."""
    for i in range(u.size):
        u[i] = inside(exp_moderate(u[i] * scale))


@implements(fill)
def _fill_clayton_pair(law: ClaytonPair, stream: Stream, block: Block, out: OutRows) -> None:
    theta, u, work = law.theta, take_random(stream, block, FIRST, 2), take(block, 1)
    # Short loops let the CPU overlap their iterations.
    for s in range(u.strips):
        u[1, s] = expm1(log(_uniform(u, 1, s)) * (-theta / (1.0 + theta)))
    for s in range(u.strips):
        first = u[0, s] = _uniform(u, 0, s)
        power, work[s] = _split_huge(-theta * log(first))
        scale = exp_moderate(power)
        u[1, s] = maximum(u[1, s] * scale, minimum(_EDGE_MARGIN - scale, 0.0))
    for s in range(u.strips):
        u[1, s] = log1p(u[1, s]) + work[s]
    _exponentiate(-1.0 / theta, part(u, 1, 1))
    store_rows(u, block, out)


@implements(fill)
def _fill_clayton(law: Clayton, stream: Stream, block: Block, out: OutRows) -> None:
    """The frailty is a gamma."""
    theta, dim, shape = law.theta, out.shape[1], new_scratch(block.arena, 1)
    z, shape[0] = take_normals(block, stream, 1, dim + 1), 1.0 / theta
    u = _to_log_uniforms(part(z, 2, dim))
    gammas = gamma_row(stream, block, shape, z, 0)
    for s in range(u.strips):
        power, beyond = _split_huge(
            -theta * log_power_base(stream, s) if shape[0] < 1.0 else floats(0.0)
        )
        scale = -exp_moderate(power) / gammas[s]
        for k in range(dim):
            u[k, s] = log1p(u[k, s] * scale) + beyond
    _exponentiate(-1.0 / theta, u)
    store_rows(u, block, out)


@subroutine
def _stable_logs(theta: float, bits: Tile) -> None:
    """Replace the first of two rows of words by log(V) / theta, for V positive stable (Kanter 1975)."""
    alpha, rest = 1.0 / theta, (theta - 1.0) / theta
    for s in range(bits.strips):
        bits[1, s] = -log(_uniform(bits, 1, s))
    for s in range(bits.strips):
        angle = _uniform(bits, 0, s)
        inverse = 1.0 / sin_pi(angle)
        first, second = sin_pi(alpha * angle) * inverse, sin_pi(rest * angle) * inverse / bits[1, s]
        bits[0, s] = fma(log(first), alpha, rest * log(second))


@implements(fill)
def _fill_gumbel(law: Gumbel, stream: Stream, block: Block, out: OutRows) -> None:
    theta, dim = law.theta, out.shape[1]
    z = take_random(stream, block, FIRST, dim + 2)
    _stable_logs(theta, part(z, 0, 2))
    u = _to_log_uniforms(part(z, 2, dim))
    for k in range(dim):
        for s in range(u.strips):
            u[k, s] = fma(log(-u[k, s]), 1.0 / theta, -z[0, s])
    for i in range(u.size):
        u[i] = exp_moderate(u[i])
    _exponentiate(-1.0, u)
    store_rows(u, block, out)


@implements(fill)
def _fill_frank_pair(law: FrankPair, stream: Stream, block: Block, out: OutRows) -> None:
    """A negative theta is the positive one with the first component reversed."""
    theta, strength = law.theta, abs(law.theta)
    u, decay = take_random(stream, block, FIRST, 2), expm1(floats(-strength))
    for s in range(u.strips):
        first, w = _uniform(u, 0, s), _uniform(u, 1, s)
        power, beyond = _split_huge(strength * first)
        near = exp_moderate(-power)
        inverse = 1.0 / fma(1.0 - w, near, w)
        ratio = near * fma(w, exp_moderate(strength * (first - 1.0)), 1.0 - w) * inverse
        u[1, s] = inside((beyond - log_near(ratio, w * decay * inverse)) * (1.0 / strength))
        u[0, s] = first if theta > 0.0 else 1.0 - first
    store_rows(u, block, out)


@implements(fill)
def _fill_frank(law: Frank, stream: Stream, block: Block, out: OutRows) -> None:
    """The frailty is logarithmic: a geometric with a random chance (Kemp 1981)."""
    theta, dim = law.theta, out.shape[1]
    z = take_random(stream, block, FIRST, dim + 2)
    decay = expm1(floats(-theta))
    u = _to_log_uniforms(part(z, 2, dim))
    for s in range(u.strips):
        power, beyond = _split_huge(theta * _uniform(z, 0, s))
        inverse = 1.0 / floor(1.0 + log(_uniform(z, 1, s)) / log_one_minus_exp(power))
        least = exp_moderate(beyond - theta)
        for k in range(dim):
            value, excess = exp_pair(u[k, s] * inverse)
            u[k, s] = inside(
                (beyond - log_near(fma(value, least, -excess), decay * value)) * (1.0 / theta)
            )
    store_rows(u, block, out)
