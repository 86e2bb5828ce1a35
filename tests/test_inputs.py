"""Arrays as users hold them, and bad input."""

import gc
from decimal import Decimal

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import mvdist as M

from support import density

EYE, NAN, INF = np.eye(2), np.nan, np.inf
COV = [[4, 1, 0], [1, 3, 1], [0, 1, 2]]
LAWS = [
    (M.MultivariateNormal, [1, 2, 3], COV),
    (M.MultivariateT, [[1, 2, 3], [0, 1, 0]], COV, [3, 4]),
    (M.MultivariateSkewNormal, [1, 2, 3], COV, [1, 0, -2]),
    (M.Multinomial, [40, 50], [0.25, 0.5, 0.25]),
    (M.DirichletMultinomial, [40, 50], [[1, 2, 3], [3, 1, 1]]),
    (M.Dirichlet, [1, 2, 3]),
    (M.GMRF, COV, [1, 2, 3]),
]


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "list": lambda a: a.tolist(),
    "integers": lambda a: a.astype(np.int16) if (a == a.round()).all() else a,
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "read-only": read_only,
    "unaligned": lambda a: np.frombuffer(b"0" + a.tobytes(), offset=1).reshape(a.shape),
    "unmasked": np.ma.array,
    "decimals": np.vectorize(Decimal),
    "pandas": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(a),
    "nullable": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(a, dtype="Float64"),
}


def compiled_signatures():
    return sum(
        len(item.signatures)
        for item in gc.get_objects()
        if type(item) is numba.core.registry.CPUDispatcher
    )


@pytest.mark.parametrize("row", LAWS, ids=lambda row: row[0].__name__)
def test_every_form_gives_the_same_result_and_compiles_nothing(row):
    make, *parameters = row
    clean = make(*(np.array(value, float) for value in parameters))
    draws = clean.sample(2, rng=1)
    x = draws.reshape(-1, 3)[:2].astype(np.float32).astype(float)
    expected, before = density(clean, x), compiled_signatures()
    for name, form in FORMS.items():
        law = make(*(form(np.array(value, float)) for value in parameters))
        assert_array_equal(law.sample(2, rng=1), draws, name)
        assert_array_equal(density(law, form(x.copy())), expected, name)
    assert compiled_signatures() <= before


