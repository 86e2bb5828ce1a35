"""Fast, exact, reproducible sampling from multivariate distributions."""

from . import graphs
from .car import CAR, ICAR, car_precision
from .copulas import GaussianCopula
from .counts import DirichletMultinomial, Multinomial
from .dirichlet import Dirichlet
from .elliptical import MultivariateNormal, MultivariateT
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
from .skew_normal import MultivariateSkewNormal

__all__ = [
    "CAR",
    "GMRF",
    "ICAR",
    "Dirichlet",
    "DirichletMultinomial",
    "GaussianCopula",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateSkewNormal",
    "MultivariateT",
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
