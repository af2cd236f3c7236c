import numpy as np
import pandas as pd
import pytest

from skps import InputError
from skps.datasets import make_strata


@pytest.mark.parametrize("design", ["vouchers", "head_start", "wages", "career_academies"])
@pytest.mark.parametrize("outcome", ["skewed", "binary"])
def test_truth_is_what_the_latent_strata_show(design, outcome):
    data = make_strata(60_000, design=design, outcome=outcome, random_state=0)
    shares = data.stratum.value_counts(normalize=True, sort=False)
    np.testing.assert_allclose(shares, data.shares, atol=0.007)
    means = data.y.groupby([data.stratum, data.treatment], observed=True).mean().unstack()
    effects = (means[1] - means[0]).dropna()
    expected = data.truth.reindex(list(effects.index), fill_value=0)
    np.testing.assert_allclose(effects, expected, atol=0.03 if outcome == "binary" else 0.09)
    rows = zip(data.stratum[:200], data.treatment, data.intermediate, strict=False)
    assert all(data.strata[name][arm] == level for name, arm, level in rows)


def test_a_seed_fixes_the_data():
    pd.testing.assert_series_equal(*(make_strata(50, random_state=1).y for _ in range(2)))


def test_unknown_design():
    with pytest.raises(InputError, match="design='schools' is not an option"):
        make_strata(design="schools")