NORMAL, COUNTS = M.MultivariateNormal([0, 0], EYE), M.Multinomial(5, [0.5, 0.5, 0])
REFUSED = [
    (M.MultivariateNormal, ([0, NAN], EYE), r"mean must be finite, but mean\[1\] is nan"),
    (
        M.MultivariateNormal,
        ([0, 0], [[1, 0], [INF, 1]]),
        r"cov must be finite, but cov\[1, 0\] is inf",
    ),
    (M.MultivariateNormal, ([0, 0], [[1, NAN], [0, 1]]), r"cov\[0, 1\] is nan"),
    (M.MultivariateNormal, ([0, 0], [[INF, 0], [0, 1]]), r"cov\[0, 0\] is inf"),
    (M.MultivariateNormal, ([0, 0], [[1, 0], [0, -1e-6]]), r"cov\[1, 1\] is -1e-06"),
    (M.MultivariateNormal, ([0, 0], [[0, 0.1], [0.1, 1]]), "semi-definite.*eigenvalue"),
    (
        M.MultivariateNormal,
        ([0, 0], [EYE, EYE, [[1, 0.5], [0, 1]]]),
        r"symmetric, but cov\[2, 0, 1\]",
    ),
    (
        M.MultivariateNormal,
        ([0] * 3, [np.eye(3), 1.9 * np.eye(3) - 0.9]),
        r"cov\[1\] has the eigenvalue",
    ),
    (M.MultivariateNormal, ([0, 0, 0], EYE), r"mean must have 2 entries.*\(3,\)"),
    (M.MultivariateNormal, ([0, 0], [1, 1]), r"cov must be a square matrix.*\(2,\)"),
    (M.MultivariateNormal, ([], np.empty((0, 0))), "at least one row"),
    (M.MultivariateNormal, (np.zeros((3, 2)), [EYE, EYE]), r"mean \(3,\), cov \(2,\)"),
    (M.MultivariateNormal, ([0, 1j], EYE), "mean must hold real numbers"),
    (M.MultivariateNormal, (["0", "1"], EYE), "mean must hold real numbers"),
    (M.MultivariateNormal, ([0, None], EYE), "mean must hold real numbers, not None"),
    (M.MultivariateNormal, ([0, 0], [[1, 0], [1]]), "cov must be a rectangular"),
    (M.MultivariateNormal, (np.ma.array([0, 0], mask=[0, 1]), EYE), "mean has masked entries"),
    (M.MultivariateNormal, ([0, 0], sparse.eye_array(2)), "cov must be dense"),
    (
        M.MultivariateNormal.from_cholesky,
        ([0, 0], [[1, 1], [0, 1]]),
        r"lower triangular.*factor\[0, 1\]",
    ),
    (M.MultivariateNormal.from_precision, ([0, 0], [[1, 2], [2, 4]]), "precision is singular"),
    (
        M.MultivariateNormal.from_precision,
        ([0, 0], [[2, 1], [0, 1]]),
        r"symmetric, but precision\[0, 1\] is 1",
    ),
    (M.MultivariateNormal.from_canonical, ([0], EYE), "b must have 2 entries"),
    (M.MultivariateT, ([0, 0], EYE, 0), "df must be positive.*is 0"),
    (M.MultivariateT, ([0, 0], EYE, [3, NAN]), r"df\[1\] is nan"),
    (M.MultivariateSkewNormal, ([0, 0], EYE, [1, INF]), r"alpha\[1\] is inf"),
    (M.Multinomial, (5, [0.1, 0.2, 0.3]), "p must sum to 1, but p sums to 0.6"),
    (M.Multinomial, (5, [[0.5, 0.5], [0.5, 0.50001]]), r"p\[1\] sums to 1.00001"),
    (M.Multinomial, (5, [1.1, -0.1]), r"not be negative, but p\[1\] is -0.1"),
    (M.Multinomial, (5, [1, NAN]), r"p\[1\] is nan"),
    (M.Multinomial, (5, []), "at least one entry"),
    (M.Multinomial, (2.7, [1]), "whole number, but n is 2.7"),
    (M.Multinomial, (NAN, [1]), "n is nan"),
    (M.Multinomial, ([1, -1], [1]), r"n\[1\] is -1"),
    (M.Multinomial, (2**53 + 1, [1]), r"2\*\*53, but n is 9007199254740993"),
    (M.Multinomial, (pd.Series([1, 2**53 + 1], dtype=object), [1]), r"2\*\*53"),
    (M.Multinomial, (10**30, [1]), r"2\*\*53"),
    (M.Multinomial.from_logits, (5, [0, INF]), r"logits\[1\] is inf"),
    (M.Multinomial.from_logits, (5, [[0, 0], [-INF, -INF]]), r"logits\[1\] is all -inf"),
    (M.Dirichlet, ([0, 0],), "alpha must have a positive sum"),
    (M.Dirichlet, ([1e308, 1e308],), "alpha sums to inf"),
    (M.DirichletMultinomial, (5, [1, -1]), r"alpha\[1\] is -1"),
    (M.GaussianCopula, ([[2, 0], [0, 1]],), r"1 on its diagonal.*corr\[0, 0\] is 2"),
    (NORMAL.logpdf, ([1, 2, 3],), r"x must have 2 components.*\(3,\)"),
    (M.Dirichlet([[1, 1]] * 3).logpdf, (np.ones((2, 2)),), r"x \(2,\), law \(3,\)"),
    (NORMAL.marginal, ([2],), r"idx\[0\] is 2"),
    (NORMAL.marginal, ([0, -2],), "not repeat"),
    (NORMAL.marginal, ([0.5],), "idx must list integers"),
    (NORMAL.marginal, ([],), "at least one component"),
    (NORMAL.conditional, ([0, 1], [0, 0]), "leave a component free"),
    (NORMAL.conditional, ([0], [0, 0]), "values must have 1 entries"),
    (COUNTS.conditional, ([0], [6]), "sum to at most n"),
    (COUNTS.conditional, ([2], [1]), "no weight"),
    (COUNTS.conditional, ([0, 1], [1, 1]), "sum to n"),
]


@pytest.mark.parametrize(("call", "arguments", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_bad_parameters(call, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": -1}, "size must be at least 0"),
        ({"size": 2.5}, "size must be an integer"),
        ({"size": (2, "3")}, "size must be an integer"),
        ({"start": -1}, "start must be at least 0"),
        ({"start": 2**63 - 2}, r"below 2\*\*63"),
        ({"threads": 0}, "threads must be at least 1"),
        ({"size": 4}, r"out must have shape \(4, 2\)"),
        ({"out": np.zeros((3, 2), np.float32)}, "dtype float64"),
        ({"out": np.zeros((2, 3)).T}, "C-contiguous"),
        ({"out": read_only(np.zeros((3, 2)))}, "writable"),
        ({"out": [[0, 0]] * 3}, "NumPy array"),
        ({"rng": "seed"}, "rng must be"),
        ({"rng": -1}, "rng must be"),
    ],
)
def test_a_refused_call_touches_nothing(options, message):
    rng, out = np.random.default_rng(1), np.zeros((3, 2))
    with pytest.raises((ValueError, TypeError), match=message):
        NORMAL.sample(**{"size": 3, "rng": rng, "out": out, **options})
    assert not out.any()
    assert rng.random() == np.random.default_rng(1).random()
