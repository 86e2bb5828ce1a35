import numpy as np
import pytest
from numba import njit

from mvdist.kernels.compiler.memory import read_index, tile_of
from mvdist.kernels.compiler.vectors import LANES, lane, words
from mvdist.kernels.variates.bits import Stream, fill_words, philox

from support import run_script


@njit
def philox_block(low, high, key):
    first, second = philox(words(low), words(high), key)
    return lane(first, 0), lane(second, LANES - 1)


def block(low, high, key):
    return philox_block(*np.array([low, high, key], np.uint64).view(np.int64))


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


@njit
def words_of_lane(scratch, number):
    tile = tile_of(scratch)
    fill_words(Stream(77, 1000, 5, 1, 0), 0, tile)
    return [read_index(tile, k * tile.strips * LANES + number) for k in range(tile.rows)]


def test_runs_are_numpys_sfc64_from_philox_states():
    row = 5 + LANES + 3
    found = np.array(words_of_lane(np.empty((67 + 1, 2, LANES)), LANES + 3)).view(np.uint64)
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
        from numba import carray, njit, types
        from numba.extending import intrinsic
        import mvdist as M
        from mvdist.kernels.variates import bits
        from mvdist.kernels.compiler.vectors import LANES
        from mvdist.kernels.compiler.memory import store

        log = np.zeros(1 << 23, np.int64)
        address, size, philox = log.ctypes.data, log.size, bits.philox

        @intrinsic
        def pointer(_, at):
            kind = types.CPointer(types.int64)
            return kind(types.int64), lambda c, b, s, a: b.inttoptr(a[0], c.get_value_type(kind))

        @njit(_nrt=True)
        def logging_philox(low, high, key):
            shared = carray(pointer(address), size)
            store(shared, 1 + shared[0], low)
            store(shared, 1 + shared[0] + LANES, high)
            shared[0] += 2 * LANES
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
    assert run_script(script, NUMBA_CACHE_DIR=tmp_path) == "checked"
