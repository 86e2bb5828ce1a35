"""Log-densities against SciPy on ordinary inputs, and against mpmath and R on the rest."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mvdist as M

import exact
from support import assert_close_logs, covariance, density, shares

LAWS = {
    "mvn": M.MultivariateNormal, "mvt": M.MultivariateT, "mvskewnorm": M.MultivariateSkewNormal,
    "multinomial": M.Multinomial, "dirichlet": M.Dirichlet, "dirmult": M.DirichletMultinomial,
    "gaussian_copula": M.GaussianCopula, "t_copula": M.StudentCopula, "clayton": M.ClaytonCopula,
    "gumbel": M.GumbelCopula, "frank": M.FrankCopula,
}  # fmt: skip
HARD = json.loads((Path(__file__).parent / "density_cases.json").read_text())
SEEDS = st.integers(0, 2**32)


def powers(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@pytest.mark.parametrize("case", HARD, ids=lambda case: f"{case['law']}: {case['kind']}")
def test_hard_cases(case):
    assert_close_logs(density(LAWS[case["law"]](**case["params"]), case["x"]), case["logp"])


@pytest.mark.parametrize("dim", [1, 2, 3, 6, 7, 13, 40, 131])
def test_location_scale_laws_against_scipy(dim):
    loc, cov, alpha = np.cos(np.arange(dim)), covariance(dim), np.sin(np.arange(dim) + 1)
    x = 2 * np.random.default_rng(0).standard_normal((301, dim))
    normal = stats.multivariate_normal(loc, cov).logpdf(x)
    assert_close_logs(M.MultivariateNormal(loc, cov).logpdf(x), normal)
    assert_close_logs(
        M.MultivariateT(loc, cov, 3.3).logpdf(x), stats.multivariate_t(loc, cov, 3.3).logpdf(x)
    )
    tilt = stats.norm.logcdf((x - loc) / np.sqrt(np.diag(cov)) @ alpha)
    assert_close_logs(
        M.MultivariateSkewNormal(loc, cov, alpha).logpdf(x), normal + np.log(2) + tilt
    )
    squared = np.einsum("ij,ji->i", x - loc, np.linalg.solve(cov, (x - loc).T))
    np.testing.assert_allclose(M.MultivariateT(loc, cov, 3).mahalanobis(x), np.sqrt(squared))


@pytest.mark.parametrize("dim", [2, 3, 50])
@pytest.mark.parametrize("n", [1, 30, 4095, 4096])
def test_simplex_laws_against_scipy(n, dim):
    p, rng = shares(dim), np.random.default_rng(0)
    x, alpha = rng.multinomial(n, rng.dirichlet(9 * dim * p, 99)), (n + 1) * p
    assert_close_logs(M.Multinomial(n, p).logpmf(x), stats.multinomial.logpmf(x, n, p))
    assert_close_logs(
        M.DirichletMultinomial(n, alpha).logpmf(x), stats.dirichlet_multinomial.logpmf(x, alpha, n)
    )
    points = (x + 1) / (n + dim)
    assert_close_logs(M.Dirichlet(alpha).logpdf(points), stats.dirichlet.logpdf(points.T, alpha))


@given(df=powers(-299, 300), size=powers(-150, 150), distance=powers(-150, 307), seed=SEEDS)
def test_t_at_every_scale(df, size, distance, seed):
    shape, x = covariance(3, seed) * size**2, np.array([0.3, -1, 0.6]) * distance
    assert_close_logs(
        M.MultivariateT([0] * 3, shape, df).logpdf(x), exact.student(x, [0] * 3, shape, df)
    )


@given(
    n=powers(0, 15.9).map(int), weights=st.lists(powers(-20, 0), min_size=2, max_size=5), seed=SEEDS
)
def test_multinomial_at_every_scale(n, weights, seed):
    p = np.array(weights) / sum(weights)
    law = M.Multinomial(n, p)
    x = np.array([law.sample(rng=seed), M.Multinomial(n, shares(len(p))).sample(rng=seed)])
    assert_close_logs(law.logpmf(x), [exact.multinomial(row, n, p) for row in x])


@given(
    n=powers(0, 15.9).map(int),
    level=powers(-280, 280) | powers(-3, 16),
    alpha=st.lists(powers(-9, 9), min_size=2, max_size=5),
    seed=SEEDS,
)
def test_dirichlet_multinomial_at_every_scale(n, level, alpha, seed):
    alpha = level * np.array(alpha)
    law = M.DirichletMultinomial(n, alpha)
    x = np.array([law.sample(rng=seed), M.Multinomial(n, shares(len(alpha))).sample(rng=seed)])
    assert_close_logs(law.logpmf(x), [exact.dirichlet_multinomial(row, n, alpha) for row in x])


@given(
    level=powers(-200, 0) | powers(0, 14),
    alpha=st.lists(powers(-4, 4), min_size=2, max_size=5),
    seed=SEEDS,
)
def test_dirichlet_at_every_scale(level, alpha, seed):
    alpha = level * np.array(alpha)
    x = np.array([M.Dirichlet(alpha).sample(rng=seed).clip(5e-324), shares(len(alpha), seed)])
    assert_close_logs(M.Dirichlet(alpha).logpdf(x), [exact.dirichlet(row, alpha) for row in x])


def test_values_from_r():
    x = np.linspace(0, 2, 5)
    points = np.c_[x, 3 * x - 2, x + np.cos(3 * x - 2)]
    found = M.mvn_pdf(points, [1, 3, 2], [[1, 2, 0], [2, 5, 0.5], [0, 0.5, 3]])
    np.testing.assert_allclose(
        found, [0.0002214706, 0.0013819953, 0.0049138692, 0.0103803050, 0.0140250800], atol=1e-10
    )
    found = M.MultivariateT([1, 2], [[4, 2], [2, 3]], [1, 2, 3, 5, 10]).logpdf([-2, 3])
    assert_close_logs(
        found,
        [
            -5.6561739738159975,
            -5.4874952805811397,
            -5.4441948098568158,
            -5.4324618751385803,
            -5.4585441614404804,
        ],
    )
    found = M.MultivariateSkewNormal([0, 0], [[1, 0.5], [0.5, 1]], [5, -2]).logpdf(
        [[0, 0], [1, 0.5], [-0.5, 1], [-6, 6]]
    )
    assert_close_logs(
        found, [-1.69403603018345, -1.50092052136689, -14.7599752520033, -959.658063093353]
    )
    assert M.GaussianCopula([[1, 0.7], [0.7, 1]]).pdf([0.1, 0.2]) == pytest.approx(
        1.98937276719451, 1e-13
    )
