"""Ranking treatment rules under hidden bias."""

from ._ranking import RuleRanking
from ._recommend import recommendations
from ._test import SensitivityTest, sensitivity_test

__all__ = ["RuleRanking", "SensitivityTest", "recommendations", "sensitivity_test"]
