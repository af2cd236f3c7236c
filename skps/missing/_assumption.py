"""What the estimators that take an ``assumption`` have in common."""

from dataclasses import replace
from inspect import signature

import numpy as np
import pandas as pd

from skps.inputs import Array, InputError, Study, check_option, listing

from ._nonignorable import NonignorableFit
from ._nuisances import ResponseModels
from ._table import Table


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
            value = getattr(self, name)
            if name in parameters and value not in (parameters[name].default, *allowed):
                raise InputError(
                    f"{name}={value!r} does not apply to assumption={self.assumption!r}. "
                    "Leave it out."
                )

    def _fit_selection(
        self, study: Study, outcomes: Array, names: list[str], linear: bool = False
    ) -> NonignorableFit:
        models = tuple(name for name in self.get_params(deep=False) if name.endswith("_model"))
        self._refuse_changed(models, "linear")
        fit = NonignorableFit.of_study(study, outcomes, linear)
        self._selection, self._outcomes, self._standardizer = fit, outcomes, study.standardizer
        self.on_boundary_ = fit.on_boundary
        self.unconstrained_effect_ = pd.Series(fit.unconstrained_effects, names)
        self.assumption_p_value_ = fit.check_assumption()
        return fit

    def _score(self, study: Study) -> float:
        """For a selection model, the mean log likelihood of what was seen."""
        if not hasattr(self, "_selection"):
            return super()._score(study)
        if count := int((~np.isin(study.y, self._outcomes) & (study.observed == 1)).sum()):
            raise InputError(f"y has levels not seen in fit in {count:,} rows. Merge rare levels.")
        table = Table.count(study, self._outcomes, self._standardizer)
        model = replace(self._selection.model, table=table)
        return float(model.log_likelihood(self._selection.modes[:1])[0] @ table.shares)
