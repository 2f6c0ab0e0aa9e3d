import contextlib

import pytest

from nola_core import NolaError, configure
from nola_providers import mock_provider


def scripted(script, **keys):
    """Configure a mock as the model, and return it."""
    model = mock_provider(script)
    configure(model=model, **keys)
    return model


@contextlib.contextmanager
def raises(code):
    """Expect a coded error, which must have a next step."""
    with pytest.raises(NolaError) as caught:
        yield caught
    assert caught.value.code == code, str(caught.value)
    assert caught.value.hint
