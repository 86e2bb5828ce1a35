"""A `Joint` given values far in either tail: its draws, moments, `cdf` and Rosenblatt transform."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import mvdist as M

import fit
from cases import correlation

LEVELS = np.array([1e-12, 0.01, 0.25, 0.5, 0.75, 0.99, 1 - 2.0**-40])


def gaussian(rho, *margins):
    return M.Joint(M.GaussianCopula(correlation(len(margins), rho)), margins)


def assert_is(given, line, rtol=1e-8):
    """A law of one component must be the SciPy law `line`, and a slightly moved one must fail."""
    x = given.sample(40_000, rng=1)[:, 0]
    assert fit.against(line, x) > fit.PASS
    assert fit.against(line, x + 0.1 * np.ptp(line.ppf([0.25, 0.75]))) < fit.REJECT
    assert_allclose(given.sample(9, rng=1, start=5)[:, 0], x[5:14], 1e-9)
    quantiles = line.ppf(LEVELS)[:, None]
    assert_allclose(given.inverse_rosenblatt(LEVELS[:, None]), quantiles, rtol, 1e-9)
    assert_allclose(given.cdf(quantiles), LEVELS, 100 * rtol)
    assert_allclose(given.rosenblatt(quantiles)[:, 0], LEVELS, 100 * rtol)
    assert_allclose(given.mean, line.mean(), atol=2e-5 * line.std())
    assert_allclose(given.var, line.var(), 5e-5)


@pytest.mark.parametrize(
    ("rho", "x"), [(0.9, 8), (0.9, 12), (0.9, -12), (-0.9, 30), (0.9, 35), (0.99999, 1), (0.1, 200)]
)
def test_normal_margins_give_the_normals_conditional(rho, x):
    given = gaussian(rho, stats.norm(), stats.norm()).conditional([0], [x])
    assert_is(given, stats.norm(rho * x, np.sqrt(1 - rho**2)))


@pytest.mark.parametrize("x", [3, 1e9, -1e9])
def test_t_margins_give_the_ts_conditional(x):
    law = M.Joint(M.StudentCopula(correlation(2, 0.7), 4), [stats.t(4)] * 2)
    assert_is(law.conditional([0], [x]), stats.t(5, 0.7 * x, np.sqrt(0.51 * (4 + x * x) / 5)), 1e-7)


@pytest.mark.parametrize("x", [12, -20])
def test_covariances_far_out(x):
    for copula, margin, twin in (
        (M.GaussianCopula(correlation(3, -0.9)), stats.norm(), np.inf),
        (M.StudentCopula(correlation(3, 0.6), 5), stats.t(5), 5),
    ):
        x = x if twin == np.inf else x**7
        expected = M.MultivariateT(np.zeros(3), copula.corr, twin).conditional([1], [x]).cov
        found = M.Joint(copula, [margin] * 3).conditional([1], [x]).cov
        assert_allclose(found, expected, atol=1e-4 * expected.max())
        x = np.sign(x) * 12
    law = M.Joint(M.GumbelCopula(2, 3), [stats.expon()] * 3).conditional([0], [abs(5 * x)])
    draws = law.inverse_rosenblatt(stats.qmc.Sobol(2, rng=1).random(2**16))
    assert_allclose(law.cov, np.cov(draws.T), atol=2e-3)


class Normal:
    """A user's standard normal, with only the named methods."""

    def __init__(self, *names):
        self.names = names

    def __getattr__(self, name):
        if name not in vars(self).get("names", ()):
            raise AttributeError(name)
        return getattr(stats.norm, name)


@pytest.mark.parametrize("names", [("cdf", "logpdf"), ("cdf", "sf"), ("isf",)])
def test_a_margin_needs_only_some_way_to_tell_its_tail(names):
    given = gaussian(0.9, stats.norm(), Normal("ppf", *names)).conditional([0], [12])
    expected = stats.norm(10.8, 0.19**0.5)
    assert_allclose(given.inverse_rosenblatt(LEVELS[:, None])[:, 0], expected.ppf(LEVELS), 1e-9)
    assert_allclose([given.mean[0], given.var[0]], expected.stats(), 5e-5)


