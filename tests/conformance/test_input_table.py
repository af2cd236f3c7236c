"""Input as people have it gives the same answer as clean input, or an error naming the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit

import skps
from tests.conformance.subjects import (
    BINARY_OUTCOME,
    Data,
    assert_close,
    assert_same,
    each,
    numbers,
)


def dummies(X, drop_first=True):
    return pd.get_dummies(X, drop_first=drop_first, dtype=float)


def everything(data, table, column):
    return Data(table(data.X), column(data.y), {k: column(v) for k, v in data.roles.items()})


def relabelled(data):
    index = pd.Index([f"unit{i}" for i in range(len(data.y))][::-1])
    return everything(data, lambda X: X.set_axis(index), lambda v: pd.Series(v, index))


def nullable(data, backend):
    def convert(part):
        return part.convert_dtypes(dtype_backend=backend)

    return everything(data, convert, lambda v: convert(pd.Series(v)))


def with_columns(**columns):
    return lambda data: data.but(X=data.X.assign(**columns))


def with_arms(convert):
    return lambda data: data.but(treatment=convert(data.roles["treatment"]))


SAME = {
    "array": lambda d: d.but(X=dummies(d.X).to_numpy()),
    "object array": lambda d: d.but(X=d.X.to_numpy()),
    "lists": lambda d: everything(d, lambda X: X.to_numpy().tolist(), np.ndarray.tolist),
    "column vectors": lambda d: everything(d, lambda X: X, lambda v: v[:, None]),
    "own index": relabelled,
    "nullable": lambda d: nullable(d, "numpy_nullable"),
    "arrow": lambda d: nullable(d, "pyarrow"),
    "polars": lambda d: everything(d, pl.from_pandas, pl.Series),
    "sparse": lambda d: d.but(X=sparse.coo_matrix(dummies(d.X).to_numpy())),
    "target": lambda d: Data(d.X, skps.make_target(d.y, **d.roles)),
    "boolean": with_columns(female=lambda X: X["female"] == 1),
    "category": with_columns(region=lambda X: X["region"].astype("category")),
    "integer levels": with_columns(
        region=lambda X: X["region"].map({"east": 1, "north": 5, "west": 7}).astype("category")
    ),
    "dates": with_columns(age=lambda X: pd.Timestamp("1990") + pd.to_timedelta(X["age"], "D")),
    "other units": with_columns(age=lambda X: X["age"] * 1e7 + 1e9),
    "redundant": with_columns(
        one=3.3, twin=lambda X: X["age"], both=lambda X: X["age"] - X["income"]
    ),
    "full dummies": lambda d: d.but(X=dummies(d.X, drop_first=False)),
    "boolean arms": with_arms(lambda z: z == 1),
    "arms 1 and 2": with_arms(lambda z: z + 1),
    "arms -1 and 1": with_arms(lambda z: 2.0 * z - 1),
    "ordered arms": with_arms(lambda z: pd.Categorical.from_codes(z, ["placebo", "drug"], True)),
}


@each()
@pytest.mark.parametrize("form", SAME)
def test_the_same_answer(subject, form):
    assert_same(subject.fit(SAME[form](subject.data())), subject.baseline)


@each()
def test_text_arms_need_a_control(subject):
    data = with_arms(lambda z: np.where(z, "drug", "placebo"))(subject.data())
    assert_same(subject.fit(data, control="placebo"), subject.baseline)
    with pytest.raises(skps.InputError, match=r"'drug', 'placebo'.*control="):
        subject.fit(data)


@each(lambda s: "sample_weight" in s.needs.optional)
def test_weights_are_not_counts(subject):
    data = subject.data()
    assert_same(subject.fit(data.but(sample_weight=np.full(600, 250))), subject.baseline)
    weights = 1 + np.arange(600) % 3
    light, heavy = (subject.fit(data.but(sample_weight=weights * k)) for k in (1e-4, 1e4))
    assert_same(light, heavy)
    assert not np.allclose(numbers(light)[0], numbers(subject.baseline)[0])
    some = np.arange(600) >= 60
    assert_same(subject.fit(data.but(sample_weight=some)), subject.fit(data.take(some)))


@each()
def test_sorted_rows(subject):
    data = subject.data()
    order = np.lexsort([data.y, data.roles["treatment"]])
    assert_close(subject.fit(data.take(order)), subject.baseline)


@each(lambda s: not s.name.startswith(BINARY_OUTCOME))
@pytest.mark.parametrize("scale", [1e9, 1e-9])
def test_the_outcome_in_other_units(subject, scale):
    data = subject.data()
    assert_same(subject.fit(data.but(y=data.y * scale)), subject.baseline, scale)


@each(lambda s: not s.name.startswith(BINARY_OUTCOME))
def test_the_outcome_from_another_origin(subject):
    data = subject.data()
    assert_same(subject.fit(data.but(y=data.y + 1_000)), subject.baseline)


@each()
def test_gaps_in_the_covariates(subject):
    data = subject.data()
    X = data.X.mask(np.random.default_rng(0).random(data.X.shape) < 0.05)
    model = subject.fit(data.but(X=X), quick=False)
    # These are other data, so the answers need only lie in each other's intervals.
    assert_close(model, subject.fit(quick=False), share=0.5)
    for method in ("predict", "predict_strata"):
        for fitted in (model, subject.baseline):
            if hasattr(fitted, method):
                assert np.isfinite(np.asarray(getattr(fitted, method)(X))).all()


@each(lambda s: hasattr(s.cls, "predict") or hasattr(s.cls, "predict_strata"))
def test_new_rows_are_read_by_name(subject):
    model, X = subject.baseline, subject.data().X
    predict = getattr(model, "predict", None) or model.predict_strata
    np.testing.assert_array_equal(predict(X[X.columns[::-1]]), predict(X))
    with pytest.raises(skps.InputError, match="Missing: 'age'"):
        predict(X.rename(columns={"age": "years"}))
    with pytest.raises(skps.InputError, match=r"'region'.*'south'"):
        predict(X.assign(region="south"))


def first_rows(value, values):
    return np.where(np.arange(len(values)) < 3, value, values)


def threshold_arms(data):
    return data.but(treatment=1 * (data.X["age"].to_numpy() > 50))


REFUSED = {
    "index of y differs": lambda d: d.but(y=pd.Series(d.y).iloc[::-1]),
    r"treatment is missing \(NaN\) in 3 of 600": with_arms(lambda z: first_rows(np.nan, z)),
    "y is infinite in 3 rows": lambda d: d.but(y=first_rows(np.inf, d.y)),
    "'age' is infinite in 3 rows": with_columns(age=lambda X: first_rows(np.inf, X["age"])),
    "'name' has 600 different labels": with_columns(name=[f"P{i}" for i in range(600)]),
    "one arm only": with_arms(np.ones_like),
    "arm 1 has 1 rows, too few": with_arms(lambda z: 1 * (np.arange(600) == 0)),
    "'leak' is a copy of treatment": lambda d: d.but(X=d.X.assign(leak=d.roles["treatment"])),
    "'leak' is a copy of y": lambda d: d.but(X=d.X.assign(leak=d.y)),
    r"needs treatment.*make_target": lambda d: d.but(treatment=None),
}


@each()
@pytest.mark.parametrize("message", REFUSED)
def test_an_error_that_names_the_cause(subject, message):
    with pytest.raises(skps.InputError, match=message):
        subject.fit(REFUSED[message](subject.data()))


@each(lambda s: not s.name.startswith("Missing"))
def test_gaps_in_the_outcome_are_refused(subject):
    data = subject.data()
    with pytest.raises(skps.InputError, match=r"(missing|gap).*MissingOutcome"):
        subject.fit(data.but(y=np.where(np.arange(600) % 9, data.y, np.nan)))


@each(lambda s: "pair" not in s.needs.required)
@pytest.mark.parametrize("quick", [True, False])
def test_a_treatment_that_the_covariates_determine_is_refused(subject, quick):
    with pytest.raises(skps.NotIdentifiedError, match=r"almost perfectly.*'age'"):
        subject.fit(threshold_arms(subject.data()), quick)


@each(lambda s: s.has("treatment_model"))
def test_poor_overlap_is_counted(subject):
    data = subject.data(2_000)
    z, age = data.roles["treatment"], data.X["age"].to_numpy()
    kept = (age - 50) * (2 * z - 1) / 4 > np.random.default_rng(0).logistic(size=2_000)
    with pytest.warns(skps.OverlapWarning, match=r"\d+ of [\d,]+"):
        subject.fit(data.take(kept))


@each()
def test_a_role_is_honoured_or_refused(subject):
    extra = {
        "propensity": expit(0.04 * (subject.data().X["age"].to_numpy() - 50)),
        "cluster": np.arange(600) // 10,
        "sample_weight": 1 + np.arange(600) % 3,
        "intermediate": np.arange(600) % 3 == 0,
        "auxiliary": np.arange(600) % 3,
        "pair": np.arange(600) // 2,
    }
    for role in extra.keys() - subject.data().roles.keys():
        data = subject.data().but(**{role: extra[role]})
        if role not in subject.needs.optional:
            with pytest.raises(skps.InputError, match=f"cannot honour '{role}'"):
                subject.fit(data)
        elif role != "auxiliary":
            assert not np.array_equal(numbers(subject.fit(data)), numbers(subject.baseline)), role
