"""Error rates and power of the sensitivity test and of the ranking of rules."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

import skps
from skps.datasets import make_matched_pairs
from skps.rules import sensitivity_test

from .report import coverage, options, repeat

ALPHA = 0.05
FADING = (1.5, 0.6, 0.25, 0.05, 0)
# Mean zero, with the long tail on the left, where it makes a one-sided test reject too often.
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "1 - exponential": lambda rng, n: 1 - rng.exponential(size=n),
    "1.65 - lognormal": lambda rng, n: np.exp(0.5) - rng.lognormal(size=n),
    "2 - gamma(2)": lambda rng, n: 2 - rng.gamma(2, size=n),
    "rare harm": lambda rng, n: rng.normal(0.5, 1, n) - 10 * (rng.random(n) < 0.05),
}


def percent(rows, by):
    """Give each rate in percent, with its Monte Carlo error."""
    groups = rows.drop(columns="seed").groupby(by, sort=False)
    return _with_error(100 * groups.mean(), 100 * groups.sem(), "{:.1f}")


def _with_error(mean, error, form):
    return mean.map(form.format) + " ± " + error.map(form.format)


def biased_signs(rng, n, gamma):
    return np.where(rng.random(n) < gamma / (1 + gamma), 1, -1)


def worst_differences(rng, effects, gamma):
    """Add noise that outweighs each effect and leans its way, which attains the test's bound."""
    noise = np.abs(effects) + 0.2 * np.abs(rng.normal(size=len(effects)))
    return effects + noise * biased_signs(rng, len(effects), gamma)


def size_run(seed):
    rng, rows = np.random.default_rng([1, seed]), []
    for n in (30, 300, 1560, 100):
        designs = {(name, 1): shape(rng, n) for name, shape in SHAPES.items()}
        designs["constant effect", 3] = rng.lognormal(size=n) * biased_signs(rng, n, 3)
        designs["skewed effects", 2] = worst_differences(rng, 1 - rng.exponential(size=n), 2)
        designs["power, normal", 1] = rng.normal(2.5 / np.sqrt(n), size=n)
        designs["power, t(3)", 1] = rng.standard_t(3, n) + 4 / np.sqrt(n)
        for (name, gamma), differences in designs.items():
            test = partial(sensitivity_test, differences, gamma=gamma, random_state=seed)
            plain = test(correct_skew=False, n_draws=999)
            # The correction never lowers a p-value, so only rejections need the second test.
            corrected = plain.p_value < ALPHA and test(n_draws=999).p_value < ALPHA
            rejects = {
                "normal tail": ndtr(-plain.statistic) < ALPHA,
                "Fogarty": plain.p_value < ALPHA,
                "default": corrected,
            }
            rows.append({"differences": name, "gamma": gamma, "pairs": n, **rejects})
    return rows


def size(runs, jobs):
    return percent(repeat(size_run, runs, jobs), ["differences", "gamma", "pairs"]).sort_index()


def saddlepoint_run(seed):
    """Compare with 200,000 draws, at sizes near the least at which the default uses it."""
    rng = np.random.default_rng([2, seed])
    name = ("normal", "lognormal", "t(3)", "counts")[seed % 4]
    gamma, n = rng.choice([1, 2, 6]), 60
    while True:
        n = int(1.3 * n)
        sizes = {
            "normal": np.abs(rng.normal(size=n)),
            "lognormal": rng.lognormal(0, 0.7, n),
            "t(3)": np.abs(rng.standard_t(3, n)),
            "counts": np.abs(rng.poisson(4, n) - rng.poisson(4, n)),
        }[name]
        differences = sizes * biased_signs(rng, n, gamma * np.exp(5 / np.sqrt(n)))
        test = partial(sensitivity_test, differences, gamma=gamma, correct_skew=False)
        auto = test(random_state=seed, n_draws=99)
        if auto.method == "saddlepoint" and 0.002 < auto.p_value < 0.1:
            drawn = test(method="resample", n_draws=200_000, random_state=seed).p_value
            normal = ndtr(-auto.statistic)
            return [{"sizes": name, "saddlepoint": auto.p_value / drawn, "normal": normal / drawn}]
        n = n if n < 1000 else 60


