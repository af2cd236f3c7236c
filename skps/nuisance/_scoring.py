"""The ``score`` that lets a search choose between nuisance models."""

from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

from skps.inputs import ROLES, Study, StudyEstimator

from ._nuisance import Nuisance


class NuisanceScore(StudyEstimator):
    """Adds ``score``. ``_fit`` sets ``_nuisances``, or the subclass writes its own ``_score``."""

    __metadata_request__score: ClassVar = dict.fromkeys(ROLES, True)

    _nuisances: dict[str, Nuisance]

    def score(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any = None,
        intermediate: Any = None,
        propensity: Any = None,
        cluster: Any = None,
        sample_weight: Any = None,
        auxiliary: Any = None,
        pair: Any = None,
    ) -> float:
        """Measure the fit on held-out rows, given as to ``fit``. Higher is better.

        Unless the estimator says otherwise, it is minus the summed losses of the nuisance models.
        It is never the size of an effect.
        """
        check_is_fitted(self)
        values = (treatment, intermediate, propensity, cluster, sample_weight, auxiliary, pair)
        return self._score(self._held_out_study(X, y, dict(zip(ROLES, values, strict=True))))

    def _score(self, study: Study) -> float:
        return -sum(nuisance.loss(study, new=True) for nuisance in self._nuisances.values())
