import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import skps
from skps import ComplierEffect
from skps.datasets import load_vitamin_a, make_noncompliance

LINEAR = dict.fromkeys(("treatment_model", "intermediate_model", "outcome_model"), "linear")
DATA = make_noncompliance(600, randomized=False, random_state=0)
every_method = pytest.mark.parametrize("method", ["doubly_robust", "wald", "2sls", "kappa"])


def fit(method, data=DATA, settings=LINEAR, **changes):
    given = {name: data[name] for name in ("X", "y", "treatment", "intermediate")}
    return ComplierEffect(method, **settings, random_state=0).fit(**given | changes)


@pytest.mark.parametrize("name", ["jobs2", "jobs2_covariates", "flu_shot", "vitamin_a"])
def test_matches_r(name, reference, real_data):
    values = reference("iv.json")[name]
    data = load_vitamin_a()
    if name != "vitamin_a":
        frame = real_data(f"{name.removesuffix('_covariates')}.csv")
        columns = {"y": "outcome", "treatment": "instrument", "intermediate": "treatment"}
        data = {role: frame[values[key]] for role, key in columns.items()}
        data["X"] = frame[values["covariates"]] if values["covariates"] else None
    errors = {"2sls": ("se_HC1", "se_HC1")}
    if data["X"] is None:
        errors |= dict.fromkeys(("doubly_robust", "wald", "kappa"), ("se_delta_neyman", "se_HC2"))
    for method, (ratio_error, error) in errors.items():
        model = fit(method, data)
        expected = [values["tsls"]["estimate"], values["tsls"][ratio_error]]
        assert_allclose(model.summary().iloc[0, :2], expected, rtol=1e-7)
        expected = [
            [values[k]["estimate"], values[k][error]] for k in ("itt_outcome", "first_stage")
        ]
        assert_allclose(model.intention_to_treat().iloc[:, :2], expected, rtol=1e-7)
        # R's set assumes equal variances.
        (limits,) = values["anderson_rubin_ivmodel"]["set_95"]
        assert_allclose(model.conf_int().iloc[0], limits, atol=0.03 * np.ptp(limits))


@pytest.mark.filterwarnings("ignore::skps.SkpsWarning")
def test_confidence_set_inverts_the_robust_regression_test():
    shapes = set()
    for seed in range(14):
        data = make_noncompliance(400, complier_share=0.05, random_state=seed)
        data.y += 0.2 * data.treatment
        model = fit("2sls", data)
        pieces = model.confidence_set().to_numpy()
        shapes.add((len(pieces), np.isinf(pieces).sum()))
        design = sm.add_constant(data.X.assign(z=data.treatment))
        for limit in pieces[np.isfinite(pieces)]:
            test = sm.OLS(data.y - limit * data.intermediate, design).fit(cov_type="HC1")
            assert test.pvalues["z"] == pytest.approx(0.05, abs=0.002)
        has_zero = ((pieces[:, 0] <= 0) & (pieces[:, 1] >= 0)).any()
        assert has_zero == (model.summary()["p_value"].item() >= 0.05)
        assert_allclose(model.conf_int().iloc[0], [pieces.min(), pieces.max()])
    assert shapes == {(1, 0), (2, 2), (1, 2)}


def test_kappa_is_abadies_weighting_and_its_error_is_the_jackknifes():
    data = make_noncompliance(300, complier_share=0.6, randomized=False, random_state=1)
    design = sm.add_constant(data.X.to_numpy())
    variables = data.treatment, data.intermediate, data.y

    def estimate(rows):
        z, s, y = (values.to_numpy()[rows] for values in variables)
        chance = sm.Logit(z, design[rows]).fit(disp=0).predict()
        contrast = z / chance / np.sum(z / chance)
        contrast -= (1 - z) / (1 - chance) / np.sum((1 - z) / (1 - chance))
        treated, untreated = s * contrast, (s - 1) * contrast
        return treated @ y / treated.sum() - untreated @ y / untreated.sum()

    jackknife = np.std([estimate(np.arange(300) != row) for row in range(300)]) * 299**0.5
    table = fit("kappa", data).summary()
    assert table["estimate"].item() == pytest.approx(estimate(slice(None)))
    assert table["std_error"].item() == pytest.approx(jackknife, rel=0.06)


