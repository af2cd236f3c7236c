"""The estimator that ranks treatment rules."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Result
from skps.inputs import (
    Array,
    InputError,
    Needs,
    Seed,
    Study,
    check_alpha,
    check_number,
    check_option,
    spawn_seed,
)

from ._dominance import PROCEDURES, Dominance, planning_sample
from ._pairs import check_disagreements, form_pairs
from ._recommend import apply_rules, rule_names
from ._reference import check_gamma
from ._studentized import StudentizedTest
from ._values import ValueInference


class RuleRanking(EffectEstimator):
    """Rank treatment rules on matched pairs, allowing for unmeasured confounding.

    A rule's value is the mean outcome if everyone in the matched sample were treated as it says;
    larger is better. Rule b *beats* rule a if V(b) − V(a) > ``margin``. Each such claim is tested
    by :func:`~skps.rules.sensitivity_test` on the m of n pairs where the rules disagree, with each
    difference signed in favour of b and a null mean of ``margin`` × n/m.

    Pairs must be independent, and within each the odds of treatment may differ by at most
    ``gamma``, counting any imbalance that the matching left. The rules must be chosen without
    seeing these outcomes. Then each of ``order_``, ``maximal_`` and ``positive_`` keeps its
    guarantee with probability at least 1 − ``alpha``: at any size for nested rules and a constant
    effect, and otherwise in large samples.

    ``fit`` takes the roles ``treatment`` and ``pair``. ``effect``, ``conf_int`` and ``summary``
    give each rule's value minus the control rule's, at Γ = 1 and one rule at a time.

    Parameters
    ----------
    rules : dict
        Named rules, the control rule first. A rule is a function of ``X`` that is True where it
        treats; or ``True`` or ``False`` for everyone; or an estimator fitted on other rows, in a
        :class:`~sklearn.frozen.FrozenEstimator`, which treats where ``predict`` is positive.
    gamma : float, default=1
        The bound Γ on hidden bias; 1 means none.
    margin : float, default=0
        The gain in value that counts as better, in units of the outcome. Not negative.
    alpha : float, default=0.05
        The familywise error level.
    method : {"holm", "planning", "bonferroni"}, default="holm"
        How the error is controlled. ``"planning"`` spends a random part of the pairs on ordering
        the claims, then tests them on the rest in that order, until one fails. It can order
        a few more rules at large Γ, but Holm's method finds more in most designs, with no split.
    planning_size : float, default=0.25
        The share of the pairs in that part.
    mismatched : {"raise", "drop"}, default="raise"
        What to do with pairs whose members get different recommendations. Dropping them makes
        the values those of the remaining pairs.
    control : label, optional
        The level of ``treatment`` that a rule gives where it is False. By default the lower.
    random_state : int, Generator, RandomState or None
        Governs the planning sample and the resampling.

    Attributes
    ----------
    order_ : DataFrame
        A row for each ``better`` rule and ``worse`` rule that it beats, closed under transitivity,
        with the estimated ``gain`` in value and ``n_disagree``. Guarantee: every row is true.
    maximal_ : list
        The rules that none beats in ``order_``. Guarantee: it holds every truly unbeaten rule.
    positive_ : list
        The rules that beat the control rule. Guarantee: all of them truly do. These claims are
        tested as a family of their own, so the list can differ from what ``order_`` shows.
    rule_names_ : Index
    gamma_ : float
        The Γ at which those three were found.
    n_pairs_, n_dropped_ : int
        The numbers of pairs used, and dropped as mismatched.

    References
    ----------
    Zhang, Weiss, Small and Zhao (2021). Selecting and ranking individualized treatment rules with
    unmeasured confounding. Journal of the American Statistical Association 116, 295-308.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_matched_pairs(random_state=0)
    >>> ranking = skps.RuleRanking(data.rules, gamma=3, random_state=0)
    >>> ranking = ranking.fit(data.X, data.y, treatment=data.treatment, pair=data.pair)
    >>> ranking.positive_
    ['r1', 'r2', 'r3']
    """

    _needs = Needs(required=("pair",), optional=(), min_arm=2)

    def __init__(
        self,
        rules: Mapping[Any, Any],
        *,
        gamma: float = 1.0,
        margin: float = 0.0,
        alpha: float = 0.05,
        method: Literal["holm", "planning", "bonferroni"] = "holm",
        planning_size: float = 0.25,
        mismatched: Literal["raise", "drop"] = "raise",
        control: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.rules = rules
        self.gamma = gamma
        self.margin = margin
        self.alpha = alpha
        self.method = method
        self.planning_size = planning_size
        self.mismatched = mismatched
        self.control = control
        self.random_state = random_state

    def _fit(self, study: Study) -> None:
        check_gamma(self.gamma)
        check_number("margin", self.margin, 0)
        check_alpha(self.alpha)
        check_option("method", self.method, PROCEDURES)
        check_number("planning_size", self.planning_size, 0, 1, strict=True)
        check_option("mismatched", self.mismatched, ("raise", "drop"))

        rows, control = pd.DataFrame(index=study.input_index), study.labels("treatment")[0]
        treats = apply_rules(self.rules, study.raw, rows, one_is_control=control == 1)
        self.rule_names_ = names = rule_names(self.rules)
        pairs = form_pairs(study, treats, names, drop=self.mismatched == "drop")
        self.n_pairs_, self.n_dropped_ = len(pairs), len(study) // 2 - len(pairs)
        check_disagreements(pairs, names)

        share = self.planning_size if self.method == "planning" else 0
        planning = planning_sample(pairs.treats, share, spawn_seed(self._seed, 0))
        test = StudentizedTest(spawn_seed(self._seed, 1))
        self._dominance = Dominance(pairs, planning, test, self.method, self.margin, self.alpha)

        self.gamma_ = self.gamma
        beats, positive = self._dominance.decide(self.gamma)
        self.order_ = self._order_table(beats)
        self.maximal_, self.positive_ = self._sets(beats, positive)
        extra = {"n_disagree": pairs.disagreements[1:, 0]}
        self._result = Result(names[1:], ValueInference(pairs, test), extra)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each rule's value against the control rule at Γ = 1, with its robustness.

        ``n_disagree`` counts the pairs that the comparison rests on. ``sensitivity_value`` is the
        Γ up to which the rule, tested alone, beats the control rule at the ranking's own ``margin``
        and one-sided ``alpha``; it is 1 if the rule does not even without hidden bias.
        """
        table = super().summary(alpha)
        values = [self._dominance.sensitivity_value(1 + k) for k in range(len(table))]
        return table.assign(sensitivity_value=values)

    def sensitivity(self, gamma: Any = (1, 1.5, 2, 3, 4, 6)) -> pd.DataFrame:
        """Return the ``maximal`` and ``positive`` rules, and the size of the order, at each Γ."""
        check_is_fitted(self)
        grid = list(gamma) if np.ndim(gamma) else [gamma]
        if not grid:
            raise InputError("gamma is empty. Give at least one value, as in gamma=[1, 2].")
        rows = []
        for value in grid:
            check_gamma(value)
            beats, positive = self._dominance.decide(value)
            rows.append((float(value), *self._sets(beats, positive), int(beats.sum())))
        return pd.DataFrame(rows, columns=["gamma", "maximal", "positive", "n_ordered"])

    def order_at(self, gamma: float) -> pd.DataFrame:
        """Return what ``order_`` would be at another Γ."""
        check_is_fitted(self)
        check_gamma(gamma)
        return self._order_table(self._dominance.decide(gamma)[0])

    def _sets(self, beats: Array, positive: Array) -> tuple[list[Any], list[Any]]:
        return self.rule_names_[~beats.any(axis=0)].tolist(), self.rule_names_[positive].tolist()

    def _order_table(self, beats: Array) -> pd.DataFrame:
        better, worse = np.nonzero(beats)
        values = self._dominance.pairs.values()
        return pd.DataFrame(
            {
                "better": self.rule_names_[better],
                "worse": self.rule_names_[worse],
                "gain": values[better] - values[worse],
                "n_disagree": self._dominance.pairs.disagreements[better, worse],
            }
        )
