"""The Generator, `stats` and `jit`."""

import contextlib
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist import jit, stats

from support import covariance, shares

MEAN, COV, P, ALPHA = np.array([1.0, -2, 0]), covariance(3), shares(3), np.array([0.3, 2, 5])
RIDGE, INDEFINITE = np.array([[1.0, 2], [2, 4]]), np.array([[1.0, 3], [3, 1]])


@pytest.mark.parametrize("size", [2, 30, 5000])
@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_every_face_gives_the_same_draws(size, bits):
    def rng():
        return M.Generator(bits(1))

    faces = [
        (M.MultivariateNormal(MEAN, COV), M.mvn_rng, "multivariate_normal", (MEAN, COV)),
        (M.MultivariateT(MEAN, COV, 4), M.mvt_rng, "multivariate_t", (MEAN, COV, 4)),
        (M.Multinomial(5, P), M.multinomial_rng, "multinomial", (5, P)),
        (M.Multinomial(500, P), M.multinomial_rng, "multinomial", (500, P)),
        (M.Dirichlet(ALPHA), None, "dirichlet", (ALPHA,)),
        (M.DirichletMultinomial(50, ALPHA), M.dirmult_rng, "dirichlet_multinomial", (50, ALPHA)),
    ]
    for law, function, name, parameters in faces:
        expected = law.sample(size, rng=rng())
        ordered = parameters[::-1] if name == "dirichlet_multinomial" else parameters
        assert_array_equal(getattr(stats, name).rvs(*ordered, size, rng()), expected)
        assert_array_equal(getattr(stats, name)(*ordered, seed=rng()).rvs(size), expected)
        assert_array_equal(getattr(jit, name)(rng(), *parameters), expected[0])
        if function:
            assert_array_equal(function(*parameters, size, rng()), expected)
        if hasattr(np.random.Generator, name):
            assert_array_equal(getattr(rng(), name)(*parameters, size), expected)
            assert_array_equal(getattr(scipy.stats, name).rvs(*parameters, size, rng()), expected)


@pytest.mark.parametrize("size", [None, 0, 1, np.int64(3), (), (4, 2), (2, 1, 2), 999])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("multivariate_normal", ([1], [[2]])),
        ("multivariate_normal", (MEAN, COV)),
        ("dirichlet", ([1, 2],)),
        ("multinomial", (7, P)),
        ("multinomial", ([7, 90], P)),
        ("multinomial", ([[7], [90], [0], [1]], [P, P])),
        ("multinomial", ([7], [P])),
    ],
)
def test_numpys_shapes_and_dtypes(name, parameters, size):
    try:
        expected = getattr(np.random.default_rng(0), name)(*parameters, size)
    except ValueError:
        with pytest.raises(ValueError, match="shape"):
            getattr(M.default_rng(0), name)(*parameters, size)
    else:
        found = getattr(M.default_rng(0), name)(*parameters, size)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(
            found.sum(axis=-1) * (name == "multinomial"),
            expected.sum(axis=-1) * (name == "multinomial"),
        )


def test_the_generator_stays_ours():
    rng = M.default_rng(1)
    rng.dirichlet(ALPHA)
    copies = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)]
    expected = rng.dirichlet(ALPHA), rng.spawn(1)[0].dirichlet(ALPHA)
    for other in copies:
        child = other.spawn(1)[0]
        assert type(other) is type(child) is M.Generator
        assert_array_equal((other.dirichlet(ALPHA), child.dirichlet(ALPHA)), expected)
    assert M.default_rng(rng) is rng
    assert M.default_rng(1).normal() == np.random.default_rng(1).normal()


def test_threads_may_share_the_generator():
    rng = M.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: rng.dirichlet(ALPHA)[0], range(4000)))) == 4000


