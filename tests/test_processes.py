"""Ctrl-C, forks and limits, at any moment."""

import os
import pickle
import tracemalloc

import dask
import numba
import numpy as np
import pytest
import randomgen
from numpy.testing import assert_array_equal

import mvdist as M
from mvdist._core import memory, threads

from cases import CASES
from support import covariance, density, run_script

LAW = M.MultivariateNormal([0, 0], np.eye(2))


def test_ctrl_c_at_every_line_of_a_threaded_call():
    script = """
        import os, sys, time, numpy as np, mvdist as M
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        law, out = M.MultivariateNormal([0, 0], np.eye(2)), np.zeros((400_000, 2))
        expected, moment = law.sample(len(out), rng=1, threads=1), 0
        M._core.driver.fix_seed(1), M._core.driver._team_size(law._sampler, out.size, 2, 3)

        def interrupt(frame, event, argument):
            global lines
            if frame.f_code.co_filename != M._core.threads.__file__:
                return None
            lines += event == "line"
            if lines == moment:
                raise KeyboardInterrupt
            return interrupt

        while True:
            lines, moment, out[:] = 0, moment + 1, 0
            sys.settrace(interrupt)
            try:
                law.sample(len(out), rng=1, out=out, threads=3)
                break
            except KeyboardInterrupt:
                written = np.count_nonzero(out)
                time.sleep(0.01)
                assert np.count_nonzero(out) == written, moment
        print(moment > 15, (out == expected).all())
    """
    assert run_script(script) == "True True"


INTERRUPT = """
        import _thread, signal, threading, time, numpy as np, mvdist as M
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

        def stops(call, delay):
            threading.Timer(delay, _thread.interrupt_main).start()
            try:
                call()
            except KeyboardInterrupt:
                return True
"""


def test_ctrl_c_while_compiling_breaks_nothing(tmp_path):
    script = """
        law = M.GumbelCopula(2)
        print(stops(law.sample, 0.02), stops(law.sample, 0.2), law.sample(rng=1)[0])
    """
    found = run_script(INTERRUPT + script, NUMBA_CACHE_DIR=tmp_path, XDG_CACHE_HOME=tmp_path)
    assert found == f"True True {M.GumbelCopula(2).sample(rng=1)[0]}"


