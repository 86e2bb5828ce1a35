"""`mvdist.stats`."""

import contextlib
import copy

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from mvdist import stats

from support import covariance, shares

MEAN, COV, P, ALPHA = np.array([1.0, -2, 0]), covariance(3), shares(3), np.array([0.3, 2, 5])
RIDGE, INDEFINITE = np.array([[1.0, 2], [2, 4]]), np.array([[1.0, 3], [3, 1]])


def test_stats_seeds():
    def draw(**options):
        return stats.multivariate_normal.rvs(MEAN, COV, **options)

    np.random.seed(3)  # noqa: NPY002
    first = draw()
    assert (draw() != first).all()
    assert_array_equal(
        [draw(random_state=3), draw(random_state=np.random.RandomState(3))], [first] * 2
    )
    frozen = stats.multivariate_normal(MEAN, COV, seed=3)
    assert_array_equal(copy.deepcopy(frozen).rvs(), first)
    assert (frozen.rvs() != frozen.rvs()).all()


@pytest.mark.parametrize("size", [None, 1, 3, (2, 1)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("multivariate_normal", ()),
        ("multivariate_normal", (MEAN, 2)),
        ("multivariate_normal", (MEAN, [1, 2, 3])),
        ("multivariate_normal", (None, COV)),
        ("multivariate_t", (0.5, 2, 3)),
        ("multivariate_t", (MEAN, COV, 3)),
        ("multivariate_normal", (1, scipy.stats.Covariance.from_diagonal([1, 2]))),
        ("multivariate_normal", (None, scipy.stats.Covariance.from_precision([[2.0]]))),
    ],
)
def test_scipys_shapes_and_densities(name, parameters, size):
    ours, theirs = (getattr(module, name)(*parameters) for module in (stats, scipy.stats))
    if size is None and name == "multivariate_t":
        pytest.skip("SciPy fails here")
    x = theirs.rvs(size, random_state=0)
    assert ours.rvs(size).shape == x.shape
    assert_allclose(ours.logpdf(x), theirs.logpdf(x), strict=True)
    assert ours.entropy() == pytest.approx(theirs.entropy())


def test_stats_is_right_where_scipy_is_not():
    wide = np.diag([1e-6, 1e6])
    assert stats.multivariate_normal.logpdf([2e-3, -500], cov=wide) == pytest.approx(
        -3.96287706640935
    )
    assert stats.multivariate_normal.entropy(cov=wide) == pytest.approx(1 + np.log(2 * np.pi))
    assert stats.multivariate_t([0, 0], RIDGE, 3, allow_singular=True).pdf([1, 0]) == 0
    assert stats.multivariate_t.logpdf([0.3, -1], [0, 0], df=1e17) == pytest.approx(
        -2.38287706640935
    )
    for call in (
        lambda: stats.multinomial.rvs(3, [0.1, 0.2, 0.3]),
        lambda: stats.multinomial.rvs(2.7, P),
        lambda: stats.multivariate_normal(cov=[[2, 1], [0.1, 1]]),
    ):
        with pytest.raises(ValueError, match="must"):
            call()


def test_frozen_laws_keep_their_own_parameters():
    alpha = np.array([1.0, 2])
    frozen = stats.dirichlet(alpha)
    alpha *= 5
    assert frozen.entropy() == pytest.approx(scipy.stats.dirichlet.entropy([1, 2]), 1e-12)
    narrow = stats.multivariate_normal(
        [0, 0], scipy.stats.Covariance.from_cholesky([[1, 0], [1, 1e-9]])
    )
    narrow.mean = [1, 1]
    assert narrow.logpdf([1, 1]) == pytest.approx(-np.log(2e-9 * np.pi))
    wide = stats.multivariate_t.entropy(shape=np.diag([1e-6, 1e6]), df=3)
    assert wide == pytest.approx(scipy.stats.multivariate_t.entropy(shape=np.eye(2), df=3))


def test_a_short_p_has_no_probabilities():
    """It is refused, or from SciPy 1.18 on it gives NaN as there."""
    with contextlib.suppress(ValueError):
        assert np.isnan(stats.multinomial.pmf([1, 1, 1], 3, [0.1, 0.2, 0.3]))
    with pytest.raises(ValueError, match=r"sums to 0\.6"):
        stats.multinomial(3, [0.1, 0.2, 0.3])


def test_every_other_name_is_scipys():
    names = {}
    exec("from mvdist.stats import *", names)
    assert (stats.norm, names["ttest_ind"], stats.qmc) == (
        scipy.stats.norm,
        scipy.stats.ttest_ind,
        scipy.stats.qmc,
    )
    assert names["dirichlet"] is stats.dirichlet is not scipy.stats.dirichlet


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.multivariate_normal([0, 0], covariance=RIDGE),
        lambda: stats.multivariate_normal.cdf([0], [0], lower=[-1]),
        lambda: stats.multivariate_t([0, 0], cov=RIDGE),
        lambda: stats.multivariate_t([0, 0]).cdf([0, 0], maxpoints=9),
        lambda: stats.multinomial.mean(3, pvals=P),
        lambda: stats.dirichlet(ALPHA, random_state=1),
    ],
)
def test_a_wrong_keyword_raises(call):
    with pytest.raises(TypeError, match="keyword"):
        call()