@pytest.mark.parametrize(
    ("margin", "at_tail"),
    [
        (stats.skewcauchy(0), lambda p: 1 / (np.pi * p)),  # whose isf is ppf(1 - p)
        (stats.uniform(-1, 1), lambda p: -p),
        (stats.geom(0.3, loc=0.1), lambda p: np.ceil(np.log(p) / np.log(0.7)) + 0.1),
        (stats.binom(9, 0.2), lambda p: 9 + 0 * p),
        (stats.rv_discrete(values=([0, 1, 5], [0.7, 0.2, 0.1])), lambda p: 5 + 0 * p),
        ([3.0, 1, 2], lambda p: 3 + 0 * p),
    ],
)
def test_far_quantiles_of_other_margins(margin, at_tail):
    given = gaussian(0.9, stats.norm(), margin).conditional([0], [15])
    tails = special.ndtr(-13.5 - 0.19**0.5 * special.ndtri(LEVELS))
    assert_allclose(given.inverse_rosenblatt(LEVELS[:, None])[:, 0], at_tail(tails), 1e-9, 1e-15)


def test_discrete_moments_far_out():
    given = gaussian(0.9, stats.norm(), stats.poisson(3)).conditional([0], [20])
    counts = np.arange(200)
    above = special.ndtr((special.ndtri(stats.poisson(3).sf(counts)) + 18) / 0.19**0.5)
    mean = above.sum()
    assert_allclose(given.mean, mean, atol=1e-4)
    assert_allclose(given.var, (2 * counts + 1) @ above - mean**2, 1e-4)
    assert_allclose(given.cdf(counts[:, None] + 0.5), 1 - above, atol=1e-9)
    assert given.sample(10_000, rng=1).mean() == pytest.approx(mean, abs=0.15)


def test_what_is_out_of_reach_is_refused():
    for margin, x, message in (
        (stats.norm(), 50, "smaller than 1e-307"),
        (stats.norm(), -50, "smaller than 1e-307"),
        (Normal("ppf", "cdf"), 12, "give it an isf"),
    ):
        given = gaussian(0.9, stats.norm(), margin).conditional([0], [x])
        for call in (given.sample, lambda: given.mean, lambda: given.var):  # noqa: B023
            with pytest.raises(ValueError, match=rf"margins\[1\] is out of reach.*{message}"):
                call()
    with pytest.raises(ValueError, match="out of reach"):
        given.cdf([10.8])
    with pytest.raises(ValueError, match=r"the value 8\.0 needs a tail"):
        gaussian(0.9, Normal("ppf", "cdf"), stats.norm()).conditional([0], [8.0])
    assert gaussian(0.9, stats.norm(), stats.laplace()).conditional([0], [12]).cdf([900]) == 1
    bounded = gaussian(0.9, stats.norm(), stats.bernoulli(0.1)).conditional([0], [50])
    assert_array_equal([bounded.sample(), bounded.mean, bounded.var], [[1], [1], [0]])


@pytest.mark.parametrize(
    "copula", [M.GaussianCopula(np.eye(2)), M.GumbelCopula(1), M.FrankCopula(1e-9)], ids=repr
)
def test_a_heavy_tail_keeps_its_moments(copula):
    def given(margin):
        return M.Joint(copula, [stats.norm(), margin]).conditional([0], [0.3])

    for margin in (stats.lomax(2.1), stats.lognorm(3), stats.t(2.2, 1)):
        assert_allclose([given(margin).mean[0], given(margin).var[0]], margin.stats(), 1e-4)
    assert_allclose(
        [given(stats.lomax(1.5)).mean, given(stats.lomax(1.5)).var], [[2], [np.nan]], 1e-4
    )
    assert np.isnan(given(stats.cauchy()).mean)
    assert_allclose(given(stats.lomax(2.001)).mean, 1 / 1.001, 1e-4)
    with pytest.raises(ValueError, match="its conditional variance needs a tail"):
        _ = given(stats.lomax(2.001)).var


def test_the_median_of_a_gumbel_stress():
    given = M.Joint(M.GumbelCopula(2), [stats.expon()] * 2).conditional([0], [50])
    assert given.inverse_rosenblatt([0.5]) == pytest.approx(50 - np.log(3) / 2)
    assert np.median(given.sample(20_000, rng=1)) == pytest.approx(49.45, abs=0.03)


