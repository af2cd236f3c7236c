"""The error that a fitted logit for the propensity passes on to a mean."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array, Study, row_blocks

from ._glm import weighted_gram


@dataclass(frozen=True, eq=False)
class LogitError:
    """A multinomial logit of the treatment on the study's design, fitted to all the rows.

    ``residual`` has a column for each arm but the first.
    """

    study: Study
    residual: Array
    inverse_information: Array

    @classmethod
    def around(cls, study: Study, propensity: Array) -> "LogitError":
        """Find the information at the fitted, unclipped probabilities, of shape (n, arms)."""
        chance = propensity[:, 1:].T
        unit = np.eye(len(chance))[..., None]
        information = np.zeros((len(chance) * (study.X.shape[1] + 1),) * 2)
        for rows in row_blocks(*study.X.shape):
            design, part = study.standardizer.design(study.X[rows]), chance[:, rows]
            curvatures = study.weights[rows] * part[:, None] * (unit - part)
            information += np.block([list(weighted_gram(design, own)) for own in curvatures])
        residual = (study.treatment[:, None] == np.arange(1, len(chance) + 1)) - chance.T
        return cls(study, residual, np.linalg.pinv(information, rcond=1e-10, hermitian=True))

    def influence(self, slopes: Array) -> Array:
        """Return each row's influence, through the logit, on the weighted mean of some values.

        ``slopes``, shaped like ``residual``, are the values' derivatives in their rows' log odds.
        """
        X, standardizer = self.study.X, self.study.standardizer
        gradient = standardizer.total(X, slopes.T * self.study.weights)
        direction = (self.inverse_information @ gradient.ravel()).reshape(gradient.shape)
        return np.einsum("ki,ik->i", standardizer.combine(X, direction), self.residual)
