"""Fields against dense algebra."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

import mvdist as M
from mvdist._core import memory
from mvdist._factors.sparse import analysis, cholesky
from mvdist.graphs import from_edges

import fit
from cases import GRAPH, irregular
from support import assert_close_logs, covariance


def car(graph):
    return M.car_precision(graph, 1.5, 0.95)


def ring(nodes):
    return from_edges(np.arange(nodes), np.roll(np.arange(nodes), 1))


def shuffled(graph):
    order = np.random.default_rng(0).permutation(graph.shape[0])
    return graph[order][:, order]


PRECISIONS = {
    "one node": sparse.csr_array([[2.0]]),
    "diagonal": sparse.diags_array(np.arange(1.0, 259)),
    "shuffled strip": car(shuffled(M.grid_adjacency(4, 129, sparse=True))),
    "torus": car(M.grid_adjacency(19, 23, sparse=True, queen=True, torus=True)),
    "cube": car(
        sparse.kronsum(M.grid_adjacency(10, 10, sparse=True), M.grid_adjacency(1, 10, sparse=True))
    ),
    "irregular": car(irregular(515)),
    "weighted, with a hub": car(irregular(901, weighted=True)),
    "dense": sparse.csr_array(covariance(230)),
}


def assert_is_normal(law, mean, cov):
    """Moments, density and draws. Given the normals, draws are linear, so their factor is found exactly."""
    assert_allclose(law.mean, mean, atol=1e-9)
    assert_allclose(law.cov, cov, atol=1e-9)
    assert_allclose(law.var, cov.diagonal(), atol=1e-9)
    x = law.sample(2 * law.dim + 9, rng=1)
    z = M.mvn_rng(np.zeros(law.dim), np.eye(law.dim), len(x), 1)
    root = np.linalg.lstsq(z, x - mean)[0]
    assert_allclose(root.T @ root, cov, atol=1e-8)
    for size in (1, 3):
        assert_array_equal(law.sample(size, rng=1, start=2), x[2 : 2 + size])
    expected = stats.multivariate_normal(mean, cov, allow_singular=True).logpdf(x[:5])
    assert_allclose(law.logpdf(x[:5]), expected, rtol=1e-8)


def restricted(precision, b, A, e):
    """The mean and covariance of exp(b x - x Q x / 2) on the plane A x = e."""
    basis, point = linalg.null_space(A), np.linalg.lstsq(A, e)[0]
    cov = basis @ np.linalg.solve(basis.T @ precision @ basis, basis.T)
    return point + cov @ (b - precision @ point), cov


@pytest.mark.parametrize("name", PRECISIONS)
def test_against_the_dense_inverse(name):
    precision = PRECISIONS[name]
    dense, mean = precision.toarray(), np.sin(np.arange(precision.shape[0]))
    law = M.GMRF.from_canonical(dense @ mean, precision)
    assert_is_normal(law, mean, np.linalg.inv(dense))
    assert_close_logs(law.logdet, np.linalg.slogdet(dense)[1])


@given(nodes=st.integers(1, 150), degree=st.floats(0, 12), seed=st.integers(0, 999))
def test_random_patterns(nodes, degree, seed):
    links = np.triu(np.random.default_rng(seed).random((nodes, nodes)) < degree / nodes, 1)
    precision = car(links + links.T)
    law, cov = M.GMRF(precision), np.linalg.inv(precision)
    assert_allclose(law.cov, cov, atol=1e-12)
    assert_allclose(law.var, cov.diagonal())


def test_the_factor_is_chosen_from_the_matrix_and_stays_small():
    strip = M.CAR(shuffled(M.grid_adjacency(5, 4000, sparse=True)), 1, 0.9)._field
    assert isinstance(strip.factor, cholesky.BandFactor)
    assert strip.layout.structure.width <= 7
    tracemalloc.start()
    square = M.ICAR(shuffled(M.grid_adjacency(200, 200, sparse=True)), scale=True)
    square.conditional([7], [0.5]).logpdf(square.sample(rng=1)[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(square._field.factor, cholesky.SupernodalFactor)
    assert peak < 150e6  # a band would take 64 MB a factor, and the covariance 12.8 GB


def test_a_large_star_has_no_fill():
    law = M.CAR(from_edges(np.zeros(99_999), np.arange(1, 100_000)), 1, 0.8)
    assert law._field.layout.structure.layout[-1, -1] < 250_000
    assert_allclose(law.var[1:], 1 + 0.64 / 0.36 / 99_999)


def test_work_cut_into_pieces_gives_the_same_bits(monkeypatch):
    whole = M.GMRF(PRECISIONS["cube"])
    expected = whole.sample(9, rng=1), whole.var
    monkeypatch.setattr(analysis, "_PIECE_ENTRIES", 10)
    pieces = M.GMRF(PRECISIONS["cube"])
    assert_array_equal(pieces.sample(9, rng=1), expected[0])
    assert_array_equal(pieces.var, expected[1])


@pytest.mark.parametrize(
    "form", ["csc", "coo", "lil", "dok", "dia", "bsr", "matrix", "dense", "untidy"]
)
def test_every_sparse_form_draws_the_same(form):
    clean = car(M.grid_adjacency(18, 19, sparse=True))
    if form == "untidy":  # unsorted, with repeats and a stored zero
        backwards = np.concatenate(
            [np.arange(a, b)[::-1] for a, b in zip(clean.indptr, clean.indptr[1:], strict=False)]
        )
        indices = np.repeat(clean.indices[backwards], 2)
        data = np.repeat(clean.data[backwards] / 2, 2)
        given = sparse.csr_array(
            (np.r_[0, data], np.r_[99, indices], np.r_[0, 2 * clean.indptr[1:] + 1])
        )
    else:
        given = {"matrix": sparse.csr_matrix, "dense": lambda a: a.toarray()}.get(
            form, lambda a: a.asformat(form)
        )(clean)
    stored = getattr(given, "nnz", None)
    assert_array_equal(M.gmrf_rng(given, 5, 1), M.gmrf_rng(clean, 5, 1))
    assert getattr(given, "nnz", None) == stored


def test_update_reuses_the_analysis_only_where_it_can(monkeypatch):
    graph, b = irregular(301), np.cos(np.arange(301))
    law, other = M.CAR(graph, 1, 0.5, mean=b), M.car_precision(graph, 3, 0.9)
    expected = M.GMRF.from_canonical(b, other).sample(4, rng=1)
    assert_is_normal(law.update(sparse.eye_array(301)), b, np.eye(301))
    monkeypatch.delattr(analysis, "analyse")
    assert_array_equal(law.update(other, b=b).sample(4, rng=1), expected)
    assert_array_equal(law.update(other).mean, b)
    assert_allclose(law.var, np.linalg.inv(M.car_precision(graph, 1, 0.5).toarray()).diagonal())


@pytest.mark.parametrize("intrinsic", [False, True])
def test_constraints_conditionals_and_updates_compose(intrinsic):
    graph, rng = irregular(215, weighted=True), np.random.default_rng(0)
    precision = M.car_precision(graph, 2, 1 if intrinsic else 0.9).toarray()
    centre = np.zeros(215) if intrinsic else rng.standard_normal(215)
    law = M.ICAR(graph, 2) if intrinsic else M.GMRF(precision, centre)
    own, b = linalg.null_space(precision, 1e-12).T, precision @ centre

    def check(law, precision, b, A, e, free=slice(None)):
        mean, cov = restricted(precision, b, np.vstack([own, A]), np.r_[np.zeros(len(own)), e])
        assert_is_normal(law, mean[free], cov[free][:, free])

    A, e = rng.standard_normal((3, 215)), np.array([1.0, -2, 0])
    constrained = law.constrain(1e9 * A[0], 1e9).constrain(sparse.csr_array(A[1:]), e[1:])
    check(constrained, precision, b, A, e)
    assert constrained.logpdf(constrained.mean + 1e-3) == -np.inf

    seen, values = [40, 3, 200], [0.5, -1, 2]
    picks, free = np.eye(215)[seen], np.delete(np.arange(215), seen)
    check(law.conditional(seen, values), precision, b, picks, values, free)
    check(
        constrained.conditional(seen, values),
        precision,
        b,
        np.vstack([A, picks]),
        np.r_[e, values],
        free,
    )

    data = rng.standard_normal(215)
    for updated in (3 * precision, precision + np.diag(np.arange(215) < 2)):
        check(constrained.update(updated, b=data), updated, data, A, e)


def test_a_constraint_on_one_node():
    law = M.CAR(ring(9), 1, 0.5).constrain(np.eye(9)[3], 0)
    assert np.isfinite(law.logpdf(law.sample(99, rng=1))).all()
    assert law.conditional([3], [0]).dim == 8
    with pytest.raises(ValueError, match="meet the field's constraints"):
        law.conditional([3], [1])


def test_constrained_draws_follow_their_law():
    precision = car(ring(6)).toarray()
    x = M.GMRF(precision).constrain(np.ones(6), 3).sample(200_000, rng=1)
    mean, cov = restricted(precision, np.zeros(6), np.ones((1, 6)), [3])
    assert fit.normal(x[:, 1:], mean[1:], cov[1:, 1:]) > fit.PASS
    assert fit.normal(x[:, 1:], mean[1:], 1.04 * cov[1:, 1:]) < fit.REJECT


@pytest.mark.parametrize("nodes", range(3, 31))
def test_rho_1_is_always_refused(nodes):
    with pytest.raises(ValueError, match="use ICAR"):
        M.CAR(ring(nodes), 1, 1)
    for tau in (1, 0.1, 1e100):
        with pytest.raises(ValueError, match="use ICAR"):
            M.GMRF(M.car_precision(ring(nodes), tau, 1))


@pytest.mark.parametrize("nodes", [50, 700, 20_000])
def test_other_singular_precisions_are_refused(nodes):
    second = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(nodes - 2, nodes))
    for singular in (
        0.7 * second.T @ second,
        M.car_precision(irregular(nodes, weighted=True), 1, 1),
    ):
        with pytest.raises(ValueError, match="singular"):
            M.GMRF(singular)
    assert M.CAR(irregular(nodes), 1, 1 - 1e-10).var.max() > 1e9


def test_rho_below_minus_1_depends_on_the_graph():
    assert_allclose(
        M.CAR(ring(3), 1, -1.5).cov, np.linalg.inv(M.car_precision(ring(3), 1, -1.5).toarray())
    )
    with pytest.raises(ValueError, match="between -1 and 1"):
        M.CAR(ring(4), 1, -1)


def test_icar_on_a_path_an_edge_and_an_island():
    graph = from_edges([0, 1, 3], [1, 2, 4], 6)
    law, variances = M.ICAR(graph, 2), np.array([5 / 9, 2 / 9, 5 / 9, 1 / 4, 1 / 4, 1])
    assert_allclose(law.var, variances / 2)
    assert_is_normal(
        law, np.zeros(6), np.linalg.pinv(M.car_precision(graph, 2, 1).toarray(), 1e-10)
    )
    assert law.logpdf([1, 0, 0, 0, 0, 0]) == -np.inf
    factors = np.array([stats.gmean(variances[:3]), 1 / 4, 1])
    scaled = M.ICAR(graph, 2, scale=True)
    assert_allclose([law.scaling_factors, scaled.scaling_factors], [factors] * 2)
    assert_allclose(scaled.cov, law.cov / factors[[0, 0, 0, 1, 1, 2]])
    assert_allclose(law.conditional([3], [0.7]).sample(9, rng=1)[:, 3], -0.7)
    assert_array_equal(M.ICAR(np.zeros((2, 2)), 4, scale=True).var, [0.25, 0.25])


@pytest.mark.parametrize(
    ("side", "factor"),
    [
        (3, 0.40970897879059),
        (10, 0.64487866242334),
        (40, 0.88131822096427),
        (100, 1.03215321802609),
    ],
)
def test_scaling_factors_of_lattices(side, factor):
    assert_allclose(
        M.ICAR(M.grid_adjacency(side, side, sparse=True)).scaling_factors, [factor], rtol=1e-11
    )


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    rng, law = np.random.default_rng(0), M.CAR(ring(20_000), 1, 0.5)
    tangle = from_edges(
        np.tile(np.arange(20_000), 3),
        (np.arange(20_000) + rng.integers(1, 20_000, (3, 20_000))).ravel() % 20_000,
    )
    monkeypatch.setattr(memory, "capacity", lambda: 5e7)
    for call in (
        lambda: law.cov,
        lambda: M.CAR(tangle, 1, 0.5),
        lambda: M.grid_adjacency(200, 200),
        lambda: M.Dirichlet(np.ones(10**4)).cov,
    ):
        with pytest.raises(ValueError, match=r"needs at least [\d.]+ GB"):
            call()


def corrupt():
    matrix = sparse.eye_array(3, format="csr")
    matrix.indices[1] = 7
    return matrix


LAW = M.CAR(ring(3), 1, 0.5)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (
            M.GMRF,
            (sparse.csc_array([[2, 1], [0, 2]]),),
            r"symmetric, but precision\[0, 1\] is 1.0 and precision\[1, 0\] is 0",
        ),
        (M.GMRF, (sparse.csc_array([[1, np.nan], [0, 1]]),), r"precision\[0, 1\] is nan"),
        (M.GMRF, ([[1, 0], [0, 0]],), r"precision\[1, 1\] is 0"),
        (M.GMRF, (M.car_precision(irregular(300), 1, 1.05),), "positive definite"),
        (M.GMRF, (corrupt(),), "valid sparse matrix"),
        (M.GMRF, (sparse.eye_array(2, dtype=complex),), "real numbers"),
        (M.GMRF, (np.ones((2, 1, 1)),), "one matrix"),
        (M.GMRF, (np.eye(2), [1, 2, 3]), "mean must have 2 entries"),
        (M.CAR, (ring(5), 1, 1.05), "rho must be below 1, but is 1.05"),
        (M.CAR, (ring(5), 0, 0.5), "tau must be positive"),
        (M.ICAR, (ring(5), np.nan), "tau must be finite"),
        (LAW.update, (np.eye(4),), "must have 3 rows"),
        (LAW.constrain, ([[1, 1, 0], [2, 2, 0]], [0, 0]), "linearly independent"),
        (M.ICAR(ring(3)).constrain, ([1, 1, 1], 1), "field's own constraints"),
        (LAW.constrain, ([[1, 1, 0]], [0, 0]), "a row for each entry of e"),
    ],
)
def test_bad_input(call, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*arguments)


@pytest.mark.parametrize("s", [1, 1e5, 1e8, 1e10])
def test_constraints_under_a_vague_prior(s):
    A, line = np.array([[1, 2, 0], [1, 0, 3]]), np.array([6, -3, -2])
    law, precision = M.GMRF(np.diag([1 / s, s, s])).constrain(A, [1, 2]), 36 / s + 13 * s
    rounding = 1e-14 * s  # the square root of the condition number, s^2, in rounding errors
    assert_allclose(law.mean[0], 17 * s / precision, rtol=rounding)
    assert_allclose(law.cov, np.outer(line, line) / precision, rtol=rounding)
    assert_allclose(law.var, line**2 / precision, rtol=max(rounding, 1e-6))
    assert_allclose(law.logdet, np.log(precision / 49), atol=rounding)
    x = law.sample(10_000, rng=1)
    assert_allclose(x @ A.T - [1, 2], 0, atol=rounding)
    assert fit.against(stats.norm(law.mean[0], 6 / precision**0.5), x[:, 0]) > fit.PASS


def test_nodes_pinned_at_zero_are_on_the_support():
    law = M.ICAR(from_edges([0, 2, 3], [1, 3, 4])).constrain([1, 0, 0, 0, 0], 0)
    x = law.sample(1000, rng=1)
    assert np.isfinite(law.logpdf(x)).all()
    assert all(np.isfinite(law.conditional([0], row[:1]).logpdf(row[1:])) for row in x[:9])


@pytest.mark.parametrize("jitter", [0, 1e-15, 1e-12, 1e-8, 1e-7, 1e-5, 1e-2, -1e-9])
@pytest.mark.parametrize("graph", [M.grid_adjacency(5, 5, sparse=True), irregular(45)])
def test_a_nearly_intrinsic_update(graph, jitter):
    prior, nodes = M.ICAR(graph), graph.shape[0]
    own = linalg.null_space(prior.precision.toarray(), 1e-12).T
    precision = prior.precision + sparse.diags_array(jitter * np.linspace(1, 2, nodes))
    b = np.random.default_rng(0).standard_normal(nodes) + 1000 * (np.diff(graph.indptr) > 0)
    law = prior.update(precision, b=b)
    assert_is_normal(law, *restricted(precision.toarray(), b, own, np.zeros(len(own))))
    assert law.logpdf(law.mean + 1e-3) == law.logpdf(np.ones(nodes)) == -np.inf


def test_a_nearly_intrinsic_field_under_a_users_constraint():
    precision = M.car_precision(M.grid_adjacency(5, 5), 1, 1) + 1e-12 * np.eye(25)
    b, ones = np.random.default_rng(0).standard_normal(25) + 1000, np.ones((1, 25))
    law = M.GMRF.from_canonical(b, precision).constrain(ones, 0)
    assert_allclose(law.mean, restricted(precision, b, ones, [0])[0], atol=1e-8)
    assert law.logpdf(ones[0]) == -np.inf


def test_an_icar_returns_from_any_update():
    graph = irregular(45, weighted=True)
    prior, b = M.ICAR(graph), np.sin(np.arange(45))
    own, precision = linalg.null_space(prior.precision.toarray(), 1e-12).T, prior.precision
    linked = M.car_precision(graph + ring(45), 1, 1)
    for other in (precision + sparse.eye_array(45), precision.astype(np.float32), linked):
        law = prior.update(other, b=b)
        assert_is_normal(
            law, *restricted(other.toarray().astype(float), b, own, np.zeros(len(own)))
        )
        assert_array_equal(prior.update(other).update(precision).sample(rng=1), prior.sample(rng=1))


def test_an_update_without_b_keeps_the_mean_from_before_the_constraints():
    prior, b, ones = M.ICAR(ring(6)), np.arange(6.0), np.ones((1, 6))
    first, second = (prior.precision.toarray() + np.diag(d) for d in (b + 1, b[::-1]))
    centre = np.linalg.solve(first, b)
    assert_is_normal(
        prior.update(first, b=b).update(second), *restricted(second, second @ centre, ones, [0])
    )


def test_many_components_take_linear_memory():
    prior = M.ICAR(from_edges(np.arange(0, 4000, 2), np.arange(1, 4000, 2)))

    def step():
        law = prior.update(prior.precision + sparse.eye_array(4000), b=np.arange(4000) % 2)
        given = law.conditional(np.arange(0, 2000, 2), np.ones(1000))
        return law.mean, law.var, given.var, given.logpdf(given.sample(rng=1))

    step()
    tracemalloc.start()
    mean, variances, left, log_density = step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # one dense row for each component would take 64 MB
    assert_allclose([abs(mean), variances], 1 / 6)
    assert_allclose(left, np.repeat([0, 1 / 6], [1000, 2000]))
    assert np.isfinite(log_density)


@pytest.mark.parametrize("s", [1, 1e11, 1e100])
def test_constraints_in_very_unequal_units(s):
    law = M.GMRF(np.diag([1, s**-2, s**-2]))
    assert_allclose(law.constrain([1, 1 / s, 1 / s], 0).conditional([0], [0]).var / s**2, 0.5)
    assert_allclose(law.constrain([[1, 1 / s, 0], [1, 0, 1 / s]], 0).var / [1, s**2, s**2], 1 / 3)


@pytest.mark.parametrize("jitter", [1e-12, 1e-10, 1e-8, 1e-6])
def test_variances_of_a_space_time_field(jitter):
    graph, in_time = M.grid_adjacency(3, 3), [[1, -0.5, 0], [-0.5, 1.25, -0.5], [0, -0.5, 1]]
    precision = np.kron(in_time, M.ICAR(graph).precision.toarray()) + jitter * np.eye(27)
    _, cov = restricted(precision, np.zeros(27), np.kron(np.eye(3), np.ones(9)), np.zeros(3))
    assert_allclose(M.ICAR(np.kron(np.eye(3), graph)).update(precision).var, cov.diagonal(), 1e-8)


@pytest.mark.parametrize("weight", [1e-13, 1e-12, 1e-10])
def test_a_faint_link_to_an_island_changes_nothing(weight):
    prior = M.ICAR(M.graphs.from_edges([0], [1], 3))
    law = prior.update(prior.precision.toarray() + weight * np.outer([1, 0, 1], [1, 0, 1]))
    assert law.logdet == pytest.approx(np.log(2))
    assert_allclose(law.var, prior.var)


def test_variances_of_a_constrained_random_walk():
    steps, trends = np.diff(np.eye(50), 2, axis=0), np.vander(np.arange(50.0), 2).T
    precision = steps.T @ steps + 1e-12 * np.eye(50)
    _, cov = restricted(precision, np.zeros(50), trends, np.zeros(2))
    assert_allclose(M.GMRF(precision).constrain(trends, 0).var, cov.diagonal(), 1e-7)


@pytest.mark.parametrize("diagonal", [None, 0.5, np.arange(121) % 3, 1e-12])
@pytest.mark.parametrize("b", [None, np.sin(np.arange(121))])
def test_an_update_by_scale_and_diagonal_is_that_by_their_matrix(diagonal, b):
    added = sparse.diags_array(np.full(121, 0 if diagonal is None else diagonal, float))
    for prior in (M.ICAR(GRAPH), M.CAR(GRAPH, 1, 0.5, np.ones(121)).constrain(np.arange(121), 1)):
        expected = prior.update(2.5 * prior.precision + added, b=b)
        for Q, scale in ((None, 2.5), (prior.precision / 2, 5)):
            law = prior.update(Q, b=b, scale=scale, diagonal=diagonal)
            assert_allclose(law.sample(3, rng=1), expected.sample(3, rng=1), atol=1e-10)
            assert_allclose(law.precision.toarray(), expected.precision.toarray())


def test_an_update_may_fill_a_diagonal_that_its_precision_lacks():
    links = [[0, -1, 0], [-1, 3, -1], [0, -1, 0]]
    law = M.GMRF(np.eye(3)).update(links, diagonal=[2, 0, 4])
    assert_allclose(law.precision.toarray(), links + np.diag([2, 0, 4]))
    assert_allclose(law.update(scale=0, diagonal=4).var, 0.25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scale": -1.0}, "scale must not be negative"),
        ({"scale": np.nan}, "scale must be finite"),
        ({"scale": [1, 2]}, "scale must be a single number"),
        ({"scale": 1e308, "diagonal": 1e308}, "precision must be finite"),
        ({"diagonal": [1, 2]}, "diagonal must have 3 entries"),
        ({"diagonal": [1, np.inf, 2]}, r"diagonal\[1\] is inf"),
        ({"diagonal": [1, -2, 2]}, r"precision\[1, 1\] is -1"),
    ],
)
def test_a_bad_update_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        M.GMRF(np.eye(3)).update(**arguments)


def test_the_advice_for_a_second_order_walk_works():
    differences = np.diff(np.eye(200), 2, axis=0)
    Q, N = differences.T @ differences, np.linalg.qr(np.vander(np.arange(200.0), 2))[0]
    with pytest.raises(ValueError, match=r"GMRF\(Q \+ N @ N.T\).constrain\(N.T, 0\)"):
        M.GMRF(Q)
    np.testing.assert_allclose(
        M.GMRF(Q + N @ N.T).constrain(N.T, 0).var, np.linalg.pinv(Q).diagonal(), 1e-5
    )
