"""The throughput table: each law from raw parameters, with validation and allocation timed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import stats

import mvdist as M

import peers
from timing import ALL_THREADS, Work, best_times, layout, threads

RNG = np.random.default_rng(0)
MEAN, COV = np.zeros(2), np.array([[1.0, 0.6], [0.6, 1.0]])
ALPHA, P = np.array([2.0, 5.0, 3.0]), np.array([0.2, 0.5, 0.3])
PRECISION = M.car_precision(M.grid_adjacency(8, 8), 1.0, 0.9)


class Row(NamedTuple):
    law: str
    draws: int
    ours: Callable[[int], Any]
    peer_name: str
    peer: Callable[[int], Work]
    method: str


def _normal(size: int) -> Any:
    return M.mvn_rng(MEAN, COV, size, RNG)


ROWS = [
    Row(
        "MV-Normal",
        100_000,
        _normal,
        "SciPy",
        lambda n: lambda: stats.multivariate_normal(MEAN, COV).rvs(n, random_state=RNG),
        "Cholesky",
    ),
    Row("MV-Normal", 100_000, _normal, "MKL", lambda n: peers.mkl_normal(MEAN, COV, n), "Cholesky"),
    Row(
        "MV-t(5)",
        100_000,
        lambda n: M.mvt_rng(MEAN, COV, 5, n, RNG),
        "SciPy",
        lambda n: lambda: stats.multivariate_t(MEAN, COV, df=5).rvs(n, random_state=RNG),
        "Cholesky, chi-square",
    ),
    Row(
        "Multinomial",
        100_000,
        lambda n: M.multinomial_rng(20, P, n, RNG),
        "SciPy",
        lambda n: lambda: stats.multinomial(20, P).rvs(n, random_state=RNG),
        "conditional binomials",
    ),
    Row(
        "GMRF(64)",
        10_000,
        lambda n: M.gmrf_rng(PRECISION, n, RNG),
        "SciPy",
        lambda n: lambda: peers.dense_gmrf(PRECISION, n, RNG),
        "banded solve",
    ),
    Row(
        "Dir-Mult",
        5_000,
        lambda n: M.dirmult_rng(20, ALPHA, n, RNG),
        "NumPy",
        lambda n: lambda: RNG.multinomial(20, RNG.dirichlet(ALPHA, n)),
        "Dirichlet, multinomial",
    ),
]


class Result(NamedTuple):
    """Millions of draws a second."""

    row: Row
    one_thread: float
    all_threads: float
    peer: float

    @property
    def ratio(self) -> float:
        return self.one_thread / self.peer


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.law}-{row.peer_name}")
def test_throughput(benchmark, report, row):
    def ours():
        return row.ours(row.draws)

    with threads(1):
        peer = row.peer(row.draws)
    with threads(1):  # again, for a library that the peer has just loaded
        one_thread, theirs = best_times([ours, peer], 2.0)
        assert benchmark.pedantic(ours, rounds=200).shape == peer().shape
    (all_threads,) = best_times([ours], 0.5)
    report(
        summarise, Result(row, *(row.draws / t / 1e6 for t in (one_thread, all_threads, theirs)))
    )


def summarise(results: list[Result]) -> list[str]:
    header = [
        "law",
        "1 thread (M/s)",
        f"{ALL_THREADS} threads (M/s)",
        "peer",
        "peer (M/s)",
        "ratio",
        "method",
    ]
    rows = [
        [
            r.row.law,
            f"{r.one_thread:.2f}",
            f"{r.all_threads:.2f}",
            r.row.peer_name,
            f"{r.peer:.2f}",
            f"{r.ratio:.1f}x",
            r.row.method,
        ]
        for r in results
    ]
    low, high = (pick(results, key=lambda r: r.ratio) for pick in (min, max))
    ahead = sum(r.ratio > 1 for r in results)
    sentence = (
        f"On one thread, mvdist is ahead in {ahead} of {len(results)} rows, "
        f"from {low.ratio:.1f}x ({low.row.law}, {low.row.peer_name}) "
        f"to {high.ratio:.1f}x ({high.row.law}, {high.row.peer_name})."
    )
    return [*layout(header, rows, {0, 3, 6}), "", sentence]
