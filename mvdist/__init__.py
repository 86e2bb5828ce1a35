"""Fast, exact, reproducible sampling from multivariate distributions."""

import importlib
from types import ModuleType

from . import graphs
from ._factors.structured.matrices import Diagonal, Kronecker, LowRank
from .functions import (
    dirmult_pmf,
    dirmult_rng,
    gmrf_rng,
    multinomial_pmf,
    multinomial_rng,
    mvn_conditional,
    mvn_pdf,
    mvn_rng,
    mvskewnorm_pdf,
    mvskewnorm_rng,
    mvt_pdf,
    mvt_rng,
)
from .generator import Generator, default_rng
from .graphs import grid_adjacency
from .laws.car import CAR, ICAR, car_precision
from .laws.copulas.archimedean import ClaytonCopula, FrankCopula, GumbelCopula
from .laws.copulas.elliptical import GaussianCopula, StudentCopula
from .laws.copulas.fitting.nearest import nearest_correlation
from .laws.counts import DirichletMultinomial, Multinomial, MultivariateHypergeometric
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal, MultivariateT
from .laws.gmrf import GMRF
from .laws.joint import Joint
from .laws.matrices.normal import MatrixNormal
from .laws.matrices.wishart import LKJ, InverseWishart, Wishart
from .laws.skew_normal import MultivariateSkewNormal

__all__ = [
    "CAR",
    "GMRF",
    "ICAR",
    "LKJ",
    "ClaytonCopula",
    "Diagonal",
    "Dirichlet",
    "DirichletMultinomial",
    "FrankCopula",
    "GaussianCopula",
    "Generator",
    "GumbelCopula",
    "InverseWishart",
    "Joint",
    "Kronecker",
    "LowRank",
    "MatrixNormal",
    "Multinomial",
    "MultivariateHypergeometric",
    "MultivariateNormal",
    "MultivariateSkewNormal",
    "MultivariateT",
    "StudentCopula",
    "Wishart",
    "car_precision",
    "default_rng",
    "dirmult_pmf",
    "dirmult_rng",
    "gmrf_rng",
    "graphs",
    "grid_adjacency",
    "multinomial_pmf",
    "multinomial_rng",
    "mvn_conditional",
    "mvn_pdf",
    "mvn_rng",
    "mvskewnorm_pdf",
    "mvskewnorm_rng",
    "mvt_pdf",
    "mvt_rng",
    "nearest_correlation",
]


def __getattr__(name: str) -> ModuleType:
    """Import the faces that most programs never use only when one is asked for."""
    if name in ("jit", "plot", "stats"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