@pytest.mark.parametrize("one_sided", [False, True])
@every_method
def test_recovers_the_effect_and_the_shares(method, one_sided):
    data = make_noncompliance(30_000, one_sided=one_sided, randomized=False, random_state=2)
    known = {"propensity": data.propensity} if method in ("wald", "2sls") else {}
    model = fit(method, data, **known)
    assert_allclose(model.effect(), data.truth, atol=0.15)
    pd.testing.assert_series_equal(
        model.strata_["estimate"], data.shares, check_names=False, atol=0.02
    )
    assert model.strata_["estimate"].sum() == pytest.approx(1)


@every_method
def test_recoding_and_rescaling(method):
    roles = {"cluster": np.arange(600) // 3, "sample_weight": 1 + np.arange(600) % 4}
    model = fit(method, **roles)
    recoded = fit(
        method,
        settings=LINEAR | {"monotonicity": "decreasing"},
        y=1e-9 * (DATA.y + 7),
        treatment=1 - DATA.treatment,
        **roles,
    )
    assert_allclose(recoded.conf_int() * 1e9, model.conf_int(), rtol=1e-6)
    assert_allclose(recoded.strata_, model.strata_, atol=1e-8)
    assert_allclose(recoded.inequalities_, model.inequalities_, atol=1e-8)


@every_method
def test_weights_act_as_repeats_and_clusters_undo_copies(method):
    settings, counts = LINEAR | {"cv": None}, 1 + np.arange(600) % 3
    rows = np.repeat(np.arange(600), counts)
    copied = {k: np.asarray(DATA[k])[rows] for k in ("X", "y", "treatment", "intermediate")}
    weighted = fit(method, settings=settings, sample_weight=counts / 7).summary()
    repeated = fit(method, copied, settings, cluster=rows).summary()
    assert_allclose(weighted["estimate"], repeated["estimate"])
    assert_allclose(weighted["std_error"], repeated["std_error"], rtol=0.005)


def test_vitamin_a_by_hand():
    model = fit("doubly_robust", load_vitamin_a())
    received = 9663 / 9675
    naive = [received - (11514 + 2385) / (11588 + 2419), received - 11514 / 11588]
    assert_allclose(model.naive_contrasts()["estimate"], naive)
    assert model.naive_contrasts().index.str.endswith("(biased)").all()
    cells = [74 / 11588 - 34 / 12094, 11514 / 11588 - 2385 / 12094, 12 / 12094, 9663 / 12094]
    assert_allclose(model.inequalities_["estimate"], cells)


def test_an_outcome_far_from_zero_keeps_all_its_inequalities():
    table = fit("2sls", y=DATA.y + 1e6).inequalities_
    assert table.index.is_unique
    assert_allclose(table, fit("2sls").inequalities_)


def test_repeats_and_workers_do_not_change_a_seeded_fit():
    one, two = (fit("doubly_robust", settings={"n_repeats": 2, "n_jobs": k}) for k in (1, 2))
    pd.testing.assert_frame_equal(one.summary(), two.summary())


def test_warnings_give_counts():
    with pytest.warns(skps.AssumptionWarning, match=r"\d+ of 10 testable inequalities fail"):
        fit("wald", y=DATA.y + 5 * DATA.treatment)
    with pytest.warns(
        skps.WeakIdentificationWarning, match=r"complier share .* in \d+ of \d+ rows"
    ):
        fit("2sls", make_noncompliance(500, complier_share=0.02, random_state=0))
    with pytest.warns(skps.SkpsWarning) as caught:
        fit("kappa", settings={"monotonicity": "decreasing"})
    assert "contradict monotonicity='decreasing': intermediate is 1 in" in str(caught[0].message)


def test_errors_name_the_cause():
    with pytest.raises(skps.InputError, match="method='liml' is not an option"):
        fit("liml")
    with pytest.raises(skps.InputError, match="SurvivorBounds"):
        fit("wald", y=DATA.y.where(DATA.intermediate == 1))
