"""The normal, t and skew-normal: hard inputs, other constructors, marginals and conditionals."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import mvdist as M

import fit
from support import assert_close_logs, covariance

MEAN, COV = np.array([1.0, -2, 0.5, 3, 0]), covariance(5)
RIDGE = [[1, 2], [2, 4]]


def low_rank(dim, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((dim, rank)) * 10 ** rng.uniform(-3, 3, (dim, 1))


@pytest.mark.parametrize("scale", [1e-300, 1e-10, 1, 1e300])
def test_symmetry_and_definiteness_are_judged_at_every_scale(scale):
    with pytest.raises(ValueError, match=r"symmetric, but cov\[0, 1\]"):
        M.MultivariateNormal([0, 0], np.array([[2, 1], [0.1, 1]]) * scale)
    with pytest.raises(ValueError, match="positive semi-definite"):
        M.MultivariateNormal([0, 0], np.array([[1, 3], [3, 1]]) * scale)
    with pytest.raises(ValueError, match=r"eigenvalue -0\.8"):
        M.MultivariateNormal([0] * 3, (1.9 * np.eye(3) - 0.9) * scale)
    law = M.MultivariateNormal(0 * MEAN, np.linalg.inv(np.linalg.inv(COV)) * scale)
    assert_allclose(
        law.sample(9, rng=1) / np.sqrt(scale), M.mvn_rng(0 * MEAN, COV, 9, 1), atol=1e-12
    )
    assert_array_equal(law.cov, law.cov.T)


def test_a_zero_variance_samples():
    x = M.mvn_rng([5, 0], np.diag([0, 9]), 100_000, 1)
    assert (x[:, 0] == 5).all()
    assert fit.against(stats.norm(0, 3), x[:, 1]) > fit.PASS
    law = M.MultivariateNormal([5, 0], np.diag([0, 9]), allow_singular=True)
    assert_close_logs(law.logpdf([[5, 1], [5.001, 1]]), [stats.norm(0, 3).logpdf(1), -np.inf])
    assert M.MultivariateNormal([5], [[0]], allow_singular=True).logpdf([[5], [6]]).tolist() == [
        0,
        -np.inf,
    ]


def test_a_singular_density_needs_permission_and_lives_on_its_support():
    with pytest.raises(ValueError, match=r"rank 1 of 2.*allow_singular=True"):
        M.MultivariateNormal([0, 0], RIDGE).logpdf([1, 2])
    normal = M.MultivariateNormal([0, 0], RIDGE, allow_singular=True)
    assert_close_logs(
        normal.logpdf([[1, 2], [1, 0], [np.nan, 0]]), [-2.22365748942172, -np.inf, np.nan]
    )
    student = M.MultivariateT([0, 0], RIDGE, 3, allow_singular=True)
    assert_close_logs(
        student.logpdf([[1, 2], [1, 0]]), [stats.t(3, scale=5**0.5).logpdf(5**0.5), -np.inf]
    )
    assert_allclose(normal.mahalanobis([[1, 2], [1, 0]]), [1, np.inf])


@pytest.mark.parametrize(("dim", "rank"), [(3, 2), (8, 3), (30, 29), (60, 7)])
def test_low_rank_laws(dim, rank):
    root, mean = low_rank(dim, rank), np.arange(dim) * 100.0
    law = M.MultivariateNormal(mean, root @ root.T, allow_singular=True)
    x, scales = law.sample(50_000, rng=1), np.linalg.norm(root, axis=1)
    z = np.linalg.lstsq(root / scales[:, None], ((x - mean) / scales).T)[0].T
    assert fit.normal(z, np.zeros(rank), np.eye(rank)) > fit.PASS
    volume = np.log(np.linalg.svd(root, compute_uv=False)).sum()
    assert_allclose(law.logpdf(x), stats.norm.logpdf(z).sum(axis=1) - volume, rtol=1e-6)


def test_covariances_that_rounding_made_indefinite_sample():
    grid = np.linspace(0, 1, 80)
    smooth, root = np.exp(-(np.subtract.outer(grid, grid) ** 2)), low_rank(40, 5).astype(np.float32)
    for cov in (smooth, root @ root.T):
        x = M.mvn_rng(np.zeros(len(cov)), cov, 100_000, 1)
        assert_allclose(
            np.cov(x.T) / np.sqrt(np.outer(cov.diagonal(), cov.diagonal())),
            cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal())),
            atol=0.03,
        )


@pytest.mark.parametrize("dim", [1, 7, 8, 9, 16, 17, 100, 333])
def test_the_factor_is_choleskys(dim):
    cov = covariance(dim)
    z = M.mvn_rng(np.zeros(dim), np.eye(dim), 40, 1)
    assert_allclose(
        M.MultivariateNormal.from_precision(z[0], cov).cov @ cov, np.eye(dim), atol=1e-11
    )
    assert_allclose(M.mvn_rng(np.zeros(dim), cov, 40, 1), z @ np.linalg.cholesky(cov).T, atol=1e-11)


def test_other_constructors_give_the_same_draws():
    precision, lower = np.linalg.inv(COV), np.linalg.cholesky(COV)
    expected = M.MultivariateNormal(MEAN, COV)
    x = expected.sample(20, rng=1)
    for law in (
        M.MultivariateNormal.from_cholesky(MEAN, lower * [1, -1, 1, 1, -1]),
        M.MultivariateNormal.from_precision(MEAN, precision),
        M.MultivariateNormal.from_canonical(precision @ MEAN, precision),
    ):
        assert_allclose(law.sample(20, rng=1), x, atol=1e-12)
        assert_allclose(law.cov, COV, atol=1e-13)
        assert_close_logs(law.logpdf(x), expected.logpdf(x))


@pytest.mark.parametrize(
    "law",
    [
        M.MultivariateNormal(MEAN, COV),
        M.MultivariateT(MEAN, COV, 3.5),
        M.MultivariateT(MEAN, COV, np.inf),
    ],
)
@pytest.mark.parametrize("idx", [[3, 0], [-1], [True, False, True, True, False]])
def test_the_joint_density_is_the_marginal_times_the_conditional(law, idx):
    x = law.sample(9, rng=1)
    free = np.delete(np.arange(5), idx)
    assert_allclose(law.marginal(idx).mean, MEAN[idx])
    assert_allclose(law.marginal(idx).cov, law.cov[np.ix_(idx, idx)])
    parts = law.marginal(idx).logpdf(x[:, idx]) + law.conditional(idx, x[:, idx]).logpdf(x[:, free])
    assert_close_logs(parts, law.logpdf(x))


def test_conditionals_of_singular_laws():
    root = np.array([[1.0, 0], [2, 0], [1, 1], [3, 0]]) * [[1e-4], [1], [1e5], [1]]
    law = M.MultivariateNormal(np.zeros(4), root @ root.T)
    given = law.conditional([0, 1], [1e-4, 2])
    assert_allclose(given.mean, [1e5, 3])
    assert_allclose(given.cov, [[1e10, 0], [0, 0]])
    with pytest.raises(ValueError, match="off its support"):
        law.conditional([0, 1], [1e-4, 3])


def test_a_conditional_variance_does_not_cancel():
    law = M.MultivariateNormal.from_cholesky([0, 0], [[1, 0], [1, 1e-12]])
    assert_allclose(law.conditional([0], [1]).var, [1e-24])


@pytest.mark.parametrize("df", [1e17, np.inf])
def test_the_t_becomes_the_normal(df):
    law = M.MultivariateT([0, 0], np.eye(2), df)
    assert_close_logs(law.logpdf([[0.3, -1], [1e200, 0]])[0], -2.38287706640935)
    assert fit.normal(law.sample(100_000, rng=1), np.zeros(2), np.eye(2)) > fit.PASS
    assert_array_equal(law.cov, np.eye(2))


def test_a_tiny_df_overflows_only_where_it_must():
    x = M.mvt_rng([0, 0], np.diag([1, 0]), 0.01, 1_000_000, 1)
    assert (x[:, 1] == 0).all()
    # Far out, P(|x| > c) falls by 10^-df a decade.
    beyond = (
        2
        * stats.t.sf(1e100, 0.01)
        * 10 ** (-0.01 * (np.array([100, 200, np.log10(1.797e308)]) - 100))
    )
    counts = np.bincount(np.searchsorted([1e100, 1e200, 1.797e308], abs(x[:, 0])))
    assert not np.isnan(x).any()
    assert fit.binned(counts, -np.diff(np.r_[1, beyond, 0])) > fit.PASS
    assert np.isinf(M.mvt_rng([0], [[1]], 1e-300, 1000, 1)).all()


def test_missing_moments_of_the_t():
    law = M.MultivariateT([1, 2], [[1, 0.5], [0.5, 1]], [1, 2, 4])
    assert_array_equal(law.mean, [[np.nan] * 2, [1, 2], [1, 2]])
    assert_array_equal(law.var[:, 0], [np.nan, np.inf, 2])
    assert_array_equal(law.cov[:, 0, 1], [np.nan, np.nan, 1])


def test_distances_beyond_the_square_root_of_overflow():
    law = M.MultivariateNormal([-1e308, 0], np.diag([1e10, 1e-10]))
    assert_allclose(
        law.mahalanobis([[1e308, 0], [-1e308, 1e200], [np.inf, 0]]), [2e303, 1e205, np.inf]
    )


def test_skew_normal_moments_from_r():
    law = M.MultivariateSkewNormal([0, 0], [[1, 0.5], [0.5, 1]], [5, -2])
    assert_allclose(law.mean, [0.713649646461108, 0.0892062058076386])
    assert_allclose(
        law.cov[np.triu_indices(2)], [0.490704182105935, 0.436338022763242, 0.992042252845405]
    )
    assert_allclose(law.skewness, [0.453825563959381, 0.000308356692838562])
    assert_close_logs(law.marginal([0]).logpdf([[-1], [2]]), stats.skewnorm(2).logpdf([-1, 2]))


def test_skew_normal_marginals_against_quadrature():
    law = M.MultivariateSkewNormal(
        MEAN[:3], COV[:3, :3] * np.outer([1, 3, 0.2], [1, 3, 0.2]), [2, -3, 1]
    )
    total = integrate.quad(lambda y: law.pdf([1.5, y, 0.6]), -80, 80, points=[-5, 0, 5])[0]
    assert law.marginal([2, 0]).pdf([0.6, 1.5]) == pytest.approx(total, 1e-8)
    assert_allclose(law.marginal([2, 1, 0]).mean, law.mean[::-1])


@pytest.mark.parametrize("slant", [1e8, 1e308])
def test_an_extreme_slant_gives_a_half_normal(slant):
    law = M.MultivariateSkewNormal([0, 0], [[1, 0.5], [0.5, 1]], [slant, 0])
    assert fit.against(stats.halfnorm(), law.sample(100_000, rng=1)[:, 0]) > fit.PASS
    assert_allclose(law.mean, stats.halfnorm.mean() * np.array([1, 0.5]))
    assert_allclose(law.marginal([1]).mean, law.mean[1:])


@pytest.mark.parametrize("seed", range(20))
def test_conditionals_of_a_singular_law_hold_its_draws(seed):
    root = np.random.default_rng(seed).integers(-3, 4, (4, 2))
    law = M.MultivariateT(np.arange(4), root @ root.T, 5, allow_singular=True)
    x = law.sample(50, rng=1)
    given = law.conditional([0], x[:, :1]).conditional([0], x[:, 1:2])
    assert np.isfinite(given.logpdf(x[:, 2:])).all()
    assert np.isfinite(given.conditional([0], x[:, 2:3]).marginal([0]).logpdf(x[:, 3:])).all()


def test_a_determined_component_has_a_density_at_its_value_alone():
    law = M.MultivariateNormal([0] * 3, [[1, 0, 1], [0, 1, 1], [1, 1, 2]], allow_singular=True)
    assert_close_logs(law.conditional([0, 1], [1, -1]).logpdf([[0], [1e-4]]), [0, -np.inf])
    assert M.MultivariateT([0, 0], np.eye(2), np.inf).conditional([0], [1e200]).var == 1


LINE = np.linspace(0, 1, 90)
SMOOTH = np.exp(-50 * np.subtract.outer(LINE, LINE) ** 2)


@pytest.mark.parametrize("rank", [0, 1, 7, 89])
def test_a_low_rank_needs_no_eigenvalues_to_draw(rank, monkeypatch):
    scales = np.logspace(-6, 6, 90) * (np.arange(90) != 4)
    loadings = np.random.default_rng(rank).standard_normal((90, rank))
    cov = (scales[:, None] * loadings) @ (scales[:, None] * loadings).T
    with monkeypatch.context() as patch:
        patch.delattr(np.linalg, "eigh")
        law = M.MultivariateNormal(np.zeros(90), cov, allow_singular=True)
        x = law.sample(20_000, rng=1)
    varying, law = scales > 0, pickle.loads(pickle.dumps(law))
    assert law.rank == rank
    assert not x[:, 4].any()
    assert np.isfinite(law.logpdf(x)).all()
    if rank:
        unit = (x[:, varying] / scales[varying]).T
        scores = np.linalg.lstsq(loadings[varying], unit)[0]
        assert_allclose(loadings[varying] @ scores, unit, atol=1e-9)
        assert fit.normal(scores.T, np.zeros(rank), np.eye(rank)) > fit.PASS


@pytest.mark.parametrize("jitter", [0, 1e-14, 1e-11, 1e-8])
def test_a_smooth_kernel_keeps_its_law_and_a_density_at_its_draws(jitter):
    cov = SMOOTH + jitter * np.eye(90)
    law = M.MultivariateNormal(np.zeros(90), cov, allow_singular=True)
    x = law.sample(20_000, rng=1)
    root = np.linalg.lstsq(M.mvn_rng(np.zeros(90), np.eye(90), len(x), 1), x)[0]
    assert_allclose(root.T @ root, cov, rtol=0, atol=1e-12)
    assert np.isfinite(law.logpdf(x)).all()
    assert (law.rank == 90) == (jitter > 1e-12)


@pytest.mark.parametrize("count", [6, 10, 20, 40])
@pytest.mark.parametrize("power", [0.25, 1])
def test_marginals_and_conditionals_of_a_smooth_kernel_hold_its_draws(count, power):
    law, first = M.MultivariateNormal(0 * LINE, SMOOTH**power, allow_singular=True), range(count)
    x = law.sample(2000, rng=1)[:, first]
    assert np.isfinite(law.marginal(first).logpdf(x)).all()
    assert np.isfinite(law.conditional(first, x).mean).all()


def test_rounding_in_a_singular_matrix_does_not_change_its_draws():
    noise = 1 + 2e-16 * np.cos(np.add.outer(LINE, LINE) * 1e6)
    first, second = (M.mvn_rng(np.zeros(90), cov, 9, 1) for cov in (SMOOTH, SMOOTH * noise))
    assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize(("row", "column"), [(88, 89), (89, 89), (89, 3)])
def test_a_low_rank_hides_no_error(row, column):
    cov = np.ones((90, 90))
    cov[row, column] -= 0.5
    with pytest.raises(ValueError, match=r"symmetric|semi-definite"):
        M.mvn_rng(np.zeros(90), cov)
