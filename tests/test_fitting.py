"""Fitting copulas, and mending a correlation matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import mvdist as M
from mvdist.laws.copulas.fitting import Ranks

from cases import correlation

CORR = correlation(3, -0.6)
LAWS = [
    M.GaussianCopula(CORR), M.StudentCopula(CORR, 4), M.ClaytonCopula(2, 3), M.ClaytonCopula(-0.3),
    M.GumbelCopula(1.7, 4), M.FrankCopula(-6), M.FrankCopula(30, 3),
]  # fmt: skip


def parameters(law):
    if hasattr(law, "theta"):
        return np.array([law.theta])
    return np.r_[law.corr[np.triu_indices(law.dim, 1)], [law.df] if hasattr(law, "df") else []]


def like(law, values):
    if hasattr(law, "theta"):
        return type(law)(values[0], law.dim)
    upper = np.zeros((law.dim, law.dim))
    upper[np.triu_indices(law.dim, 1)] = values[:3]
    return type(law)(upper + upper.T + np.eye(law.dim), *values[3:])


@pytest.mark.parametrize("decimals", [15, 1])
@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_a_fit_maximises_the_pseudo_likelihood(law, decimals):
    data = stats.norm.ppf(law.sample(800, rng=1)).round(decimals)
    u, found = stats.rankdata(data, axis=0) / 801, parameters(type(law).fit(data))
    best = optimize.minimize(lambda x: -like(law, x).logpdf(u).sum(), found, method="Nelder-Mead")
    assert like(law, found).logpdf(u).sum() > -best.fun - 1e-4
    assert_allclose(found, parameters(law), rtol=0.3)


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_missing_values_and_labels(law):
    u, names = law.sample(20_000, rng=1), list("wxyz"[: law.dim])
    hidden = np.random.default_rng(0).random(u.shape) < 0.3
    found = type(law).fit(pd.DataFrame(u, columns=names).mask(hidden).astype("Float64"))
    assert found.labels == tuple(names)
    assert_allclose(parameters(found), parameters(law), rtol=0.1)
    assert_array_equal(parameters(type(law).fit(np.ma.array(u, mask=hidden))), parameters(found))


COARSE = {
    "binary": lambda u: u > 0.8,
    "mostly zeros": lambda u: (u - 0.85).clip(0),
    "low counts": stats.poisson(0.5).ppf,
    "one binary, with gaps": lambda u: np.c_[
        u[:, 0] > 0.7, np.where(u[::-1, 1:] < 0.1, np.nan, u[:, 1:])
    ],
}


@pytest.mark.parametrize("kind", COARSE)
@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_heavy_ties_leave_the_estimate_near_the_truth(law, kind):
    if kind == "binary" and hasattr(law, "df"):  # which cannot tell df
        law = M.StudentCopula(CORR, 1000)
    found = type(law).fit(COARSE[kind](law.sample(20_000, rng=1)))
    assert_allclose(found.kendall_tau, law.kendall_tau, atol=0.05)
    assert abs(1 / getattr(found, "df", 1) - 1 / getattr(law, "df", 1)) < 0.1


@pytest.mark.parametrize("make", sorted({type(law) for law in LAWS}, key=repr))
def test_independent_columns_of_mostly_zeros(make):
    data = COARSE["mostly zeros"](np.random.default_rng(0).random((10_000, 2)))
    assert abs(make.fit(data).kendall_tau) < 0.05


def test_kendalls_taus_are_scipys():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 4)) + rng.normal(size=(300, 1))
    data[rng.random(data.shape) < 0.2] = np.nan
    assert_allclose(Ranks(data).taus(), pd.DataFrame(data).corr("kendall"), atol=1e-14)


LIGHT_TIES = {
    "per cent": lambda u: np.floor(100 * u),
    "one decimal": lambda u: stats.norm.ppf(u).round(1),
    "zero returns": lambda u: np.where(abs(u - 0.5) < 0.08, 0.5, u),
}


@pytest.mark.parametrize("kind", LIGHT_TIES)
@pytest.mark.parametrize("tau", [0.3, 0.8, 0.95])
def test_light_ties_leave_the_taus_as_they_were(kind, tau):
    u = M.GaussianCopula.from_tau(tau, 12).sample(3000, rng=1)
    u[:, 0] = 1 - u[:, 0]
    found, expected = (M.GaussianCopula.fit(each).kendall_tau for each in (LIGHT_TIES[kind](u), u))
    assert_allclose(found, expected, atol=4e-3)
    assert abs((found - expected)[1:, 1:].mean()) < 1e-3


@pytest.mark.parametrize("theta", [-0.95, -0.9, -0.6, -0.3])
def test_a_negative_clayton_is_not_pulled_by_the_edge_of_its_support(theta):
    u = M.ClaytonCopula(theta).sample(20_000, rng=1)
    assert M.ClaytonCopula.fit(u).theta == pytest.approx(theta, abs=0.01)
    assert M.ClaytonCopula.fit(np.r_[u[:2000], [[1e-9, 1e-9]]]).theta == pytest.approx(
        theta, abs=0.05
    )
    assert M.ClaytonCopula.fit((u - 0.2).clip(0)).theta == pytest.approx(theta, abs=0.03)


@pytest.mark.parametrize("dim", [2, 12])
def test_a_repeated_column_leaves_df_as_it_is(dim):
    u = M.StudentCopula(correlation(dim, 0.5), 4).sample(2000, rng=1)
    expected, gaps = M.StudentCopula.fit(u).df, np.where(u[::-1, 1] < 0.1, np.nan, 0)
    for repeat in (u[:, 0].round(4), u[:, 0] + gaps, -np.exp(u[:, 0]), u[:, 0]):
        found = M.StudentCopula.fit(np.c_[u, repeat])
        assert found.df == pytest.approx(expected, 1e-3)
        assert abs(found.corr[0, -1]) > 0.999
    assert found.kendall_tau[0, 1] == pytest.approx(stats.kendalltau(*u.T[:2])[0], abs=1e-3)


def test_the_nearest_correlation_at_any_scale_or_none():
    signs = np.array([1, -1, 1, -1])
    for scale in (1e2, 1e4):
        assert_allclose(
            M.nearest_correlation(scale * np.outer(signs, signs)), np.outer(signs, signs), 1e-6
        )
    for scale in (1e12, 1e300):
        with pytest.raises(ValueError, match="divide a covariance by its standard deviations"):
            M.nearest_correlation(scale * CORR)


@pytest.mark.parametrize("days", [2500, 80])
def test_a_hundred_assets(days):
    law = M.StudentCopula(0.3 + 0.7 * correlation(100, 0.5), 6)
    found = M.StudentCopula.fit(law.sample(days, rng=1))
    assert abs(found.corr - law.corr).max() < 5 / days**0.5
    assert abs(np.log(found.df / 6)) < 5 / days**0.5


@pytest.mark.parametrize(
    "make", [M.GaussianCopula, M.StudentCopula, M.ClaytonCopula, M.GumbelCopula, M.FrankCopula]
)
def test_data_that_are_extreme_or_bad(make):
    x = np.arange(50.0)
    assert make.fit(np.c_[x, x]).kendall_tau > 0.99
    assert make.fit(np.c_[x, -x]).kendall_tau < (1e-4 if make is M.GumbelCopula else -0.9)
    for data, message in (
        (pd.DataFrame({"a": x, "flat": 1.0}), "column 'flat' is constant"),
        (np.c_[x, x, np.full(50, np.nan)], "column 2 has no value"),
        (x, "at least two columns"),
        (pd.DataFrame({"a": x, "b": "text"}), "real numbers"),
        (pd.DataFrame({"a": x, "b": pd.date_range("2020", periods=50)}), "not dates"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            make.fit(data)


def test_nearest_correlation():
    given = pd.DataFrame(
        2 * np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1), list("abcd"), list("abcd")
    )
    found = M.nearest_correlation(given.iloc[::-1])
    assert list(found.index) == list(found.columns) == list("abcd")
    assert_allclose(found.loc["a"], [1, -0.8084, 0.1916, 0.1068], atol=1e-4)  # Higham (2002)
    assert_array_equal(M.nearest_correlation(CORR), CORR)
    rough = np.random.default_rng(0).uniform(-1, 1, (60, 60))
    rough = np.where(np.eye(60), 1, (rough + rough.T) / 2)
    with pytest.raises(ValueError, match="nearest_correlation"):
        M.GaussianCopula(rough)
    nearest = M.nearest_correlation(rough)
    assert_array_equal(nearest, nearest.T)
    assert np.isfinite(M.GaussianCopula(nearest).logpdf(np.full(60, 0.5)))
    # It is nearest if what was added is, but for a diagonal, semi-definite and orthogonal to it.
    added = nearest - rough - np.diag(np.diag((nearest - rough) @ nearest))
    assert abs(added @ nearest).max() < 1e-5
    assert np.linalg.eigvalsh(added)[0] > -1e-5
