"""scipy.stats, with nine of its multivariate laws on mvdist's kernels. Every other name is SciPy's.

Draws, densities, probabilities, moments and entropies are mvdist's, with SciPy's arguments, shapes
and error types. `fit` is passed to SciPy.

Examples
--------
>>> from mvdist import stats
>>> stats.multivariate_normal([0, 0], 2).rvs(5, random_state=1).shape
(5, 2)
>>> stats.dirichlet_multinomial.rvs([2, 5, 3], 20, size=4).sum(axis=1)
array([20, 20, 20, 20])
"""

import importlib
import pkgutil
import sys
from typing import Any

import scipy.stats

from ._elliptical import multivariate_normal_gen, multivariate_t_gen
from ._matrices import invwishart_gen, matrix_normal_gen, wishart_gen
from ._simplex import (
    dirichlet_gen,
    dirichlet_multinomial_gen,
    multinomial_gen,
    multivariate_hypergeom_gen,
)

__all__ = [*scipy.stats.__all__]

# SciPy's submodules stand here too, for `from ... import` to find.
for _, _name, _is_package in pkgutil.iter_modules(scipy.stats.__path__):
    if not (_name.startswith("_") or _is_package):
        sys.modules[f"{__name__}.{_name}"] = importlib.import_module(f"scipy.stats.{_name}")

multivariate_normal = multivariate_normal_gen()
multivariate_t = multivariate_t_gen()
matrix_normal = matrix_normal_gen()
wishart = wishart_gen()
invwishart = invwishart_gen()
dirichlet = dirichlet_gen()
multinomial = multinomial_gen()
multivariate_hypergeom = multivariate_hypergeom_gen()
dirichlet_multinomial = dirichlet_multinomial_gen()


def __getattr__(name: str) -> Any:
    return getattr(scipy.stats, name)


def __dir__() -> list[str]:
    return __all__
