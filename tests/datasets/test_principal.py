import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skps
from skps import datasets


@pytest.mark.parametrize("name", ["ards", "vitamin_a"])
def test_tables_have_the_published_counts(name, real_data):
    data = getattr(datasets, f"load_{name}")()
    rows = pd.concat([data.treatment, data.intermediate, data.y], axis=1).fillna(-1)
    table = real_data(f"{name}_counts.csv").fillna(-1)
    assert rows.value_counts().to_dict() == table.set_index(list(table)[:3])["count"].to_dict()


@pytest.mark.parametrize(
    ("simulate", "settings"),
    [
        (datasets.make_noncompliance, {"complier_share": 0.6}),
        (datasets.make_noncompliance, {"one_sided": True}),
        (datasets.make_principal_strata, {}),
        (datasets.make_principal_strata, {"truncated": True}),
        (datasets.make_truncation, {"survival_effect": -0.2}),
    ],
)
def test_truth_is_what_the_latent_strata_show(simulate, settings):
    data = simulate(200_000, **settings, random_state=0)
    shares = data.strata.value_counts(normalize=True)
    assert_allclose(shares[data.shares.index], data.shares, atol=0.004)
    means = data.y.groupby([data.treatment, data.strata], observed=True).mean()
    assert_allclose((means[1] - means[0])[data.truth.index], data.truth, atol=0.04)


def test_observational_assignment_follows_its_propensity():
    data = datasets.make_truncation(50_000, randomized=False, random_state=0)
    bins = pd.qcut(data.propensity, 4, labels=False)
    assert_allclose((data.treatment - data.propensity).groupby(bins).mean(), 0, atol=0.015)
    assert data.y.isna().equals(data.intermediate == 0)


def test_impossible_shares_are_refused():
    with pytest.raises(skps.InputError, match=r"complier_share=0\.9"):
        datasets.make_noncompliance(complier_share=0.9)
