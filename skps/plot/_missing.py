"""Plots of fitted estimators."""

__all__: list[str] = []