def test_check_valid_and_tol():
    rng, nearly = M.default_rng(0), [[1, 1.0001], [1.0001, 1]]
    for cov in (INDEFINITE * 1e-10, nearly, [[2, 1], [0.1, 1]]):
        for check_valid in ("warn", "raise"):
            with pytest.raises(ValueError, match="cov must be"):
                rng.multivariate_normal([0, 0], cov, check_valid=check_valid)
    for call, message in (
        (lambda: rng.multinomial(5, [0.1, 0.2, 0.3]), "0.6"),
        (lambda: rng.dirichlet([0, 0]), "positive sum"),
        (lambda: rng.multivariate_normal([0], [[1]], method="qr"), "method must be"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert rng.random() == M.default_rng(0).random()
    for x in (
        rng.multivariate_normal([0, 0], nearly, 9, tol=1e-3),
        rng.multivariate_normal([0, 0], INDEFINITE, 9, "ignore"),
    ):
        assert_allclose(x[:, 0], x[:, 1])
        assert x.std() > 0.1
    x = rng.multivariate_normal([0, 0], RIDGE, method="cholesky")
    assert x[1] == pytest.approx(2 * x[0])


def test_stats_seeds():
    def draw(**options):
        return stats.multivariate_normal.rvs(MEAN, COV, **options)

    np.random.seed(3)  # noqa: NPY002
    first = draw()
    assert (draw() != first).all()
    assert_array_equal(
        [draw(random_state=3), draw(random_state=np.random.RandomState(3))], [first] * 2
    )
    frozen = stats.multivariate_normal(MEAN, COV, seed=3)
    assert_array_equal(copy.deepcopy(frozen).rvs(), first)
    assert (frozen.rvs() != frozen.rvs()).all()


@pytest.mark.parametrize("size", [None, 1, 3, (2, 1)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("multivariate_normal", ()),
        ("multivariate_normal", (MEAN, 2)),
        ("multivariate_normal", (MEAN, [1, 2, 3])),
        ("multivariate_normal", (None, COV)),
        ("multivariate_t", (0.5, 2, 3)),
        ("multivariate_t", (MEAN, COV, 3)),
        ("multivariate_normal", (1, scipy.stats.Covariance.from_diagonal([1, 2]))),
        ("multivariate_normal", (None, scipy.stats.Covariance.from_precision([[2.0]]))),
    ],
)
def test_scipys_shapes_and_densities(name, parameters, size):
    ours, theirs = (getattr(module, name)(*parameters) for module in (stats, scipy.stats))
    if size is None and name == "multivariate_t":
        return  # SciPy fails here
    x = theirs.rvs(size, random_state=0)
    assert ours.rvs(size).shape == x.shape
    assert_allclose(ours.logpdf(x), theirs.logpdf(x), strict=True)
    assert ours.entropy() == pytest.approx(theirs.entropy())


def test_stats_is_right_where_scipy_is_not():
    wide = np.diag([1e-6, 1e6])
    assert stats.multivariate_normal.logpdf([2e-3, -500], cov=wide) == pytest.approx(
        -3.96287706640935
    )
    assert stats.multivariate_normal.entropy(cov=wide) == pytest.approx(1 + np.log(2 * np.pi))
    assert stats.multivariate_t([0, 0], RIDGE, 3, allow_singular=True).pdf([1, 0]) == 0
    assert stats.multivariate_t.logpdf([0.3, -1], [0, 0], df=1e17) == pytest.approx(
        -2.38287706640935
    )
    for call in (
        lambda: stats.multinomial.rvs(3, [0.1, 0.2, 0.3]),
        lambda: stats.multinomial.rvs(2.7, P),
        lambda: stats.multivariate_normal(cov=[[2, 1], [0.1, 1]]),
    ):
        with pytest.raises(ValueError, match="must"):
            call()


@numba.njit
def one_of_each(rng, mean, cov, lower, df, n, p):
    return (
        jit.multivariate_normal(rng, mean, cov),
        jit.multivariate_normal_cholesky(rng, mean, lower),
        jit.multivariate_normal_canonical(rng, mean, cov),
        jit.multivariate_t(rng, mean, cov, df),
        jit.multivariate_skew_normal(rng, mean, cov, 3 * mean),
        jit.multinomial(rng, n, p),
        jit.dirichlet(rng, 9 * p),
        jit.dirichlet_multinomial(rng, n, 9 * p),
    )


@given(
    dim=st.integers(1, 70),
    df=st.sampled_from([0.4, 5.0, np.inf]),
    n=st.integers(0, 300) | st.just(2**53),
    seed=st.integers(0, 999),
)
def test_jit_draws_what_the_laws_do(dim, df, n, seed):
    mean, cov, p = np.sin(np.arange(dim)), covariance(dim, seed), shares(dim, seed)
    lower, normal = -np.linalg.cholesky(cov), M.MultivariateNormal
    laws = (
        normal(mean, cov),
        normal.from_cholesky(mean, lower),
        normal.from_canonical(mean, cov),
        M.MultivariateT(mean, cov, df),
        M.MultivariateSkewNormal(mean, cov, 3 * mean),
        M.Multinomial(n, p),
        M.Dirichlet(9 * p),
        M.DirichletMultinomial(n, 9 * p),
    )
    rng = np.random.default_rng(seed)
    for found, law in zip(
        one_of_each(np.random.default_rng(seed), mean, cov, lower, df, n, p), laws, strict=True
    ):
        assert_allclose(found, law.sample(rng=rng), rtol=1e-9, atol=1e-300, strict=True)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.array([0, np.nan, 0]), r"mean\[1\] is nan"),
        (0, np.zeros(2), "mean must have 3 entries"),
        (1, -COV, "positive semi-definite"),
        (1, np.ones((3, 2)), "square"),
        (1, np.ones((3, 3)), "precision is singular"),
        (2, COV, "lower triangular"),
        (3, 0.0, "df must be positive"),
        (4, -1, "n is -1"),
        (5, P / 2, "sums to 0.5"),
        (5, np.zeros(0), "at least one entry"),
    ],
)
def test_jit_raises_the_laws_errors(position, value, message):
    arguments = [MEAN, COV, np.linalg.cholesky(COV), 5.0, 9, P]
    arguments[position] = value
    with pytest.raises(ValueError, match=message):
        one_of_each(np.random.default_rng(0), *arguments)