def exact_cdf(copula, u):
    theta = mp.mpf(copula.theta)
    if min(u) == 0:
        return 0
    if isinstance(copula, M.GumbelCopula):
        return mp.exp(-(sum((-mp.log(each)) ** theta for each in u) ** (1 / theta)))
    if isinstance(copula, M.ClaytonCopula):
        return max(sum(each**-theta - 1 for each in u) + 1, 0) ** (-1 / theta)
    ratio = mp.fprod(mp.expm1(-theta * each) for each in u) / mp.expm1(-theta) ** (len(u) - 1)
    return -mp.log1p(ratio) / theta


def exact_given(copula, ranges, x):
    """The chances that a last, logistic component is below x and above it, given ranges of the others."""

    def chance(*last):
        corners = itertools.product(*(enumerate(ends) for ends in (*ranges, last)))
        return sum(
            (-1) ** sum(i for i, _ in each) * exact_cdf(copula, [u for _, u in each])
            for each in corners
        )

    v = logistic(x)
    return [float(chance(*ends) / chance(0, mp.mpf(1))) for ends in ((0, v), (v, mp.mpf(1)))]


def logistic(x):
    return 1 / (1 + mp.exp(-mp.mpf(x)))


ARCHIMEDEAN = [
    M.ClaytonCopula(2, 3), M.GumbelCopula(1.5, 3), M.GumbelCopula(7, 3), M.FrankCopula(6, 3),
    M.ClaytonCopula(-0.6), M.FrankCopula(-9),
]  # fmt: skip


@pytest.mark.parametrize("count", [None, 1, 60])
@pytest.mark.parametrize("x", [-60, 60])
@pytest.mark.parametrize("copula", ARCHIMEDEAN, ids=lambda law: f"{law!r}{law.theta}")
@mp.workdps(500)
def test_archimedean_conditionals_against_exact_arithmetic(copula, x, count):
    """With a `count`, the first component is a geometric that has that value."""
    margins, values = [stats.logistic()] * copula.dim, [x, x - 1][: copula.dim - 1]
    ranges = [(logistic(each), logistic(each + mp.mpf("1e-20"))) for each in values]
    if count:
        margins[0], values[0] = stats.geom(0.5), count
        ranges[0] = 1 - mp.mpf(2) ** (1 - count), 1 - mp.mpf(2) ** -count
    given = M.Joint(copula, margins).conditional(range(copula.dim - 1), values)
    draws = given.sample(20_000, rng=1)
    assert fit.against(stats.uniform(), given.cdf(draws)) > fit.PASS
    points = np.quantile(draws, [0, 0.3, 0.7, 1]) + np.array([-3, 0, 0, 3])
    expected = [exact_given(copula, ranges, each)[0] for each in points]
    assert_allclose(given.cdf(points[:, None]), expected, 1e-8)
    assert_allclose(given.mean, draws.mean(), atol=4 * draws.std() / len(draws) ** 0.5)
    assert_allclose(given.var, draws.var(), 0.1)
    if not count:
        assert_allclose(given.rosenblatt(points[:, None])[:, 0], expected, 1e-8, 1e-300)
        for level in LEVELS[[2, -1]]:
            quantile = given.inverse_rosenblatt([level])[0]
            assert_allclose(exact_given(copula, ranges, quantile), [level, 1 - level], 1e-8)


@pytest.mark.parametrize("count", [1, 60])
def test_a_heavy_tail_given_a_discrete_value(count):
    law = M.Joint(M.FrankCopula(1e-9), [stats.geom(0.5), stats.lomax(2.1)])
    assert_allclose(law.conditional([0], [count]).var, stats.lomax(2.1).var(), 1e-4)


def test_a_discrete_value_far_in_its_tail():
    given = gaussian(0.9, stats.poisson(3), stats.norm()).conditional([0], [40])
    latent = stats.truncnorm(*-special.ndtri(stats.poisson(3).sf([39, 40])))
    assert_allclose(given.mean, 0.9 * latent.mean(), 1e-6)
    assert_allclose(given.var, 0.19 + 0.81 * latent.var(), 1e-4)
    assert given.sample(10_000, rng=1).mean() == pytest.approx(given.mean[0], abs=0.02)


