import warnings

import pytest

import skps


@pytest.fixture(autouse=True)
def _only_our_warnings():
    """A warning from any other library is an obscure error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", skps.SkpsWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        yield
