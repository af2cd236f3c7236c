import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skps.inputs import Encoder, InputError, as_frame, informative_columns

rng = np.random.default_rng(0)
AGE = rng.normal(50, 10, 60)
RACE = np.array(["b", "c", "a"] * 20)


def learn(reference=None, **columns):
    return Encoder.learn(pd.DataFrame(columns), reference)


def test_labels_become_named_dummies_against_a_reference():
    encoder, matrix = learn(age=AGE, race=RACE)
    assert encoder.names == ["age", "race=b", "race=c"]
    assert encoder.reference_levels == {"race": "a"}
    np.testing.assert_array_equal(matrix, np.c_[AGE, RACE == "b", RACE == "c"])
    assert learn({"race": "c"}, race=RACE)[0].names == ["race=a", "race=b"]


def test_a_category_keeps_its_order_and_ignores_unused_levels():
    race = pd.Categorical(RACE, categories=["z", "c", "b", "a"])
    assert learn(race=race)[0].names == ["race=b", "race=a"]


def test_a_polars_category_is_read_like_text():
    frame = pl.DataFrame({"race": pl.Series(RACE, dtype=pl.Categorical)})
    assert Encoder.learn(as_frame(frame))[0].names == ["race=b", "race=c"]


def test_stray_spaces_do_not_make_new_levels():
    padded = np.where(np.arange(60) < 9, np.char.add(RACE, " "), RACE)
    np.testing.assert_array_equal(learn(race=padded)[1], learn(race=RACE)[1])


def test_gaps_take_the_mean_and_set_an_indicator():
    encoder, matrix = learn(x=[1.0, None, 3.0, 8.0, 4.0], g=["u", "v", "v", None, "u"])
    assert encoder.names == ["x", "x (missing)", "g=v", "g (missing)"]
    np.testing.assert_array_equal(matrix[[1, 3]], [[4, 1, 1, 0], [8, 0, 0.5, 1]])


def test_a_gap_that_fit_never_saw_takes_the_mean():
    encoder, _ = learn(age=AGE, race=RACE)
    row = encoder.transform(pd.DataFrame({"age": [None], "race": [None]}))
    np.testing.assert_allclose(row, [[AGE.mean(), 1 / 3, 1 / 3]])


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d,
        lambda d: d.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        lambda d: d.to_period("D"),
        lambda d: [day.date() for day in d],
        lambda d: d - datetime.datetime(1970, 1, 1),
        lambda d: [Decimal(i) for i in range(1, 6)],
    ],
)
def test_dates_are_days(convert):
    days = pd.date_range("1970-01-02", periods=5)
    np.testing.assert_array_equal(learn(day=convert(days))[1].ravel(), [1, 2, 3, 4, 5])


def test_redundant_columns_are_dropped_and_named():
    other = rng.normal(size=60)
    encoder, _ = learn(age=AGE, one=0.1, months=12 * AGE, other=other, total=AGE + other, word="x")
    assert encoder.names == ["age", "other"]
    assert encoder.dropped == ["one", "months", "total", "word"]


def test_a_full_set_of_dummies_loses_its_first():
    np.testing.assert_array_equal(Encoder.learn(pd.get_dummies(RACE))[1], learn(race=RACE)[1])


def test_more_columns_than_rows_are_all_kept():
    assert informative_columns(rng.normal(size=(20, 50))).all()


def test_a_column_that_varies_in_one_row_of_many_is_kept():
    matrix = np.c_[rng.normal(size=20_000), np.arange(20_000) == 7]
    assert informative_columns(matrix).all()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"id{i}" for i in range(60)], "60 different labels in 60 rows, like an identifier"),
        ([*map(str, AGE[:59]), "n/a"], "59 of its 60 values look like numbers \\(not 'n/a'\\)"),
        (np.r_[AGE[:58], np.inf, -np.inf], "'x' is infinite in 2 rows"),
    ],
)
def test_ambiguous_columns_are_refused(column, message):
    with pytest.raises(InputError, match=message):
        learn(x=column)


def test_a_vast_expansion_is_refused_before_it_is_made():
    with pytest.raises(InputError, match=r"'zip' has 6,000 levels.*limit is 5,000 columns"):
        learn(zip=pd.Categorical(np.arange(30_000) % 6_000))


def test_new_rows_are_matched_by_name():
    encoder, matrix = learn(age=AGE, race=RACE)
    frame = pd.DataFrame({"race": RACE, "age": AGE})
    np.testing.assert_array_equal(encoder.transform(frame), matrix)
    with pytest.raises(InputError, match=r"Missing: 'age'\. New: 'years'"):
        encoder.transform(frame.rename(columns={"age": "years"}))
    with pytest.raises(InputError, match="did not see, in 20 rows: 'q'"):
        encoder.transform(frame.replace({"a": "q"}))


def test_plain_numbers_are_encoded_as_other_columns_are():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=50), "b": np.arange(50), "c": rng.random(50) < 0.5})
    (plain, matrix), (other, expected) = Encoder.learn(frame), Encoder.learn(frame.convert_dtypes())
    np.testing.assert_array_equal(matrix, expected)
    assert not np.shares_memory(Encoder.learn(frame[["a"]])[1], frame["a"].to_numpy())
    gapped = frame.assign(a=frame["a"].mask(frame["c"]))
    np.testing.assert_allclose(plain.transform(gapped), other.transform(gapped))
