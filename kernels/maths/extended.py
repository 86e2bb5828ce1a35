"""Powers to about 1e-25, in pairs of floats (Dekker 1971), for sums that cancel all their digits."""

import math

import numpy as np

from ..compiler.functions import subroutine
from ..compiler.hints import Floats
from ..compiler.memory import read
from ..compiler.vectors import as_floats, as_words, floats, floor, fma
from .elementary import LN2, LN2_REMAINDER, add_exactly, log

_TERMS = 18  # of exp's series: enough for |r| < log(2) / 2, and 18! is a whole float
UNIT = float(math.factorial(_TERMS))  # results are multiples of this, which spares a division
_WEIGHTS = np.array([UNIT / math.factorial(k) for k in range(_TERMS - 1, -1, -1)])


@subroutine
def _exp(high: Floats, low: Floats) -> tuple[Floats, Floats]:
    """`UNIT` exp(high + low), for -600 < high <= 0."""
    k = floor(fma(high, 1 / LN2, 0.5))
    product = k * LN2
    r, r_low = add_exactly(high, low - fma(k, LN2, -product) - k * LN2_REMAINDER, -product)
    total, lost = floats(1.0), floats(0.0)
    for term in range(_TERMS):
        product = total * r
        lost = fma(total, r, -product) + fma(lost, r, total * r_low) + lost * r_low
        total, lost = add_exactly(product, lost, floats(read(_WEIGHTS, term)))
    scale = as_floats(as_words(k + (2.0**52 + 1023)) << 52)
    return total * scale, lost * scale


@subroutine
def power(x: Floats, exponent: float) -> tuple[Floats, Floats]:
    """`UNIT` x^exponent, for 1e-260 < x <= 1 and 0 < exponent <= 1."""
    rough = log(x)
    high, low = _exp(rough, floats(0.0))
    product = x * UNIT
    remainder = ((product - high) + (fma(x, UNIT, -product) - low)) / product  # log(x) - rough
    product = rough * exponent
    return _exp(product, fma(remainder, exponent, fma(rough, exponent, -product)))
