"""Draws from the Clayton, Gumbel and Frank copulas.

In general u[k] = psi(E[k] / V), for exponentials E and a frailty V whose Laplace transform is the
generator psi (Marshall and Olkin 1988; Hofert 2008 lists the frailties). Two dimensions invert the
conditional distribution instead, where it has a closed form: that is faster, and allows a negative
theta. At strong dependence exp(A) would overflow, so the part of A beyond `HUGE_LOG` is carried
past the log that undoes it.
"""

from ..blocks import END_BLOCK, FIRST_BLOCK, Span, locate, store_rows
from ..compiler.memory import Tile, part, tile_of
from ..compiler.options import Matrix, OutMatrix, OutStack, Seed, inline, kernel, subroutine
from ..compiler.vectors import Floats, as_words, floats, floor, fma, maximum, minimum
from ..maths.elementary import exp_moderate, exp_pair, expm1, log, log1p, log_near, sin_pi
from ..variates.bits import FIRST, fill_words, open_stream, uniform
from ..variates.gamma import gamma_row, log_power_base
from ..variates.normal import fill_normals
from .cube import HUGE_LOG, inside
from .elliptical import carve


@inline
def _uniform(bits: Tile, k: int, s: int) -> Floats:
    return uniform(as_words(bits[k, s]))


@inline
def _log_uniforms(bits: Tile, logs: Tile) -> None:
    for i in range(logs.size):
        logs[i] = log(uniform(as_words(bits[i])))


@inline
def _split_huge(power: Floats) -> tuple[Floats, Floats]:
    return minimum(power, HUGE_LOG), maximum(power - HUGE_LOG, 0.0)


@inline
def log_one_minus_exp(a: Floats) -> Floats:
    """log(1 - exp(-a)), for a >= TINY."""
    value, excess = exp_pair(-a)
    return log_near(-excess, -value)


@kernel
def draw_independent(span: Span, scratch: OutStack, seed: Seed, out: OutMatrix) -> None:
    tile = tile_of(scratch)
    u = carve(tile, out.shape[1])[0]
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_words(open_stream(seed, span, block), FIRST, u)
        for i in range(u.size):
            u[i] = uniform(as_words(u[i]))
        store_rows(u, block, out, 0)


@inline
def _exponentiate(scale: float, u: Tile) -> None:
    """u = exp(scale u). As a loop of its own, its iterations overlap better."""
    for i in range(u.size):
        u[i] = inside(exp_moderate(u[i] * scale))


@kernel
def draw_clayton_pair(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, theta: float
) -> None:
    """For theta >= -1."""
    tile = tile_of(scratch)
    u, work = carve(tile, 2)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_words(open_stream(seed, span, block), FIRST, u)
        # Short loops let the CPU overlap their iterations.
        for s in range(u.strips):
            u[1, s] = expm1(log(_uniform(u, 1, s)) * (-theta / (1.0 + theta)))
        for s in range(u.strips):
            first = u[0, s] = _uniform(u, 0, s)
            power, work[s] = _split_huge(-theta * log(first))
            u[1, s] = maximum(u[1, s] * exp_moderate(power), 2.0**-53 - 1.0)
        for s in range(u.strips):
            u[1, s] = log1p(u[1, s]) + work[s]
        _exponentiate(-1.0 / theta, part(u, 1, 1))
        store_rows(u, block, out, 0)


@kernel
def draw_clayton(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, theta: float, shape: Matrix
) -> None:
    """For theta > 0. The frailty is a gamma whose `shape` is 1 / theta."""
    dim, tile = out.shape[1], tile_of(scratch)
    u, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        stream = open_stream(seed, span, block)
        fill_normals(stream, block, 0, 1, part(z, 0, dim + 2))
        _log_uniforms(part(z, 2, dim), u)
        gammas = gamma_row(stream, block, shape, z, 0)
        for s in range(u.strips):
            power, beyond = _split_huge(
                -theta * log_power_base(stream, s) if shape[0, 0] < 1.0 else floats(0.0)
            )
            scale = -exp_moderate(power) / gammas[s]
            for k in range(dim):
                u[k, s] = log1p(u[k, s] * scale) + beyond
        _exponentiate(-1.0 / theta, u)
        store_rows(u, block, out, 0)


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


@kernel
def draw_gumbel(span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, theta: float) -> None:
    """For theta > 1."""
    dim, tile = out.shape[1], tile_of(scratch)
    u, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_words(open_stream(seed, span, block), FIRST, part(z, 0, dim + 2))
        _stable_logs(theta, part(z, 0, 2))
        _log_uniforms(part(z, 2, dim), u)
        for k in range(dim):
            for s in range(u.strips):
                u[k, s] = fma(log(-u[k, s]), 1.0 / theta, -z[0, s])
        for i in range(u.size):
            u[i] = exp_moderate(u[i])
        _exponentiate(-1.0, u)
        store_rows(u, block, out, 0)


@kernel
def draw_frank_pair(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, theta: float
) -> None:
    """For any theta but 0. A negative one is the positive one with the first component reversed."""
    tile, strength = tile_of(scratch), abs(theta)
    u, decay = carve(tile, 2)[0], expm1(floats(-abs(theta)))
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_words(open_stream(seed, span, block), FIRST, u)
        for s in range(u.strips):
            first, w = _uniform(u, 0, s), _uniform(u, 1, s)
            power, beyond = _split_huge(strength * first)
            near = exp_moderate(-power)
            inverse = 1.0 / fma(1.0 - w, near, w)
            ratio = near * fma(w, exp_moderate(strength * (first - 1.0)), 1.0 - w) * inverse
            u[1, s] = inside((beyond - log_near(ratio, w * decay * inverse)) * (1.0 / strength))
            u[0, s] = first if theta > 0.0 else 1.0 - first
        store_rows(u, block, out, 0)


@kernel
def draw_frank(span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, theta: float) -> None:
    """For theta > 0. The frailty is logarithmic: a geometric with a random chance (Kemp 1981)."""
    dim, tile = out.shape[1], tile_of(scratch)
    (u, z), decay = carve(tile, dim), expm1(floats(-theta))
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_words(open_stream(seed, span, block), FIRST, part(z, 0, dim + 2))
        _log_uniforms(part(z, 2, dim), u)
        for s in range(u.strips):
            power, beyond = _split_huge(theta * _uniform(z, 0, s))
            inverse = 1.0 / floor(1.0 + log(_uniform(z, 1, s)) / log_one_minus_exp(power))
            least = exp_moderate(beyond - theta)
            for k in range(dim):
                value, excess = exp_pair(u[k, s] * inverse)
                u[k, s] = inside(
                    (beyond - log_near(fma(value, least, -excess), decay * value)) * (1.0 / theta)
                )
        store_rows(u, block, out, 0)
