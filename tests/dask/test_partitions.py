"""Partitioned fits against fits in memory, on Dask's own local scheduler."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import skps

N = 6_000
COVARIATES = ["a", "b", "weight", "group"]
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N, 3)), columns=COVARIATES[:3])
    frame["group"] = rng.choice(["u", "v", "w"], N)
    frame["site"] = rng.integers(40, size=N).astype(str)
    frame["chance"] = expit(0.8 * frame["a"])
    frame["z"] = 1 * (rng.random(N) < frame["chance"])
    frame["dose"] = frame["a"] + rng.normal(size=N)
    frame["w"] = rng.choice([0, 1, 3], N) * (1 + frame["z"])
    effect = 1 + frame["b"] + (frame["group"] == "w")
    frame["y"] = 5 + frame["a"] + effect * frame["z"] + rng.normal(size=N)
    frame["response"] = frame["a"] + effect * frame["dose"] + rng.normal(size=N)
    frame.loc[::50, "weight"] = np.nan
    return frame.sort_values(["z", "group"], ignore_index=True)


def awkward(rows):
    """Partitions that each lack an arm and some levels, split the sites, and may be empty."""
    cuts = [0, 0, 700, 2_000, 2_000, 4_100, N]
    parts = [rows.iloc[a:b] for a, b in pairwise(cuts)]
    return dd.from_map(pd.DataFrame.copy, parts, meta=rows.iloc[:0])


def fit(model, table, y="y", **roles):
    roles = {"treatment": "z"} | roles
    return model.fit(table[COVARIATES], table[y], **{k: table[v] for k, v in roles.items()})


@pytest.mark.parametrize(
    "roles", [{}, {"cluster": "site", "sample_weight": "w"}, {"propensity": "chance"}], ids=str
)
@pytest.mark.parametrize(
    "model",
    [
        skps.DoublyRobustACE(cv=None, **LINEAR),
        skps.DoublyRobustACE(estimand="att", scale="ratio", cv=None, clip=0.2, **LINEAR),
        skps.RLearner(interactions=True, modifiers=["b", "group"], cv=None, **LINEAR),
    ],
    ids=["ate", "att ratio", "modifiers"],
)
def test_the_same_answer_as_in_memory(rows, model, roles):
    expected = fit(model, rows, **roles).summary()
    pd.testing.assert_frame_equal(fit(model, awkward(rows), **roles).summary(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        (skps.DoublyRobustACE(n_repeats=2, random_state=0), {"cluster": "site"}),
        (skps.RLearner(random_state=0), {"y": "response", "treatment": "dose"}),
    ],
)
def test_models_trained_on_a_sample_agree_within_the_error(rows, model, roles):
    expected = fit(model, rows, **roles).summary()
    with dask.config.set({"skps.training-rows": 2_500}):
        table = fit(model, awkward(rows), **roles).summary().loc[expected.index]
    assert (abs(table["estimate"] - expected["estimate"]) < expected["std_error"]).all()
    np.testing.assert_allclose(table["std_error"], expected["std_error"], rtol=0.15)


def test_rows_are_predicted_out_of_fold(rows):
    from sklearn.neighbors import KNeighborsRegressor

    model = skps.DoublyRobustACE(outcome_model=KNeighborsRegressor(1), random_state=0)
    errors = [fit(model, table).summary()["std_error"].item() for table in (rows, awkward(rows))]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


def test_a_rare_level_is_found_outside_the_sample(rows):
    rare = rows.assign(group=rows["group"].where(rows.index != 4_321, "x"))
    table = awkward(rare).astype({"group": "category"})
    with dask.config.set({"skps.training-rows": 500}):
        model = fit(skps.RLearner(random_state=0), table)
    assert np.isfinite(model.effect(rare[COVARIATES])).all()


def test_effects_stay_lazy(rows):
    table = awkward(rows)
    target = skps.make_target(table["y"], treatment=table["z"], propensity=table["chance"])
    model = skps.RLearner(random_state=0).fit(table[COVARIATES], target)
    effect, limits = model.effect(table[COVARIATES]), model.conf_int(table[COVARIATES])
    assert isinstance(effect, dd.Series)
    np.testing.assert_allclose(effect.compute(), model.effect(rows[COVARIATES]))
    np.testing.assert_allclose(limits.compute(), model.conf_int(rows[COVARIATES]))


def test_errors_and_warnings_reach_the_caller(rows):
    model = skps.DoublyRobustACE(random_state=0, **LINEAR)
    with pytest.raises(skps.InputError, match="y is missing"):
        fit(model, awkward(rows.assign(y=rows["y"].where(rows.index != 77))))
    steep = 1 * (3 * rows["a"] > np.random.default_rng(0).logistic(size=N))
    with pytest.warns(skps.OverlapWarning):
        fit(model, awkward(rows.assign(z=steep)))
    with pytest.raises(skps.InputError, match="needs the rows"):
        model.balance()
    with pytest.raises(skps.InputError, match=r"call \.compute\(\)"):
        fit(skps.StandardizationACE(), awkward(rows))
    with pytest.raises(skps.InputError, match="treatment is not"):
        model.fit(awkward(rows)[COVARIATES], awkward(rows)["y"], treatment=rows["z"])
