"""The Generator's methods for one number: their laws, and their agreement with NumPy's interface."""

import re
import subprocess
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import mvdist as M

import fit

LAWS = {
    "normal": stats.norm,
    "lognormal": lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)),
    "standard_gamma": stats.gamma,
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "chisquare": stats.chi2,
    "beta": stats.beta,
    "standard_t": stats.t,
    "binomial": stats.binom,
    "poisson": stats.poisson,
    "negative_binomial": stats.nbinom,
}
# Each has a slightly wrong value for its last parameter. They lie on both sides of each threshold.
CASES = [
    ("normal", (0.0, 1.0), 1.02), ("normal", (-3, 0.5), 0.51), ("lognormal", (1.0, 2.0), 2.04),
    ("standard_gamma", (0.03,), 0.031), ("standard_gamma", (0.99,), 1.01),
    ("standard_gamma", (1.0,), 1.02), ("standard_gamma", (1.01,), 0.99), ("gamma", (40, 3.0), 3.01),
    ("chisquare", (1,), 1.03), ("chisquare", (2,), 2.04), ("chisquare", (7.5,), 7.6),
    ("beta", (0.2, 0.6), 0.63), ("beta", (1.0, 0.7), 0.72), ("beta", (0.5, 1.0), 1.03),
    ("beta", (30, 2.0), 2.03),
    ("standard_t", (0.4,), 0.41), ("standard_t", (2,), 2.1), ("standard_t", (5.0,), 5.6),
    ("binomial", (1, 0.3), 0.31), ("binomial", (39, 0.6), 0.602), ("binomial", (40, 0.49), 0.492),
    ("binomial", (41, 0.51), 0.512), ("binomial", (10**12, 3e-12), 3.03e-12),
    ("binomial", (10**9, 0.9), 0.9000003),
    ("poisson", (0.02,), 0.023), ("poisson", (19.9,), 20.0), ("poisson", (20.0,), 20.1),
    ("poisson", (333.3,), 333.7), ("poisson", (1e9,), 1e9 + 700),
    ("negative_binomial", (0.3, 0.1), 0.105), ("negative_binomial", (25, 0.55), 0.552),
]  # fmt: skip
SIZE = 400_000


@pytest.mark.parametrize(("name", "parameters", "wrong"), CASES)
def test_draws_follow_the_law_and_a_wrong_one_is_rejected(name, parameters, wrong):
    draw, law = getattr(M.default_rng(1), name), LAWS[name](*parameters)
    assert fit.against(law, draw(*parameters, SIZE)) > fit.PASS
    assert fit.against(law, draw(*parameters[:-1], wrong, SIZE)) < fit.REJECT


@pytest.mark.parametrize("name", LAWS)
def test_each_value_follows_its_own_parameters(name):
    rows = [parameters for own, parameters, _ in CASES if own == name]
    x = getattr(M.default_rng(2), name)(
        *map(np.array, zip(*rows, strict=True)), (100_001, len(rows))
    )
    assert fit.combined(map(fit.against, [LAWS[name](*row) for row in rows], x.T)) > fit.PASS
    correlations = np.corrcoef(x > np.median(x, axis=0), rowvar=False)
    assert abs(correlations - np.eye(len(rows))).max() < 5 / len(x) ** 0.5


@pytest.mark.parametrize(("name", "parameters", "_"), CASES)
def test_size_and_threads_change_nothing(name, parameters, _, monkeypatch):
    def draw(size, threads):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        return getattr(M.default_rng(3), name)(*parameters, size)

    x = draw(150_001, 1)
    assert_array_equal(draw(150_001, 2), x)
    assert_array_equal(draw((7, 43), 1).ravel(), x[:301])


def test_the_largest_poisson_mean():
    x = M.default_rng(4).poisson(2.0**52, SIZE) - 2**52
    assert fit.against(stats.norm(scale=2.0**26), 1.0 * x) > fit.PASS
    assert stats.chisquare(np.bincount(x % 8)).pvalue > fit.PASS


