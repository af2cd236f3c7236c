"""Inference after the lasso has chosen the model."""

__all__: list[str] = []
