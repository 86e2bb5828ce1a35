"""Peers that are optional, or take more than one call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import linalg, sparse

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


def for_cholmod(precision: Any) -> Any:
    """The form that CHOLMOD takes without a copy."""
    indices = (array.astype(np.int32) for array in (precision.indices, precision.indptr))
    return sparse.csc_matrix((precision.data, *indices))


def cholmod_draws(factor: Any, nodes: int, size: int, rng: np.random.Generator) -> Any:
    normals = rng.standard_normal((size, nodes)).T
    return factor.apply_Pt(factor.solve_Lt(normals, use_LDLt_decomposition=False)).T
