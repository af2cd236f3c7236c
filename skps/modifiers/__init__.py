"""For whom the effect differs."""

__all__: list[str] = []