def saddlepoint(runs, jobs):
    ratios = repeat(saddlepoint_run, runs // 20, jobs).drop(columns="seed")
    return ratios.groupby("sizes").agg(["min", "median", "max"]).round(3)


def simulated(n_pairs, gamma, effects, heterogeneity, seed):
    """Return the data, and each rule's value given the ages in the sample."""
    data = make_matched_pairs(
        2 * n_pairs, effects=effects, heterogeneity=heterogeneity, gamma=gamma, random_state=seed
    )
    fifth = 5 - sum(rule(data.X).to_numpy() for rule in data.rules.values())
    return data, np.asarray(effects, dtype=float)[fifth]


def skewed(n_pairs, gamma, youngest, seed):
    """Give everyone a skewed effect, of mean zero except in the youngest fifth."""
    data, effect = simulated(n_pairs, gamma, (youngest, 0, 0, 0, 0), 0, seed)
    rng = np.random.default_rng([3, seed])
    differences = worst_differences(rng, effect[::2] + 1 - rng.exponential(size=n_pairs), gamma)
    data.y = data.treatment * differences.repeat(2)
    return data, effect


def crossing(n_pairs, gamma, seed):
    """Use rules that are not nested, so that even a constant effect gives gains of both signs."""
    data, effect = simulated(n_pairs, gamma, (0.5,) * 5, 0, seed)
    first = np.arange(2 * n_pairs) < n_pairs
    data.rules = {"first half": lambda X: first, "second half": lambda X: ~first}
    rng = np.random.default_rng([4, seed])
    lean = np.where(first[::2], -1, 1) * biased_signs(rng, n_pairs, gamma)
    data.y = data.treatment * (0.5 + np.abs(rng.normal(size=n_pairs)) * lean).repeat(2)
    return data, effect


def rank(data, seed, **settings):
    ranking = skps.RuleRanking(data.rules, random_state=seed, **settings)
    return ranking.fit(data.X, data.y, treatment=data.treatment, pair=data.pair)


# Keyed by the effects, the number of pairs, Γ and the margin.
DESIGNS = {
    ("no effect", 30, 1, 0): partial(simulated, effects=(0,) * 5, heterogeneity=0),
    ("no effect", 30, 2, 0): partial(simulated, effects=(0,) * 5, heterogeneity=0),
    ("constant effect 1", 30, 2, 1): partial(simulated, effects=(1,) * 5, heterogeneity=0),
    ("constant, crossing rules", 30, 2, 0): crossing,
    ("varying, mean 0", 1560, 2, 0): partial(simulated, effects=(0,) * 5, heterogeneity=0.5),
    ("skewed, mean 0", 1560, 2, 0): partial(skewed, youngest=0),
    ("skewed, youngest gain", 1560, 2, 0): partial(skewed, youngest=2),
}


def guarantee_run(seed):
    rows = []
    for (name, n_pairs, gamma, margin), make in DESIGNS.items():
        data, effect = make(n_pairs, gamma, seed=seed)
        value = {k: np.mean(np.asarray(rule(data.X)) * effect) for k, rule in data.rules.items()}
        control, best = next(iter(value.values())), max(value.values())
        unbeaten = {k for k in value if best - value[k] <= margin}
        for method in ("planning", "holm"):
            fit = rank(data, seed, gamma=gamma, margin=margin, method=method)
            claims = zip(fit.order_["better"], fit.order_["worse"], strict=True)
            errors = {
                "order": any(value[a] - value[b] <= margin for a, b in claims),
                "maximal": not unbeaten <= set(fit.maximal_),
                "positive": any(value[k] - control <= margin for k in fit.positive_),
            }
            design = {"effects": name, "pairs": n_pairs, "gamma": gamma, "margin": margin}
            rows.append({**design, "method": method, **errors})
    return rows


def guarantees(runs, jobs):
    by = ["effects", "pairs", "gamma", "margin", "method"]
    return percent(repeat(guarantee_run, runs, jobs), by)


def power_run(seed):
    rows = []
    for name, effects in {"fading": FADING, "even": (0.4,) * 5}.items():
        for n_pairs in (100, 400, 1560):
            data, _ = simulated(n_pairs, 1, effects, 0.5, seed)
            for method in ("planning", "holm", "bonferroni"):
                for row in rank(data, seed, method=method).sensitivity([1, 2]).itertuples():
                    design = {"effects": name, "pairs": n_pairs, "gamma": row.gamma}
                    found = {"ordered": row.n_ordered, "positive": len(row.positive)}
                    rows.append({**design, "method": method, **found})
    return rows


def power(runs, jobs):
    rows = repeat(power_run, runs // 10, jobs).drop(columns="seed")
    groups = rows.groupby(["effects", "pairs", "gamma", "method"], sort=False)
    return _with_error(groups.mean(), groups.sem(), "{:.2f}").unstack()


def interval_run(seed):
    rows = []
    for n_pairs in (100, 1560):
        data = make_matched_pairs(2 * n_pairs, random_state=seed)
        data.rules = {name: data.rules[name] for name in ("r0", "r1", "r5")}
        fit = rank(data, seed)
        table = fit.conf_int().assign(estimate=fit.effect(), truth=data.truth, pairs=n_pairs)
        rows += table.rename_axis("of").reset_index().to_dict("records")
    rng = np.random.default_rng([5, seed])
    events = (rng.random((2, 300)) < [[0.06], [0.02]]).astype(int)
    lower, upper = sensitivity_test(events[0] - events[1], random_state=seed).conf_int()
    rows.append({"of": "rare events", "pairs": 300, "lower": lower, "upper": upper, "truth": 0.04})
    differences = worst_differences(rng, 1 - rng.exponential(size=1560), 2)
    lower, upper = sensitivity_test(differences, gamma=2, random_state=seed).conf_int()
    return [*rows, {"of": "Γ = 2", "pairs": 1560, "lower": lower, "upper": upper, "truth": 0}]


def intervals(runs, jobs):
    return coverage(repeat(interval_run, runs // 2, jobs), ["pairs", "of"])


if __name__ == "__main__":
    arguments = options(__doc__, runs=2000)
    for design in (size, saddlepoint, guarantees, power, intervals):
        if design.__name__ in (arguments.only or [design.__name__]):
            table = pd.DataFrame(design(arguments.runs, arguments.jobs))
            print(f"\n{design.__name__}\n{table.to_string()}", flush=True)
