"""Truncated laws, beyond what the table of cases checks."""

import mpmath
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist.kernels.boxes import truncated

import box_oracles as oracles
import fit
from support import assert_close_logs, covariance

INF, Normal = np.inf, M.MultivariateNormal


def test_the_reference_values():
    whole = Normal([0, 0], [[1, 0.5], [0.5, 1]])
    law = whole.truncate(6)
    assert_allclose(np.exp(law.log_mass), 3.89358806696e-13, rtol=1e-10)
    assert_allclose(law.mean, 6.22639658285, rtol=1e-7)
    assert_close_logs(law.logpdf([[6, 7], [5.9, 7]]), [whole.logpdf([6, 7]) - law.log_mass, -INF])


@pytest.mark.parametrize("df", [INF, 0.7, 6])
def test_draws_are_those_that_plain_rejection_keeps(df):
    whole = M.MultivariateT([0, 1, 0, -1], covariance(4), df)
    lower = [0, -INF, -1, -3]
    upper = [INF, 2, 2, INF]
    kept = whole.sample(2_000_000, rng=1)
    kept = kept[((kept > lower) & (kept < upper)).all(axis=1)]
    x = whole.truncate(lower, upper).sample(len(kept), rng=2)
    directions = np.r_[np.eye(4), covariance(4, 1)]
    assert fit.combined(scipy.stats.ks_2samp(x @ a, kept @ a).pvalue for a in directions) > fit.PASS


@pytest.mark.parametrize(
    ("low", "high"),
    [(-INF, INF), (-1, 2), (40, INF), (-1e4 - 1, -1e4), (3, 3 + 1e-4), (0, 1e-20), (25, 25 + 1e-7)],
)
def test_one_dimension_however_narrow_or_far_out(low, high):
    law = Normal([0], [[1]]).truncate(low, high)
    with mpmath.workdps(80):
        a, b = (
            mpmath.mpf(x)
            for x in np.clip(sorted([-low, -high]) if low > 0 else [low, high], -1e9, 1e9)
        )
        mass = mpmath.ncdf(b) - mpmath.ncdf(a)
        mean = (mpmath.npdf(a) - mpmath.npdf(b)) / mass
        var = 1 + (a * mpmath.npdf(a) - b * mpmath.npdf(b)) / mass - mean**2
        edges = np.quantile(law.sample(999, rng=1), np.linspace(0.02, 0.98, 20))
        below = [
            abs(mpmath.ncdf(-x if low > 0 else x) - mpmath.ncdf(b if low > 0 else a)) / mass
            for x in edges
        ]
    assert_close_logs(law.log_mass, mpmath.log(mass))
    assert_allclose(abs(law.mean), abs(float(mean)), rtol=1e-12, atol=1e-14 * float(var) ** 0.5)
    assert_allclose(law.var, float(var), rtol=1e-10)
    counts = np.bincount(np.searchsorted(edges, law.sample(300_000, rng=2)[:, 0]))
    assert fit.binned(counts, np.diff(np.r_[0, np.array(below, float), 1])) > fit.PASS


