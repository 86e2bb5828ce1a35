"""`mvdist.jit`."""

import numba
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist import jit

from cases import CASES
from support import covariance, density, run_script, shares

MEAN, COV, P, ALPHA = np.array([1.0, -2, 0]), covariance(3), shares(3), np.array([0.3, 2, 5])
RIDGE, INDEFINITE = np.array([[1.0, 2], [2, 4]]), np.array([[1.0, 3], [3, 1]])


@numba.njit
def one_of_each(rng, mean, cov, lower, df, n, p):
    return (
        jit.multivariate_normal(rng, mean, cov),
        jit.multivariate_normal_cholesky(rng, mean, lower),
        jit.multivariate_normal_canonical(rng, mean, cov),
        jit.multivariate_t(rng, mean, cov, df),
        jit.multivariate_skew_normal(rng, mean, cov, 3 * mean),
        jit.multinomial(rng, n, p),
        jit.dirichlet(rng, 9 * p),
        jit.dirichlet_multinomial(rng, n, 9 * p),
    )


@given(
    dim=st.integers(1, 70),
    df=st.sampled_from([0.4, 5.0, np.inf]),
    n=st.integers(0, 300) | st.just(2**53),
    seed=st.integers(0, 999),
)
def test_jit_draws_what_the_laws_do(dim, df, n, seed):
    mean, cov, p = np.sin(np.arange(dim)), covariance(dim, seed), shares(dim, seed)
    lower, normal = -np.linalg.cholesky(cov), M.MultivariateNormal
    laws = (
        normal(mean, cov),
        normal.from_cholesky(mean, lower),
        normal.from_canonical(mean, cov),
        M.MultivariateT(mean, cov, df),
        M.MultivariateSkewNormal(mean, cov, 3 * mean),
        M.Multinomial(n, p),
        M.Dirichlet(9 * p),
        M.DirichletMultinomial(n, 9 * p),
    )
    rng = np.random.default_rng(seed)
    for found, law in zip(
        one_of_each(np.random.default_rng(seed), mean, cov, lower, df, n, p), laws, strict=True
    ):
        assert_allclose(found, law.sample(rng=rng), rtol=1e-9, atol=1e-300, strict=True)


@numba.njit
def wisharts(rng, df, scale):
    return jit.wishart(rng, df, scale), jit.inverse_wishart(rng, df, scale)


@pytest.mark.parametrize("dim", [1, 3, 50])
def test_jit_draws_the_laws_wisharts(dim):
    rng, given = np.random.default_rng(1), (dim + 2, covariance(dim))
    expected = [make(*given).sample(rng=rng) for make in (M.Wishart, M.InverseWishart)]
    assert_array_equal(wisharts(np.random.default_rng(1), *given), expected)
    with pytest.raises(ValueError, match="df must exceed"):
        wisharts(rng, dim - 1, covariance(dim))
    with pytest.raises(ValueError, match="scale is singular"):
        wisharts(rng, 5, RIDGE)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.array([0, np.nan, 0]), r"mean\[1\] is nan"),
        (0, np.zeros(2), "mean must have 3 entries"),
        (1, -COV, "positive semi-definite"),
        (1, np.ones((3, 2)), "square"),
        (1, np.ones((3, 3)), "precision is singular"),
        (2, COV, "lower triangular"),
        (3, 0.0, "df must be positive"),
        (4, -1, "n is -1"),
        (5, P / 2, "sums to 0.5"),
        (5, np.zeros(0), "at least one entry"),
    ],
)
def test_jit_raises_the_laws_errors(position, value, message):
    arguments = [MEAN, COV, np.linalg.cholesky(COV), 5.0, 9, P]
    arguments[position] = value
    with pytest.raises(ValueError, match=message):
        one_of_each(np.random.default_rng(0), *arguments)


def test_jit_takes_arrays_as_they_come():
    @numba.njit(nogil=True)
    def draws(rng, cov, n):
        return jit.multivariate_normal(rng, (0, 0), cov[::2, ::2]), jit.multinomial(
            rng, n, [0.5, 0.5]
        )

    spaced = np.kron(RIDGE, np.ones((2, 2))).astype(np.int32)
    x, counts = draws(M.default_rng(1), spaced, 20.0)
    assert_array_equal(x, M.mvn_rng([0, 0], RIDGE, rng=1))
    assert counts.sum() == 20
    with pytest.raises(ValueError, match=r"n is 2\.7"):
        draws(M.default_rng(1), spaced, 2.7)


