"""Natural direct and indirect effects through a binary mediator."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Fieller, Linearized, Result, pool_repeats
from skps.inputs import Array, Needs, NotIdentifiedError, OverlapWarning, Study, warn

from ._cells import CellEstimator, CellLaw, rarity_floor, tally

__all__ = ["MediationEffect"]

# Each effect is E Y(a, S(b)) at the first (a, b), less that at the second.
_EFFECTS = {
    "total": ((1, 1), (0, 0)),
    "direct_control": ((1, 0), (0, 0)),
    "indirect_treated": ((1, 1), (1, 0)),
    "direct_treated": ((1, 1), (0, 1)),
    "indirect_control": ((0, 1), (0, 0)),
}
_LEAST_ROWS = 5


def nested_mean(study: Study, law: CellLaw, a: int, b: int, floor: Array) -> Linearized:
    """Estimate E Y(a, S(b)) by its efficient score, with each set of weights normalised."""
    rows, s, weights = np.arange(len(study)), study.intermediate, study.weights
    inverse = law.inverse_arm(study)
    tilt = 1 if a == b else law.level[rows, b, s] / np.maximum(law.level[rows, a, s], floor[a, s])
    reach = np.column_stack([inverse[:, a] * tilt, inverse[:, b]])

    def average(y: Array | float, mean: Array) -> Linearized:
        at_own, averaged = mean[rows, a, s], np.einsum("ij,ij->i", mean[:, a], law.level[:, b])
        residuals = np.column_stack([y - at_own, at_own - averaged])
        return Linearized.mean(np.column_stack([averaged, reach * residuals]), weights)

    means = average(study.y, law.mean)
    if np.any(law.shortfall):
        means = means.allow_for(average(0, np.broadcast_to(law.shortfall, law.mean.shape)))
    corrections = means[1:] / Linearized.mean(reach, weights)
    return means[0] + corrections[0] + corrections[1]


class MediationEffect(CellEstimator, EffectEstimator):
    """Natural direct and indirect effects through a binary mediator, given as ``intermediate``.

    With Y(a, S(b)) the outcome under arm a and the mediator that arm b would produce, the total
    effect splits in two ways:

    - ``direct_control``, E[Y(1, S(0)) − Y(0, S(0))], plus ``indirect_treated``,
      E[Y(1, S(1)) − Y(1, S(0))];
    - ``direct_treated``, E[Y(1, S(1)) − Y(0, S(1))], plus ``indirect_control``,
      E[Y(0, S(1)) − Y(0, S(0))].

    Given X, the treatment must be unconfounded, and so must the mediator within each arm; no
    confounder of mediator and outcome may itself be affected by the treatment. Randomizing the
    treatment secures only the first. Then E Y(a, S(b)) = E Σ_s E[Y | a, s, X] P(s | b, X). It is
    estimated by its cross-fitted efficient score, which is consistent if any two of the three
    models are right. Where one arm lacks a level of the mediator, the split that would need it is
    left out.

    Parameters
    ----------
    outcome_model, intermediate_model, treatment_model : {"boosting", "forest", "linear"} or model
        Models of E[Y | Z, S, X], P(S | Z, X) and P(Z | X). Without covariates, means are used.
    clip : float, default=0.01
        The least probability of an arm, or of the mediator's level, that is divided by.
    cv, n_repeats, control, n_jobs, random_state, verbose
        As on every estimator.

    References
    ----------
    Tchetgen Tchetgen and Shpitser (2012), Semiparametric theory for causal mediation analysis.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_mediation(2000, random_state=0)
    >>> model = skps.MediationEffect(random_state=0)
    >>> _ = model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> bool((model.effect() - data.truth).abs().max() < 0.2)
    True
    """

    _needs = Needs(required=("intermediate",))

    def _fit(self, study: Study) -> None:
        counts = tally(study)[0]
        effects = _identified(study, counts)
        floor = rarity_floor(self.clip, counts / counts.sum(axis=1, keepdims=True))
        worlds = dict.fromkeys(world for pair in effects.values() for world in pair)
        indirect = [j for j, name in enumerate(effects) if name.startswith("indirect")]
        fits, ratios = [], []
        for law in self._laws(study):
            means = {world: nested_mean(study, law, *world, floor) for world in worlds}
            estimates = Linearized.stack([means[u] - means[v] for u, v in effects.values()])
            fits.append(estimates.wald(study))
            ratios.append(estimates[indirect + [0] * len(indirect)].wald(study))
        _check_overlap(law, [a for a, b in worlds if a != b])
        names = list(effects)
        self._result = Result(names, pool_repeats(fits))
        self._proportion = Result([names[j] for j in indirect], Fieller(pool_repeats(ratios)))

    def proportion_mediated(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each indirect effect over the total, in the shape of ``summary``.

        The limits are Fieller's, and are infinite when the total effect may be zero.
        """
        check_is_fitted(self)
        return self._proportion.summary(alpha)


def _identified(study: Study, counts: Array) -> dict[str, tuple[tuple[int, int], ...]]:
    """Keep the effects for which each arm has seen the levels that the other would give it."""
    thin = (counts < _LEAST_ROWS) & (counts[::-1] > 0)
    lost = {(a, 1 - a) for a in (0, 1) if thin[a].any()}
    effects = {name: pair for name, pair in _EFFECTS.items() if not lost & set(pair)}
    cells = " and ".join(
        f"arm {study.labels('treatment')[z]!r} has {counts[z, s]} rows with intermediate "
        f"{study.labels('intermediate')[s]!r}"
        for z, s in np.argwhere(thin)
    )
    if len(lost) == 2:
        raise NotIdentifiedError(
            f"The treatment all but fixes the mediator: {cells}. Direct and indirect effects need "
            f"at least {_LEAST_ROWS} rows in such a cell. For the total use skps.DoublyRobustACE."
        )
    if lost:
        dropped = " and ".join(name for name in _EFFECTS if name not in effects)
        warn(f"{dropped} are not identified and are left out: {cells}.", OverlapWarning)
    return dict(effects)


def _check_overlap(law: CellLaw, arms: list[int]) -> None:
    unmatched = (law.level < 0.01 * law.level[:, ::-1])[:, arms].any(axis=(1, 2))
    if unmatched.mean() > 0.02:
        warn(
            f"Overlap is poor: for {unmatched.sum():,} of {len(law.arm):,} rows a level of "
            "intermediate is over 100 times as likely in one arm as in the other, so the direct "
            "and indirect effects lean on outcome_model. Keep the rows where both levels occur.",
            OverlapWarning,
        )
