"""Covariances and probabilities as they really come: one rule, in every interface."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import mvdist as M
from mvdist import jit, stats

from support import covariance

INDEFINITE = np.array([[1.0, 3], [3, 1]])
GRID = np.linspace(0, 5, 51)


def triple(a, b, c):
    return np.array([[1, a, b], [a, 1, c], [b, c, 1]])


def by_sklearn(points, size=1.0):
    x = np.linspace(0, 5, points)[:, None]
    model = GaussianProcessRegressor(RBF(1.0), optimizer=None, normalize_y=size != 1)
    return model.fit(x, size * np.sin(x[:, 0])).predict(GRID[:, None], return_cov=True)[1]


def by_solve(dtype=float, jitter=0.0):
    def rbf(a, b):
        return np.exp(-(np.subtract.outer(a, b) ** 2) / 2).astype(dtype)

    seen = np.linspace(0, 5, 6)
    gram = rbf(seen, seen) + jitter * np.eye(6, dtype=dtype)
    return rbf(GRID, GRID) - rbf(GRID, seen) @ np.linalg.solve(gram, rbf(seen, GRID))


def printed(matrix, form):
    return np.vectorize(lambda value: float(format(value, form)))(matrix)


LOW_RANK = np.cov(
    np.random.default_rng(0).standard_normal((30, 9)) * np.logspace(-2, 2, 30)[:, None]
)
NOISY = {
    **{f"sklearn {n}": by_sklearn(n) for n in (15, 26, 51, 100, 200)},
    **{f"sklearn {n}, y of 1e4": by_sklearn(n, 1e4) for n in (6, 15, 51, 200)},
    "solve": by_solve(),
    "solve, times 1e8": by_solve() * 1e8,
    "solve, times 1e-12": by_solve() * 1e-12,
    "float32": by_solve(np.float32, 1e-6),
    "float32, cast": by_solve(np.float32, 1e-6).astype(float),
    "float32, times 1e8": by_solve(np.float32, 1e-6) * np.float32(1e8),
    "six decimals": printed(by_solve(), ".6f"),
    "six digits": printed(by_solve(), ".6g"),
    "six digits, low rank": printed(LOW_RANK, ".6g"),
    "correlations": triple(0.333333, 0.816497, 0.816497),
    "asymmetric": covariance(4) * (1 + 2e-5 * np.tri(4, k=-1)),
    "small variances": np.diag([1e12, 1e-3, -1e-12]),
}


def faces(cov, size=None):
    """Calls that draw from a normal law, one for each interface."""
    mean, rng = np.zeros(len(cov)), M.default_rng
    return [
        lambda: M.mvn_rng(mean, cov, size, rng(1)),
        lambda: rng(1).multivariate_normal(mean, cov, size, "raise"),
        lambda: stats.multivariate_normal.rvs(mean, cov, size, rng(1)),
        *[lambda: jit.multivariate_normal(rng(1), mean, cov)] * (size is None),
    ]


@pytest.mark.parametrize("name", NOISY)
def test_noisy_covariances_sample_alike_everywhere(name):
    cov = NOISY[name]
    first, *others = (face() for face in faces(cov))
    for other in others:
        assert_array_equal(other, first)
    law = M.MultivariateNormal(np.zeros(len(cov)), cov, allow_singular=True)
    assert_allclose(law.var, cov.diagonal().clip(0), rtol=1e-6)
    assert_allclose(law.cov, cov, rtol=0, atol=0.01 * abs(cov).max())
    x = law.sample(20_000, rng=1)
    assert_allclose(x.var(axis=0), law.var, rtol=0.06)
    assert_allclose(np.cov(x.T), law.cov, rtol=0, atol=0.06 * abs(cov).max())
    assert np.isfinite(law.logpdf(x[:50])).all()
    assert np.isfinite(law.marginal([0, 1]).sample(rng=1)).all()
    assert np.isfinite(law.conditional([1], x[0, [1]]).sample(rng=1)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e-10, 1, 1e10, 1e200])
@pytest.mark.parametrize(
    "cov",
    [
        INDEFINITE,
        triple(0.9, 0.9, 0.6),
        -np.eye(2),
        linalg.block_diag(1e12, [[0.01, 0.02], [0.02, 0.01]]),
        linalg.block_diag(1, 1e-10 * INDEFINITE),
        linalg.block_diag(covariance(30), 1e-9 * triple(0.9, 0.9, 0.6)),
    ],
)
def test_an_indefinite_matrix_is_refused_at_any_scale(cov, scale):
    for face in faces(cov * scale):
        with pytest.raises(ValueError, match=r"semi-definite.*eigh"):
            face()


@pytest.mark.parametrize(
    "cov", [np.float16([[100, 1], [1, -50]]), np.float32([[1e6, 10], [10, -30]])]
)
def test_low_precision_excuses_no_gross_error(cov):
    with pytest.raises(ValueError, match="negative variance"):
        M.mvn_rng([0, 0], cov)


def test_a_posterior_at_its_observations_is_all_noise():
    gram = np.exp(-(np.subtract.outer(GRID[::5], GRID[::5]) ** 2) / 2)
    for cov in (gram - gram @ np.linalg.solve(gram, gram), np.array([[1 - (1 + 2e-16)]])):
        for face in faces(cov):
            assert abs(face()).max() < 1e-6


def test_noise_in_one_block_erases_nothing_in_another():
    close = [[1, 1 - 1e-7], [1 - 1e-7, 1]]
    x = faces(linalg.block_diag(NOISY["correlations"], close, 1e-30, -1e-13), 20_000)[1]()
    assert_allclose([np.var(x[:, 3] - x[:, 4]), x[:, 5].var()], [2e-7, 1e-30], rtol=0.05)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_ignore_refuses_no_finite_matrix(scale):
    rng = M.default_rng(0)
    for cov in (*rng.standard_normal((20, 3, 3)), -np.eye(3), np.tri(3, k=-1)):
        assert np.isfinite(rng.multivariate_normal([0] * 3, cov * scale, 9, "ignore")).all()
    x = rng.multivariate_normal([0, 0], [[1, 4], [2, 1]], 50_000, "ignore")
    assert_allclose(np.cov(x.T), 2, rtol=0.03)


@pytest.mark.parametrize(
    "p",
    [
        [0.333] * 3,
        [0.33] * 3,
        [0.1667] * 6,
        np.float32([0.333] * 3),
        np.float16([0.1, 0.2, 0.7]),
        np.float16([0.1, 0.2, 0.7]).astype(float),
        [0.8, 0.2, 1 - 0.8 - 0.2],
        [0.9877, 0.01234, 1.235e-5],
    ],
)
def test_rounded_probabilities_are_renormalised(p):
    exact = np.clip(np.array(p, float), 0, None)
    exact /= exact.sum()
    expected = M.multinomial_rng(10**6, exact, rng=1)
    assert_array_equal(M.default_rng(1).multinomial(10**6, p), expected)
    assert_array_equal(stats.multinomial.rvs(10**6, p, random_state=M.default_rng(1)), expected)
    assert_array_equal(jit.multinomial(M.default_rng(1), 10**6, np.array(p, float)), expected)
    assert_allclose(M.Multinomial(1, [p, p]).p, [exact, exact], rtol=1e-14)
    alpha = np.linspace(1, 3, len(p))[::-1]
    for density in (M.Dirichlet(alpha).logpdf, stats.dirichlet(alpha).logpdf):
        assert density(p) == pytest.approx(M.Dirichlet(alpha).logpdf(exact))


def test_a_point_as_people_type_it():
    assert M.Dirichlet([2, 3, 4]).logpdf([0.333333] * 3) == pytest.approx(1.5280225)


@pytest.mark.parametrize(
    "p", [[0.1, 0.2, 0.3], [0.3] * 3, [0.5, 0.49], [0.333, 0.333, 0.331], [0.01] * 97]
)
def test_a_miss_that_rounding_does_not_explain(p):
    with pytest.raises(ValueError, match=r"sums to .*p / p\.sum\(\)"):
        M.default_rng(0).multinomial(5, p)
    assert M.Dirichlet(np.ones(len(p))).logpdf(p) == -np.inf
