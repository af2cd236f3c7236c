import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit

from skps.inputs import (
    InputError,
    Needs,
    NotIdentifiedError,
    StudyKFold,
    assign_folds,
    make_target,
    read_study,
)

rng = np.random.default_rng(0)
N = 600
X = pd.DataFrame({"a": rng.normal(size=N), "b": rng.normal(size=N)})
Z = 1 * (rng.random(N) < 0.3)
Y = rng.normal(size=N)


def read(X=X, y=Y, needs=None, control=None, **roles):
    return read_study(X, y, {"treatment": Z} | roles, needs or Needs(), control=control)


def test_weights_have_mean_one_and_zero_drops_the_row():
    weights = np.where(np.arange(N) < 100, 0, 7.0 + Z)
    study = read(sample_weight=weights)
    np.testing.assert_array_equal(study.y, Y[100:])
    np.testing.assert_allclose(study.weights, weights[100:] / weights[100:].mean())
    np.testing.assert_array_equal(study.variable("by", np.arange(N)), np.arange(100, N))


def test_a_target_made_of_arrays_fits_any_index():
    labelled = X.set_axis(np.arange(N) * 3)
    study = read_study(labelled, make_target(Y, treatment=Z), {}, Needs())
    assert study.index.equals(labelled.index)


def test_propensities_of_several_arms_are_matched_by_level():
    arms = rng.choice(["low", "none", "high"], N, p=[0.2, 0.5, 0.3])
    known = {"high": 0.3, "low": 0.2, "none": 0.5}
    study = read(treatment=arms, propensity=known, control="none", needs=Needs(treatment="arms"))
    assert study.contrasts == ["high vs none", "low vs none"]
    np.testing.assert_allclose(study.propensity[0], [0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"propensity": 0.7}, "propensity contradicts treatment"),
        ({"propensity": np.where(Z, 0.3, 0.7)}, "propensity contradicts treatment"),
        ({"propensity": 1}, "not strictly between 0 and 1 in 600 rows"),
        ({"treatment": "a"}, "the column itself, not its name"),
        ({"treatment": Z[:-1]}, "treatment has 599 rows but y has 600"),
        ({"treatment": Z + (Y > 0)}, "3 levels"),
        ({"cluster": Z}, "lies in 1 cluster"),
        ({"sample_weight": Y}, "negative in"),
        ({"y": np.where(Y > 0, "yes", "no")}, "y must hold numbers"),
        ({"y": np.ones(N)}, "an outcome that varies"),
        ({"y": make_target(Y, treatment=Z)}, "both inside y and as a keyword"),
        ({"control": 2}, "control=2 is not among the levels"),
    ],
)
def test_errors_name_the_cause(roles, message):
    with pytest.raises(InputError, match=message):
        read(**roles)


@pytest.mark.parametrize("copy", [1 - Z, np.where(Z, "t", "c"), 3 * Y + 1, np.exp(Y)])
def test_copies_on_any_scale_are_found(copy):
    with pytest.raises(NotIdentifiedError, match="'leak' is a copy of"):
        read(X.assign(leak=copy))


def test_folds_balance_the_arms_whatever_their_coding():
    folds = assign_folds(read(), 5, 1)
    assert np.ptp(np.bincount(folds, Z)) <= 1
    np.testing.assert_array_equal(folds, assign_folds(read(treatment=1 - Z), 5, 1))


def test_every_fold_trains_on_both_arms_when_two_clusters_are_treated():
    cluster = np.arange(N) // 60
    study = read(treatment=cluster < 2, cluster=cluster)
    for seed in range(20):
        folds = assign_folds(study, 5, seed)
        assert pd.Series(folds).groupby(cluster).nunique().max() == 1
        assert len(set(folds[cluster < 2])) == 2


def test_splitters_are_honoured_or_refused():
    fixed = np.arange(N) % 3
    np.testing.assert_array_equal(assign_folds(read(), PredefinedSplit(fixed), 0), fixed)
    shuffled = [assign_folds(read(), KFold(shuffle=True), 4) for _ in range(2)]
    np.testing.assert_array_equal(*shuffled)
    clustered = read(cluster=np.arange(N) % 50)
    assert assign_folds(clustered, GroupKFold(4), 0).max() == 3
    with pytest.raises(InputError, match="splits 50 clusters"):
        assign_folds(clustered, KFold(), 0)
    with pytest.raises(InputError, match="exactly once"):
        assign_folds(read(), ShuffleSplit(random_state=0), 0)
    with pytest.raises(InputError, match="unevenly"):
        assign_folds(read(treatment=np.sort(Z)), KFold(), 0)


def test_study_kfold_reads_clusters_from_the_target():
    cluster = np.arange(N) % 30
    target = make_target(Y, treatment=Z, cluster=cluster)
    splits = list(StudyKFold(3, random_state=0).split(X, target))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(N))
    assert all(set(cluster[train]).isdisjoint(cluster[test]) for train, test in splits)