@pytest.mark.parametrize(("dim", "df"), [(1, INF), (3, INF), (3, 5), (26, INF)])
def test_means_and_bounds_may_differ_by_row(dim, df):
    rng, cov = np.random.default_rng(0), oracles.chain_matrix(np.full(dim - 1, 0.6))
    mean, positive = rng.normal(size=(3, dim)), rng.random((3, dim)) < 0.5
    lower, upper = np.where(positive, 0, -INF), np.where(positive, INF, 0)
    tall = M.MultivariateT(np.tile(mean, (9000 // dim, 1, 1)), cov, df).truncate(lower, upper)
    x, law = tall.sample(6, rng=1), M.MultivariateT(mean, cov, df).truncate(lower, upper)
    assert_array_equal(tall.sample(rng=1, start=4, threads=2), x[4])
    assert_array_equal(law.sample(50, rng=1)[47:], law.sample(3, rng=1, start=47))
    for i in range(3):
        member = M.MultivariateT(mean[i], cov, df).truncate(lower[i], upper[i])
        own, others = x[:, :, i].reshape(-1, dim), member.sample(30_000, rng=2)
        assert (
            fit.combined(scipy.stats.ks_2samp(own[:, k], others[:, k]).pvalue for k in (0, -1))
            > fit.PASS
        )
        assert_allclose(law.logpdf(own[0])[i], member.logpdf(own[0]), atol=2e-3)
    assert_allclose(law.mean[2], member.mean, atol=1e-9)


@pytest.mark.parametrize("df", [0.5, 1.5, 2.5, 9])
def test_the_moments_of_a_t_exist_as_far_as_its_tails_allow(df):
    line, half = scipy.stats.t(df), M.MultivariateT([0], [[1]], df).truncate(2)
    mean = line.expect(lb=2, conditional=True) if df > 1 else INF
    var = (
        line.expect(lambda x: (x - mean) ** 2, lb=2, conditional=True)
        if df > 2
        else INF
        if df > 1
        else np.nan
    )
    assert_allclose([half.mean[0], half.var[0]], [mean, var], rtol=1e-3)
    # Given one component, the other has a degree of freedom more.
    strip = M.MultivariateT([0, 0], np.eye(2), df).truncate([1, -INF], [2, INF])
    var = (
        line.expect(lambda x: (df + x * x) / (df - 1), lb=1, ub=2, conditional=True)
        if df > 1
        else INF
    )
    assert_allclose(strip.var[1], var, rtol=2e-3)
    assert_allclose(strip.mean, [line.expect(lb=1, ub=2, conditional=True), 0], atol=2e-3)


@pytest.mark.parametrize(("df", "far"), [(0.5, 1e6), (1.5, 1e20), (2.5, 1e10), (2.001, INF)])
def test_the_moments_of_a_t_reach_its_far_limits(df, far):
    def integral(power):
        if far == INF:
            return df ** (power / 2) * mpmath.beta((power + 1) / 2, (df - power) / 2) * df**0.5 / 2
        pieces = [0, *np.geomspace(1, far, 40)]
        return mpmath.quad(lambda x: x**power * (1 + x * x / df) ** (-(df + 1) / 2), pieces)

    law = M.MultivariateT([0], [[1]], df).truncate(0, far)
    mean, square = (float(integral(k) / integral(0)) for k in (1, 2))
    assert_allclose([law.mean[0], law.var[0]], [mean, square - mean**2], rtol=1e-3)


def test_moments_at_any_scale():
    cov = [[1, 0.5], [0.5, 1]]
    assert_allclose(Normal([0, 0], cov).truncate(0, 1e-200).mean, 5e-201, rtol=1e-3)
    near, far = (M.MultivariateT([0, 0], cov, 4).truncate(lower) for lower in (1e5, 1e100))
    assert_allclose(far.cov / 1e200, near.cov / 1e10, rtol=2e-3)
    with pytest.raises(ValueError, match="for no limit, pass inf"):
        _ = M.MultivariateT([0], [[1]], 2).truncate(0, 1e300).var


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-11])
def test_a_thin_wedge(gap):
    """Across it the density is flat, so each draw's share of the components' sum is uniform."""
    x = Normal([0, 0], [[1, gap - 1], [gap - 1, 1]]).truncate(0).sample(100_000, rng=1)
    total = x.sum(axis=1)
    uniforms = x[:, 0] / total, np.exp(-(total**2) / (4 * gap))
    assert fit.combined(scipy.stats.kstest(u, "uniform").pvalue for u in uniforms) > fit.PASS


def test_constant_components_and_no_limits():
    law = Normal([1, 5, 0], [[1, 0, 0.5], [0, 0, 0], [0.5, 0, 1]]).truncate([0, 5, -INF])
    assert_array_equal(law.sample(9, rng=1)[:, 1], 5)
    assert_allclose(law.log_mass, scipy.stats.norm.logcdf(1))
    assert_allclose(law.var[1], 0)
    whole = Normal(np.ones(3), covariance(3))
    assert fit.normal(whole.truncate().sample(100_000, rng=1), whole.mean, whole.cov) > fit.PASS
    assert whole.truncate(np.zeros((0, 3))).sample(2).shape == (2, 0, 3)


@pytest.mark.parametrize(
    ("cov", "lower", "upper", "message"),
    [
        (np.eye(2), [0, 1], 1, r"empty, but lower\[1\] is 1.0 and upper\[1\] is 1.0"),
        (covariance(2), [[0, 0], [3, 0]], 2, r"lower\[1, 0\] is 3.0"),
        (np.eye(2), [0, np.nan], 1, r"lower\[1\] is nan"),
        (np.eye(2), [0, 0, 0], 1, "lower must have 2 components"),
        (np.diag([1, 0]), 1, 2, "nothing between them"),
        (np.eye(4) - 0.25, 0.1, INF, "the singular law's support misses it"),
        (covariance(2), 1e9, INF, "within a million standard deviations"),
    ],
)
def test_an_empty_box_is_refused(cov, lower, upper, message):
    with pytest.raises(ValueError, match=message):
        Normal(np.zeros(len(cov)), cov).truncate(lower, upper)


def test_a_box_whose_draws_would_never_be_accepted_is_refused():
    cov = np.corrcoef(np.random.default_rng(0).normal(size=(300, 310)))
    with pytest.raises(
        ValueError,
        match=rf"estimated rate is \S+e-\d+, and the least allowed is {truncated.LEAST_RATE}",
    ):
        Normal(np.zeros(300), cov).truncate(0)


def test_a_box_off_a_singular_support_is_refused():
    rng = np.random.default_rng(1)
    for dim in (2, 3, 4, 6) * 10:
        root = rng.normal(size=(dim, dim - 1))
        root -= root.mean(axis=0)  # so that the components sum to 0
        law, lower = Normal(np.zeros(dim), root @ root.T), rng.uniform(0.1, 2, dim)
        assert law.logcdf(lower + 1, lower=lower) == -INF
        with pytest.raises(ValueError, match=r"support misses it|within a million"):
            law.truncate(lower, lower + 1)
    with pytest.raises(ValueError, match="support misses it"):
        Normal([0, 0], np.ones((2, 2))).truncate([0, 2], [1, 3])


@pytest.mark.parametrize("upper", [[INF, 1], [1, INF]])
def test_a_singular_t_is_bounded_through_its_other_components(upper):
    law = M.MultivariateT([0, 0], np.ones((2, 2)), df=1).truncate([0, -INF], upper)
    mean = 2 * np.log(2) / np.pi  # of a Cauchy variable between 0 and 1
    assert_allclose(law.mean, mean, atol=3e-4)
    assert_allclose(law.cov, 4 / np.pi - 1 - mean**2, atol=1e-4)


def test_a_singular_t_has_the_moments_that_its_support_allows():
    whole = M.MultivariateT(np.zeros(3), 1.5 * np.eye(3) - 0.5, df=1)
    assert_allclose(whole.truncate(-1).mean, 0, atol=1e-3)  # a triangle
    assert_array_equal(whole.truncate([0, 0, -INF]).mean, [INF, INF, -INF])  # a wedge
    assert_array_equal(M.MultivariateT([0, 0], np.zeros((2, 2)), 1).truncate(-1, 1).cov, 0)


def test_stats_takes_a_relative_tolerance_alone():
    cov = 0.5 + 0.5 * np.eye(3)
    found = M.stats.multivariate_normal.cdf([0, 0, 0], cov=cov, abseps=0, releps=1e-4)
    assert found == pytest.approx(0.25, 1e-4)


@pytest.mark.parametrize("df", [INF, 5])
def test_the_limit_counts_bounded_components(df):
    loadings, some = np.sin(np.arange(2001 * 2)).reshape(-1, 2), [7, 2000, 3, 1000]
    whole = M.MultivariateT(np.cos(np.arange(2001)), M.LowRank(loadings, 0.3), df)
    lower = np.full((2, 2001), -INF)
    lower[:, some[:2]] = [[1, 0], [3, -1]]
    law, twin = whole.truncate(lower), whole.marginal(some).truncate(lower[:, some])
    x, y = law.sample(4000, rng=1), twin.sample(100_000, rng=2)
    assert_array_equal(law.sample(5, rng=1, start=11), x[11:16])
    assert (x >= lower).all()
    directions = [(i, a) for i in range(2) for a in np.r_[np.eye(4), covariance(4)]]
    tests = [scipy.stats.ks_2samp(x[:, i, some] @ a, y[:, i] @ a).pvalue for i, a in directions]
    assert fit.combined(tests) > fit.PASS
    assert scipy.stats.ks_2samp(x[:, 1, 3], y[:, 1, 2] + 0.25).pvalue < fit.REJECT
    assert_allclose(law.mean[:, some], twin.mean, atol=3e-3)
    assert_allclose(law.cov[:, some][..., some], twin.cov, atol=1e-2)
    assert_allclose(law.var, np.diagonal(law.cov, axis1=1, axis2=2))
    assert_close_logs(law.logpdf(x[:3]), whole.logpdf(x[:3]) - twin.log_mass)
    with pytest.raises(ValueError, match="may bound up to 2,000 components, but this has 2,001"):
        whole.truncate(0)


def test_equal_limits_point_to_conditional():
    with pytest.raises(ValueError, match="call conditional first"):
        Normal([0, 0], np.eye(2)).truncate([0, 1], [2, 1])
