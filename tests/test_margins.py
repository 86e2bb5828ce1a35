"""`Joint`: its tables of quantiles, data as margins, covariances and Pearson correlations."""

import collections
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mvdist as M

import fit
from cases import correlation

LINE = M.GaussianCopula([[1]])
TAILS = 2.0 ** -np.linspace(1, 40, 3000)
U = np.r_[np.random.default_rng(0).random(30_000), TAILS, 1 - TAILS, np.arange(1, 64) / 64]


class Counted:
    """A margin with a `ppf` alone, which counts the values that it is asked for."""

    calls = 0

    def __init__(self, function):
        self.function = function

    def ppf(self, u):
        Counted.calls += len(u)
        return self.function(u)


def quantiles(margin):
    """Through its table and directly, at the very same u."""
    u = LINE.inverse_rosenblatt(U[:, None])[:, 0]
    found = M.Joint(LINE, [margin]).inverse_rosenblatt(U[:, None])[:, 0]
    return found, (margin.ppf if hasattr(margin, "ppf") else margin.icdf)(u)


CONTINUOUS = {
    "t": stats.t(2.5, 0.01), "gamma": stats.gamma(0.05), "lognormal": stats.lognorm(3),
    "beta": stats.beta(0.5, 0.3), "cauchy": stats.cauchy(), "pareto": stats.pareto(0.2),
    "kink": stats.laplace_asymmetric(2), "triangle": stats.triang(0.3), "shifted": stats.norm(1e9),
    "gap": stats.rv_histogram(([1, 0, 2], [0, 1, 2, 3])), "new": stats.exp(stats.Normal(mu=1, sigma=2)),
    "noise": Counted(lambda u: np.log(u) * (1 + 1e-8 * np.sin(1e7 * u))),
    "atom": Counted(lambda u: np.maximum(u - 0.3, 0) ** 0.5), "steps": Counted(lambda u: np.floor(37 * u)),
    "halfnorm": stats.halfnorm(), "levy": stats.levy_l(), "skewcauchy": stats.skewcauchy(0.5),
    "cents": Counted(lambda u: np.floor(2**14 * u) / 100),
}  # fmt: skip


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_table_agrees_with_its_ppf(name):
    found, expected = quantiles(CONTINUOUS[name])
    spread = np.ptp(np.quantile(expected, [0.25, 0.75])) * (expected.min() < 0 < expected.max())
    assert (abs(found - expected) <= 1e-10 * np.maximum(abs(expected), spread)).all()


@pytest.mark.parametrize(
    "margin",
    [
        stats.bernoulli(0.5), stats.poisson(3, loc=0.5), stats.poisson(1e5), stats.nbinom(0.3, 0.01),
        stats.randint(0, 64), stats.geom(1e-6), stats.rv_discrete(values=([-1.5, 0.2, 7], [0.25, 0.7, 0.05])),
        *([stats.Binomial(n=20, p=0.3)] if hasattr(stats, "Binomial") else []),
    ],
)  # fmt: skip
def test_a_discrete_table_is_exact(margin):
    assert_array_equal(*quantiles(margin))


@pytest.mark.parametrize("steps", [64, 4096, 2**20, 2**30, 10**13])
def test_a_users_counts_stay_whole(steps):
    x = M.Joint(LINE, [Counted(lambda u: np.floor(steps * u))]).sample(5000, rng=1)
    assert_array_equal(x, np.floor(steps * LINE.sample(5000, rng=1)))


def test_a_discrete_cdf_is_flat_between_atoms():
    margins = [stats.hypergeom(20, 7, 12), stats.poisson(3, loc=0.1), stats.geom(0.3, 2)]
    margins += [stats.Binomial(n=5, p=0.3)] if hasattr(stats, "Binomial") else []
    for margin in margins:
        law = M.Joint(M.FrankCopula(2), [margin, stats.norm()])
        atoms, counts = np.unique(law.sample(100_000, rng=1)[:, 0], return_counts=True)
        found = [
            law.cdf(np.c_[atoms + step, np.full(len(atoms), np.inf)]) for step in (0, 0.5, 0.99)
        ]
        assert_allclose(found[0], counts.cumsum() / 100_000, atol=0.006)
        assert_array_equal(found[1:], [found[0]] * 2)
        assert_allclose(law._margin_density(0, atoms), counts / 100_000, atol=0.006)


