"""Labelled and masked inputs, in every interface."""

import pickle

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist import jit, plot, stats

from support import covariance, density

NAMES, SHUFFLED = ["a", "b", "c"], ["c", "a", "b"]
VECTOR, P = pd.Series([1.0, -2, 3], NAMES), pd.Series([0.2, 0.5, 0.3], NAMES)
COV = pd.DataFrame(covariance(3), NAMES, NAMES)
CORR = COV / np.sqrt(np.outer(np.diag(COV), np.diag(COV)))
GRAPH = pd.DataFrame([[0, 1, 0], [1, 0, 2], [0, 2, 0]], NAMES, NAMES)
LAWS = [
    (M.MultivariateNormal, VECTOR, COV),
    (M.MultivariateNormal.from_precision, VECTOR, COV),
    (M.MultivariateNormal.from_canonical, VECTOR, COV),
    (M.MultivariateT, VECTOR, COV, 4),
    (M.MultivariateSkewNormal, VECTOR, COV, 2 * P),
    (M.Multinomial, 9, P),
    (M.Multinomial.from_logits, 9, VECTOR),
    (M.DirichletMultinomial, 9, 4 * P),
    (M.Dirichlet, 4 * P),
    (lambda mean, precision: M.GMRF(precision, mean), VECTOR, COV),
    (M.GMRF.from_canonical, VECTOR, COV),
    (M.CAR, GRAPH, 1, 0.5, VECTOR),
    (M.ICAR, GRAPH),
    (M.GaussianCopula, CORR),
    (M.StudentCopula, CORR, 4),
    (M.GaussianCopula.from_tau, CORR),
]


def shuffled(value):
    if isinstance(value, pd.DataFrame):
        return value.loc[NAMES[::-1], SHUFFLED]
    return value[SHUFFLED] if isinstance(value, pd.Series) else value


@pytest.mark.parametrize("row", LAWS)
def test_parameters_and_points_meet_by_label(row):
    make, *parameters = row
    plain = make(*(getattr(value, "values", value) for value in parameters))
    first = next(i for i, value in enumerate(parameters) if hasattr(value, "iloc"))
    given = [shuffled(value) if i > first else value for i, value in enumerate(parameters)]
    if given[first].ndim == 2:
        given[first] = given[first].iloc[::-1]
    law, x = pickle.loads(pickle.dumps(make(*given))), plain.sample(4, rng=1)
    assert (law.labels, plain.labels) == (tuple(NAMES), None)
    assert_array_equal(law.sample(4, rng=1), x, strict=True)
    points, expected = pd.DataFrame(x, columns=NAMES)[SHUFFLED], density(plain, x)
    assert_array_equal(density(law, points), expected)
    assert_array_equal(density(law, [points.iloc[0], points.iloc[1][NAMES]]), expected[:2])
    assert_array_equal(density(law, pd.DataFrame(x, columns=list("xyz"))), expected)
    with pytest.raises(ValueError, match="lacks 'c' and adds 'z'"):
        density(law, points.rename(columns={"c": "z"}))


def test_the_faces_meet_by_label():
    mean = pd.Series({"b": 100, "a": 0})
    cov = pd.DataFrame(np.diag([1, 400]), ["a", "b"], ["a", "b"])
    for size in (None, 9000):
        expected = M.mvn_rng([100, 0], np.diag([400, 1]), size, 1)
        assert_array_equal(M.default_rng(1).multivariate_normal(mean, cov, size), expected)
        assert_array_equal(
            stats.multivariate_normal.rvs(mean, cov, size, M.default_rng(1)), expected
        )
    frozen, point = stats.multivariate_normal(mean, cov), pd.Series({"a": 1.0, "b": 90})
    assert frozen.logpdf(point) == frozen.logpdf([90, 1])
    assert frozen.cdf(point) == pytest.approx(scipy.stats.norm.cdf([1, -0.5]).prod(), 1e-4)
    frozen.mean = point
    assert frozen.mean.tolist() == [90, 1]
    counts = pd.Series(list("bbbcca")).value_counts()
    assert stats.multinomial.pmf(counts, 6, P) == M.multinomial_pmf([1, 3, 2], 6, P)
    assert stats.dirichlet.logpdf(shuffled(P), 4 * P) == stats.dirichlet.logpdf(P.values, 4 * P)
    with pytest.raises(ValueError, match="lacks 'a'"):
        M.multinomial_pmf(counts[:2], 5, P)


def test_default_numbers_hide_no_names():
    assert M.MultivariateNormal(pd.Series([0, 0, 0]), COV).labels == tuple(NAMES)
    assert M.GaussianCopula(pd.DataFrame(CORR.values, NAMES)).labels == tuple(NAMES)
    law = M.Multinomial(3, pd.Series([0.9, 0.1]))
    assert law.pmf(pd.Series([1, 1, 0]).value_counts()) == law.pmf([1, 2])
    with pytest.raises(ValueError, match="repeat: 'a'"):
        M.Dirichlet(pd.Series([1, 2, 3], list("aab"))).pdf(pd.Series(P.values, list("aba")))


