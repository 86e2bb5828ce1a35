"""Fast, exact, reproducible sampling from multivariate distributions."""

from .counts import DirichletMultinomial, Multinomial
from .dirichlet import Dirichlet
from .elliptical import MultivariateNormal, MultivariateT
from .skew_normal import MultivariateSkewNormal
