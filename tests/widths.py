"""Draws whose bits must not depend on the vector width. As a script, it saves them in a folder."""

import sys
from pathlib import Path

import numpy as np

import mvdist as M

from cases import CASES
from support import covariance, shares

VALUES = 150_000  # enough to fill every queue of retries many times
SPREAD = np.geomspace(0.05, 3000, 1000)  # parameters on both sides of every threshold
METHODS = {
    "standard_normal": [()],
    "normal": [(1.0, 2.0), (SPREAD, SPREAD)],
    "lognormal": [(1.0, 2.0)],
    "standard_gamma": [(0.3,), (1.0,), (SPREAD,)],
    "gamma": [(1.01, 2.0)],
    "chisquare": [(3.0,)],
    "beta": [(0.4, 1.0), (SPREAD, 2.0)],
    "standard_t": [(0.7,), (SPREAD,)],
    "binomial": [(1, 0.3), (30, 0.4), (42, 0.5), (SPREAD.astype(int), 0.6)],
    "poisson": [(3.0,), (20.0,), (SPREAD,)],
    "negative_binomial": [(2.5, 0.1)],
    "multivariate_normal": [(np.zeros(3), covariance(3))],
    "multinomial": [(500, shares(5))],
    "dirichlet": [([0.3, 1.0, 4.0],)],
    "multivariate_hypergeometric": [([300, 500, 200], 400)],
}


def of_case(name):
    """Calls of one row and of one strip, of a few strips, and of many blocks that start anywhere."""
    law = CASES[name].law
    rows = max(40, VALUES // np.prod(law.event_shape))
    calls = [(1, 0), *((7, 7 * i) for i in range(300 if law.dim < 400 else 9)), (37, 5), (rows, 3)]
    return np.concatenate([law.sample(size, rng=1, start=start) for size, start in calls])


def of_method(name):
    draw, found = getattr(M.default_rng(1), name), []
    for parameters in METHODS[name]:
        if any(np.shape(each) == SPREAD.shape for each in parameters):
            few = (each[::125] if np.ndim(each) else each for each in parameters)
            found += [draw(*few), draw(*parameters, (VALUES // len(SPREAD), len(SPREAD)))]
        else:
            found += [draw(*parameters, size) for size in (1, 7, 130, 3000, VALUES)]
    return np.concatenate(found, axis=None)


def of_long_rows(_):
    """A block of these has one strip, and fills its queue of normals."""
    structures = M.Diagonal(np.ones(300)), M.LowRank(np.ones((300, 2)), 1)
    return np.array(
        [M.MultivariateNormal(np.zeros(300), s).sample(20_000, rng=1)[:, :3] for s in structures]
    )


DRAWS = {
    **dict.fromkeys(CASES, of_case),
    **{f"rng.{name}": lambda key: of_method(key.removeprefix("rng.")) for name in METHODS},
    "long rows": of_long_rows,
}

if __name__ == "__main__":
    for key, draws in DRAWS.items():
        np.save(Path(sys.argv[1], f"{key}.npy"), draws(key))
