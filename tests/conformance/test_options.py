"""No option fails only in combination: each is crossed with weights, clusters and a seed."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import skps
from tests.conformance.subjects import SUBJECTS, each, numbers

SHARED = [{"n_repeats": 2}, {"cv": None}, {"cv": GroupKFold(3)}, {"clip": 0}, {"verbose": True}]
AVERAGE = [{"estimand": "att"}, {"estimand": "atc", "scale": "ratio"}]
WEIGHTED = [*AVERAGE, {"estimand": "overlap"}]
OWN = {
    "RLearner": [{"condition": "signs"}, {"randomization": 0.25}, {"interactions": True}],
    "DoublyRobustACE": [*WEIGHTED, {"normalize": False}],
    "InverseProbabilityACE": [*WEIGHTED, {"normalize": False}],
    "StandardizationACE": WEIGHTED,
    "MatchingACE": [
        *AVERAGE,
        {"n_neighbors": 3, "distance": "mahalanobis"},
        {"replace": False, "caliper": 0.2},
        {"method": "optimal", "exact": "female"},
        {"method": "exact", "exact": ["female", "region"]},
    ],
    "PrincipalScoreWeighting": [{"scores": "joint"}, {"adjust": True}, {"normalize": False}],
    "ComplierEffect": [{"method": name} for name in ("wald", "2sls", "kappa")],
    "SurvivorBounds": [{"monotonicity": None}, {"n_groups": 1}],
    "BenefitBounds": [{"monotonicity": "increasing"}],
    "DecisionEffect": [{"outcome_model": "probit"}],
    "MissingOutcomeACE": [{"assumption": "nonignorable"}],
    "MissingOutcomeComplierEffect": [{"assumption": "latent_ignorable"}],
}
CASES = [
    pytest.param(subject, option, id=f"{subject.name}-{option}")
    for subject in SUBJECTS
    if "cluster" in subject.needs.optional
    for option in [*(o for o in SHARED if subject.has(*o)), *OWN.get(subject.name, [])]
]


@pytest.mark.parametrize(("subject", "option"), CASES)
def test_an_option_with_weights_clusters_and_a_seed(subject, option):
    data = subject.data().but(cluster=np.arange(600) // 6, sample_weight=1 + np.arange(600) % 3)
    data = data.but(y=data.y + 5) if "scale" in option else data
    data = data.but(X=None) if option.get("method") == "wald" else data
    first, second = (subject.fit(data, **option) for _ in range(2))
    assert not np.isnan(numbers(first)).any()
    pd.testing.assert_frame_equal(first.summary(), second.summary())


@each()
def test_every_parameter_is_checked(subject):
    for name in inspect.signature(subject.cls).parameters.keys() - {"verbose", "n_jobs", "memory"}:
        with pytest.raises(skps.InputError, match=name):
            subject.fit(**{name: "nonsense"})


@each(lambda s: hasattr(s.cls, "sensitivity") and not s.name.startswith("Missing"))
def test_sensitivity_is_a_table_that_repeats(subject):
    needs_grid = subject.name == "RuleRanking"
    first, second = (subject.baseline.sensitivity(*[[1, 2]] * needs_grid) for _ in range(2))
    assert len(first) > 1
    pd.testing.assert_frame_equal(first, second)
