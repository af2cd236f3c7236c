from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from skps.selective._path import Event, solve_lasso


def problem(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    X /= np.linalg.norm(X, axis=0)
    return rng, X, X[:, :3] @ [6, -5, 3] + rng.normal(size=n_rows)


@pytest.mark.parametrize(("shape", "lam"), [((40, 10), 0.5), ((15, 40), 0.5), ((15, 40), 0.02)])
def test_the_lasso_matches_coordinate_descent(shape, lam):
    _, X, y = problem(0, *shape)
    expected = Lasso(lam / len(y), fit_intercept=False, tol=1e-14, max_iter=10**6).fit(X, y).coef_
    coef = solve_lasso(X.T @ X, X.T @ y, np.full(shape[1], lam))
    np.testing.assert_allclose(coef, expected, atol=1e-7)


def enumerate_signs(gram, score, penalty, active, direction):
    """Intersect the line with the polyhedron of every vector of signs."""
    inverse = np.linalg.inv(gram[np.ix_(active, active)])
    pieces = {}
    for signs in product([-1, 1], repeat=active.sum()):

        def slack(point, signs=signs):
            coef = inverse @ (point[active] - penalty[active] * signs)
            gradient = point[~active] - gram[np.ix_(~active, active)] @ coef
            return np.r_[signs * coef, penalty[~active] - gradient, penalty[~active] + gradient]

        slope = slack(score + direction) - slack(score)
        roots = -slack(score) / slope
        lower, upper = roots[slope > 0].max(initial=-np.inf), roots[slope < 0].min(initial=np.inf)
        if lower < upper:
            pieces[signs] = (lower, upper)
    return pieces


def test_the_union_matches_enumeration_of_the_signs():
    most = 0
    for seed in range(25):
        rng, X, y = problem(seed, *[(30, 7), (6, 9)][seed % 2])
        gram, score, penalty = X.T @ X, X.T @ y, rng.uniform(0.5, 1, X.shape[1])
        event = Event(gram, score, penalty)
        # Lines that mostly move the selected columns meet the most polyhedra.
        directions = rng.normal(size=(5, event.active.sum())) @ gram[event.active]
        directions += 0.02 * rng.normal(size=(5, len(X))) @ X
        union = np.stack(event.along(directions, any_signs=True), axis=2)
        own = np.hstack(event.along(directions, any_signs=False))
        for direction, pieces, piece in zip(directions, union, own, strict=True):
            expected = enumerate_signs(gram, score, penalty, event.active, direction)
            found = sorted((a, b) for a, b in pieces if a < b)
            np.testing.assert_allclose(found, sorted(expected.values()), rtol=1e-7)
            np.testing.assert_allclose(piece, expected[tuple(np.sign(event.coef))], rtol=1e-7)
            most = max(most, len(found))
    assert most >= 4
