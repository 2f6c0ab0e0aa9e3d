import asyncio
import os
import signal

import pytest

from nola_core.config import discovery, settings

# Nothing of the developer's own may reach a test: no key, no endpoint and no switch.
_FOREIGN = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "TYPESAFE_", "AI_GATEWAY_", "NEEDLE3_", "NOLA_")

# A shell's background job ignores Ctrl-C, and so would every child that a test sends one to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def clean_slate(tmp_path_factory):
    """Each test starts with no config file, no `configure`, and its own copy of the environment."""
    saved = dict(os.environ)
    for name in saved:
        foreign = name.startswith(_FOREIGN) or name.upper().endswith(("_API_KEY", "_PROXY"))
        if foreign and not name.startswith("NOLA_TEST_"):
            del os.environ[name]
    os.environ.update(NOLA_EMBED="0", NOLA_NEEDLE="0")
    discovery.search_from(tmp_path_factory.getbasetemp())
    settings.reset()
    yield
    os.environ.clear()
    os.environ.update(saved)


@pytest.fixture(params=["blocking", "awaited"])
def resolve(request):
    """Runs an intent, in each of the two ways."""

    async def wait(intent):
        return await intent

    return (lambda intent: intent.run()) if request.param == "blocking" else (lambda intent: asyncio.run(wait(intent)))
