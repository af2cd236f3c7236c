"""Average causal effects."""

__all__: list[str] = []
