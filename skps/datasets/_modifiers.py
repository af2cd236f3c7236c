"""Bundled data, and simulators with known truth."""

__all__: list[str] = []
