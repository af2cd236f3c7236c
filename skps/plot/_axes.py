"""What every plot shares: its axes, its colours, and text that stays text."""

from collections.abc import Callable, Collection
from functools import wraps
from types import UnionType
from typing import Any, ParamSpec

from skps.inputs import InputError

Arguments = ParamSpec("Arguments")

# The Okabe-Ito palette, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#777777",
)
COLORS = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY)


def plotting(function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Decorate a function that draws on the keyword ``ax`` and returns it.

    New axes are made if none are given, and a ``$`` in a label is not read as mathematics.
    """

    @wraps(function)
    def draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        try:
            import matplotlib.pyplot as plt
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("Plots need matplotlib: pip install matplotlib") from error
        if kwargs.get("ax") is None:
            axes = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
            axes.spines[["top", "right"]].set_visible(False)
            kwargs["ax"] = axes
        ax = function(*args, **kwargs)
        # Matplotlib's own numbers, as on a log axis, are the only mathematics.
        for text in (*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.figure.findobj(plt.Text)):
            if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
                text.set_parse_math(False)
        return ax

    return draw


def require(estimator: Any, need: str | type | UnionType, example: str) -> None:
    """Refuse an estimator that lacks the attribute, or is not of the class, that a plot needs."""
    if not (hasattr(estimator, need) if isinstance(need, str) else isinstance(estimator, need)):
        raise InputError(
            f"This plot needs a fitted estimator that it can draw, not this "
            f"{type(estimator).__name__}. Give a fitted {example}."
        )


def label_rows(ax: Any, keys: Collection[Any]) -> None:
    """Name the rows 0, 1, ... from the top down."""
    labels = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in keys]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
