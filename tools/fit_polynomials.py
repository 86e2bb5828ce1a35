"""Write kernels/coefficients.py: ``python tools/fit_polynomials.py > kernels/coefficients.py``.

Each polynomial interpolates at Chebyshev nodes, and has the fewest terms that keep its error under
a rounding error of the function it serves. tests/test_elementary.py measures the result.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 60
TAIL_CENTRE = 4


def emit(name: str, meaning: str, f: Callable[[Any], Any], low: Any, high: Any, terms: int) -> None:
    coefficients = mp.chebyfit(f, [low, high], terms, asc=False)
    print(f"\n# {meaning}\n{name} = (")
    print("".join(f"    {float(c)!r},\n" for c in coefficients) + ")")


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
    print('"""Polynomials, highest power first. Written by tools/fit_polynomials.py."""')
    root, quarter = mp.sqrt, (mp.pi / 4) ** 2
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
    emit("SIN", "sin(x) / x in x^2, for |x| <= pi / 4", lambda y: mp.sinc(root(y)), 0, quarter, 7)
    emit("COS", "cos(x) in x^2, for |x| <= pi / 4", lambda y: mp.cos(root(y)), 0, quarter, 7)
    meaning = "(x + 4) exp(x^2 / 2) Phi(-x) in (x - 4) / (x + 4), for x >= 0"
    emit("NORMAL_TAIL", meaning, scaled_tail, -1, 1, 26)
    meaning = "a times the remainder of Stirling's formula, in 1 / a^2, for a >= 8"
    emit("STIRLING", meaning, stirling_remainder, 0, mp.mpf(1) / 64, 6)


if __name__ == "__main__":
    main()
