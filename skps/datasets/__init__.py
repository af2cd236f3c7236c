"""Bundled data, and simulators with known truth."""

from ._auxiliary import make_multiple_trials, make_surrogate_paradox
from ._average import load_nhefs, make_confounded
from ._base import Dataset
from ._decisions import make_assisted_decisions, make_benefit, make_mediation
from ._missing import make_missing_noncompliance, make_missing_outcomes
from ._mixture import make_strata
from ._modifiers import load_401k, make_effect_modifiers
from ._principal import (
    load_ards,
    load_vitamin_a,
    make_noncompliance,
    make_principal_strata,
    make_truncation,
)
from ._rules import make_matched_pairs

__all__ = [
    "Dataset",
    "load_401k",
    "load_ards",
    "load_nhefs",
    "load_vitamin_a",
    "make_assisted_decisions",
    "make_benefit",
    "make_confounded",
    "make_effect_modifiers",
    "make_matched_pairs",
    "make_mediation",
    "make_missing_noncompliance",
    "make_missing_outcomes",
    "make_multiple_trials",
    "make_noncompliance",
    "make_principal_strata",
    "make_strata",
    "make_surrogate_paradox",
    "make_truncation",
]
