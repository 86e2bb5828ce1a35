"""A new factor works in every law that takes a covariance, with no change to them."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mvdist as M
from mvdist._factors.base import Factored, Split
from mvdist.kernels.blocks import Block
from mvdist.kernels.compiler.functions import implements
from mvdist.kernels.compiler.hints import Tile, Vector
from mvdist.kernels.compiler.memory import part
from mvdist.kernels.compiler.vectors import floats
from mvdist.kernels.factors.interface import colour, log_peak, measure, squared_length


class Scales(NamedTuple):
    dim: int
    values: Vector
    peak: float


@implements(colour)
def _colour(factor: Scales, block: Block, z: Tile):
    for k in range(factor.dim):
        for s in range(z.strips):
            z[k, s] *= factor.values[k]
    return part(z, 0, factor.dim)


@implements(measure)
def _measure(factor: Scales, block: Block, x: Tile, q: Tile):
    for s in range(x.strips):
        for k in range(x.rows):
            x[k, s] /= factor.values[k]
        q[s] = squared_length(x, s)


@implements(log_peak)
def _log_peak(factor: Scales, block: Block, strip: int):
    return floats(factor.peak)


class Diagonal(Factored):
    name, variances = "diagonal", None

    def __init__(self, variances):
        self.variances, self.dim = variances, len(variances)

    def for_draws(self, batch_shape):
        return Scales(
            self.dim, np.sqrt(self.variances), -np.log(2 * np.pi * self.variances).sum() / 2
        )

    @property
    def covariance(self):
        return np.diag(self.variances)

    def times(self, vectors):
        return vectors * self.variances

    def marginal(self, kept):
        return Diagonal(self.variances[kept])

    def split(self, observed, free):
        return Split(np.zeros((len(free), len(observed))), self.marginal(free))


@pytest.mark.parametrize(
    ("make", "variances"),
    [
        (lambda matrix: M.MultivariateNormal([1, 2, 3], matrix), [4, 1, 9]),
        (lambda matrix: M.MultivariateT([1, 2, 3], matrix, [[3], [5]]), [4, 1, 9]),
        (lambda matrix: M.MultivariateSkewNormal([1, 2, 3], matrix, [2, 0, -1]), [4, 1, 9]),
        (M.GaussianCopula, [1, 1, 1]),
        (lambda matrix: M.StudentCopula(matrix, 4), [1, 1, 1]),
    ],
)
def test_a_new_factor_gives_its_dense_twins_law(make, variances):
    law, twin = make(Diagonal(np.array(variances, float))), make(np.diag(variances))
    x = twin.sample(99, rng=1)
    assert_allclose(law.sample(99, rng=1), x)
    assert_allclose(law.logpdf(x), twin.logpdf(x), atol=1e-13)
    assert_allclose(law.cov, twin.cov)
    if hasattr(law, "marginal"):
        assert_allclose(law.marginal([2, 0]).mean, twin.marginal([2, 0]).mean)
    if hasattr(law, "conditional"):
        assert_allclose(law.conditional([1], [7]).var, twin.conditional([1], [7]).var)
