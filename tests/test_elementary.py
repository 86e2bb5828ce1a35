"""Vector functions against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from mvdist.kernels.compiler.functions import inline
from mvdist.kernels.maths import elementary, special

from support import lanewise

mp.mp.dps = 50
RNG = np.random.default_rng(0)
WIDE = np.exp(RNG.uniform(-700, 700, 500))
NEAR_ZERO = RNG.choice([-1, 1], 500) * 10 ** RNG.uniform(-20, -0.01, 500)
MODERATE = RNG.uniform(0, 40, 500)


def unary(function):
    return inline(lambda a, b, c, d: function(a))


def errors(function, exact, x, floor=0.0):
    """In ulps of the exact value, or of `floor` if that is larger."""
    expected = [exact(mp.mpf(value)) for value in x]
    found = lanewise(unary(function), x)
    gaps = np.array(
        [
            float(abs(mp.mpf(a) - b) / np.spacing(max(abs(float(b)), floor)))
            for a, b in zip(found, expected, strict=True)
        ]
    )
    return gaps.max()


def quantile(u):
    tail = min(u, 1 - u)
    root = mp.findroot(lambda z: mp.log(mp.ncdf(z) / tail), -mp.sqrt(-2 * mp.log(2 * tail)))
    return root if u < 0.5 else -root


@pytest.mark.parametrize(
    ("function", "exact", "x", "floor", "ulps"),
    [
        (elementary.log, mp.log, np.r_[WIDE, 1 + NEAR_ZERO, MODERATE], 0, 3),
        (elementary.log_any, mp.log, np.r_[WIDE, 5e-324, 1e-310], 0, 3),
        (elementary.log1p, mp.log1p, np.r_[WIDE, NEAR_ZERO, MODERATE], 0, 3),
        (elementary.exp, mp.exp, np.r_[np.log(WIDE), NEAR_ZERO, -744, -720, 709.7], 0, 2),
        (elementary.exp_moderate, mp.exp, np.r_[np.log(WIDE), NEAR_ZERO], 0, 2),
        (elementary.expm1, mp.expm1, np.r_[np.log(WIDE), NEAR_ZERO, MODERATE - 20], 0, 3),
        (elementary.sin_pi, mp.sinpi, np.r_[abs(NEAR_ZERO), MODERATE / 40], 0, 3),
        (special.normal_tail, lambda x: mp.ncdf(-abs(x)), np.r_[MODERATE * 0.93, NEAR_ZERO], 0, 6),
        (special.log_gamma, mp.loggamma, np.r_[WIDE[WIDE < 1e300], MODERATE], 16, 4),
        (
            special.log_normal_cdf,
            lambda x: mp.log(mp.ncdf(x)),
            np.r_[MODERATE - 20, NEAR_ZERO, -1e5],
            1,
            4,
        ),
        (
            special.normal_quantile,
            quantile,
            np.r_[MODERATE[:100] / 40, WIDE[WIDE < 0.5][:100], 5e-324, 1 - 2.0**-53],
            0,
            8,
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_error_in_ulps(function, exact, x, floor, ulps):
    assert errors(function, exact, x, floor) <= ulps


def test_limits():
    assert lanewise(unary(elementary.exp), [-np.inf, -800, 800, np.inf]).tolist() == [
        0,
        0,
        np.inf,
        np.inf,
    ]
    logs = lanewise(unary(elementary.log_any), [0, np.inf, np.nan])
    np.testing.assert_array_equal(logs, [-np.inf, np.inf, np.nan])
    whole = [0, 1, 2**52 - 1, 2**52 + 1, 2**53 - 1, 2**53]
    assert lanewise(unary(elementary.to_words), whole).view(np.int64).tolist() == whole
