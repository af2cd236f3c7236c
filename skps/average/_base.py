"""What the estimators of average effects share: arm means, subgroups and balance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Result, pool_repeats
from skps.inputs import Array, InputError, Needs, Study, WeakIdentificationWarning, warn
from skps.nuisance import NuisanceScore

from ._balance import balance_table
from ._estimand import Estimand
from ._means import Adjustment, ArmMeans
from ._subgroups import subgroup_table


class AverageEffect(EffectEstimator, NuisanceScore):
    """Base class. ``_fit`` makes an adjustment for each repeat and hands them to ``_finish``."""

    _needs = Needs(treatment="arms")

    def _finish(
        self,
        study: Study,
        estimand: Estimand,
        adjustments: Sequence[Adjustment],
        propensity: Array,
    ) -> list[ArmMeans]:
        fits = [ArmMeans.estimate(study, estimand, adjustment) for adjustment in adjustments]
        self._study, self._estimand, self._adjustments = study, estimand, adjustments
        self._binary = study.binary_outcome
        self._contrasts = pool_repeats([fit.contrasts(study) for fit in fits])
        self._result = Result(study.contrasts, self._contrasts)
        means = pool_repeats([fit.wald(study) for fit in fits])
        self._means = Result(pd.Index(estimand.labels, name="arm"), means)
        self._weights = np.mean([fit.weights for fit in fits], axis=0)
        self.propensity_ = pd.DataFrame(propensity, study.index, list(estimand.arms))
        self.treatment_ = pd.Series(
            self.propensity_.columns[study.treatment], study.index, name="treatment"
        )
        self.weights_ = self._row_weights()
        signed = estimand.scale == "ratio" and study.y.min() < 0
        if signed and (weak := int((means.estimate < 4 * means.std_error).sum())):
            warn(
                f"y has both signs and {weak} of the arms' means are within 4 standard errors of "
                "0, so the interval of their ratio is unreliable. Use scale='difference'.",
                WeakIdentificationWarning,
            )
        return fits

    def _row_weights(self) -> pd.Series | pd.DataFrame:
        study, estimand = self._study, self._estimand
        if len(estimand.cells) == len(estimand.arms):
            return pd.Series(self._weights.sum(axis=1), study.index, name="weight")
        weights = self._weights[:, estimand.positions].sum(axis=1)
        return pd.DataFrame(weights, study.index, study.contrasts)

    def _check_has_rows(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "_study"):
            raise InputError(
                "This needs the rows, which a fit to a Dask data frame does not bring back. "
                "Fit to a sample that is in memory, or to each subgroup's rows."
            )

    def arm_means(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean outcome that the target population would have under each arm.

        The columns are ``estimate``, ``std_error``, ``lower`` and ``upper``.
        """
        check_is_fitted(self)
        table = self._means.summary(alpha).drop(columns="p_value")
        if self._binary:
            table[["lower", "upper"]] = table[["lower", "upper"]].clip(0, 1)
        return table

    def subgroups(
        self, by: Any, *, alpha: float = 0.05, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Estimate the effect at each level of a variable, without refitting the models.

        Parameters
        ----------
        by : column label, or array-like of shape (n,)
            A column of ``X``, or one label a row such as ``pandas.qcut(X["age"], 3)``. It must
            precede treatment and, unless treatment was randomized, be a function of ``X``.
        alpha : float, default=0.05
            The error level.
        simultaneous : bool, default=False
            Widen the intervals and raise the p-values by Šidák's rule, so that ``alpha`` bounds
            the chance of any error in the table.

        Returns
        -------
        DataFrame
            The columns of ``summary``, ``n_rows``, and ``p_heterogeneity``: the p-value of the
            test that the contrast is the same at every level. It is indexed by level, and first
            by contrast where there are more than two arms.
        """
        self._check_has_rows()
        return subgroup_table(
            self._study, self._estimand, self._adjustments, by, alpha, simultaneous
        )

    def balance(self) -> pd.DataFrame:
        """Compare the arms' covariates before and after adjustment.

        Returns
        -------
        DataFrame
            ``before`` and ``after`` are differences of means, treated minus control, over the
            pooled standard deviation before adjustment. ``ess_treated`` and ``ess_control`` are
            the effective numbers of rows after it. It is indexed by covariate, and first by
            contrast where there are more than two arms.
        """
        self._check_has_rows()
        return balance_table(self._study, self._estimand, self._weights)
