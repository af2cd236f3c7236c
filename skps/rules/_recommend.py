"""Asking each rule whom it treats."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from skps.inputs import (
    Array,
    InputError,
    as_frame,
    as_numbers,
    as_series,
    check_complete,
    common_index,
    has_index,
    listing,
)


def recommendations(rules: Mapping[Any, Any], X: Any) -> pd.DataFrame:
    """Tell whom each rule treats, so that pairs can be matched exactly on it.

    Parameters
    ----------
    rules : mapping
        As for :class:`RuleRanking`.
    X : table of shape (n, p)
        Handed to each rule as it came.

    Returns
    -------
    DataFrame
        A boolean column for each rule, on the index of ``X``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skps.rules import recommendations
    >>> rules = {"nobody": False, "children": lambda X: X["age"] < 18}
    >>> recommendations(rules, pd.DataFrame({"age": [7, 40]}))
       nobody  children
    0   False      True
    1   False     False
    """
    rows = as_frame(X).iloc[:, :0]
    table = pd.DataFrame(apply_rules(rules, X, rows).T, rows.index, rule_names(rules))
    return table if has_index(rows) else table.rename_axis(None)


def rule_names(rules: Mapping[Any, Any]) -> pd.Index:
    """Return the names as an index, in which a tuple stays one label."""
    return pd.Index(list(rules), tupleize_cols=False)


def apply_rules(
    rules: Mapping[Any, Any], X: Any, rows: pd.DataFrame, *, one_is_control: bool = False
) -> Array:
    """Return a boolean matrix of rules by rows; ``rows`` has the index that answers must share."""
    if not isinstance(rules, Mapping) or len(rules) < 2:
        given = f"has {len(rules)}" if isinstance(rules, Mapping) else "is not a dict"
        raise InputError(
            f"rules {given}. Give a dict of at least 2 named rules, the control rule first, as in "
            "{'nobody': False, 'children': lambda X: X['age'] < 18}."
        )
    treats = np.empty((len(rules), len(rows)), dtype=bool)
    for k, (name, rule) in enumerate(rules.items()):
        what = f"rules[{name!r}]"
        answer = _ask(what, rule, X)
        if isinstance(answer, bool | int | np.bool_ | np.integer):
            answer = np.full(len(rows), answer)
        answer = as_series(what, answer)
        common_index({"X": rows, what: answer})
        check_complete(what, answer, "Make the rule answer True or False for every row.")
        if count := int((~answer.astype(object).isin([0, 1])).sum()):
            raise InputError(
                f"{what} is neither True nor False in {count:,} rows "
                f"({listing(answer.unique(), 4)}). Return True where the rule treats."
            )
        if one_is_control and not pd.api.types.is_bool_dtype(answer):
            raise InputError(
                f"{what} answers in numbers, but 1 is the label of the control arm. Return True "
                "where the rule gives the other arm."
            )
        treats[k] = answer.to_numpy(dtype=bool)
    return treats


def _ask(what: str, rule: Any, X: Any) -> Any:
    if isinstance(rule, bool | np.bool_):
        return rule
    if not (hasattr(rule, "predict") or callable(rule)):
        raise InputError(
            f"{what} is a {type(rule).__name__}. Give a function of X, a fitted estimator with "
            "predict in a sklearn.frozen.FrozenEstimator, or True or False for all rows."
        )
    if X is None:
        raise InputError(f"{what} needs covariates, but X is None. Give the columns that it reads.")
    if not hasattr(rule, "predict"):
        return rule(X)
    try:
        predicted = rule.predict(X)
    except NotFittedError as error:
        raise InputError(
            f"{what} is not fitted. Fit it on other rows, and wrap it in "
            "sklearn.frozen.FrozenEstimator so that it stays fitted when cloned."
        ) from error
    if hasattr(rule, "__sklearn_tags__") and is_classifier(rule):
        return predicted
    effects = as_series(what, predicted)
    check_complete(what, effects, "Make the estimator predict an effect for every row.")
    return as_numbers(what, effects) > 0
