"""Effects within latent strata."""

__all__: list[str] = []
