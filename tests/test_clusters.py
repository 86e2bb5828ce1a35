"""Draws beyond memory, and beyond one process."""

import io
import multiprocessing
import pickle
import time
import tracemalloc

import distributed
import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tqdm import tqdm

import mvdist as M

from cases import CASES
from support import covariance

LAW = CASES["t-2"].law
BATCH = M.Multinomial([5, 500, 0], [0.2, 0.3, 0.5])


@pytest.mark.parametrize("law", [LAW, BATCH, CASES["icar"].law])
@pytest.mark.parametrize(("size", "chunk"), [(1000, 333), (5, 1), (5, 99)])
def test_chunks_are_the_sample(law, size, chunk):
    rng, other = np.random.default_rng(1), np.random.default_rng(1)
    chunks, expected = law.chunks(size, chunk, rng=rng), law.sample(size, rng=other)
    assert rng.random() == other.random()
    assert len(chunks) == len(list(chunks))
    assert_array_equal(np.concatenate(list(chunks)), expected)


def test_chunks_show_progress_in_constant_memory():
    shown = io.StringIO()
    LAW.sample()
    tracemalloc.start()
    assert sum(map(len, tqdm(LAW.chunks(10**7, 10**5), file=shown))) == 10**7
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7
    assert "100/100" in shown.getvalue()
    assert list(LAW.chunks(0, 9)) == []
    with pytest.raises(ValueError, match="chunk must be at least 1"):
        LAW.chunks(9, 0)


@pytest.mark.parametrize("law", [LAW, BATCH])
@pytest.mark.parametrize(("size", "chunks"), [
    (100, "auto"), (100, 7), (100, (30, 1)), (100, ((1, 98, 1),)), (100, {0: 40}), (100, "1KB"),
    ((5, 6, 7), 4), ((5, 6, 7), (2, -1, -1)), ((5, 6, 7), (2, 4)), (0, 3), (None, "auto"),
])  # fmt: skip
def test_dask_equals_sample_under_any_chunking(law, size, chunks):
    assert_array_equal(
        law.to_dask(size, rng=1, chunks=chunks).compute(), law.sample(size, rng=1), strict=True
    )


def test_a_dask_array_is_lazy_and_fixed_and_holds_its_law_once():
    x = LAW.to_dask(10**11)
    assert_array_equal(x[-3:].compute(), x[-3:].compute())
    assert (LAW.to_dask(9) != LAW.to_dask(9)).all().compute()
    big = M.MultivariateNormal(np.zeros(300), covariance(300))
    tasks = dict(big.to_dask(5000, chunks=100).dask).values()
    assert sum(len(pickle.dumps(task)) > 300**2 for task in tasks) == 1


def slowly(block):
    time.sleep(0.05)
    return block


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_cluster_that_loses_a_worker_gives_the_same_draws():
    expected = LAW.sample(60_000, rng=1)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        x = LAW.to_dask(60_000, rng=1, chunks=1000)
        assert_array_equal(x.compute(), expected)
        running = client.persist(x.map_blocks(slowly, meta=x._meta))
        futures = distributed.futures_of(running)
        distributed.wait(futures, timeout=60, return_when="FIRST_COMPLETED")
        assert not all(future.done() for future in futures)
        cluster.sync(cluster.workers[0].close)
        assert_array_equal(running.compute(), expected)
        assert len(client.nthreads()) == 1


def piece(law, start):
    return law.sample(40_000, rng=1, start=start)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    expected = LAW.sample(120_000, rng=1, threads=2)
    with multiprocessing.get_context(method).Pool(2) as pool:
        pieces = pool.starmap(piece, [(LAW, start) for start in range(0, 120_000, 40_000)])
    assert_array_equal(np.concatenate(pieces), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_joblib(backend):
    law = CASES["icar"].law
    run = joblib.Parallel(
        2, backend=backend, max_nbytes=100
    )  # the factor arrives as read-only maps
    assert_array_equal(
        np.concatenate(run(joblib.delayed(piece)(law, start) for start in (0, 40_000))),
        law.sample(80_000, rng=1),
    )
