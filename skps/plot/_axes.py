"""What every plot shares: its axes, its colours, and text that stays text."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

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
