"""Seeds, threads, forks, Ctrl-C and memory."""

import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mvdist as M
from mvdist._core import driver, threads

from cases import CASES
from support import run_script

LAW = M.MultivariateNormal([0, 0], np.eye(2))


def test_every_form_of_seed():
    x = LAW.sample(3, rng=7)
    for rng in (
        np.random.default_rng(7),
        np.random.SeedSequence(7),
        np.random.PCG64(7),
        np.int32(7),
        [7],
    ):
        np.testing.assert_array_equal(LAW.sample(3, rng=rng), x)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937])
def test_a_call_takes_128_bits_whatever_its_size(kind):
    first, second, third = np.random.Generator(kind(1)).integers(2**64, size=3, dtype=np.uint64)
    assert np.array(driver.fix_seed(kind(1)).words).astype(np.uint64).tolist() == [first, second]
    for size in (0, 1, 100_000):
        rng = np.random.Generator(kind(1))
        LAW.sample(size, rng=rng)
        assert rng.integers(2**64, dtype=np.uint64) == third


def test_every_bit_of_the_seed_counts():
    words = [[0, 0]] + [[1 << bit, 0][::order] for bit in range(64) for order in (1, -1)]
    assert len({LAW.sample(rng=driver.FixedSeed(tuple(pair)))[0] for pair in words}) == 129


def test_start_far_along_the_stream():
    near, far = (LAW.sample(6, rng=1, start=start) for start in (2**32 - 3, 2**62 + 2**32 - 3))
    np.testing.assert_array_equal(LAW.sample(3, rng=1, start=2**32), near[3:])
    assert len(np.unique([near, far, LAW.sample(6, rng=1)])) == 36


def test_out_is_filled_and_returned(tmp_path):
    for out in (np.empty((5, 3, 2)), np.memmap(tmp_path / "draws", float, "w+", shape=(5, 3, 2))):
        assert LAW.sample((5, 3), rng=1, out=out) is out
        np.testing.assert_array_equal(out, LAW.sample(15, rng=1).reshape(5, 3, 2))


def test_threads_that_share_a_generator_repeat_nothing():
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        firsts = list(pool.map(lambda size: LAW.sample(size, rng=rng)[0, 0], [1, 200_000] * 100))
    assert len(set(firsts)) == 200


def test_an_error_on_a_helper_thread_reaches_the_caller():
    caller, started = threading.get_ident(), threading.Event()

    def work(team):
        if threading.get_ident() == caller:
            assert started.wait(30)
        else:
            started.set()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        threads.share(work, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_use_threads_and_draw_differently():
    script = """
        import multiprocessing, mvdist as M
        law = M.MultivariateNormal([0, 0], [[1, 0], [0, 1]])
        parent = law.sample(10**6, rng=1, threads=2)
        def child(queue):
            same = (law.sample(10**6, rng=1, threads=2) == parent).all()
            queue.put((same and M._core.threads._helpers > 0, law.sample()[0]))
        context = multiprocessing.get_context("fork")
        queue = context.SimpleQueue()
        for _ in range(2):
            context.Process(target=child, args=[queue]).start()
        (first_works, first), (second_works, second) = queue.get(), queue.get()
        print(first_works, second_works, first != second)
    """
    assert run_script(script) == "True True True"


def test_draws_while_the_interpreter_exits():
    script = """
        import atexit, mvdist as M
        law = M.Dirichlet([1, 2])
        x = law.sample(10**6, rng=1, threads=2)
        atexit.register(lambda: print((law.sample(10**6, rng=1, threads=2) == x).all()))
    """
    assert run_script(script) == "True"


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_leaves_most_of_a_long_call_undone(count):
    script = f"""
        import _thread, signal, threading, time, numpy as np, mvdist as M
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        law = M.DirichletMultinomial(10**6, [0.5] * 10)
        law.sample()
        out = np.zeros((10**7, 10), np.int64)
        def interrupt_once_started():
            while not out[0].any():
                time.sleep(0.001)
            _thread.interrupt_main()
        threading.Thread(target=interrupt_once_started).start()
        try:
            law.sample(len(out), out=out, threads={count})
        except KeyboardInterrupt:
            done = out[::1000].any(axis=1).mean()
            time.sleep(0.1)
            print(done < 0.2, done == out[::1000].any(axis=1).mean())
    """
    assert run_script(script) == "True True"


@pytest.mark.parametrize("name", ["t-9", "compound-small", "compound-long-urn", "gmrf"])
def test_scratch_memory_does_not_grow_with_the_draws(name):
    law = CASES[name].law
    out = law.sample(4_000_000 // law.dim, threads=2)  # so that all is compiled and started
    tracemalloc.start()
    law.sample(len(out), out=out, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("size", [30_000, 100_000, 150_000, 600_000])
def test_results_in_fresh_memory_are_ordinary_arrays(size):
    kept = [LAW.sample(size, rng=1) for _ in range(12)]
    expected = LAW.sample(size, rng=1, out=np.empty((size, 2)))
    for x in kept:
        assert x.flags.carray
        np.testing.assert_array_equal(x, expected)
        x[:] = 0
