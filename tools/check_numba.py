"""Check pinned draws, a `jit` call and a bad row in a `prange` under the installed Numba."""

import json

import numba
import numpy as np
import scipy

import mvdist as M
from mvdist import jit

import pin
from cases import CASES

# All cases would take minutes to compile in each environment, so these stand for the families.
for name in ("t-small-df", "compound-small", "dirichlet", "clayton", "gmrf", "wishart-2"):
    expected = json.loads(pin.PATH.read_text())[name]
    np.testing.assert_allclose(pin.summary(CASES[name].law), expected, rtol=1e-9, err_msg=name)


@numba.njit(parallel=True)
def draws(rngs, alphas):
    x = np.zeros(alphas.shape)
    for i in numba.prange(len(alphas)):
        x[i] = jit.dirichlet(rngs[np.int64(i)], alphas[i])
    return x


def check_draws(bad_row: int) -> None:
    alphas = np.full((8, 3), 2.0)
    alphas[bad_row] = -1
    expected = np.array([M.Dirichlet([2, 2, 2]).sample(rng=seed) for seed in range(8)])
    expected[bad_row] = np.nan
    rngs = numba.typed.List(map(np.random.default_rng, range(8)))
    np.testing.assert_array_equal(draws(rngs, alphas), expected)


for threads in (1, numba.config.NUMBA_NUM_THREADS):  # so that the calling thread surely has the row
    numba.set_num_threads(threads)
    for row in (0, 3, 7):
        check_draws(row)
# Outside a loop, the same call draws, or raises.
rng, alpha = np.random.default_rng(1), np.ones(3)
np.testing.assert_array_equal(jit.dirichlet(rng, alpha), M.Dirichlet(alpha).sample(rng=1))
np.testing.assert_raises_regex(ValueError, "alpha must", jit.dirichlet, rng, -alpha)
print(
    f"Passed: Numba {numba.__version__} on {numba.threading_layer()}, "
    f"NumPy {np.__version__}, SciPy {scipy.__version__}"
)
