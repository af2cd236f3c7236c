"""Plots of fitted estimators."""

from ._average import forest, love, overlap
from ._decisions import decision_effects, decision_sensitivity
from ._missing import missing_outcome_comparison, missing_outcome_sensitivity
from ._mixture import mixture_effects, mixture_residuals, mixture_trace
from ._modifiers import modifier_curve, selective_intervals
from ._principal import principal_balance, principal_effects, principal_sensitivity
from ._rules import hasse_diagram, rule_sets

__all__ = [
    "decision_effects",
    "decision_sensitivity",
    "forest",
    "hasse_diagram",
    "love",
    "missing_outcome_comparison",
    "missing_outcome_sensitivity",
    "mixture_effects",
    "mixture_residuals",
    "mixture_trace",
    "modifier_curve",
    "overlap",
    "principal_balance",
    "principal_effects",
    "principal_sensitivity",
    "rule_sets",
    "selective_intervals",
]
