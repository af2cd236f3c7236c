import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from statsmodels.stats.multitest import multipletests

from skps.rules._dominance import planning_sample
from skps.rules._multiplicity import bonferroni, closure, fixed_sequence, holm

CLAIMS = list(itertools.permutations(range(4), 2))


@pytest.mark.parametrize("procedure", [holm, bonferroni])
def test_matches_statsmodels(procedure):
    for p_values in np.random.default_rng(0).random((8, len(CLAIMS))) ** 8:
        rejected = multipletests(p_values, 0.05, procedure.__name__)[0]
        found = procedure(CLAIMS, dict(zip(CLAIMS, p_values, strict=True)).get, 0.05)
        assert set(found) == set(itertools.compress(CLAIMS, rejected))


def test_a_sequence_passes_over_settled_claims_and_stops_at_a_failure():
    p_values = {(1, 0): 0.04, (2, 1): 0.04, (2, 0): 0.9, (0, 1): 1, (3, 0): 0.04}
    p_values |= {(3, 1): 0.06, (3, 2): 0.0}
    assert fixed_sequence(list(p_values), p_values.get, 0.05) == [(1, 0), (2, 1), (3, 0)]


def test_closure_is_reachability():
    rng = np.random.default_rng(0)
    edges = np.triu(rng.random((12, 12)) < 0.2, 1)
    reachable = np.isfinite(shortest_path(edges)) & ~np.eye(12, dtype=bool)
    claims = map(tuple, rng.permutation(np.argwhere(edges)))
    np.testing.assert_array_equal(closure(claims, 12), reachable)


def test_the_planning_sample_takes_its_share_of_every_pattern():
    group = np.random.default_rng(0).integers(4, size=400)
    planning = planning_sample(group < np.arange(5)[:, None], 0.25, seed=0)
    assert np.abs(np.bincount(group, planning) - np.bincount(group) / 4).max() < 1
