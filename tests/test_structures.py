"""`Diagonal`, `LowRank` and `Kronecker`: size, accuracy, batches, labels and errors."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist import stats

import fit
from support import assert_close_logs, covariance

Normal, RNG = M.MultivariateNormal, np.random.default_rng(0)


def test_a_factor_model_of_300_000_names_is_never_dense():
    W, diagonal = RNG.standard_normal((300_000, 4)), RNG.uniform(0.5, 2, 300_000)
    matrix, half = M.LowRank(W, diagonal), np.arange(0, 300_000, 2)
    for law in (Normal(diagonal, matrix), Normal.from_precision(diagonal, matrix)):
        x = law.sample(2, rng=1)
        assert_allclose(law.mahalanobis(x) ** 2, 300_000, rtol=0.01)
        assert_allclose(((x - law.mean) ** 2 / law.var).mean(), 1, atol=0.7)
        parts = law.marginal(half), law.conditional(half, x[:, half])
        assert_close_logs(parts[0].logpdf(x[:, half]) + parts[1].logpdf(x[:, 1::2]), law.logpdf(x))
        with pytest.raises(ValueError, match=r"shape \(300000, 300000\) needs at least 2,160.0 GB"):
            law.cov  # noqa: B018
    with pytest.raises(MemoryError, match="GB"):
        matrix.to_dense()


@pytest.mark.parametrize(
    "idx",
    [np.arange(3000), np.arange(7, 300_000, 600), [5, 77_777, 299_999], np.arange(3, 300_000)],
    ids=["rows", "a column", "a few", "nearly all"],
)
def test_a_large_separable_field_is_conditioned_without_its_dense_matrix(idx):
    law = Normal(np.zeros(300_000), M.Kronecker(covariance(500), covariance(600)))
    x = law.sample(rng=1)
    given = law.conditional(idx, x[idx])
    y = np.array([x, x])
    y[1, np.delete(np.arange(300_000), idx)] = given.sample(rng=2)
    assert_allclose(np.diff(given.logpdf(np.delete(y, idx, axis=1))), np.diff(law.logpdf(y)), 1e-7)
    assert (given.var <= np.delete(law.var, idx)).all()
    scattered = RNG.permutation(300_000)[:150_000]
    for dense in (
        lambda: law.marginal(scattered),
        lambda: law.conditional(scattered, x[scattered]),
    ):
        with pytest.raises(MemoryError, match=r"shape \(150000, "):
            dense()


@pytest.mark.parametrize("observed", [300, 600])
def test_smooth_kernels_keep_their_digits_when_conditioned(observed):
    t, cells = np.linspace(0, 1, 30), np.random.default_rng(1).permutation(900)[:observed]
    kernel = np.exp(-(np.subtract.outer(t, t) ** 2) / 0.08) + 1e-9 * np.eye(30)
    law = Normal(np.zeros(900), M.Kronecker(kernel, kernel))
    x = law.sample(rng=1)
    given = law.conditional(cells, x[cells])
    y = np.vstack([np.delete(x, cells), given.sample(2000, rng=2)])
    assert fit.against(scipy.stats.chi2(given.dim), given.mahalanobis(y) ** 2) > fit.PASS
    assert scipy.stats.chi2(given.dim).sf(given.mahalanobis(y[0]) ** 2) > fit.PASS
    assert_allclose(y.var(axis=0), given.var, rtol=0.15)


def test_the_reference_value_at_a_tiny_diagonal():
    W = np.array([[1, 0], [1, 1], [0, 2], [1, -1]])
    assert_close_logs(
        Normal(np.zeros(4), M.LowRank(W, 1e-12)).logpdf(W @ [0.5, -1]), 21.8850811041616
    )


@pytest.mark.parametrize("seed", range(12))
def test_diagonals_of_any_scale_keep_their_digits(seed):
    rng = np.random.default_rng(seed)
    W, diagonal = rng.standard_normal((9, 3)), 10 ** rng.uniform(-3 - seed, 3 + seed, 9)
    diagonal[: seed % 3] = 0
    matrix, b = M.LowRank(W, diagonal), rng.standard_normal(9)
    law, posterior = Normal(np.zeros(9), matrix), Normal.from_canonical(b, matrix)
    x = law.sample(rng=rng)
    with mpmath.workdps(80):
        exact = mpmath.matrix(W) * mpmath.matrix(W.T) + mpmath.diag(diagonal)
        inverse, point = exact**-1, mpmath.matrix(x)
        square = (point.T * inverse * point)[0]
        logpdf = -(square + mpmath.log(mpmath.det(2 * mpmath.pi * exact))) / 2
        mean = np.array((inverse * mpmath.matrix(b)).tolist(), float)[:, 0]
        var = np.array(inverse.tolist(), float).diagonal()
    assert_allclose(law.logpdf(x), float(logpdf), rtol=1e-9)
    assert_allclose(posterior.var, var, rtol=1e-9)
    assert_allclose(posterior.mean, mean, rtol=1e-9)
    assert_allclose(posterior.sample(40_000, rng=1).var(axis=0), var, rtol=0.04)


def test_a_wide_regression_with_a_flat_intercept():
    X, penalties = RNG.standard_normal((70, 300)), np.r_[0, RNG.standard_cauchy(299) ** -2]
    precision, b = X.T @ X + np.diag(penalties), RNG.standard_normal(70) @ X
    law = Normal.from_canonical(b, M.LowRank(X.T, penalties))
    x = law.sample(5000, rng=1)
    assert fit.normal(x, np.linalg.solve(precision, b), np.linalg.inv(precision)) > fit.PASS
    assert_array_equal(law.sample(rng=1, start=9), x[9])


def test_batches_are_their_members():
    variances, stack = RNG.uniform(1, 2, (5, 1, 3)), np.array([covariance(2, i) for i in range(4)])
    variances[0, 0, 0] = 0
    for matrix in (M.Diagonal(variances), M.Kronecker(stack, M.Diagonal(variances))):
        mean = np.arange(matrix.shape[-1])
        law, twin = (Normal(mean, S, allow_singular=True) for S in (matrix, matrix.to_dense()))
        assert law.batch_shape == twin.batch_shape == matrix.shape[:-2]
        x = law.sample(20_000, rng=1)
        assert_array_equal(law.sample(2, rng=1, start=5), x[5:7])
        assert_allclose(x.var(axis=0), twin.var, rtol=0.05)
        assert_close_logs(law.logpdf(x[:9]), twin.logpdf(x[:9]))
        for idx in ([1], [1, -2][: len(mean) // 3]):
            given = [each.conditional(idx, x[0][..., idx]) for each in (law, twin)]
            assert_allclose(given[0].mean, given[1].mean, atol=1e-9)
            assert_allclose(law.marginal(idx).cov, twin.marginal(idx).cov)


def test_parts_meet_by_label():
    loadings = pd.DataFrame([[1.0], [2], [3]], index=list("abc"), columns=["market"])
    matrix = M.LowRank(loadings, pd.Series({"c": 3, "a": 1, "b": 2}))
    law = Normal(pd.Series({"b": 0, "c": 0, "a": 0}), matrix)
    assert (matrix.labels, law.labels) == (tuple("abc"), tuple("bca"))
    assert_allclose(law.var, [6, 12, 2])
    product = M.Kronecker(M.Diagonal(pd.Series({"x": 1, "y": 10})), matrix)
    assert Normal(np.zeros(6), product).labels[4] == ("y", "b")
    for idx in (("y", "b"), [("y", "b")]):
        assert Normal(np.zeros(6), product).marginal(idx).var == 60
    for cells in ([5, 4, 3, 2, 1, 0], [0, 3, 1, 4, 2, 5]):
        mean = pd.Series(0.0, pd.MultiIndex.from_tuples(product.labels)[cells])
        assert_allclose(Normal(mean, product).var, product.to_dense().diagonal()[cells])


def test_every_face_takes_a_structure():
    matrix, mean = M.LowRank([1, 2, 3], 0.5), np.ones(3)
    law, rng = Normal(mean, matrix), np.random.default_rng
    x = law.sample(4, rng=1)
    assert_array_equal(M.mvn_rng(mean, matrix, 4, 1), x)
    assert_array_equal(M.default_rng(1).multivariate_normal(mean, matrix, 4), x)
    assert_array_equal(stats.multivariate_normal.rvs(mean, matrix, 4, rng(1)), x)
    assert_array_equal(stats.multivariate_normal(mean, matrix).logpdf(x), law.logpdf(x))
    assert_allclose(stats.multivariate_t(None, matrix, 3).shape, matrix.to_dense())
    assert_allclose(M.Wishart(3, matrix).mean, 3 * matrix.to_dense())
    product = M.Kronecker(M.Diagonal([1, 2]), matrix)
    assert_allclose(M.GMRF(product).precision.toarray(), product.to_dense())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: M.Diagonal([1, -2]), r"variances\[1\] is -2"),
        (lambda: M.Diagonal(3), "variances must be a vector"),
        (lambda: M.LowRank([[1], [np.nan]], 1), r"loadings\[1, 0\] is nan"),
        (lambda: M.LowRank([[1], [1e200]], 1), "lengths of loadings must be finite"),
        (lambda: M.LowRank(np.ones((2, 5)), np.ones(5)), "each of the 2 rows"),
        (lambda: M.LowRank(np.ones((2, 2, 2)), 1), "one d x r matrix"),
        (lambda: M.Kronecker(np.eye(2), np.ones((2, 3))), "B must be a square"),
        (lambda: Normal([0, 0], M.Kronecker([[1]], [[1, 2], [2, 1]])), r"cov.B\[0, 1\] is 2"),
        (lambda: Normal([0, 0], M.Diagonal([1, 2, 3])), "mean must have 3 entries"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("spread", [1, 1e4, 1e9])
def test_a_wide_regression_draws_around_its_mean_without_finding_it(spread):
    """Whether the prior is mild, needs a second projection, or needs exchanges."""
    X, y = RNG.standard_normal((20, 60)), RNG.standard_normal(20)
    variances = np.where(np.arange(60) < 4, spread**2, 0.5)
    law = M.MultivariateNormal.from_canonical(y @ X, M.LowRank(X.T, 1 / variances))
    twin = M.MultivariateNormal.from_canonical(y @ X, X.T @ X + np.diag(1 / variances))
    few = pickle.loads(pickle.dumps(law)).sample(2, rng=1)
    assert_array_equal(few, law.sample(50, rng=1)[:2])
    centred = M.MultivariateNormal.from_precision(np.zeros(60), M.LowRank(X.T, 1 / variances))
    assert_allclose(few - centred.sample(2, rng=1), [twin.mean] * 2, atol=1e-8)
    assert_allclose(law.mean, twin.mean, atol=1e-9)
    assert_allclose(law.marginal([7, 2]).logpdf([0, 1]), twin.marginal([7, 2]).logpdf([0, 1]))


def test_what_cannot_fit_is_refused_before_it_is_allocated(monkeypatch):
    monkeypatch.setattr(M._core.memory, "capacity", lambda: 1e8)
    dim, zeros = 6000, np.zeros(6000)
    factor, diagonal = M.LowRank(zeros + 0.6, 0.64), M.Diagonal(zeros + 1)
    copula, skew = M.StudentCopula(factor, 4), M.MultivariateSkewNormal(zeros, factor, zeros)
    data = np.random.default_rng(0).random((20, dim))
    tracemalloc.start()
    for call in (
        lambda: M.ClaytonCopula(2, dim).cov,
        lambda: M.GaussianCopula.from_tau(0.3, dim),
        lambda: M.GaussianCopula.fit(data),
        lambda: M.GaussianCopula(M.Kronecker(diagonal, diagonal)),
        lambda: skew.cov,
        *(lambda name=name: getattr(copula, name) for name in ("corr", "cov", "kendall_tau")),
    ):
        with pytest.raises(MemoryError, match=r"needs at least 0\.\d GB"):
            call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_a_product_of_diagonals_stays_diagonal_in_any_order():
    rows, columns = (
        pd.Series(np.arange(1.0, n + 1), [f"{n}-{i}" for i in range(n)]) for n in (300, 200)
    )
    product = M.Kronecker(M.Diagonal(rows), M.Diagonal(columns))
    cells = pd.Series(np.outer(rows, columns).ravel(), pd.MultiIndex.from_tuples(product.labels))
    law = M.MultivariateNormal(cells.sample(frac=1, random_state=0), product)
    np.testing.assert_array_equal(law.var, law.mean)
