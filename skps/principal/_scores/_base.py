"""What the estimators built on principal scores have in common."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Fieller, Result, Wald
from skps.inputs import Array, InputError, Needs, Study, check_alpha, check_number, has_index
from skps.nuisance import Nuisance, NuisanceScore

from .._strata import Strata
from ._cells import Departure, estimands

_RATIOS = (0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.2)


class PrincipalScoreEstimator(NuisanceScore, EffectEstimator):
    """Base class. ``_fit`` sets the attributes below and calls ``_report``."""

    _needs = Needs(required=("intermediate",), outcome_gaps=True)

    monotonicity: str
    _study: Study
    _strata: Strata
    _score_models: list[Nuisance]

    def _ratios(self, departures: Sequence[Departure]) -> list[Wald]:
        """For each departure, estimate each effect times its stratum's share, then the shares."""
        raise NotImplementedError

    def _name(self, parts: Wald, departure: Departure) -> Result:
        names = self._strata.names(estimands(self._strata, departure))
        return Result(names, Fieller(parts), {"share": parts.center[len(names) :]})

    def _report(self, parts: Wald, shares: Wald, psi: Array) -> None:
        study, strata = self._study, self._strata
        self._result = self._name(parts, Departure())
        self.strata_ = strata.table(shares)
        scores = [strata.share(kind, psi) for kind in strata.kinds]
        weights = study.weights * np.array([*scores, np.ones(len(study))])
        with np.errstate(divide="ignore", invalid="ignore"):
            means = (weights @ study.X).T / weights.sum(axis=1)
        self.profile_ = pd.DataFrame(
            means, study.schema.encoder.names, [*self.strata_.index, "overall"]
        )
        strata.check_direction(study, self.monotonicity, shares)
        strata.check_strength(study, shares, estimands(strata, Departure()))

    def predict_strata(self, X: Any) -> pd.DataFrame:
        """Return the principal scores: each row's probability of each stratum, given X.

        Where the arms' models cross, both take their mean, so that no score is negative.
        """
        check_is_fitted(self)
        encoder, strata = self._schema.encoder, self._strata
        frame = encoder.align(X)
        encoded, raw = encoder.transform(frame), X if isinstance(X, np.ndarray) else frame
        chances = np.mean([model.predict(encoded, raw).T for model in self._score_models], axis=0)
        chances = np.where(strata.share("complier", chances) < 0, chances.mean(axis=0), chances)
        scores = np.column_stack([strata.share(kind, chances) for kind in strata.kinds])
        return pd.DataFrame(scores, X.index if has_index(X) else None, self.strata_.index)

    def sensitivity(
        self,
        *,
        treated_ratio: Any = None,
        control_ratio: Any = None,
        defier_ratio: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the effects under departures from the assumptions, without refitting.

        Give a number or a list for any parameter, and every combination is tried. Given none, each
        one that applies to the design is varied in turn.

        Parameters
        ----------
        treated_ratio, control_ratio : float or list, optional
            The compliers' mean outcome under treatment, or under control, over that of the stratum
            that shares their cell, given X. Principal ignorability says 1. Ratios of means suit
            outcomes that cannot be negative. Away from 1 the principal scores must be right.
        defier_ratio : float or list, optional
            Defiers for each complier, given X. Monotonicity says 0. The data set an upper limit.
        alpha : float, default=0.05

        Returns
        -------
        DataFrame
            A row for each setting and ``stratum``, with the columns of ``summary``.
        """
        check_is_fitted(self)
        check_alpha(alpha)
        given = zip(Departure._fields, (treated_ratio, control_ratio, defier_ratio), strict=True)
        departures = self._departures({name: grid for name, grid in given if grid is not None})
        tables = {
            departure: self._name(parts, departure).summary(alpha)
            for departure, parts in zip(departures, self._ratios(departures), strict=True)
        }
        keys = [tuple(departure) for departure in tables]
        names = [*Departure._fields, "stratum"]
        return pd.concat(tables.values(), keys=keys, names=names).reset_index()

    def _default_grids(self) -> dict[str, Sequence[float]]:
        """Return a grid for each parameter that can change an effect in this design."""
        strata, grids = self._strata, dict[str, Sequence[float]]()
        for name, arm in (("treated_ratio", 1), ("control_ratio", 0)):
            neighbour = "always_taker" if arm == strata.high else "never_taker"
            if neighbour in estimands(strata, Departure()):
                grids[name] = _RATIOS
        if most := self._most_defiers():
            grids["defier_ratio"] = (np.floor(np.linspace(0, 800, 9) * most) / 1000).tolist()
        return grids

    def _most_defiers(self) -> float:
        """Return the ratio at which defiers use up the always-takers or the never-takers."""
        compliers, *others = self.strata_["estimate"].clip(lower=1e-9)
        return min(others) / (min(others) + compliers) if len(others) == 2 else 0.0

    def _departures(self, given: dict[str, Any]) -> list[Departure]:
        defaults = self._default_grids()
        if not given:
            singles = [Departure(**{name: x}) for name, grid in defaults.items() for x in grid]
            return list(dict.fromkeys(singles)) or [Departure()]
        grids = []
        for name, neutral in zip(Departure._fields, Departure(), strict=True):
            values = np.ravel(given.get(name, neutral)).tolist()
            if not values:
                raise InputError(f"{name} is empty. Give at least one value.")
            for value in values:
                if value != neutral and name not in defaults:
                    raise InputError(
                        f"{name}={value!r} cannot change an effect among the strata "
                        f"{list(self.strata_.index)}. Vary {' or '.join(defaults) or 'nothing'}."
                    )
                if name == "defier_ratio":
                    check_number(name, value, 0, self._most_defiers())
                else:
                    check_number(name, value, 0, strict=True)
            grids.append(dict.fromkeys(map(float, values)))
        return [Departure(*values) for values in product(*grids)]