def test_the_inverse_transform_passes_the_last_plain_probability():
    x = gaussian(0.9, stats.norm(), stats.norm()).inverse_rosenblatt([1 - 2.0**-40] * 2)
    assert_allclose(x, -special.ndtri(2.0**-40) * np.array([1, 0.9 + 0.19**0.5]), 1e-12)


class MostlyZero:
    """Seventy per cent zeros, and otherwise exponential."""

    def ppf(self, u):
        return np.maximum(-np.log((1 - u) / 0.3), 0)

    def cdf(self, x):
        return np.where(x < 0, 0, 1 - 0.3 * np.exp(-x))

    def logpdf(self, x):
        return np.where(x < 0, -np.inf, np.log(0.3) - x)


class Capped:
    """An exponential loss under a policy's limit of 2."""

    def ppf(self, u):
        return np.minimum(-np.log1p(-u), 2)

    def cdf(self, x):
        return np.where(x < 2, -np.expm1(-x), 1)


def test_an_atom_of_a_users_margin_stands_for_its_range():
    law = gaussian(0.6, MostlyZero(), stats.norm())
    assert law.conditional([0], [0]).mean == pytest.approx(-0.298, abs=1e-3)
    assert law.conditional([0], [1]).mean == pytest.approx(0.6 * special.ndtri(1 - 0.3 / np.e))
    expected = 0.6 * stats.truncnorm(-special.ndtri(np.exp(-2)), np.inf).mean()
    found = gaussian(0.6, Capped(), stats.norm()).conditional([0], [2]).mean
    assert found == pytest.approx(expected, abs=1e-4)
    for call in (law.logpdf, law.rosenblatt):
        assert np.isfinite(call([1, 0])).all()
        with pytest.raises(TypeError, match=r"margins\[0\] must be continuous.* atom at 0"):
            call([0, 0])


class LomaxWithoutDensity(stats.rv_continuous):
    """SciPy takes its density from differences, whose integral is no guide to a tail."""

    def _cdf(self, x):
        return 1 - (1 + x) ** -3

    def _ppf(self, u):
        return (1 - u) ** (-1 / 3) - 1

    def _stats(self):
        return 0.5, 0.75, None, None


def test_a_margin_whose_density_is_rough():
    given, twin = (
        gaussian(0.7, stats.norm(), margin).conditional([0], [4])
        for margin in (LomaxWithoutDensity(a=0)(), stats.lomax(3))
    )
    assert_allclose(given.cdf([[50], [1000]]), twin.cdf([[50], [1000]]), 1e-8)
    assert_allclose(given.sample(20_000, rng=1), twin.sample(20_000, rng=1), 1e-6)
    assert_allclose(given.mean, twin.mean, 1e-4)
    alone = gaussian(0, stats.norm(), LomaxWithoutDensity(a=0)()).conditional([0], [0])
    assert_allclose(alone.var, 0.75, 1e-4)


@pytest.mark.parametrize(
    ("margin", "x", "mean"),
    [
        (stats.uniform(), 11, 1),
        (stats.pareto(3), -11, 1),
        (stats.uniform(), -35, special.ndtr(-31.5 / 1.19**0.5)),
        (stats.norm(0, 1e-170), 1, 0.9e-170),
        (stats.rv_discrete(values=([0, 1, 100], [0.5, 0.5, 1e-20])), 15, 100),
    ],
)
def test_a_conditional_within_rounding_of_an_end(margin, x, mean):
    given = gaussian(0.9, stats.norm(), margin).conditional([0], [x])
    assert_allclose(given.mean, mean, 1e-4)
    assert 0 <= given.var < 1e-15


class OnlyInside:
    def ppf(self, u):
        assert ((u > 0) & (u < 1)).all()
        return stats.norm.ppf(u)


@pytest.mark.parametrize("margin", [stats.zipf(6.6), stats.ncf(5, 20, 2), OnlyInside()])
def test_margins_that_fail_far_out_are_not_asked_there(margin):
    given = gaussian(0.7, stats.norm(), margin).conditional([0], [6])
    x = given.sample(200, rng=1)
    assert_allclose(x, margin.ppf(given.copula.sample(200, rng=1)), 1e-6)
    assert_allclose(given.mean, x.mean(), atol=4 * x.std() / 200**0.5)
