"""The Generator, and that every interface draws the same."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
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
        if name != "multivariate_normal":
            assert_allclose(found.sum(axis=-1), expected.sum(axis=-1))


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
    rng, nearly = M.default_rng(0), [[1, 1.0005], [1.0005, 1]]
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
