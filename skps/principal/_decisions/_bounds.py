"""Bounds on the effect of advice on decisions, whatever the decision maker knows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import BoundsEstimator, InvertedBounds, Linearized, Result, Wald, pool_repeats
from skps.inputs import Array, AssumptionWarning, Needs, Study, warn

from .._cells import CellEstimator, CellLaw, as_event
from .._strata import FALSE_ALARM
from ._program import ConeTest, Types, effect_bounds, share_bounds
from ._risk import stratum_names


def _cell_scores(study: Study, law: CellLaw) -> Array:
    """Score P{S(z) = s, Y(z) = y}, with axes (row, z, s, y)."""
    events = replace(study, y=as_event(study, study.y))
    decided, with_event = replace(law, mean=as_event(study, law.mean)).scores(events)
    return np.stack([decided - with_event, with_event], axis=-1)


def _numerators(scores: Array) -> Array:
    """Score effect times share where that is identified: safe, preventable if binary, risky."""
    change = scores[:, 1] - scores[:, 0]
    preventable = [-change[..., 1].sum(axis=1)] if scores.shape[2] == 2 else []
    return np.column_stack([-change[:, 0, 0], *preventable, change[:, -1, 1]])


class DecisionBounds(CellEstimator, BoundsEstimator):
    """Signs of, and sharp bounds on, the effects of :class:`DecisionEffect`.

    The decision maker may know anything about the risk. What remains assumed is that the advice
    is unconfounded given X, that it acts on the event only through the decision, and that a
    harsher decision never causes the event. With two decisions, each effect times its stratum's
    share is then identified:

    - ``safe``: P(S = 0, Y = 0 | Z = 0) − P(S = 0, Y = 0 | Z = 1);
    - ``preventable``: P(Y = 1 | Z = 0) − P(Y = 1 | Z = 1);
    - ``risky``: P(S = 1, Y = 1 | Z = 1) − P(S = 1, Y = 1 | Z = 0).

    The shares are only bounded. For any number of decisions, the bounds are the extremes over all
    populations that give each arm's law of (S, Y), found by linear programming. The intervals
    invert the test of Cox and Shi (2023), so they hold at kinks and for strata that may be empty.

    Parameters
    ----------
    outcome_model, intermediate_model, treatment_model : {"boosting", "forest", "linear"} or model
        Models that adjust each arm's law for X, doubly robustly. X may be None in an experiment.
        It removes confounding of the advice and adds precision; it does not narrow the bounds.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    share_bounds_ : DataFrame
        The ``lower`` and ``upper`` bound on each stratum's share.

    References
    ----------
    Imai, Jiang, Greiner, Halen and Shin (2023), Experimental evaluation of algorithm-assisted
    human decision-making.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_assisted_decisions(20_000, rho=0.4, random_state=0)
    >>> model = skps.DecisionBounds()
    >>> _ = model.fit(None, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> model.signs()["sign"].to_dict()
    {'safe': 'negative', 'preventable': 'positive', 'risky': 'positive'}
    """

    _needs = Needs(required=("intermediate",), intermediate="ordered")

    def _fit(self, study: Study) -> None:
        as_event(study, study.y)
        cells, numerators = [], []
        for law in self._laws(study):
            scores = _cell_scores(study, law)
            cells.append(Linearized.mean(scores, study.weights).wald(study))
            numerators.append(Linearized.mean(_numerators(scores), study.weights).wald(study))
        names = stratum_names(study)
        signed = names if len(names) == 3 else [names[0], names[-1]]
        self._signs = Result(signed, pool_repeats(numerators))
        self._bound(study, names, pool_repeats(cells))

    def _bound(self, study: Study, names: list[str], cells: Wald) -> None:
        k = len(names) - 1
        # An empty cell has no sample variance, yet its chance may be a few rows in n.
        granularity = np.repeat(1 / np.bincount(study.treatment), 2 * k)
        root = np.linalg.cholesky(cells.covariance + np.diag(granularity**2))
        observed, df = np.linalg.solve(root, cells.center), float(np.median(cells.df))
        strata = [Types.enumerate(k, stratum) for stratum in range(k + 1)]
        tests = [ConeTest(t, np.linalg.solve(root, t.cells), observed, df) for t in strata]
        chances, misfit, p_value = tests[0].project()
        if p_value < FALSE_ALARM:
            warn(
                f"No population in which the advice acts only through the decision, and harsher "
                f"decisions never cause the event, fits these {len(study):,} rows (p = "
                f"{p_value:.1g}). The bounds are for the nearest that does. Check that "
                "intermediate runs from mild to harsh and that y = 1 is the bad event.",
                AssumptionWarning,
            )
        shares = share_bounds(chances.reshape(2, k, 2))
        bounds, errors = np.tile([-1.0, 1.0], (k + 1, 1)), np.zeros((k + 1, 2))
        occupied = np.flatnonzero(shares[:, 1] > 1e-6)
        bounds[occupied], slopes = effect_bounds([strata[r] for r in occupied], chances)
        errors[occupied] = np.sqrt(((slopes @ cells.covariance) * slopes).sum(axis=2).clip(0))
        self.share_bounds_ = pd.DataFrame(shares, index=names, columns=["lower", "upper"])
        self._result = InvertedBounds(
            names,
            bounds[:, 0],
            bounds[:, 1],
            errors[:, 0],
            errors[:, 1],
            limits=(-1.0, 1.0),
            tests=[replace(test, misfit=misfit) for test in tests],
        )

    def signs(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each effect times its stratum's share, which has the effect's ``sign``.

        With more than two decisions, only the safe and the risky have an identified sign.
        """
        check_is_fitted(self)
        table = self._signs.summary(alpha)
        clear = [table["lower"] > 0, table["upper"] < 0]
        return table.assign(sign=np.select(clear, ["positive", "negative"], "undetermined"))