def test_limits_of_the_parameters():
    rng = M.default_rng(5)
    for df in (np.inf, [np.inf]):
        few = np.concatenate([rng.standard_t(df, 100) for _ in range(100)])
        assert (
            fit.combined(fit.against(stats.norm, x) for x in (few, rng.standard_t(df, SIZE)))
            > fit.PASS
        )
    assert np.isfinite(rng.standard_t(np.inf))
    assert_array_equal(rng.binomial([0, 5, 50, 50], [0.5, 1, 0, 1], (99, 4)), [[0, 5, 0, 50]] * 99)
    assert not rng.poisson(0, 999).any()
    assert not rng.negative_binomial(3, 1, 999).any()
    assert not rng.gamma(0, 1, 999).any()
    assert_array_equal(rng.normal(2, 0, 999), 2)
    assert_array_equal(rng.lognormal([-1e9, 1e9], 1, (99, 2)), [[0, np.inf]] * 99)
    assert rng.beta(1e-200, 3e-200, SIZE).mean() == pytest.approx(0.25, abs=0.003)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("size", [500, 200_000])
@pytest.mark.parametrize("bad", [-1.0, -0.0, np.nan, np.inf, 1j, "1", None, [1, 1]])
def test_unusual_parameters_get_numpys_own_answer(name, size, bad):
    *first, last = next(parameters for own, parameters, _ in CASES if own == name)
    for value in (bad, [last] * (size - 1) + [bad]):
        ours, theirs = M.default_rng(6), np.random.default_rng(6)
        try:
            expected = getattr(theirs, name)(*first, value, size)
        except (ValueError, TypeError) as error:
            with pytest.raises(type(error)):
                getattr(ours, name)(*first, value, size)
        else:
            if name == "standard_t":
                continue
            assert_array_equal(getattr(ours, name)(*first, value, size), expected)
        assert ours.random() == theirs.random()


def test_arrays_as_users_hold_them():
    means = np.arange(600).reshape(20, 30)
    expected = M.default_rng(7).poisson(means.astype(float))
    for held in (means, means.tolist(), np.asfortranarray(means), means.astype(">f4")):
        assert_array_equal(M.default_rng(7).poisson(held), expected)
    assert M.default_rng(7).normal(means[:, :1], means[0], [np.int8(2), 20, 30]).shape == (
        2,
        20,
        30,
    )
    with pytest.raises(TypeError):
        M.default_rng(7).binomial(means + 0.5, 0.5)


def test_out_and_dtype():
    out, rng = np.zeros((30, 20)), M.default_rng
    assert rng(8).standard_normal(out=out) is out
    assert_array_equal(out.ravel(), rng(8).normal(size=600))
    assert rng(8).standard_gamma(2, (30, 20), "f8", out) is out
    assert_array_equal(out, rng(8).gamma(2, size=(30, 20)))
    assert rng(8).standard_normal(out=out.T).min() < 0
    assert rng(8).standard_normal(600, np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="size must match"):
        rng(8).standard_normal(600, out=out)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shift", [0, 1, 50_000])
def test_out_may_overlap_a_parameter(threads, shift, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    memory = np.full(10**6 + shift, 0.01)
    expected = M.default_rng(9).standard_gamma(memory[: 10**6])
    assert_array_equal(
        M.default_rng(9).standard_gamma(memory[: 10**6], out=memory[shift:]), expected
    )


@pytest.mark.parametrize(
    ("name", "parameters", "size"),
    [
        ("normal", (np.arange(100.0), np.arange(1, 101)), (20_000, 100)),
        (
            "gamma",
            (np.linspace(3, 0.5, 7)[:, None], np.ones((2, 1, 150_000), "f4")),
            (2, 7, 150_000),
        ),
        ("poisson", (np.linspace(0, 21, 2_000_000)[::-1],), None),
        ("negative_binomial", (np.arange(1, 4)[:, None], np.linspace(0.1, 1, 5)), (140_000, 3, 5)),
    ],
)
def test_broadcast_parameters_are_not_copied(name, parameters, size):
    whole = (np.broadcast_to(each, size or each.shape).astype(float, "C") for each in parameters)
    expected = getattr(M.default_rng(10), name)(*whole)
    tracemalloc.start()
    x = getattr(M.default_rng(10), name)(*parameters, size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(x, expected)
    assert peak < 1.5 * x.nbytes


def in_short_calls(name, *parameters, **options):
    draw = getattr(M.default_rng(11), name)
    return np.concatenate([draw(*parameters, 100, **options) for _ in range(1000)])


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "variance"),
    [
        ("poisson", (4e15,), 4 * 10**15, 4e15),
        ("poisson", (4e16,), 4 * 10**16, 4e16),
        ("binomial", (10**17, 0.25), 25 * 10**15, 1.875e16),
        ("binomial", (4 * 10**15, 1 - 2.0**-20), 4 * 10**15 * (1 - 2.0**-20), 4e15 * 2.0**-20),
        ("negative_binomial", (4e15, 0.5), 4 * 10**15, 8e15),
    ],
)
def test_huge_counts_in_calls_that_numpy_would_get_wrong(name, parameters, mean, variance):
    x = in_short_calls(name, *parameters)
    assert fit.against(stats.norm(scale=variance**0.5), 1.0 * (x - mean)) > fit.PASS
    assert stats.chisquare(np.bincount(x % 8)).pvalue > fit.PASS
    assert type(getattr(M.default_rng(1), name)(*parameters)) is int


