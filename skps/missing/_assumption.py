"""What the estimators that take an ``assumption`` have in common."""

from dataclasses import replace
from inspect import signature

import numpy as np
import pandas as pd

from skps.inputs import Array, InputError, Study, check_option, listing, spawn_seed
from skps.nuisance import CrossFitter

from ._nonignorable import NonignorableFit
from ._nuisances import ResponseModels
from ._table import Table

# A log likelihood ratio, out of fold, against assignment that ignores the covariates.
_CONFOUNDED_ABOVE = 2


class StatedAssumption(ResponseModels):
    """Base class that checks the assumption, and keeps and scores a nonignorable fit."""

    assumption: str | None
    _assumptions: tuple[str, ...]

    def _check_assumption(self) -> None:
        if self.assumption is None:
            raise InputError(
                "State why outcomes are missing, since the data cannot tell: give assumption as "
                f"one of {listing(self._assumptions)}. skps.MissingOutcomeBounds assumes nothing, "
                "and skps.compare_missing_outcomes shows them all."
            )
        check_option("assumption", self.assumption, self._assumptions)

    def _refuse_changed(self, names: tuple[str, ...], *allowed: str) -> None:
        """Refuse parameters that were set although the assumption has no use for them."""
        parameters = signature(type(self)).parameters
        for name in names:
            value = getattr(self, name, None)
            if name in parameters and value not in (parameters[name].default, *allowed):
                raise InputError(
                    f"{name}={value!r} does not apply to assumption={self.assumption!r}. "
                    "Leave it out."
                )

    def _fit_selection(
        self, study: Study, outcomes: Array, names: list[str], linear: bool = False
    ) -> NonignorableFit:
        self._refuse_changed(("outcome_model", "response_model", "intermediate_model"), "linear")
        self._refuse_changed(("n_repeats",))
        study = self._with_propensity(study)
        self.propensity_weighted_ = study.propensity is not None
        fit = NonignorableFit.of_study(study, outcomes, linear)
        self._selection, self._outcomes, self._standardizer = fit, outcomes, study.standardizer
        self.on_boundary_ = fit.on_boundary
        self.unconstrained_effect_ = pd.Series(fit.unconstrained_effects, names)
        self.assumption_p_value_ = fit.check_assumption()
        return fit

    def _with_propensity(self, study: Study) -> Study:
        """Supply estimated propensities, if X predicts assignment out of fold.

        Otherwise confounding would be left to the logistic outcome model alone. In a randomised
        experiment they would add only noise, and a dependence on the seed.
        """
        if study.propensity is not None or not study.X.shape[1]:
            return study
        seed = spawn_seed(self._seed, 0)
        fitter = CrossFitter(study, self.cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)
        member, propensity = self._assignment(fitter)
        shares = np.average(member, axis=0, weights=study.weights)
        log_ratio = study.weights @ np.log((propensity / shares)[member])
        return replace(study, propensity=propensity) if log_ratio > _CONFOUNDED_ABOVE else study

    def _score(self, study: Study) -> float:
        """For a selection model, the mean log likelihood of what was seen."""
        if not hasattr(self, "_selection"):
            return super()._score(study)
        if count := int((~np.isin(study.y, self._outcomes) & (study.observed == 1)).sum()):
            raise InputError(f"y has levels not seen in fit in {count:,} rows. Merge rare levels.")
        table = Table.count(study, self._outcomes, self._standardizer)
        model = replace(self._selection.model, table=table)
        return float(model.log_likelihood(self._selection.modes[:1])[0] @ table.shares)
