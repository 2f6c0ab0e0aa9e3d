"""The pytest plugin: `test_*.pyn`, the `nola_ledger` fixture, and each test's config.

Every pytest run in the environment loads this file, so the rest of Nola is imported only once a project uses it.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from nola_cli.pytest_plugin.ledgers import Ledger, LedgerTest

_FOLDER = pytest.StashKey[Path]()
_CONFIG = pytest.StashKey[Path | None]()
_RUNNING = pytest.StashKey["LedgerTest"]()
"""The test that is running, from before its first fixture until after its last, if it has a ledger."""


class _PynRewriter:
    """Goes ahead of pytest's import hook, which would read a `.pyn` in `pytest_plugins` as Python."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        hook: Any = self._config.pluginmanager.rewrite_hook
        spec: ModuleSpec | None = hook.find_spec(name, path, target)
        if spec and spec.origin and spec.origin.endswith(".pyn"):
            from nola_cli.pytest_plugin.collecting import RewritingLoader

            spec.loader = RewritingLoader(name, spec.origin, self._config)
        return spec


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    hook: Any = early_config.pluginmanager.rewrite_hook
    if hook in sys.meta_path:
        finder = _PynRewriter(early_config)
        sys.meta_path.insert(sys.meta_path.index(hook), finder)
        early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "nola_ledger(volatile, tools, redact): use the nola_ledger fixture, with these options"
    )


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
    fixtures = getattr(item, "fixturenames", [])
    if "nola_ledger" in fixtures:
        _running(item)
    elif isinstance(item, pytest.Function) and item.get_closest_marker("nola_ledger"):
        item.fixturenames = [*fixtures, "nola_ledger"]
        _running(item)


def _running(item: pytest.Item) -> LedgerTest:
    if _RUNNING not in item.config.stash:
        from nola_cli.pytest_plugin.ledgers import LedgerTest

        item.config.stash[_RUNNING] = LedgerTest(item)
    return item.config.stash[_RUNNING]


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    test = request.config.stash.get(_RUNNING, None)
    if test is None or fixturedef.scope == "function":
        return (yield)
    with test.in_shared_fixture(fixturedef, request):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    finally:
        test = item.config.stash.get(_RUNNING, None)
        misses = test.take_misses() if test else []
    _fail_on(misses)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if (test := item.config.stash.get(_RUNNING, None)) is None:
        return (yield)
    test.take_misses()  # Any that are left come from a setup that failed, and has been reported.
    try:
        yield
    finally:
        del item.config.stash[_RUNNING]
        test.close()
    _fail_on(test.take_misses())


def _fail_on(misses: Sequence[Exception]) -> None:
    if misses:
        pytest.fail(f"an ask was not in the ledger, and the error was caught:\n\n{misses[0]}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if (test := item.config.stash.get(_RUNNING, None)) and test.other_models:
        vars(report)["nola_other_models"] = sorted(test.other_models)  # Under xdist, only reports reach the summary.
    return report


def pytest_terminal_summary(terminalreporter: Any) -> None:
    tests: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for reports in terminalreporter.stats.values():
        for report in reports:
            for pair in getattr(report, "nola_other_models", ()):
                tests[tuple(pair)].add(report.nodeid)
    if not tests:
        return
    from nola_cli.output import count
    from nola_core.diagnostic import printable

    terminalreporter.section("ledgers of another model", yellow=True)
    for (recorded, configured), names in sorted(tests.items()):
        line = f"{count(len(names), 'test')} replayed {recorded}, but the config has {configured}, as in {min(names)}"
        terminalreporter.line(printable(line))
    terminalreporter.line("To test the config's model, record again with NOLA_RECORD=1.")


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
    with _running(request.node).ledger() as ledger:
        yield ledger
