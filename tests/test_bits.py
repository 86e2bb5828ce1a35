import numpy as np
import pytest
from scipy import stats

import mvdist as M
from mvdist.kernels.blocks import Block, store_rows
from mvdist.kernels.compiler.arena import Arena, new_tile
from mvdist.kernels.compiler.build import compiled
from mvdist.kernels.compiler.functions import kernel
from mvdist.kernels.compiler.hints import OutRows
from mvdist.kernels.compiler.memory import part, store
from mvdist.kernels.compiler.types import LANES
from mvdist.kernels.compiler.vectors import words
from mvdist.kernels.variates.bits import Stream, philox, take_random

import fit
from support import run_script


@kernel
def philox_block(low: int, high: int, key: int, out: OutRows):
    first, second = philox(words(low), words(high), key)
    store(out, 0, first)
    store(out, LANES, second)


def block(low, high, key):
    out = np.empty((2, LANES), np.uint64)
    compiled(philox_block)(*np.array([low, high, key], np.uint64).view(np.int64), out)
    return int(out[0, 0]), int(out[1, -1])


def halves(text):
    parts = [int(word, 16) for word in text.split()]
    return tuple(low | high << 32 for low, high in zip(parts[::2], parts[1::2], strict=True))


# Random123's known answers for philox4x32 with 10 rounds.
@pytest.mark.parametrize(("counter", "key", "answer"), [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
])  # fmt: skip
def test_philox_known_answers(counter, key, answer):
    assert block(*halves(counter), *halves(key)) == halves(answer)


@kernel
def random_rows(arena: Arena, number: int, width: int, out: OutRows):
    """The first words of ``len(out)`` rows from `number` on, from a block of that `width`."""
    strips = (width + LANES - 1) // LANES
    own = new_tile(arena, 2, strips)
    block = Block(arena, 0, 1, len(out), width, 1, 0, part(own, 0, 1), own)
    store_rows(take_random(Stream(77, 1000, number, 1), block, 0, out.shape[1]), block, out)


def words_of(number, rows, count):
    out = np.empty((rows, count), np.uint64)
    compiled(random_rows)(number, 1 if rows == 1 else -(-rows // LANES) * LANES, out)
    return out


def sfc64(row, slot, count):
    reference = np.random.SFC64()
    state = reference.state
    start = block(row, 1000 + slot, 77) + block(row, 1001 + slot, 77)
    state["state"]["state"] = np.array(start, np.uint64)
    reference.state = state
    return reference.random_raw(count).tolist()


@pytest.mark.parametrize("rows", [1, 20])
def test_a_long_row_has_runs_of_numpys_sfc64_from_philox_states(rows):
    assert words_of(5, rows, 67)[-1].tolist() == sfc64(4 + rows, 0, 64) + sfc64(4 + rows, 64, 3)


def test_short_rows_take_turns_in_a_run():
    assert words_of(256, 256, 3)[5::16].ravel().tolist() == sfc64(261, 0, 48)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 31, 32, 33, 64, 65, 1100])
def test_a_rows_words_do_not_depend_on_its_block(count):
    whole = words_of(0, 1100, count)
    assert len(np.unique(whole)) == whole.size
    for start, rows in [(0, 1), (1023, 1), (3, 2), (500, 37), (17, 1000)]:
        np.testing.assert_array_equal(words_of(start, rows, count), whole[start : start + rows])


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_draws_that_share_runs_are_independent_at_every_lag(dim):
    """Correlations of values and of their squares, over more than the widest block."""
    x = M.mvn_rng(np.zeros(dim), np.eye(dim), 2**20 // dim, rng=dim).ravel()
    for values in (x, (x * x - 1) / np.sqrt(2)):
        spectrum = np.fft.rfft(values, 2 * len(x))
        scores = np.fft.irfft(abs(spectrum) ** 2)[1 : 1030 * dim] / np.sqrt(len(x))
        assert 2 * stats.norm.sf(abs(scores).max()) * len(scores) > fit.PASS
        assert stats.chi2.sf(scores @ scores, len(scores)) > fit.PASS


def test_no_counter_is_used_twice(tmp_path):
    """Compiles the kernels afresh around a Philox that logs its counters."""
    script = """
        import numpy as np
        import mvdist as M
        from mvdist.kernels.compiler.functions import subroutine
        from mvdist.kernels.compiler.memory import store, tile_at
        from mvdist.kernels.compiler.python import fetch_and_add
        from mvdist.kernels.compiler.types import LANES
        from mvdist.kernels.variates import bits

        log = np.zeros(1 << 23, np.int64)
        address, philox = log.ctypes.data, bits.philox

        @subroutine
        def logging_philox(low, high, key):
            entry = tile_at(address + 8 + 8 * fetch_and_add(address, 2 * LANES), 2, 1)
            store(entry, 0, low)
            store(entry, LANES, high)
            return philox(low, high, key)

        bits.philox = logging_philox
        wide = np.linspace(0.1, 2, 70)
        for law, least_purposes in [
            (M.MultivariateT(np.zeros(70), np.eye(70), 0.7), 4),
            (M.DirichletMultinomial([[3000], [5]], [wide, wide + 1]), 6),
            (M.DirichletMultinomial(150, wide), 2),
        ]:
            log[0] = 0
            law.sample(700, rng=0, threads=1)
            calls = log[1 : 1 + log[0]].reshape(-1, 2, LANES)
            # Spare lanes of a retry repeat its first lane, and its result.
            counters = [pair for call in calls for pair in set(zip(*call.tolist()))]
            assert len(set(counters)) == len(counters)
            slots = calls[:, 1] - calls[0, 1, 0]
            assert len(np.unique(slots >> 36 & 7)) >= least_purposes
        print("checked")
    """
    assert run_script(script, NUMBA_CACHE_DIR=tmp_path, XDG_CACHE_HOME=tmp_path) == "checked"
