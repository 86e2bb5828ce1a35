import numpy as np
import pytest

from mvdist.kernels.compiler.arena import Arena, allocate
from mvdist.kernels.compiler.build import compiled
from mvdist.kernels.compiler.functions import kernel
from mvdist.kernels.compiler.hints import OutRows
from mvdist.kernels.compiler.memory import read, store, tile_at, write
from mvdist.kernels.compiler.types import LANES
from mvdist.kernels.compiler.vectors import words
from mvdist.kernels.variates.bits import Stream, fill_words, philox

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
def words_of_lane(arena: Arena, number: int, out: OutRows):
    tile = tile_at(allocate(arena, out.size * 2 * LANES), out.size, 2)
    fill_words(Stream(77, 1000, 5, 1, 0), 0, tile)
    for k in range(out.size):
        write(out, k, read(tile, k * 2 * LANES + number))


def test_runs_are_numpys_sfc64_from_philox_states():
    row = 5 + LANES + 3
    found = np.empty(67, np.uint64)
    compiled(words_of_lane)(LANES + 3, found)
    reference = np.random.SFC64()
    state = reference.state
    state["state"]["state"] = np.array(block(row, 1000, 77) + block(row, 1002, 77), np.uint64)
    reference.state = state
    assert found[:64].tolist() == reference.random_raw(64).tolist()
    assert tuple(found[64:].tolist()) == (block(row, 1064, 77) + block(row, 1066, 77))[:3]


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
