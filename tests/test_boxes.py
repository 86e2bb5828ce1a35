"""Probabilities of boxes."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist import stats
from mvdist._boxes import integration

import box_oracles as oracles
from support import covariance, run_script

INF = np.inf


def law_of(cov, df=INF):
    return M.MultivariateT(np.zeros(np.shape(cov)[-1]), cov, df)


def equal(dim, rho):
    return np.where(np.eye(dim), 1, rho)


def misses(found, expected, atol=1e-5, rtol=1e-3):
    """The larger error, as a share of its tolerance, from logs."""
    return np.maximum(
        abs(np.expm1(found - expected)) / rtol, abs(np.exp(found) - np.exp(expected)) / atol
    )


@pytest.mark.parametrize(
    ("cov", "df", "lower", "upper", "expected"),
    [
        (equal(2, -0.9), INF, -INF, -2, 3.73865048065e-21),
        (equal(3, 0.5), INF, -INF, -6, 4.819420993e-15),
        (equal(20, 0.5), INF, -INF, 0, 1 / 21),
        (equal(50, 0.5), INF, -INF, scipy.stats.norm.ppf(0.9), 0.34800241734),
        (equal(100, 0.3), INF, -INF, scipy.stats.norm.ppf(0.01), 2.409581169e-13),
        (equal(1000, 0.5), INF, -INF, 0, 1 / 1001),
        (np.diag([1e-6, 1e6]), INF, -INF, [2e-3, -500], 0.301518269009),
        (equal(2, 0.5), 4, -INF, -30, 9.33008516589e-7),
        (equal(2, 0.5), 0.5, -INF, [1, -1], 0.235054141372),
        (equal(5, 0.5), 3, -INF, -10, 7.673152028e-5),
        (
            [[15, 9, 5], [9, 15, 11], [5, 11, 15]],
            INF,
            -INF,
            np.sqrt([15, 240, 60]),
            0.827984897456834,
        ),
        (np.linalg.inv(equal(10, 0.5)), INF, 0.5, 1, 8.56248967736e-15),
        (np.linalg.inv(equal(50, 0.5)), INF, 0.5, 1, 2.13730282636e-153),
    ],
)
def test_reference_values(cov, df, lower, upper, expected):
    found = law_of(cov, df).logcdf(np.full(len(cov), upper), lower=lower)
    assert misses(found, np.log(expected), rtol=1e-10 if len(cov) == 2 else 1e-3) < 1


@pytest.mark.parametrize("df", [INF, 0.5, 1, 4.5, 1e4])
def test_two_dimensions_are_good_to_1e_10_in_any_tail(df):
    rng = np.random.default_rng(1)
    for _ in range(60):
        rho = rng.choice(
            [rng.uniform(-1, 1), rng.choice([-1, 1]) * (1 - 10 ** rng.uniform(-4, -1))]
        )
        upper = (
            rng.choice([1e-3, 1, 3, 12 if df > 20 else 1e3])
            * rng.normal(size=2)
            * (rng.random(2) < 0.9)
        )
        lower = upper - np.where(rng.random(2) < 0.6, INF, 10 ** rng.uniform([-9, -2], 1))
        expected = oracles.pair(lower, upper, rho, df)
        if expected > -600:
            assert abs(law_of(equal(2, rho), df).logcdf(upper, lower=lower) - expected) < 1e-10


@pytest.mark.parametrize("df", [INF, 0.01, 0.7, 3, 200])
def test_one_dimension_is_good_to_1e_10(df):
    x = np.r_[-np.geomspace(1e-9, 1e5 if df == INF else 10.0 ** min(100, 250 / df), 99), 0, 1, 9]
    assert_allclose(
        law_of([[4]], df).logcdf(2 * x[:, None]), oracles.line(x - INF, x, df), 1e-13, 1e-11
    )
    thin = law_of([[1]], df).logcdf([-3 + 2.0**-40], lower=-3)
    assert abs(thin - scipy.stats.t.logpdf(-3, df) + 40 * np.log(2)) < 1e-10


def random_case(rng, family):
    dim, df = rng.choice([3, 4, 5, 6, 8, 12]), rng.choice([0.5, 1, 3, 30]) if family == "t" else INF
    lower, upper = oracles.random_box(rng, dim, rng.choice([-2, -1, 0, 1, 2, 3, 4]))
    links = rng.uniform(rng.choice([-0.9, 0.3]), 0.9, dim)
    if family == "Markov":
        cov, expected = oracles.chain_matrix(links[1:]), oracles.markov(links[1:], lower, upper)
    else:
        cov, expected = oracles.factor_matrix(links), oracles.one_factor(links, lower, upper, df)
    return law_of(cov, df).logcdf(upper, lower=lower), expected


@pytest.mark.parametrize(("family", "count"), [("Markov", 600), ("one factor", 100), ("t", 40)])
def test_the_tolerances_hold_as_often_as_claimed(family, count):
    """At one miss in a thousand, three or more of these come once in thirty seeds, and none by far."""
    rng = np.random.default_rng(1)
    found, expected = np.transpose([random_case(rng, family) for _ in range(count)])
    shares = misses(found, expected)[expected > -60]  # beyond, the chain's oracle is cut off
    assert len(shares) > 0.8 * count
    assert (shares > 1).sum() <= count // 250
    assert shares.max() < 1.5


@pytest.mark.parametrize("dim", [3, 5, 9])
def test_tighter_tolerances_are_met(dim):
    links, upper = np.linspace(0.3, 0.8, dim - 1), np.linspace(0, 1, dim)
    found = law_of(oracles.chain_matrix(links)).logcdf(upper, atol=1, rtol=2e-6)
    assert abs(found - oracles.markov(links, upper - INF, upper)) < 2e-6


@pytest.mark.parametrize("dim", [2, 3, 6])
def test_the_log_is_finite_where_the_probability_underflows(dim):
    loadings, upper = np.linspace(0.5, 0.8, dim), np.linspace(-40, -42, dim)
    law = law_of(oracles.factor_matrix(loadings))
    assert law.cdf(upper) == 0
    assert abs(law.logcdf(upper) - oracles.one_factor(loadings, upper - INF, upper)) < 1e-3
    assert_allclose(law.logcdf(upper * 1e7), -(law.mahalanobis(upper * 1e7) ** 2) / 2, rtol=1e-9)
    assert law.logcdf(upper * 1e290) == -INF
    heavy = law_of(oracles.factor_matrix(loadings), 3).logcdf([upper * 1e20, upper * 1e290])
    assert abs(heavy[0] - heavy[1] - 3 * 270 * np.log(10)) < 2e-3


def test_a_tolerance_out_of_reach_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr(integration, "_MOST_WORK", 1e8)
    law = law_of(oracles.chain_matrix(np.full(11, 0.7)))
    with pytest.raises(ValueError, match=r"is 0\.035\d+, with an error of up to .* loosen atol"):
        law.cdf(np.zeros(12), atol=1e-12)
    with pytest.raises(ValueError, match="loosen rtol"):
        law.cdf(np.zeros(12), rtol=1e-10)
    with pytest.raises(ValueError, match="rtol must be positive"):
        law.cdf(np.zeros(12), rtol=0)
    with pytest.raises(ValueError, match="up to 2,000 components, but this has 9,000"):
        law_of(M.LowRank(np.ones(9000), 1)).cdf(np.zeros(9000))


def test_points_batches_and_odd_limits():
    covs, df = np.array([covariance(5, seed) for seed in range(2)]), np.array([[INF], [3]])
    law = M.MultivariateT(np.arange(5) / 5, covs, df)
    x = np.array(
        [[1] * 5, [1, INF, 2, INF, INF], [1, INF, 2, 0, INF], [INF] * 5, [1, 1, -INF, 1, 1]]
    )
    found = law.cdf(
        np.r_[x, [[0, np.nan, 0, 0, 0]]][:, None, None], lower=[-3, -INF, -INF, -INF, -INF]
    )
    assert found.shape == (6, 2, 2)
    assert_array_equal(found[4:], [np.zeros((2, 2)), np.full((2, 2), np.nan)])
    for n, i, j in np.ndindex(4, 2, 2):
        kept = np.flatnonzero(np.isfinite(x[n]) | (np.arange(5) == 0))
        member = M.MultivariateT(np.arange(5) / 5, covs[j], df[i, 0]).marginal(kept)
        expected = member.cdf(x[n, kept], lower=np.where(kept, -INF, -3))
        assert found[n, i, j] == pytest.approx(expected, abs=2e-5 if len(kept) > 2 else 1e-14)
    assert law.cdf(np.zeros((0, 2, 2, 5))).shape == (0, 2, 2)
    assert not law.cdf(np.zeros(5), lower=[-1, -1, 0, -1, 1]).any()


@pytest.mark.parametrize("df", [INF, 4])
def test_singular_laws(df):
    line = scipy.stats.t(df)
    assert law_of(np.ones((5, 5)), df).cdf([3, 1, 2, 4, 5], lower=-1) == pytest.approx(
        line.cdf(1) - line.cdf(-1), abs=1e-5
    )
    assert law_of(equal(2, -1), df).cdf([1, 2]) == pytest.approx(line.cdf(1) - line.cdf(-2), 1e-10)
    assert law_of(equal(2, -1), df).cdf([1, -2]) == 0
    assert law_of(np.eye(4) - 0.25, df).cdf([-0.1] * 4) == 0
    assert_allclose(law_of(np.diag([1, 0]), df).cdf([[1, 0], [1, -1]]), [line.cdf(1), 0])
    pairs = np.array([np.eye(6)[i] - np.eye(6)[j] for i in range(6) for j in range(i)])
    for q in (2, 4.5):  # Tukey's test of all differences
        found = law_of(pairs @ pairs.T, df).cdf(np.full(15, q), lower=-q)
        assert found == pytest.approx(scipy.stats.studentized_range.cdf(q, 6, df), abs=1e-5)


@pytest.mark.parametrize("df", [INF, 4])
def test_a_singular_law_far_out(df):
    """Two more components that bound nothing new leave a box of independent ones, or only halve it."""
    rows = np.r_[np.eye(4), [[1, 1, 1, 1], [1, -1, 0, 0]]]
    found = law_of(rows @ rows.T, df).logcdf([-7, -7, -7, -7, -27, 0])
    assert abs(found - law_of(np.eye(4), df).logcdf([-7] * 4, rtol=1e-4) - np.log(0.5)) < 1.1e-3


def test_a_box_of_likely_sides_may_be_unlikely():
    links, upper = np.array([-0.999, 0.5, 0.5]), np.array([-0.1, -0.1, 3, 3])
    found = law_of(oracles.chain_matrix(links)).logcdf(upper)
    assert -0.01 < found - oracles.pair(upper[:2] - INF, upper[:2], -0.999) < 0


def test_structures_labels_and_conditionals():
    loadings = np.random.default_rng(0).normal(size=(9, 2))
    matrix, upper = M.LowRank(loadings, 1), np.linspace(0, 2, 9)
    assert law_of(matrix).cdf(upper) == pytest.approx(
        law_of(matrix.to_dense()).cdf(upper), abs=2e-5
    )
    wide = M.MultivariateNormal(np.zeros(10**5), M.Diagonal(np.ones(10**5)))
    assert_allclose(wide.logcdf(np.ones(10**5)), 1e5 * scipy.stats.norm.logcdf(1))
    law = M.MultivariateT(pd.Series({"a": 0, "b": 1, "c": 2}), covariance(3), 3).conditional("c", 9)
    found = law.cdf(pd.Series({"b": 2, "a": 1}), lower=pd.Series({"b": -INF, "a": 0}))
    assert_allclose(
        found, M.MultivariateT(law.loc, law.shape, 4).cdf([1, 2], lower=[0, -INF]), 1e-12
    )


@pytest.mark.parametrize("df", [INF, 2.5, 0.01, 1e-4])
def test_the_copulas_use_it_even_where_their_quantiles_overflow(df):
    law = M.StudentCopula(oracles.chain_matrix([0.6, -0.4, 0.7]), df)
    u = np.array([[0.2, 0.7, 0.9, 0.6], [0.9999, 0.6, 0.99, 0.8], [0.004, 0.02, 0.9999, 1]])
    shares = (law.sample(2_000_000, rng=1)[:, None] <= u).all(axis=2).mean(axis=0)
    assert (abs(law.cdf(u) - shares) < 4.5 * np.sqrt(shares / 2e6)).all()


def test_the_stats_faces_use_it():
    x, cov = np.array([-30.0, -30]), equal(2, 0.5)
    assert stats.multivariate_t.cdf(x, None, cov, 4) == law_of(cov, 4).cdf(x)
    assert stats.multivariate_normal(None, cov).logcdf(x) == law_of(cov).logcdf(x)


def test_threads_change_no_bit_and_ctrl_c_stops_it():
    script = """
        import os, signal, threading, time, numpy as np, mvdist as M
        law = M.MultivariateNormal(np.zeros(20), 0.7 ** abs(np.subtract.outer(range(20), range(20))))
        print(law.cdf([[0.5] * 20, [2] * 20]).tobytes().hex())
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            law.cdf(np.ones((10_000, 20)), atol=1e-6)
        except KeyboardInterrupt:
            print("stopped")
    """
    alone, shared = (run_script(script, NUMBA_NUM_THREADS=count) for count in (1, 3))
    assert alone == shared
    assert alone.endswith("stopped")


def outside_one_factor(dim, limit, df, sides):
    """The chance that any of equicorrelated components passes the limit, on one side or on both."""

    def normal(_, high):
        z, weights = oracles.rule(np.arange(-40, 40.1, 0.5))
        each = sum(scipy.stats.norm.sf(2**0.5 * high - sign * z) for sign in (1, -1)[:sides])
        with np.errstate(divide="ignore"):
            return np.log(
                weights * scipy.stats.norm.pdf(z) @ -np.expm1(dim * np.log1p(-each.clip(0, 1)))
            )

    return np.exp(oracles.over_the_radius(normal, 0, limit, df))


@pytest.mark.parametrize("dim", [1, 2, 3, 6, 40, 250])
@pytest.mark.parametrize(
    ("df", "limit", "sides"), [(INF, 7, 1), (INF, 20, 2), (20, 9, 2), (INF, 5, 1)]
)
def test_rtol_holds_for_a_small_complement(dim, df, limit, sides):
    lower, rtol = -limit if sides == 2 else None, 1e-9 if dim < 3 else 1e-3
    loose = {"rtol": 0.01} if dim > 200 else {}
    found = law_of(equal(dim, 0.5), df).logcdf(np.full(dim, limit), lower=lower, **loose)
    assert_allclose(
        -np.expm1(found), outside_one_factor(dim, limit, df, sides), loose.get("rtol", rtol)
    )


def test_small_complements_of_other_laws():
    tail = scipy.stats.norm.sf(7)
    assert_allclose(1 - law_of(equal(3, 0.5)).cdf([7] * 3), 3.84e-12, 1e-3)
    assert_allclose(law_of(M.Diagonal(np.ones(5000))).logcdf([9] * 5000), -5000 * 1.1285884e-19)
    for dim in (8, 210):
        chain = law_of(oracles.chain_matrix(np.full(dim - 1, 0.3)))
        assert_allclose(chain.logcdf([7] * dim), -dim * tail, 1e-3)
    assert_allclose(law_of(np.ones((5, 5))).logcdf([7] * 5), -tail, 1e-3)
    assert_allclose(1 - M.GaussianCopula(equal(4, 0.1)).cdf([1 - 1e-10] * 4), 4e-10, 1e-3)
    assert law_of(equal(5, 0.5)).logcdf([99] * 5) == 0


def test_the_tolerances_hold_at_rank_two():
    rng, shares = np.random.default_rng(1), []
    while len(shares) < 150:
        angles = rng.uniform(0, rng.choice([1, np.pi]), rng.integers(4, 21))
        loadings = np.c_[np.cos(angles), np.sin(angles)]
        lower, upper = oracles.random_box(rng, len(angles), rng.choice([0.5, 1, 2, 3]))
        if (expected := oracles.polygon(loadings, lower, upper)) > -25:
            shares.append(
                misses(law_of(loadings @ loadings.T).logcdf(upper, lower=lower), expected)
            )
    assert max(shares) < 1