FROZEN = {
    "multivariate_normal": {"mean": MEAN, "cov": COV},
    "multivariate_t": {"loc": MEAN, "shape": COV, "df": 3},
    "dirichlet": {"alpha": ALPHA},
    "multinomial": {"n": 9, "p": P},
    "dirichlet_multinomial": {"alpha": ALPHA, "n": 9},
}


@pytest.mark.parametrize(
    ("name", "parameter"), [(name, key) for name in FROZEN for key in FROZEN[name]]
)
def test_an_assignment_is_obeyed(name, parameter):
    make, parameters = getattr(stats, name), FROZEN[name]
    value = P[::-1] if parameter == "p" else 2 * parameters[parameter]
    expected = make(**{**parameters, parameter: value}).rvs(5, 1)
    assigned, written = make(**parameters), make(**parameters)
    setattr(assigned, parameter, value)
    assert_array_equal(assigned.rvs(5, 1), expected)
    assert_allclose(getattr(assigned, parameter), value)
    if np.ndim(value):
        held = getattr(written, parameter)
        for new, draws in (
            (value, expected),
            (parameters[parameter], make(**parameters).rvs(5, 1)),
        ):
            held[...] = new
            assert_array_equal(written.rvs(5, 1), draws)


def test_other_assignments_are_obeyed_or_refused():
    frozen = stats.multivariate_normal(MEAN, COV)
    frozen.abseps = 1e-12
    assert frozen.cdf(MEAN) == stats.multivariate_normal.cdf(MEAN, MEAN, COV, abseps=1e-12)
    assert frozen.cdf(MEAN) != stats.multivariate_normal.cdf(MEAN, MEAN, COV)
    for name in ("dim", "covariance", "cov_object"):
        with pytest.raises(AttributeError, match="cannot be assigned"):
            setattr(frozen, name, 2)
    with pytest.raises(ValueError, match="semi-definite"):
        frozen.cov = -COV
    assert_array_equal(frozen.cov, COV)


@pytest.mark.parametrize("alpha", [[1e17] * 2, [1e-8, 3, 1e9], [0.2, 99, 101], [1e250, 1e200]])
def test_the_dirichlets_entropy(alpha):
    with mp.workdps(300):
        exact = [mp.mpf(a) for a in alpha]
        expected = sum(mp.loggamma(a) - (a - 1) * mp.digamma(a) for a in exact)
        expected += (sum(exact) - len(exact)) * mp.digamma(sum(exact)) - mp.loggamma(sum(exact))
    assert stats.dirichlet(alpha).entropy() == pytest.approx(float(expected), 1e-11)


def test_the_other_entropies():
    for n in (1, 30, 3000):
        for p in (P, [1 - 1e-3, 1e-3, 0]):
            assert stats.multinomial.entropy(n, p) == pytest.approx(
                scipy.stats.multinomial.entropy(n, p), 1e-9
            )
    normal = 1 + np.log(2 * np.pi * 1e15) + np.log(P).sum() / 2
    assert stats.multinomial.entropy(10**15, P) == pytest.approx(normal, 1e-8)
    with contextlib.suppress(ValueError):  # from SciPy 1.18 on, it is NaN as there
        assert np.isnan(stats.multinomial.entropy(10, [0.1, 0.2, 0.3]))
    assert stats.multivariate_t.entropy(df=1e17) == pytest.approx(scipy.stats.norm.entropy())
    line = stats.multivariate_t([0, 0], RIDGE, 0.3, allow_singular=True)
    assert line.entropy() == pytest.approx(scipy.stats.t(0.3, scale=5**0.5).entropy())


def test_a_frozen_law_takes_assignments_as_scipys_does():
    frozen = stats.multivariate_normal([0, 0])
    held = frozen.mean
    frozen.mean += 1
    held[0], frozen.name = 9, "mine"
    assert frozen.logpdf([1, 1]) == pytest.approx(-32 - np.log(2 * np.pi))
    frozen.mean = 3
    assert (frozen.mean.tolist(), frozen.name, "mean" in dir(frozen)) == ([3, 3], "mine", True)


def test_scipys_submodules_import():
    from mvdist.stats.qmc import Sobol

    assert Sobol is scipy.stats.qmc.Sobol


def test_scipys_submodules_come_through():
    from mvdist.stats.sampling import NumericalInversePolynomial

    from mvdist.stats import sampling

    assert sampling is scipy.stats.sampling
    assert NumericalInversePolynomial is sampling.NumericalInversePolynomial