def test_a_table_of_margins_is_aligned_by_label():
    columns = {"b": [10.0, 20], "a": [1.0, 2]}
    copula = M.GaussianCopula(pd.DataFrame(np.eye(2), list("ab"), list("ab")))
    for table in (
        pl.DataFrame(columns),
        xr.Dataset({name: ("row", values) for name, values in columns.items()}),
        xr.DataArray(list(columns.values()), {"name": list(columns)}, ("name", "row")),
        pd.DataFrame(columns).to_records(index=False),
        collections.namedtuple("Margins", columns)(**columns),
    ):
        assert_array_equal(M.Joint(copula, table).mean, [1.5, 15])


def test_a_table_is_built_once_and_only_for_a_large_call():
    law = M.Joint(M.ClaytonCopula(2), [Counted(stats.laplace_asymmetric(2).ppf)] * 2)
    Counted.calls = 0
    few = law.sample(300, rng=1)
    assert Counted.calls == 600
    x = law.sample(10**6, rng=1, threads=2)
    assert Counted.calls < 30_000
    Counted.calls = 0
    assert_array_equal(law.sample(10**6 - 7, rng=1, start=7, threads=1), x[7:])
    assert Counted.calls < 1000
    assert_array_equal(law.sample(300, rng=1), few)
    assert_allclose(few, x[:300], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("size", [1000, 100_000])
def test_data_draw_their_own_values_by_their_shares(size):
    values = np.array([3.5, -1, 3.5, 8, 3.5, np.nan])
    given = [values, pd.Series(values).astype("Float64"), stats.ecdf(values[:5]), list(values[:5])]
    law = pickle.loads(pickle.dumps(M.Joint(M.FrankCopula(3, 4), given)))
    for column in law.sample(size, rng=1).T:
        found, counts = np.unique(column, return_counts=True)
        assert_array_equal(found, [-1, 3.5, 8])
        assert fit.binned(counts, np.array([0.2, 0.6, 0.2])) > fit.PASS
    assert_allclose([law.mean, law.var], np.outer([np.nanmean(values), np.nanvar(values)], [1] * 4))
    assert_allclose(law.cdf([3.5, 9, 9, 9]), 0.8)
    with pytest.raises(ValueError, match=r"margins\['b'\] must be a vector with some values"):
        M.Joint(M.FrankCopula(1), pd.DataFrame({"a": [1.0], "b": [np.nan]}))


def test_the_first_sobol_point_is_in_the_lower_tail():
    law = M.Joint(M.GumbelCopula(2), [stats.t(3)] * 2)
    assert (law.inverse_rosenblatt([0, 0]) < -1e4).all()


@pytest.mark.parametrize("count", [7, 100, 2500])
def test_data_in_a_table_are_exact_at_their_steps(count):
    data = np.random.default_rng(0).normal(size=count).round(3)
    u = np.r_[U, np.arange(1, count) / count]
    found = M.Joint(M.ClaytonCopula(0), [data] * 2).inverse_rosenblatt(np.c_[u, u])[:, 0]
    assert_array_equal(found, np.sort(data)[np.searchsorted(np.arange(1, count + 1) / count, u)])


def test_a_frozen_margin_keeps_its_own_ppf_and_parameters():
    class Doubled(type(stats.expon)):
        def ppf(self, q, *shapes, **named):
            return 2 * super().ppf(q, *shapes, **named)

    margins = [
        Doubled(a=0)(),
        stats.gamma(a=2, scale=3),
        stats.beta(2, 3, 1, 4),
        stats.binom(9, 0.3, 2),
    ]
    law, u = M.Joint(M.FrankCopula(2, 4), margins), M.FrankCopula(2, 4).sample(50, rng=1)
    expected = np.transpose([margin.ppf(each) for margin, each in zip(margins, u.T, strict=True)])
    margins[1].kwds["scale"] = 30
    assert_array_equal(law.sample(50, rng=1), expected)


def test_the_reference_values():
    assert M.Joint(M.FrankCopula(1), [stats.lognorm(3)] * 2).cov[0, 1] == pytest.approx(4324, 1e-3)
    for margin, rtol in ((stats.pareto(2.1), 1e-3), (stats.bernoulli(0.3), 1e-4)):
        assert_allclose(
            M.Joint(M.GaussianCopula(np.ones((2, 2))), [margin] * 2).cov, margin.var(), rtol
        )
    pair = M.Joint(M.GaussianCopula(correlation(2, 0.5)), [stats.bernoulli(0.2)] * 2)
    assert pair.cov[0, 1] / 0.16 == pytest.approx(0.2947, abs=1e-4)
    pair = M.Joint(M.GaussianCopula(correlation(2, 0.6)), [stats.bernoulli(0.5)] * 2)
    assert pair.cdf([0, 0]) == pytest.approx(0.35241638235, 1e-10)


@pytest.mark.parametrize("rho", [-0.999, -0.5, 0.2, 0.96, 0.99])
def test_covariances_with_closed_forms(rho):
    law = M.Joint(M.GaussianCopula(correlation(2, rho)), [stats.lognorm(0.5), stats.lognorm(2)])
    assert law.cov[0, 1] == pytest.approx(law.mean.prod() * np.expm1(rho), 3e-4)
    law = M.Joint(M.StudentCopula(correlation(2, rho), 3), [stats.t(3)] * 2)
    assert law.cov[0, 1] == pytest.approx(3 * rho, abs=3e-4)


@pytest.mark.parametrize(
    "copula",
    [
        M.ClaytonCopula(-0.7),
        M.ClaytonCopula(30),
        M.GumbelCopula(1.5),
        M.FrankCopula(-9),
        M.GumbelCopula(1),
    ],
)
def test_covariances_under_archimedean_copulas(copula):
    assert_allclose(M.Joint(copula, [stats.uniform()] * 2).cov, copula.cov, atol=1e-4 / 12)
    law = M.Joint(copula, [stats.poisson(2), stats.expon()])
    x = law.inverse_rosenblatt(stats.qmc.Sobol(2, rng=1).random(2**18))
    assert_allclose(law.cov, np.cov(x.T), atol=5e-4)


def test_from_correlation_reaches_its_target():
    margins = {
        "a": stats.bernoulli(0.2),
        "b": [1, 2, 2, 3, 5],
        "c": stats.poisson(1.5),
        "d": stats.gamma(0.8),
    }
    target = pd.DataFrame(correlation(4, -0.45), list("dcba"), list("dcba"))
    law = M.Joint.from_correlation(target, margins)
    assert law.labels == law.copula.labels == tuple("dcba")
    assert_allclose(np.corrcoef(law.sample(2_000_000, rng=1).T), target, atol=0.003)
    for wanted in (0, 0.95, 0.999, 1):
        law = M.Joint.from_correlation(correlation(2, wanted), [stats.bernoulli(0.3)] * 2)
        assert (law.cdf([0, 0]) - 0.49) / 0.21 == pytest.approx(wanted, abs=1e-4)


def test_from_correlation_says_what_is_out_of_reach():
    margins = [stats.norm(), stats.bernoulli(0.1), stats.bernoulli(0.5)]
    with pytest.raises(ValueError, match=r"corr\[1, 2\] is 0.4, .* from -0.3333 to 0.3333"):
        M.Joint.from_correlation(correlation(3, 0.4), margins)
    with pytest.raises(ValueError, match="no Gaussian copula gives them all"):
        M.Joint.from_correlation(np.where(np.eye(3), 1, -0.45), margins[2:] * 3)
    with pytest.raises(ValueError, match=r"margins\[1\] must have a positive, finite variance"):
        M.Joint.from_correlation(np.eye(2), [stats.norm(), stats.t(2)])


def test_a_covariance_beyond_the_reach_of_the_tails_is_refused():
    class Lomax:
        ppf, var = staticmethod(stats.lomax(2.1).ppf), staticmethod(stats.lomax(2.1).var)

    for rho, margin in ((1, stats.pareto(2.01)), (0.96, Lomax())):
        with pytest.raises(ValueError, match="a covariance is out of reach"):
            _ = M.Joint(M.GaussianCopula(correlation(2, rho)), [margin] * 2).cov
    found, expected = (
        M.Joint(M.FrankCopula(3), [each] * 2).cov for each in (Lomax(), stats.lomax(2.1))
    )
    assert_allclose(found, expected, atol=1e-4 * expected[0, 0])
