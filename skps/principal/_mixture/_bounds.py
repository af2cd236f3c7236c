"""Bounds for declared strata, with no model of the outcome or of membership."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skps.inference import Bounds, BoundsEstimator, Linearized
from skps.inputs import Array, AssumptionWarning, Needs, Seed, Study, listing, warn

from ._declaration import DeclaredStrata, cell_codes, declare
from ._model import two_valued
from ._moments import Arms, cell_shares, central_shares, moment_estimates
from ._program import Program

NEEDS = Needs(required=("intermediate",), intermediate="levels", outcome_gaps=True)
# A ratio is far from normal unless its denominator is this many errors from zero (F = 10).
STRONG_SHARE = 10**0.5


def strata_bounds(
    arms: Arms, strata: DeclaredStrata, moments: Mapping[int, Linearized]
) -> tuple[Bounds, Bounds]:
    """Bound the shares and the effects. Those that ``moments`` identify are points."""
    study, k = arms.study, len(strata)
    unit = float(np.nanstd(study.y))
    y = np.nan_to_num((study.y - np.nanmean(study.y)) / unit)
    rows = (cell_codes(study), y, arms.mass, cell_shares(arms, strata))
    program = Program.of(strata, *rows)
    if set(range(k + len(strata.affected))) - set(moments) and not program.feasible:
        warn(
            "No population with these strata and the exclusion restriction for "
            f"{listing(strata.index(strata.excluded))} fits the {len(study):,} rows exactly, so "
            "the bounds do without the restriction.",
            AssumptionWarning,
        )
        program = Program.of(replace(strata, excluded=np.zeros(k, dtype=bool)), *rows)

    def end(place: int, stratum: int, sign: int, regular: bool) -> Linearized:
        if place in moments:
            return moments[place]
        value, price = program.solve(stratum, place >= k, sign)
        # The prices' total is the bound on a share, and zero for an effect, which is a ratio.
        # Taking it with the adjustment for X gives the one-step estimate and its influence.
        if place < k:
            return arms.total(price)
        return (arms.total(price * regular) + value) * unit

    shares = [[end(j, j, sign, True) for j in range(k)] for sign in (1, -1)]
    share_bounds = _summarise(study, strata.index(), shares, np.ones(k, dtype=bool), (0, 1))
    clear = share_bounds.lower > np.maximum(STRONG_SHARE * share_bounds.lower_error, 1e-9)
    effects = [
        [end(place, j, sign, clear[j]) for place, j in enumerate(strata.affected, k)]
        for sign in (1, -1)
    ]
    reach = np.nanmax(study.y) - np.nanmin(study.y) if two_valued(study) else np.inf
    names, regular = strata.index(strata.affected), clear[strata.affected]
    return share_bounds, _summarise(study, names, effects, regular, (-reach, reach))


def _summarise(
    study: Study, names: Any, ends: list[list[Linearized]], regular: Array, limits: tuple[Any, Any]
) -> Bounds:
    low, high = (Linearized.stack(end).wald(study) for end in ends)
    lower, upper = np.clip(np.sort([low.center, high.center], axis=0), *limits)
    errors = np.where(regular, [low.std_error, high.std_error], np.inf)
    return Bounds(names, lower, upper, errors[0], errors[1], np.minimum(low.df, high.df), limits)


class StrataBounds(BoundsEstimator):
    """Bounds on the effects within declared principal strata, by linear programming.

    The estimand is E[Y(1) − Y(0) | stratum]. The bounds are its least and greatest values over all
    the ways to deal the outcomes of each observed cell (an arm and a level of the intermediate) to
    the strata that could be in it. They assume that assignment is as good as random given X, that
    there are no other strata, and that the effect is zero on average in the excluded ones. Where
    that identifies an effect, both bounds are its moment estimate.

    Covariates adjust for confounding and lessen the sampling error; they do not narrow the bounds.
    The interval is that of Imbens and Manski (2004). It is the whole range of the effect for a
    stratum whose share cannot be told from zero.

    Parameters
    ----------
    strata, exclusion
        As in :class:`StrataMixture`.
    control : optional
        The control arm's label, where the treatment is text.
    random_state : int, optional
        Governs the cross-fitting, which is used only where X predicts the treatment.

    Attributes
    ----------
    strata_ : DataFrame
        The summary of the bounds on the strata's shares.

    References
    ----------
    Page, Feller, Grindal, Miratrix and Somers (2015). Principal stratification: a tool for
    understanding variation in program effects across endogenous subgroups. American Journal of
    Evaluation 36, 514-531.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_strata(2000, design="head_start", random_state=0)
    >>> model = skps.StrataBounds(data.strata, exclusion=data.exclusion)
    >>> model = model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> list(model.bounds().index)
    ['center_complier', 'home_complier']
    """

    _needs = NEEDS

    def __init__(
        self,
        strata: Mapping[Any, tuple[Any, Any]] | None = None,
        *,
        exclusion: Collection[Any] | None = None,
        control: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.strata = strata
        self.exclusion = exclusion
        self.control = control
        self.random_state = random_state

    def _fit(self, study: Study) -> None:
        strata = declare(study, self.strata, self.exclusion)
        arms = Arms.fit(study, self._seed)
        central_shares(arms, strata)
        shares, self._result = strata_bounds(arms, strata, moment_estimates(arms, strata))
        self.strata_ = shares.summary()
