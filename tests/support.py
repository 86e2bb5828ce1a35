"""Helpers for running vector code and scripts from tests."""

import functools
import os
import subprocess
import sys
import textwrap

import numpy as np

from mvdist.kernels.compiler.build import compiled
from mvdist.kernels.compiler.functions import kernel
from mvdist.kernels.compiler.hints import Matrix, OutVector
from mvdist.kernels.compiler.memory import load, store
from mvdist.kernels.compiler.types import LANES


@functools.cache
def _mapper(function):
    def run(table: Matrix, out: OutVector):
        size = table.shape[1]
        for i in range(0, size, LANES):
            a, b = load(table, i), load(table, size + i)
            store(out, i, function(a, b, load(table, 2 * size + i), load(table, 3 * size + i)))

    return compiled(kernel(run))


def lanewise(function, *arrays):
    """Apply a compiled function of four vectors to up to four arrays."""
    columns = np.broadcast_arrays(
        *(np.asarray(a, float) for a in (*arrays, *[0] * (4 - len(arrays))))
    )
    size = columns[0].size
    table = np.array([np.resize(column, size + -size % LANES) for column in columns])
    out = np.empty(table.shape[1])
    _mapper(function)(table, out)
    return out[:size].reshape(columns[0].shape)


def run_script(script, cwd=None, timeout=240, **environment):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        cwd=cwd, capture_output=True, text=True, timeout=timeout, check=False,
    )  # fmt: skip
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def covariance(dim, seed=0):
    """Strongly correlated, with unequal variances."""
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((dim, dim + 2)) * rng.uniform(0.5, 2, (dim, 1))
    return loadings @ loadings.T / dim + 0.05 * np.eye(dim)


def shares(dim, seed=0):
    return np.random.default_rng(seed).dirichlet(np.full(dim, 3.0))


def density(law, x):
    return law.logpmf(x) if hasattr(law, "logpmf") else law.logpdf(x)


def assert_close_logs(actual, expected):
    """The accuracy that the docs promise for every log-density."""
    np.testing.assert_allclose(actual, np.asarray(expected, float), rtol=1e-10, atol=1e-10)