def test_jit_takes_arrays_as_they_come():
    @numba.njit(nogil=True)
    def draws(rng, cov, n):
        return jit.multivariate_normal(rng, (0, 0), cov[::2, ::2]), jit.multinomial(
            rng, n, [0.5, 0.5]
        )

    spaced = np.kron(RIDGE, np.ones((2, 2))).astype(np.int32)
    x, counts = draws(M.default_rng(1), spaced, 20.0)
    assert_array_equal(x, M.mvn_rng([0, 0], RIDGE, rng=1))
    assert counts.sum() == 20
    with pytest.raises(ValueError, match=r"n is 2\.7"):
        draws(M.default_rng(1), spaced, 2.7)


def test_a_gaussian_process_posterior_samples_as_in_numpy():
    grid, seen = np.linspace(0, 1, 41), [4, 16, 24]
    prior = np.exp(-(np.subtract.outer(grid, grid) ** 2) / 0.02)
    cov = prior - prior[:, seen] @ np.linalg.solve(prior[np.ix_(seen, seen)], prior[seen])
    x = M.default_rng(1).multivariate_normal(0 * grid, cov, 50_000, "raise")
    assert_allclose(np.cov(x.T), cov, atol=0.03)
    assert abs(x[:, seen]).max() < 1e-6
    assert_array_equal(stats.multivariate_normal.rvs(0 * grid, cov, 9, M.default_rng(1)), x[:9])
    with pytest.raises(ValueError, match="semi-definite"):
        M.default_rng(1).multivariate_normal(
            [0] * 3, scipy.linalg.block_diag(1e6, 1e-6 * INDEFINITE)
        )


def test_frozen_laws_keep_their_own_parameters():
    alpha = np.array([1.0, 2])
    frozen = stats.dirichlet(alpha)
    alpha *= 5
    assert frozen.entropy() == scipy.stats.dirichlet.entropy([1, 2])
    narrow = stats.multivariate_normal(
        [0, 0], scipy.stats.Covariance.from_cholesky([[1, 0], [1, 1e-9]])
    )
    narrow.mean = [1, 1]
    assert narrow.logpdf([1, 1]) == pytest.approx(-np.log(2e-9 * np.pi))
    wide = stats.multivariate_t.entropy(shape=np.diag([1e-6, 1e6]), df=3)
    assert wide == pytest.approx(scipy.stats.multivariate_t.entropy(shape=np.eye(2), df=3))


def test_a_short_p_has_no_probabilities():
    """It is refused, or from SciPy 1.18 on it gives NaN as there."""
    with contextlib.suppress(ValueError):
        assert np.isnan(stats.multinomial.pmf([1, 1, 1], 3, [0.1, 0.2, 0.3]))
    with pytest.raises(ValueError, match=r"sums to 0\.6"):
        stats.multinomial(3, [0.1, 0.2, 0.3])