def test_a_labelled_cholesky_factor():
    lower = pd.DataFrame(np.linalg.cholesky(COV), NAMES)
    law = M.MultivariateNormal.from_cholesky(shuffled(VECTOR), lower)
    assert_allclose(law.cov, COV.loc[SHUFFLED, SHUFFLED])


@pytest.mark.parametrize("law", [M.MultivariateT(VECTOR, COV, 4), M.Multinomial(9, P), M.GMRF(COV)])
def test_marginals_and_conditionals_keep_their_labels(law):
    given = law.conditional(["c", "a"], pd.Series({"a": 1, "c": 2}))
    assert given.labels == ("b",)
    assert_array_equal(given.mean, law.conditional([2, 0], [2, 1]).mean)
    assert (
        law.conditional(shuffled(VECTOR < 0), 1).labels
        == law.conditional("b", 1).labels
        == ("a", "c")
    )
    if hasattr(law, "marginal"):
        assert law.marginal(["c", "a"]).labels[:2] == ("c", "a")
    with pytest.raises(ValueError, match="'a', 'b', 'c', but has 'z'"):
        law.conditional(["z"], [0])


def test_updates_constraints_and_margins_meet_by_label():
    law = M.GMRF(COV).update(shuffled(2 * COV), b=shuffled(VECTOR)).constrain(shuffled(P), 1)
    assert_allclose(
        law.mean, M.GMRF.from_canonical(VECTOR.values, 2 * COV.values).constrain(P.values, 1).mean
    )
    joint = M.Joint(
        M.GaussianCopula(CORR), {name: scipy.stats.norm(VECTOR[name]) for name in SHUFFLED}
    )
    assert (joint.labels, joint.mean.tolist()) == (law.labels, VECTOR.tolist())


def test_pictures_show_labels_as_text():
    ax = plot.contour(M.MultivariateNormal(pd.Series([0, 0], ["$ in_^ $", "b"]), np.eye(2)))
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$ in_^ \$", "b")
    assert plot.marginal(M.Dirichlet(P), "c").get_xlabel() == "c"
    plot.plt.close("all")


@numba.njit
def step(rng, alpha):
    return jit.dirichlet(rng, alpha)


def test_masked_entries_are_refused_everywhere():
    hidden, eye, rng = np.ma.array([0.4, 0.6], mask=[0, 1]), np.eye(2), M.default_rng(0)
    step(rng, hidden.data)  # from here on, Numba takes a masked array for a plain one
    for call in (
        lambda: M.Dirichlet([hidden, hidden]),
        lambda: M.Dirichlet([1, 1]).logpdf([[hidden]]),
        lambda: rng.multivariate_normal([0, 0], [[1, 0], hidden]),
        lambda: rng.multinomial(3, hidden),
        lambda: stats.multivariate_normal.rvs(hidden, eye),
        lambda: stats.multivariate_normal.cdf(hidden, [0, 0], eye),
        lambda: stats.multivariate_normal.fit(np.ma.array([hidden] * 3)),
        lambda: stats.multinomial.entropy(3, hidden),
        lambda: stats.dirichlet.logpdf(hidden, [1, 1]),
        lambda: step(rng, hidden),
    ):
        with pytest.raises(ValueError, match="masked entries"):
            call()
    assert step(rng, np.ma.array([1.0, 2])).sum() == pytest.approx(1)


def test_labels_in_less_usual_places():
    counts = pd.DataFrame({"k": list("cccccccbba")}).value_counts()
    law = M.Multinomial(10, pd.Series({"a": 0.1, "b": 0.2, "c": 0.7}))
    assert law.logpmf(counts) == law.logpmf([1, 2, 7])
    law = M.MultivariateNormal(pd.Series({"a": 0, "b": 100}), np.diag([1, 400]))
    first, second = law.logpdf([[0, 100], pd.Series({"b": 100, "a": 0})])
    assert first == second
    assert M.MultivariateNormal([0, 0], pd.DataFrame(np.eye(2), index=[1, 2])).labels == (1, 2)
    with pytest.raises(ValueError, match="belong to the components in idx, but has 'b'"):
        law.conditional(["a"], pd.Series({"b": 3.0}))


def test_a_masked_number_of_trials_is_refused():
    with pytest.raises(ValueError, match="mask"):
        M.default_rng(0).multinomial(np.ma.array(3, mask=True), [0.5, 0.5])


def test_an_xarray_dataset_has_a_variable_for_each_component():
    law = M.MultivariateNormal(xr.Dataset({"a": 0.0, "b": 5.0}), np.eye(2))
    points = xr.Dataset({"b": ("row", [5.0, 6, 7]), "a": ("row", [0.0, 0, 1])})
    assert law.labels == ("a", "b")
    np.testing.assert_array_equal(law.logpdf(points), law.logpdf([[0, 5], [0, 6], [1, 7]]))
    assert M.GaussianCopula.fit(points).labels == ("b", "a")
