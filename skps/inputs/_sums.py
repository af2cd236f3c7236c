"""Sums over rows, which add up across blocks and partitions."""

from collections.abc import Iterable
from typing import Any, TypeAlias

Sums: TypeAlias = dict[Any, Any]


def add_sums(parts: Iterable[Sums]) -> Sums:
    """Add the results of one pass over several blocks or partitions."""
    total: Sums = {}
    for part in parts:
        total = {name: total.get(name, 0) + value for name, value in part.items()} or total
    return total
