import os

import pytest


def needs(present, reason):
    """Skip a test whose outside tool is missing. CI installs them all, so there it fails instead."""
    if not present:
        (pytest.fail if os.environ.get("NOLA_TEST_ALL") == "1" else pytest.skip)(reason)
