"""The pytest plugin: `test_*.pyn`, the `nola_ledger` fixture, and each test's config.

Every pytest run in the environment loads this file, so the rest of Nola is imported only once a project uses it.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from nola_cli.pytest_plugin.ledgers import Ledger

_FOLDER = pytest.StashKey[Path]()
_CONFIG = pytest.StashKey[Path | None]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "nola_ledger(volatile): patterns that the nola_ledger fixture masks on replay")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    if file_path.suffix != ".pyn":
        return None
    from nola_cli.pytest_plugin.collecting import collect

    return collect(file_path, parent)


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, pytest.Module):  # It may ask as it is imported.
        _find_config_from(collector)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    _find_config_from(item)


def _find_config_from(node: pytest.Item | pytest.Collector) -> None:
    """Have asks use the config nearest to the test's folder, or else to the working directory."""
    stash, folder = node.config.stash, node.path.parent
    if stash.get(_FOLDER, None) == folder:
        return
    stash[_FOLDER] = folder
    in_use = _CONFIG in stash or "nola_core.config.discovery" in sys.modules
    if not in_use and not any((above / "nola.config.py").exists() for above in node.path.parents):
        return
    from nola_core.config import discovery, settings

    discovery.search_from(folder, node.config.invocation_params.dir)
    found = discovery.find_config()
    if stash.get(_CONFIG, None) != found:
        settings.forget_file()
    stash[_CONFIG] = found


@pytest.fixture
def nola_ledger(request: pytest.FixtureRequest) -> Iterator[Ledger]:
    """Answer this test's asks from a ledger of its own. With NOLA_RECORD=1, record it from the config's live model."""
    from nola_cli.pytest_plugin.ledgers import ledger_for

    with ledger_for(request.node) as ledger:
        yield ledger
