"""A sensitivity analysis for the average effect in matched pairs."""

from dataclasses import dataclass, field
from typing import Any, Literal

from skps.inputs import (
    Array,
    InputError,
    Seed,
    SmallSampleWarning,
    as_numbers,
    as_series,
    check_alpha,
    check_complete,
    check_number,
    check_option,
    draw_seed,
    warn,
)

from ._reference import check_gamma
from ._studentized import FEW_PAIRS, StudentizedTest, t_statistic, worst_case_scores


@dataclass(frozen=True, eq=False)
class SensitivityTest:
    """The result of :func:`sensitivity_test`.

    Attributes
    ----------
    statistic : float
        The studentized statistic, without the correction for skewness.
    p_value : float
        The one-sided p-value, under the worst hidden bias that ``gamma`` allows.
    gamma, null : float
        As given.
    method : {"exact", "resample", "saddlepoint", "bound"}
        How the p-value was found. ``"bound"`` is an upper bound, given only below 1e-9.
    """

    statistic: float
    p_value: float
    gamma: float
    null: float
    method: str
    _excess: Array = field(repr=False)
    _test: StudentizedTest = field(repr=False)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """Return the two-sided sensitivity interval for the average effect, at ``gamma``.

        It lies above ``null`` exactly when ``p_value`` is below ``alpha / 2``. A limit is infinite
        when there are too few pairs to reject any value on that side.
        """
        check_alpha(alpha)
        lower, upper = self._test.interval(self._excess, self.gamma, alpha)
        return float(self.null + lower), float(self.null + upper)

    def sensitivity_value(self, alpha: float = 0.05) -> float:
        """Return the Γ at which ``p_value`` rises to ``alpha``; 1 if it is never below."""
        check_alpha(alpha)
        return self._test.sensitivity_value(self._excess, alpha)


def sensitivity_test(
    differences: Any,
    *,
    gamma: float = 1.0,
    null: float = 0.0,
    method: Literal["auto", "exact", "resample"] = "auto",
    n_draws: int = 10_000,
    correct_skew: bool = True,
    random_state: Seed = None,
) -> SensitivityTest:
    """Test that the average effect in matched pairs exceeds ``null``, allowing for hidden bias.

    Pairs are independent, and within each the odds of treatment differ by at most ``gamma``. With
    a = difference − null and κ = (Γ − 1)/(Γ + 1), the statistic is the t statistic of a − κ|a|. It
    is compared with its distribution when each sign is positive with odds Γ. The test is valid at
    any size if the effect is constant, and in large samples if effects vary.

    Parameters
    ----------
    differences : array-like of shape (n_pairs,)
        Treated minus control outcomes. To test for a decrease, negate them and ``null``.
    gamma : float, default=1
        The bound Γ on hidden bias; 1 means none.
    null : float, default=0
        The largest average effect under the null hypothesis.
    method : {"auto", "exact", "resample"}, default="auto"
        ``"auto"`` enumerates the signs of up to 16 pairs (more with ties, as for a binary outcome),
        uses a saddlepoint approximation when many pairs share the variance, and else resamples,
        by importance sampling where fewer than 10 plain draws reach the statistic.
    n_draws : int, default=10000
        The number of resamples.
    correct_skew : bool, default=True
        Discount the statistic when the differences have a long left tail, which makes the plain
        test reject too often. It never lowers the p-value. ``False`` gives Fogarty's own test.
    random_state : int, Generator, RandomState or None
        Governs the resamples.

    Returns
    -------
    SensitivityTest
        ``statistic`` and ``p_value``, with ``conf_int()`` and ``sensitivity_value()``.

    References
    ----------
    Fogarty (2020). Studentized sensitivity analysis for the sample average treatment effect in
    paired observational studies. Journal of the American Statistical Association 115, 1518-1530.

    Examples
    --------
    >>> import numpy as np
    >>> from skps.rules import sensitivity_test
    >>> differences = np.random.default_rng(0).normal(0.5, 1, size=400)
    >>> result = sensitivity_test(differences, gamma=2, random_state=0)
    >>> result.p_value < 0.05
    True
    >>> round(result.sensitivity_value(), 1)
    2.6
    """
    check_gamma(gamma)
    check_number("null", null)
    check_option("method", method, ("auto", "exact", "resample"))
    check_number("n_draws", n_draws, 99, integer=True)
    check_option("correct_skew", correct_skew, (True, False))
    series = as_series("differences", differences)
    check_complete("differences", series)
    if len(series) < 2:
        raise InputError(f"differences has {len(series)} pair(s). Give at least 2.")
    excess = as_numbers("differences", series) - null
    if (untied := int((series != 0).sum())) < FEW_PAIRS:
        warn(
            f"With {untied} pairs whose outcomes differ, under {FEW_PAIRS}, the test holds its "
            "level for a constant effect, but can reject too often if effects vary and are skewed.",
            SmallSampleWarning,
        )
    test = StudentizedTest(draw_seed(random_state), n_draws, method, correct_skew)
    p_value, used = test.run(excess, gamma)
    statistic = t_statistic(worst_case_scores(excess, gamma))
    return SensitivityTest(statistic, p_value, gamma, null, used, excess, test)