def test_ctrl_c_ends_a_long_factorisation_from_within():
    script = """
        from mvdist.kernels.compiler.build import compiled
        from mvdist.kernels.factors.dense import prepare_cholesky
        factor, matrix, results = compiled(prepare_cholesky), np.eye(5000), []
        # The list is extended before Python itself could act on the signal.
        print(stops(lambda: results.extend(map(factor, [matrix])), 0.05), len(results))
    """
    assert run_script(INTERRUPT + script) == "True 0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
        import os, signal, threading, time, mvdist as M
        threading.Thread(target=M.GumbelCopula(2).sample).start()
        time.sleep(0.3)
        if not os.fork():
            signal.alarm(100)
            os._exit(0 if M.FrankCopula(0).sample().min() > 0 else 1)
        print(os.wait()[1])
    """
    assert run_script(script, NUMBA_CACHE_DIR=tmp_path, XDG_CACHE_HOME=tmp_path) == "0"


def test_numbas_thread_limit_holds():
    script = """
        import numba, numpy as np, mvdist as M
        law = M.MultivariateNormal([0, 0], np.eye(2))
        numba.set_num_threads(1)
        law.logpdf(law.sample(10**6))
        print(M._core.threads._helpers, end=" ")
        numba.set_num_threads(3)
        law.sample(10**6)
        print(M._core.threads._helpers)
    """
    assert run_script(script, NUMBA_NUM_THREADS=4) == "0 2"


def test_a_dask_task_takes_one_thread(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 4)
    monkeypatch.delattr(threads, "share")
    x = LAW.to_dask(10**6, rng=1, chunks=500_000)
    assert np.isfinite(x.map_blocks(LAW.logpdf, drop_axis=1, dtype=float).sum().compute())


def test_an_integer_seed_gives_one_dask_token():
    def token(law, seed=1, size=9):
        return dask.base.tokenize(law.to_dask(size, rng=seed))

    law = M.ICAR(M.grid_adjacency(3, 3))
    first = token(law)
    law.logpdf(law.sample() + law.var)
    assert token(law) == token(M.ICAR(M.grid_adjacency(3, 3))) == first
    assert (
        len({first, token(law, 2), token(law, size=8), token(M.ICAR(M.grid_adjacency(3, 3), 2))})
        == 4
    )


def test_with_numbas_jit_disabled(tmp_path):
    script = """
        import numpy as np, mvdist as M
        print(M.jit.dirichlet(np.random.default_rng(1), np.ones(2))[0])
    """
    found = run_script(
        script, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path, XDG_CACHE_HOME=tmp_path
    )
    assert float(found) == M.Dirichlet([1, 1]).sample(rng=1)[0]


def test_bit_generators_of_one_class_keep_their_own_functions():
    for width in (64, 32):
        rng, twin = (M.Generator(randomgen.Philox(1, width=width)) for _ in range(2))
        seed = M._core.driver.FixedSeed(
            tuple(twin.integers(2**64, size=2, dtype=np.uint64).tolist())
        )
        assert_array_equal(rng.multivariate_normal([0, 0], np.eye(2)), LAW.sample(rng=seed))


def test_a_batch_of_t_conditionals_shares_its_factor():
    law = M.MultivariateT(np.zeros(100), covariance(100), 4)
    values = law.sample(3000, rng=1)[:, :2]
    law.conditional([0, 1], values[:2]).sample()
    tracemalloc.start()
    x = law.conditional([0, 1], values).sample(rng=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * x.nbytes


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("3:cpu,cpuacct:/\n2:memory:/slurm/job", "memory/slurm/job/memory.limit_in_bytes"),
        ("2:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_memory_guard_reads_the_processs_own_limit(tmp_path, groups, file):
    for name, text in (
        ("proc/self/cgroup", groups),
        ("sys/fs/cgroup/memory.max", "max"),
        (f"sys/fs/cgroup/{file}", "12345\n"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.capacity(tmp_path) == 12345


def test_an_exit_under_an_allocator_that_overwrites_what_is_freed():
    script = """
        import numpy as np, mvdist as M

        M.Dirichlet([1, 2]).sample(), M.MultivariateNormal([0, 0], np.eye(2)).sample(10**6)
        rng = M.default_rng(1)
        rng.multinomial(5, [0.5, 0.5])
        print("drawn")
    """
    assert run_script(script, PYTHONMALLOC="malloc", MALLOC_PERTURB_=2) == "drawn"


@pytest.mark.parametrize(
    "name", ["normal-7", "compound", "hypergeometric-few", "gmrf", "icar", "truncated-9"]
)
def test_a_law_from_unaligned_read_only_buffers(name):
    law, buffers = CASES[name].law, []
    content = pickle.dumps(law, 5, buffer_callback=buffers.append)
    copy = pickle.loads(content, buffers=[memoryview(b"." + each.raw())[1:] for each in buffers])
    assert_array_equal(x := copy.sample(50, rng=1), law.sample(50, rng=1))
    np.testing.assert_allclose(density(copy, x), density(law, x), 1e-12)
    np.testing.assert_allclose(copy.var, law.var, 1e-12)


@pytest.mark.skipif(os.name != "posix", reason="reads the handler through sigaction")
def test_another_librarys_handler_of_ctrl_c_stays(tmp_path):
    script = """
        import ctypes, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def handler():
            action = ctypes.create_string_buffer(512)
            ctypes.CDLL(None).sigaction(signal.SIGINT, None, action)
            return action.raw[:8], signal.getsignal(signal.SIGINT)

        pythons = handler()
        import polars, mvdist
        theirs = handler()
        mvdist.FrankCopula(0).sample()
        print(pythons != theirs == handler())
    """
    for _ in ("compiled", "loaded"):
        assert run_script(script, NUMBA_CACHE_DIR=tmp_path, XDG_CACHE_HOME=tmp_path) == "True"


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_ends_draws_that_are_rarely_accepted(count):
    """The call would take many minutes, and so `run_script` would give up."""
    script = f"""
        steps = np.arange(300)
        law = M.MultivariateNormal(0 * steps, 0.9 ** abs(steps - steps[:, None])).truncate(0)
        law.sample(0), M._core.driver.fix_seed(1)
        M._core.driver._team_size(law._sampler, 10**6, 300, 2)
        start = time.process_time()
        print(stops(lambda: law.sample(200_000, threads={count}), 0.3), time.process_time() - start < 2)
    """
    assert run_script(INTERRUPT + script) == "True True"


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads as Python does")
def test_no_helper_thread_is_alive_at_a_fork():
    """From Python 3.12 on, one would make `fork` warn."""
    script = """
        import os, numpy as np, mvdist as M
        law, counts = M.MultivariateNormal([0, 0], np.eye(2)), []
        os.register_at_fork(after_in_parent=lambda: counts.append(len(os.listdir("/proc/self/task"))))
        expected = law.sample(10**6, rng=1, threads=1)
        for _ in range(5):
            assert (law.sample(10**6, rng=1, threads=3) == expected).all()
            if not os.fork():
                os._exit(int((law.sample(10**6, rng=1, threads=3) != expected).any()))
            assert os.wait()[1] == 0
        print(counts)
    """
    assert run_script(script, PYTHONWARNINGS="error", OPENBLAS_NUM_THREADS=1) == "[1, 1, 1, 1, 1]"


@pytest.mark.skipif(dask.__version__ < "2025", reason="it was a package of its own")
def test_dask_tokens_tell_laws_apart_and_hold_across_processes():
    script = """
        import dask, numpy as np, mvdist as M
        from scipy import stats
        laws = [M.MultivariateNormal([mean, 0], np.eye(2)) for mean in (0, 5)]
        for margin in (stats.t(3), stats.t(4), stats.Normal(mu=1), stats.poisson(2), [1.0, 2]):
            laws.append(M.Joint(M.FrankCopula(0), {"a": margin, "b": stats.norm()}))
        arrays = [law.to_dask(100, rng=7) for law in laws]
        for law, x in zip(laws, dask.compute(*arrays)):
            assert (x == law.sample(100, rng=7)).all()
        assert [x.name for x in arrays] == [law.to_dask(100, rng=7).name for law in laws]
        print(*(x.name for x in arrays))
    """
    runs = (
        run_script(script, DASK_ARRAY__QUERY_PLANNING=True, PYTHONHASHSEED=seed) for seed in (1, 2)
    )
    first, second = map(str.split, runs)
    assert first == second
    assert len(set(first)) == 7