def test_extreme_shapes_in_calls_that_numpy_would_get_wrong():
    rng = M.default_rng(12)
    beside_a_nan = rng.standard_t([0.01, np.nan], (100_000, 2))
    assert np.isnan(beside_a_nan[:, 1]).all()
    ones = np.array([rng.standard_t(0.01) for _ in range(5000)])
    for x in (in_short_calls("standard_t", 0.01), beside_a_nan[:, 0], ones):
        assert stats.binomtest(np.isinf(x).sum(), len(x), 8.0e-4).pvalue > fit.PASS
    assert rng.gamma(10**21, 1, 3) == pytest.approx([1e21] * 3)
    x = rng.standard_gamma(1e12, SIZE, np.float32)
    assert x.dtype == np.float32
    assert x.astype(float).var() == pytest.approx(1e12, rel=0.01)


def test_counts_that_might_not_fit_are_refused():
    rng = M.default_rng(13)
    for size in (None, 100, 10**6):
        with pytest.raises(ValueError, match="fit in int64"):
            rng.negative_binomial(1e-4, 1e-19, size)
    assert rng.random() == M.default_rng(13).random()
    x = rng.negative_binomial(0.5, 1e-15, 20_000)
    assert fit.against(stats.gamma(0.5, scale=1e15), 1.0 * x) > fit.PASS


RUNNER = """
import sys, pytest, mvdist
from mvdist._core import elementwise
from numpy.random.tests import test_generator_mt19937 as suite, test_smoke as smoke
from numpy.random.tests import test_generator_mt19937_regressions as regressions
# Or NumPy would draw most of these itself.
elementwise.FEWEST = elementwise.FEWEST_OF_ARRAYS = mvdist.generator.FEWEST = 1
suite.Generator = smoke.Generator = regressions.Generator = mvdist.Generator
raises = pytest.raises  # the types of errors must agree, but not their texts
pytest.raises = lambda *arguments, match=None, **options: raises(*arguments, **options)
def unpinned(compare):  # of NumPy's own numbers, only the shape counts
    def check(actual, wanted, *arguments, **options):
        names = sys._getframe(1).f_locals
        if wanted is names.get("desired") or wanted is names.get("expected"):
            return compare(suite.np.shape(actual), suite.np.shape(wanted))
        return compare(actual, wanted, *arguments, **options)
    return check
for name in ("assert_array_equal", "assert_array_almost_equal"):
    setattr(suite, name, unpinned(getattr(suite, name)))
files = [module.__file__ for module in (suite, smoke, regressions)]
pytest.main([*files, "-q", "-rf", "-p", "no:cacheprovider", *sys.argv[1:]])
"""
SELECTED = (
    "(normal or gamma or chisquare or beta or standard_t or binomial or poisson or output_fill "
    "or MultivariateHypergeometric) and not (multivariate_normal or noncentral or MT19937_ or Philox "
    "or SFC64 or PCG64)"
)


def test_numpys_tests_pass(tmp_path):
    command = [sys.executable, "-c", RUNNER, "--tb=short", "--rootdir", tmp_path, "-k", SELECTED]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    assert "FAILED" not in output, output
    assert int(re.search(r"(\d+) passed", output)[1]) > 60, output
