"""Ranking treatment rules under hidden bias."""

__all__: list[str] = []
