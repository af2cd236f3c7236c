"""What a timed comparison consists of."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """One job, at a small, a usual and a large number of rows.

    ``prepare(n)`` makes the data and is not timed. ``ours`` and each of the ``peers`` take what it
    returns. Peers import their packages inside the function, and are skipped above ``peer_limit``.
    """

    name: str
    sizes: tuple[int, int, int]
    prepare: Callable
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    peer_limit: int = 20_000
