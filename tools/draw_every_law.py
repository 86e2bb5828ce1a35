"""Check an installed mvdist by drawing from every law. Run it from outside the checkout.

With --checkout, it takes the working tree instead.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import mvdist as M

PACKAGE = Path(M.__file__).parent
assert (PACKAGE / "kernels").is_symlink() == ("--checkout" in sys.argv), (
    f"{PACKAGE} is the wrong copy"
)
assert (PACKAGE / "py.typed").exists()

CORR, MAP = [[1, 0.5], [0.5, 1]], M.grid_adjacency(20, 20, sparse=True)
FITTED = M.GaussianCopula.fit(np.eye(5, 3))
for law in (
    M.MultivariateNormal([0, 0], CORR),
    M.MultivariateT([0, 0], CORR, 5),
    M.MultivariateSkewNormal([0, 0], CORR, [1, 2]),
    M.MultivariateNormal([0, 0, 0, 0], M.Kronecker(M.Diagonal([1, 2]), M.LowRank([1, 2], 1))),
    M.MultivariateT([0, 0], CORR, 5).truncate(1),
    M.MatrixNormal(0, CORR, CORR),
    M.Wishart(5, CORR),
    M.InverseWishart(9, CORR),
    M.LKJ(3, 2),
    M.Multinomial(20, [0.4, 0.6]),
    M.DirichletMultinomial(20, [1, 2]),
    M.MultivariateHypergeometric([30, 50], 20),
    M.Dirichlet([1, 2]),
    M.GMRF(CORR),
    M.CAR(MAP, 1, 0.5),
    M.ICAR(MAP),
    M.GaussianCopula(CORR),
    M.StudentCopula(CORR, 4),
    M.ClaytonCopula(2),
    M.GumbelCopula(2),
    M.FrankCopula(2),
    M.Joint(M.FrankCopula(2), [stats.norm(), stats.expon()]),
    M.Joint(FITTED, [stats.poisson(2), [1, 2, 7], stats.t(9)]).conditional(2, 1),
):
    x = law.sample(10_000, rng=1)
    assert (abs(x.mean(axis=0) - law.mean) <= 0.06 * np.sqrt(law.var)).all(), law
print(f"Drew from every law in {PACKAGE}")
