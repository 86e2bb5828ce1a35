"""Graphs as users hold them."""

import bz2
import gzip
import lzma
import warnings

import libpysal
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist as M
from mvdist.graphs import from_edges, from_num_adj, read_inla

KITE = from_edges([0, 0, 1, 2], [1, 2, 2, 3], 5).toarray()  # node 4 is an island
FILE = "5\n1 2 2 3\n2 2 1 3\n3 3 1 2 4\n4 1 3\n5 0\n"


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 2), (2, 3), (4, 5)])
@pytest.mark.parametrize("queen", [False, True])
@pytest.mark.parametrize("torus", [False, True])
def test_lattices(shape, queen, torus):
    cells = np.array(list(np.ndindex(shape)))
    gaps = abs(cells[:, None] - cells)
    gaps = np.minimum(gaps, shape - gaps) if torus else gaps
    expected = (gaps.max(axis=2) if queen else gaps.sum(axis=2)) == 1
    assert_array_equal(M.grid_adjacency(*shape, queen=queen, torus=torus), expected)
    assert_array_equal(
        M.grid_adjacency(*shape, queen=queen, torus=torus, sparse=True).toarray(), expected
    )


def test_every_form_of_a_graph_gives_the_same_precision():
    expected = 2 * (np.diag([2, 2, 3, 1, 1]) - 0.5 * KITE)
    for dense in (
        KITE,
        KITE > 0,
        KITE.tolist(),
        pd.DataFrame(KITE),
        KITE * (1 + 1e-15 * np.tri(5)),
    ):
        assert_allclose(M.car_precision(dense, 2, 0.5), expected, rtol=1e-14)
    for graph in (
        sparse.coo_matrix(KITE > 0),
        from_edges(*KITE.nonzero(), n=5),
        from_num_adj([2, 2, 3, 1, 0], [2, 3, 1, 3, 1, 2, 4, 3]),
    ):
        assert_array_equal(M.car_precision(graph, 2, 0.5).toarray(), expected)


def test_a_real_map_from_libpysal():
    with warnings.catch_warnings(action="ignore"):
        weights = libpysal.io.open(libpysal.examples.get_path("sids2.gal")).read()
    variances = np.linalg.pinv(M.car_precision(weights, 1, 1).toarray(), 1e-10).diagonal()
    assert_allclose(M.ICAR(weights).scaling_factors, [np.exp(np.log(variances).mean())])
    weights.transform = "r"
    with pytest.raises(ValueError, match=r"W\[\d+, \d+\] is .*row-standardised"):
        M.ICAR(weights)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (M.ICAR, (np.triu(KITE),), r"W\[0, 1\] is 1.0 and W\[1, 0\] is 0.0.*one way.*W \+ W.T"),
        (M.ICAR, (KITE * np.arange(1, 6),), r"symmetric.*\(W \+ W.T\) / 2"),
        (M.ICAR, (-KITE,), r"negative weights, but W\[0, 1\] is -1.0; "),
        (M.ICAR, (KITE + np.eye(5),), r"self-loops, but W\[0, 0\] is 1.0; set its diagonal to 0"),
        (from_edges, ([0, 1], [1]), "same length"),
        (from_edges, ([0, 1], [1, 1]), r"own neighbour, but j\[1\] is 1"),
        (from_edges, ([0], [5], 3), r"from 0 to 2, but j\[0\] is 5"),
        (from_edges, ([0], [-1]), r"j\[0\] is -1"),
        (from_edges, ([0], [10**13]), "needs at least"),
        (from_num_adj, ([1, 1], [2]), r"sum\(num\) = 2 entries, but has 1"),
        (
            from_num_adj,
            ([1, 1], [1, 0]),
            r"adj\[1\]: node 2 lists node 0, but nodes run from 1 to 2",
        ),
        (from_num_adj, ([1, 0], [2]), r"adj\[0\]: node 1 lists node 2, which does not list it"),
        (M.grid_adjacency, (0, 3), "rows must be at least 1"),
        (M.grid_adjacency, (10**7, 10**7), "needs at least"),
    ],
)
def test_bad_graphs(call, arguments, message):
    with pytest.raises(ValueError, match=message):
        call(*arguments)


def read(tmp_path, text):
    (tmp_path / "map.graph").write_bytes(text.encode())
    return read_inla(tmp_path / "map.graph").toarray()


@pytest.mark.parametrize("text", [
    FILE, FILE.strip(), FILE.replace("\n", "\r\n"), FILE.replace("\n", "\r"), FILE.replace(" ", "\t"),
    FILE.replace("\n", " "), "\n" + FILE.replace("\n", " \n\n"), "\ufeff" + FILE,
    "# Île\n" + FILE.replace("5 0", "5 0 # island"), FILE.replace("4", "4e+00"), FILE + "3 0\n1 1\nnames\n",
    "5\n4 0\n2 3 3 1 0\n0 2 1 2\n3 1 2\n1 2 0 2\n",
])  # fmt: skip
def test_inla_files(tmp_path, text):
    assert_array_equal(read(tmp_path, text), KITE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends"),
        ("0\n", "line 1: .* at least one node"),
        (FILE[:-6], "line 5: the file ends, in record 4"),
        (
            "99999999999999" + FILE[1:],
            "line 6: the file ends, in record 6 of the 99,999,999,999,999",
        ),
        ("4" + FILE[1:], "line 6: a record for node 5 follows"),
        ("2\n1 1 2\n2 1 1\n3 1 4\n4 1 3", "line 4: a record for node 3 follows"),
        (FILE.replace("4 1 3", "4 1 x"), "line 5: 'x' is not a whole number"),
        (FILE.replace("4 1 3", "4 1 2.5"), "line 5: '2.5' is not"),
        (FILE.replace("4 1 3", "4 1 9"), "line 5: node 4 lists node 9, but nodes run from 1 to 5"),
        (FILE.replace("4 1 3", "4 0"), "line 4: node 3 lists node 4, which does not"),
        (FILE.replace("4 1 3", "4 2 3 3"), "line 5: node 4 lists node 3 twice"),
        (FILE.replace("5 0", "5 1 5"), "line 6: node 5 lists node 5, itself"),
        (FILE.replace("5 0", "2 0"), "line 6: node 2 has two records"),
        (FILE.replace("4 1 3", "0 0"), "line 6: node 5 is beyond"),
    ],
)
def test_bad_inla_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"map.graph, {message}"):
        read(tmp_path, text)


def test_inlas_binary_files(tmp_path):
    path = tmp_path / "graph.dat"
    np.array([-1, *FILE.split()], "<i4").tofile(path)
    assert_array_equal(read_inla(path).toarray(), KITE)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="byte 68: the file ends, in record 4"):
        read_inla(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_graph_names_the_cause(tmp_path, module):
    (tmp_path / "map.graph").write_bytes(module.compress(b"2\n1 1 2\n2 1 1\n"))
    with pytest.raises(ValueError, match=r"map\.graph is compressed; unpack it"):
        M.graphs.read_inla(tmp_path / "map.graph")
