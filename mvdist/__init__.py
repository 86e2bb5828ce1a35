"""Fast, exact, reproducible sampling from multivariate distributions."""

from . import graphs
from .archimedean import ClaytonCopula, FrankCopula, GumbelCopula
from .car import CAR, ICAR, car_precision
from .counts import DirichletMultinomial, Multinomial
from .dirichlet import Dirichlet
from .elliptical import MultivariateNormal, MultivariateT
from .elliptical_copulas import GaussianCopula, StudentCopula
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
from .gmrf import GMRF
from .graphs import grid_adjacency
from .joint import Joint
from .skew_normal import MultivariateSkewNormal

__all__ = [
    "CAR",
    "GMRF",
    "ICAR",
    "ClaytonCopula",
    "Dirichlet",
    "DirichletMultinomial",
    "FrankCopula",
    "GaussianCopula",
    "GumbelCopula",
    "Joint",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateSkewNormal",
    "MultivariateT",
    "StudentCopula",
    "car_precision",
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
]
