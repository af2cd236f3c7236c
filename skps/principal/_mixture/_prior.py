"""The weak proper priors, which also keep EM away from the edges of the parameter space."""

from dataclasses import dataclass

from skps.inputs import check_number


@dataclass(frozen=True, kw_only=True)
class StrataPrior:
    """The prior of a :class:`StrataMixture`; with ``method="em"``, its penalty.

    Coefficients apply to centred covariates of variance one, and are independent and normal.

    Parameters
    ----------
    membership : float, default=2.5
        The standard deviation of each stratum's coefficients in the multinomial logit, about zero.
        No stratum is singled out as the base, so their order does not matter.
    outcome : float, default=2.5
        The standard deviation of the coefficients of the outcome regressions: in units of ``scale``
        for a normal outcome, and of log odds for a binary one.
    variance_df : float, default=2
        Each residual variance is scaled inverse chi-squared, as if this many rows had been seen
        with the standard deviation ``residual_scale``.
    center : float, optional
        The outcome about which the intercepts lie. By default, the mean of y.
    scale : float, optional
        By default, the standard deviation of y.
    residual_scale : float, optional
        By default, the standard deviation of y given the covariates, arm and intermediate.

    Examples
    --------
    >>> from skps import StrataMixture, StrataPrior
    >>> model = StrataMixture(method="bayes", prior=StrataPrior(center=100, scale=15, outcome=1))
    """

    membership: float = 2.5
    outcome: float = 2.5
    variance_df: float = 2.0
    center: float | None = None
    scale: float | None = None
    residual_scale: float | None = None

    def __post_init__(self) -> None:
        for name in ("membership", "outcome", "variance_df"):
            check_number(name, getattr(self, name), 0, strict=True)
        for name, low in (("center", -float("inf")), ("scale", 0), ("residual_scale", 0)):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, strict=True)
