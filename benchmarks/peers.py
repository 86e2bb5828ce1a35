"""Peers that are optional, or take more than one call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import linalg

from timing import best_times


def mkl_normal(mean: Any, cov: Any, size: int) -> Callable[[], Any]:
    """MKL's sampler, with whichever of its methods is fastest here."""
    state = pytest.importorskip("mkl_random").MKLRandomState(1, brng="SFMT19937")

    def using(method: str) -> Callable[[], Any]:
        return lambda: state.multinormal_cholesky(
            mean, np.linalg.cholesky(cov), size, method=method
        )

    methods = [using(method) for method in ("ICDF", "BoxMuller2")]
    return methods[int(np.argmin(best_times(methods, 0.05)))]


def dense_gmrf(precision: Any, size: int, rng: np.random.Generator) -> Any:
    normals = rng.standard_normal((size, len(precision))).T
    upper = linalg.cholesky(precision)
    return linalg.solve_triangular(upper, normals, overwrite_b=True, check_finite=False).T
