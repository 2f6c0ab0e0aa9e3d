import os

import pytest

from nola_core import config, discovery

# Nothing of the developer's own may reach a test: no key, no endpoint and no switch.
_FOREIGN = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "TYPESAFE_", "AI_GATEWAY_", "NEEDLE3_", "NOLA_")


@pytest.fixture(autouse=True)
def clean_slate(tmp_path_factory):
    """Each test starts with no config file, no `configure`, and its own copy of the environment."""
    saved = dict(os.environ)
    for name in saved:
        if name.startswith(_FOREIGN) and not name.startswith("NOLA_TEST_"):
            del os.environ[name]
    discovery.search_from(tmp_path_factory.getbasetemp())
    config.reset()
    yield
    os.environ.clear()
    os.environ.update(saved)
