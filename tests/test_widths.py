"""Both vector widths draw the same, and bounds checks find an overrun at either."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvdist as M
from mvdist.kernels.compiler.types import LANES

import widths
from support import run_script


@pytest.fixture(scope="module")
def other_width(tmp_path_factory):
    """Under `make memory`, the other width has no bounds checks, and so shares `make test`'s kernels."""
    folder = tmp_path_factory.mktemp("widths")
    script = f"""
        import runpy, sys
        from mvdist.kernels.compiler.types import LANES
        sys.argv[1:] = [{str(folder)!r}]
        runpy.run_module("widths", run_name="__main__")
        print(LANES)
    """
    tests = os.path.dirname(widths.__file__)
    found = run_script(script, tests, timeout=900, MVDIST_LANES=24 - LANES, NUMBA_BOUNDSCHECK=0)
    assert int(found) == 24 - LANES
    return folder


@pytest.mark.parametrize("key", widths.DRAWS)
def test_the_other_width_draws_the_same(other_width, key):
    ours, theirs = widths.DRAWS[key](key), np.load(other_width / f"{key}.npy")
    if ours.dtype == np.int64 or key == "long rows":
        assert_array_equal(theirs, ours, strict=True)
    else:
        assert_allclose(theirs, ours, rtol=1e-12, atol=1e-13 * np.median(abs(ours)), strict=True)


def test_every_method_of_the_generator_is_compared():
    assert {name for name in vars(M.Generator) if not name.startswith("_")} == set(widths.METHODS)


def test_a_width_that_does_not_exist_is_refused():
    with pytest.raises(AssertionError, match="MVDIST_LANES must be 8 or 16, but is '4'"):
        run_script("import mvdist", MVDIST_LANES=4)


OVERRUNS = """
    import numpy as np, mvdist as M
    from mvdist.kernels.compiler.arena import Arena, new_scratch, new_tile
    from mvdist.kernels.compiler.build import compiled
    from mvdist.kernels.compiler.functions import inline, kernel
    from mvdist.kernels.compiler.memory import part, read_index, reshape, scatter, store, stretch
    from mvdist.kernels.compiler.types import LANES
    from mvdist.kernels.compiler.vectors import count_bits, floats, lane_numbers, mask_bits, spread_bytes
    from mvdist.kernels.variates import normal, queues

    def fails(call, *arguments):
        try:
            call(*arguments)
        except IndexError:
            return True
        return False

    @kernel
    def write_past(arena: Arena, how: int, beyond: int):
        tile, scratch, x = new_tile(arena, 2, 1), new_scratch(arena, LANES), floats(1.0)
        if how == 0:
            store(tile, LANES + beyond, x)
        elif how == 1:
            store(scratch, beyond, x)
        elif how == 2:
            scatter(scratch, lane_numbers() + beyond, x)
        elif how == 3:
            part(tile, 1, 1 + beyond)[beyond] = x
        elif how == 4:
            reshape(scratch, (1, LANES + beyond))[0, LANES - 1 + beyond] = 1.0
        else:
            stretch(tile, -beyond, 1)[0] = x

    print(all(fails(compiled(write_past), how, beyond) == beyond for how in range(6) for beyond in (0, 1)))

    @inline
    def enqueue_whole_vectors(queue, length, failed, first_entry):
        for group in range(LANES // 8):
            byte = mask_bits(failed) >> 8 * group & 0xFF
            store(queue, length, spread_bytes(read_index(SET_BITS, byte)) + (first_entry + 8 * group))
            length += count_bits(byte)
        return length

    SET_BITS, normal.enqueue = queues._SET_BITS, enqueue_whole_vectors
    print(fails(M.MultivariateNormal(np.zeros(300), M.Diagonal(np.ones(300))).sample, 20_000))
"""


def test_bounds_checks_find_a_store_past_any_allocation(tmp_path):
    """The last is a queue that stores a whole vector for each half of one, which overruns at 16 lanes."""
    caches = {"NUMBA_CACHE_DIR": tmp_path, "XDG_CACHE_HOME": tmp_path}
    assert run_script(OVERRUNS, MVDIST_LANES=16, NUMBA_BOUNDSCHECK=1, **caches) == "True\nTrue"