@numba.njit(nogil=True)
def draw_and_evaluate(rng, law, point):
    x = jit.sample(rng, law)
    return x, jit.logpdf(law, x), jit.logpdf(law, point)


BUILT = {
    **{
        name: CASES[name].law
        for name in (
            "t-2",
            "multinomial-trials",
            "compound",
            "dirichlet",
            "icar",
            "t-copula",
            "clayton",
            "kronecker",
            "truncated-t",
            "lkj",
            "inverse-wishart-50",
        )
    },
    "singular": M.MultivariateNormal([0, 0], RIDGE, allow_singular=True),
    "long field": M.CAR(M.grid_adjacency(3, 99), 1, 0.5).constrain(np.ones(297), 1),
}


@pytest.mark.parametrize("name", BUILT)
def test_a_built_law_inside_njit(name):
    law = BUILT[name]
    point = np.full(law.event_shape, 1e200)
    x, *found = draw_and_evaluate(np.random.default_rng(1), law, point)
    assert_array_equal(x, law.sample(rng=1), strict=True)
    assert_array_equal(found, density(law, [x, point]))


def test_what_a_built_law_cannot_do_inside_njit():
    rng, point = np.random.default_rng(1), np.zeros(2)
    for law, x, message in (
        (M.MultivariateNormal([0, 0], RIDGE), point, "allow_singular"),
        (BUILT["t-2"], np.zeros(3), "2 components"),
        (M.Dirichlet([[1, 1]] * 2), point, "no batch"),
        (M.Joint(M.FrankCopula(1), [scipy.stats.norm()] * 2), point, "Joint"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            draw_and_evaluate(rng, law, x)


def test_a_bad_draw_in_a_prange_spoils_itself_alone():
    script = """
        import numba, numpy as np, mvdist as M
        from mvdist import jit

        @numba.njit(parallel=True)
        def draws(rngs, covs, p, law):
            x, counts = np.zeros((len(covs), 3)), np.zeros((len(covs), 2), np.int64)
            for i in numba.prange(len(covs)):
                x[i, :2] = jit.multivariate_normal(rngs[np.int64(i)], np.zeros(2), covs[i])
                x[i, 2] = jit.logpdf(law, jit.sample(rngs[np.int64(i)], law))
                counts[i] = jit.multinomial(rngs[np.int64(i)], 9, p[i])
            return x, counts

        covs, p = np.tile(np.eye(2), (8, 1, 1)), np.full((8, 2), 0.5)
        covs[[1, 6]], p[[1, 6]] = -np.eye(2), 0.2
        x, counts = draws(numba.typed.List(np.random.default_rng(0).spawn(8)), covs, p, M.Dirichlet([2, 2]))
        print(np.flatnonzero(np.isnan(x).any(axis=1)), x.all(), counts.sum(axis=1))
    """
    assert run_script(script, NUMBA_NUM_THREADS=2) == "[1 6] True [ 9 -2  9  9  9  9 -2  9]"


def test_jit_may_first_be_named_inside_a_compiled_function():
    script = """
        import numba, numpy as np, mvdist as M
        draw = numba.njit(lambda rng, law: M.jit.sample(rng, law))
        print(draw(np.random.default_rng(1), M.Dirichlet([1, 2])).sum().round(9))
    """
    assert run_script(script) == "1.0"


@pytest.mark.parametrize("dim", [1, 3, 30])
def test_jit_draws_the_truncated_normal(dim):
    draw = (
        numba.njit(lambda *given: jit.truncated_normal(*given))
        if dim == 3
        else jit.truncated_normal
    )
    mean, lower = np.sin(np.arange(dim)), np.linspace(-1, 2, dim)
    for cov in (covariance(dim), np.eye(dim), np.ones((dim, dim))):
        expected = M.MultivariateNormal(mean, cov).truncate(lower).sample(rng=1)
        assert_allclose(draw(np.random.default_rng(1), mean, cov, lower, np.inf), expected, 1e-12)
    with pytest.raises(ValueError, match="the box must not be empty"):
        draw(np.random.default_rng(1), mean, cov, lower, -1.0)


def test_a_law_as_a_global_is_refused_with_the_way_out():
    law = BUILT["dirichlet"]
    with pytest.raises(numba.TypingError, match="pass it to the compiled function as an argument"):
        numba.njit(lambda rng: jit.sample(rng, law))(np.random.default_rng(1))
