"""Run as ``python tools/make_coefficients.py > kernels/maths/coefficients.py``.

Each polynomial interpolates at Chebyshev nodes, and has the fewest terms that keep its error under
a rounding error of the function it serves. tests/test_elementary.py measures the result.
"""

import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 60
TAIL_CENTRE = 4
LAYERS = 1024


def show(name: str, meaning: str, values: list[Any]) -> None:
    lines = textwrap.wrap(" ".join(f"{float(value)!r}," for value in values), 96)
    print(
        f"\n# {meaning}\n{name} = (", *(f"    {line}" for line in lines), ")  # fmt: skip", sep="\n"
    )


def emit(name: str, meaning: str, f: Callable[[Any], Any], low: Any, high: Any, terms: int) -> None:
    show(name, meaning, mp.chebyfit(f, [low, high], terms, asc=False))


def ziggurat_widths() -> list[Any]:
    """Bisect for the start of the tail at which layers of equal area end at the density's peak."""
    low, high, widths = mp.mpf(3), mp.mpf(5), []
    for _ in range(100):
        start = (low + high) / 2
        height = mp.exp(-(start**2) / 2)
        area = start * height + mp.sqrt(2 * mp.pi) * mp.ncdf(-start)
        widths = [area / height, start]
        while (height := height + area / widths[-1]) < 1 and len(widths) < LAYERS:
            widths.append(mp.sqrt(-2 * mp.log(height)))
        low, high = (start, high) if height > 1 else (low, start)
    return [*widths, 0]


def scaled_tail(t: Any) -> Any:
    if t == 1:
        return 1 / mp.sqrt(2 * mp.pi)
    x = TAIL_CENTRE * (1 + t) / (1 - t)
    return (x + TAIL_CENTRE) * mp.exp(x * x / 2) * mp.ncdf(-x)


def stirling_remainder(y: Any) -> Any:
    if y == 0:
        return mp.mpf(1) / 12
    a = 1 / mp.sqrt(y)
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


def main() -> None:
    print(
        '"""Polynomials, highest power first, and tables. Written by tools/make_coefficients.py."""'
    )
    root = mp.sqrt
    emit(
        "LOG",
        "(2 atanh(s) / s - 2) / s^2 in s^2, for |s| <= 3 - 2 sqrt(2)",
        lambda y: (2 * mp.atanh(root(y)) / root(y) - 2) / y,
        0,
        (3 - 2 * root(2)) ** 2,
        7,
    )
    half = mp.log(2) / 2
    emit("EXP", "expm1(r) / r, for |r| <= log(2) / 2", lambda r: mp.expm1(r) / r, -half, half, 12)
    emit(
        "SINE",
        "sin(pi x) / x in x^2, for |x| <= 1/2",
        lambda y: mp.pi * mp.sincpi(root(y)),
        0,
        0.25,
        9,
    )
    meaning = "(x + 4) exp(x^2 / 2) Phi(-x) in (x - 4) / (x + 4), for x >= 0"
    emit("NORMAL_TAIL", meaning, scaled_tail, -1, 1, 26)
    meaning = "a times the remainder of Stirling's formula, in 1 / a^2, for a >= 8"
    emit("STIRLING", meaning, stirling_remainder, 0, mp.mpf(1) / 64, 6)
    show(
        "ZIGGURAT",
        "The half-widths of the normal ziggurat's layers, from the base up",
        ziggurat_widths(),
    )


if __name__ == "__main__":
    main()
