"""Effects when outcomes are missing."""

__all__: list[str] = []
