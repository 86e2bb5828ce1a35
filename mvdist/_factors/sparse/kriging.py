"""Conditioning a field on linear constraints, by kriging (Rue and Held 2005, section 2.3.3)."""

import numpy as np

from ..._core.checks import Array
from ..spectrum import EPS
from .constraints import Planes
from .field import Field

_MOST_ROUNDS = 40  # each gains 15 digits of the 600 that variances can span
_CANCELLED = 1e-9  # a variance this far below its unconstrained value has lost too many digits
_ROUNDING = 1e-11  # of a corrected value, relative to the correction


class Kriging:
    """The correction ``x -= (forms @ x - levels) @ gains``.

    `forms` are the constraints, combined so that the field makes them independent with unit
    variance. One Cholesky factor of their covariance would square its condition, which a vague
    prior makes huge, so they are whitened again and again until it is the identity.
    """

    def __init__(self, field: Field, planes: Planes, centre: Array) -> None:
        self._field, (self.forms, levels) = field, planes
        self.gains, self.logdet = self.forms, 0.0  # logdet: of the covariance of the planes' rows
        for _ in range(_MOST_ROUNDS if len(levels) else 0):
            self.gains = field.solve(self.forms.copy())
            covariance = self.gains @ self.forms.T
            scales = np.sqrt(covariance.diagonal())
            values, vectors = np.linalg.eigh(covariance / scales / scales[:, None])
            values = np.maximum(values, len(values) * EPS * values[-1])
            whitener = (vectors / np.sqrt(values)).T / scales
            self.forms, self.gains, levels = (
                whitener @ self.forms,
                whitener @ self.gains,
                whitener @ levels,
            )
            self.logdet += float(np.log(values).sum() + 2 * np.log(scales).sum())
            if values[0] > 1e-3 * values[-1]:
                break
        misses = levels - self.forms @ centre
        self.mean = centre + misses @ self.gains
        self.mean += (levels - self.forms @ self.mean) @ self.gains  # a step of refinement
        # How far each node of a draw may be from where the constraints put it.
        self.noise = _ROUNDING * ((1 + abs(misses)) @ abs(self.gains) + abs(centre))

    def covariance_times(self, rows: Array) -> Array:
        """In place. Correcting on both sides keeps what the subtraction of covariances would lose."""
        rows -= (rows @ self.gains.T) @ self.forms
        self._field.solve(rows)
        rows -= (rows @ self.forms.T) @ self.gains
        return rows

    def variances(self) -> Array:
        free = self._field.variances
        variances = free - (self.gains * self.gains).sum(axis=0)
        for node in np.flatnonzero(variances < _CANCELLED * free).tolist():
            variances[node] = max(self.covariance_times(np.eye(1, len(free), node))[0, node], 0)
        return variances
