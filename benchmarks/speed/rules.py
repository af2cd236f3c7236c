"""The sensitivity test and the ranking of rules. No package does either, so peers are plain."""

from functools import partial
from itertools import permutations

import numpy as np

import skps
from skps.datasets import make_matched_pairs
from skps.rules import recommendations, sensitivity_test

from .case import Case

GAMMAS = (1, 1.5, 2, 3, 4)


def plain_test(differences, gamma=2, n_draws=10_000):
    """Draw signs and studentize, one draw at a time."""
    rng, kappa = np.random.default_rng(0), (gamma - 1) / (gamma + 1)
    sizes = np.abs(differences)
    scores = differences - kappa * sizes
    observed, count = scores.mean() / scores.std(), 1
    for _ in range(n_draws):
        scores = (
            np.where(rng.random(len(sizes)) < gamma / (1 + gamma), 1 - kappa, -1 - kappa) * sizes
        )
        count += scores.mean() / scores.std() >= observed
    return count / (1 + n_draws)


def plain_inversions(differences):
    """Bisect for both limits and for the sensitivity value, with 10 steps of 1,000 draws each."""
    searches = (
        (lambda null: plain_test(differences - null, 2, 1000) < 0.025, -2, 2),
        (lambda null: plain_test(-differences - null, 2, 1000) < 0.025, -2, 2),
        (lambda gamma: plain_test(differences, gamma, 1000) < 0.05, 1, 10),
    )
    roots = []
    for rejects, low, high in searches:
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (middle, high) if rejects(middle) else (low, middle)
        roots.append(low)
    return roots


def plain_ranking(data):
    """Apply Bonferroni's correction at each Γ, with 1,000 draws for each promising comparison."""
    differences = (data.y * (2 * data.treatment - 1)).groupby(data.pair).sum().to_numpy()
    treats = [rule(data.X).to_numpy(dtype=int)[::2] for rule in data.rules.values()]
    gains = [((a - b) * differences)[a != b] for a, b in permutations(treats, 2)]
    return [
        [part.mean() > 0 and plain_test(part, gamma, 1000) < 0.05 / len(gains) for part in gains]
        for gamma in GAMMAS
    ]


def make_differences(n):
    return np.random.default_rng(0).normal(0.35, 1, n)


def make_pairs(n):
    return make_matched_pairs(n, random_state=0)


def make_fifty_rules(n):
    data = make_pairs(n)
    data.rules = {age: lambda X, age=age: X["age"] < age for age in range(50)}
    return data


def rank(data, **settings):
    ranking = skps.RuleRanking(data.rules, random_state=0, **settings)
    return ranking.fit(data.X, data.y, treatment=data.treatment, pair=data.pair)


def inversions(differences):
    result = sensitivity_test(differences, gamma=2, random_state=0)
    return result.conf_int(), result.sensitivity_value()


PAIRS, ROWS = (60, 441, 100_000), (800, 3120, 200_000)
test = partial(sensitivity_test, gamma=2, random_state=0)

CASES = [
    Case("sensitivity_test", PAIRS, make_differences, test, {"NumPy loop": plain_test}),
    Case(
        "sensitivity_test, 10,000 draws",
        PAIRS,
        make_differences,
        partial(test, method="resample"),
        {"NumPy loop": plain_test},
    ),
    Case(
        "sensitivity_test, interval and sensitivity value",
        PAIRS,
        make_differences,
        inversions,
        {"NumPy loop, 1,000 draws": plain_inversions},
    ),
    Case(
        "RuleRanking, 6 rules at 5 values of Γ",
        ROWS,
        make_pairs,
        lambda data: rank(data).sensitivity(GAMMAS),
        {"NumPy loop, 1,000 draws": plain_ranking},
    ),
    Case("RuleRanking.summary", ROWS, make_pairs, lambda data: rank(data).summary()),
    Case("RuleRanking, 50 rules", ROWS, make_fifty_rules, partial(rank, gamma=2)),
    Case("recommendations", ROWS, make_fifty_rules, lambda d: recommendations(d.rules, d.X)),
]
