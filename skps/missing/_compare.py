"""The bounds and every assumption's estimate, side by side."""

from typing import Any

import pandas as pd

from skps.inputs import NotIdentifiedError, Seed, check_alpha, draw_seed, make_target

from ._ace import MissingOutcomeACE
from ._bounds import MissingOutcomeBounds
from ._compliers import MissingOutcomeComplierEffect
from ._nonignorable import CONTRADICTED_BELOW

_COLUMNS = ["estimate", "lower_bound", "upper_bound", "lower", "upper", "p_value", "note"]


def compare_missing_outcomes(
    X: Any,
    y: Any,
    *,
    outcome_range: tuple[float, float] | None = None,
    alpha: float = 0.05,
    control: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    **roles: Any,
) -> pd.DataFrame:
    """Show how much the answer depends on what is assumed about the missing outcomes.

    Parameters
    ----------
    X, y, **roles
        As given to ``fit``. With ``intermediate``, the estimates are those of
        :class:`MissingOutcomeComplierEffect` and the bounds are on the intention-to-treat effect;
        otherwise they are those of :class:`MissingOutcomeACE`.
    outcome_range : (float, float), optional
        As on :class:`MissingOutcomeBounds`.
    alpha, control, n_jobs, random_state
        As on every estimator.

    Returns
    -------
    DataFrame
        Indexed by ``assumption`` (``"none"`` for the bounds) and ``estimand``. ``lower`` and
        ``upper`` are confidence limits. ``note`` says why an assumption identifies nothing here,
        that the data contradict it, or that its fit is on the boundary.

    Examples
    --------
    >>> from skps import compare_missing_outcomes
    >>> from skps.datasets import make_missing_outcomes
    >>> data = make_missing_outcomes(2000, n_features=0, random_state=0)
    >>> table = compare_missing_outcomes(None, data.y, treatment=data.treatment)
    >>> table.index.get_level_values("assumption").tolist()
    ['none', 'mar', 'nonignorable']
    """
    check_alpha(alpha)
    target = make_target(y, **roles)
    shared = {"control": control, "n_jobs": n_jobs, "random_state": draw_seed(random_state)}
    noncompliance = "intermediate" in target
    kind = MissingOutcomeComplierEffect if noncompliance else MissingOutcomeACE
    models: dict[str, Any] = {"none": MissingOutcomeBounds(outcome_range, **shared)}
    models |= {assumption: kind(assumption, **shared) for assumption in kind._assumptions}
    tables, refusals = {}, {}
    for name, model in models.items():
        own = target.drop(columns="intermediate") if noncompliance and name == "none" else target
        try:
            tables[name] = model.fit(X, own).summary(alpha).assign(note=_note(model))
        except NotIdentifiedError as error:
            refusals[name] = error
    if not tables:
        raise refusals["mar"]
    if noncompliance and "none" in tables:
        tables["none"].index = ["intention_to_treat"]
    estimands = list(tables.values())[-1].index
    for name, refusal in refusals.items():
        tables[name] = pd.DataFrame({"note": str(refusal)}, index=estimands)
    table = pd.concat({name: tables[name] for name in models}, names=["assumption", "estimand"])
    return table.reindex(columns=_COLUMNS)


def _note(model: Any) -> str:
    if getattr(model, "assumption_p_value_", 1) < CONTRADICTED_BELOW:
        return "contradicted by the data"
    return "on the boundary" if getattr(model, "on_boundary_", False) else ""
