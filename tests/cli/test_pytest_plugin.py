import os
import subprocess
import sys

import pytest

from tests.support.cli import write_files

CONFIG = """
import os
from nola_core import define_config
from nola_providers import mock_provider, record, replay

def model(name):
    live = os.environ.get("NOLA_RECORD") == "1"
    return record(mock_provider(lambda request: name), "app.replay.jsonl") if live else replay("app.replay.jsonl")

config = define_config(model={"default": model("slow"), "fast": model("quick")})
"""
ASKS = """
from concurrent.futures import ThreadPoolExecutor
import pytest

@pytest.mark.parametrize("word", ["a/b", "A/b"])
def test_names(nola_ledger, word):
    assert (ask with fast `about` word) == "quick"
    with ThreadPoolExecutor() as pool:
        assert pool.submit((..`about` word).run).result() == "slow"
    assert len(nola_ledger.receipts) == 2
"""


def run(folder, *arguments, **env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "nola_cli.pytest_plugin", *arguments]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8", errors="replace").stdout


def write(folder, files):
    write_files(folder, {"pyproject.toml": "", **files})


@pytest.mark.parametrize("arguments", [["test_a.pyn", "-W", "error"], ["--import-mode=importlib"]])
def test_pyn_tests_are_collected_with_rewritten_asserts(tmp_path, arguments):
    source = "def test_words():\n    words = `one two`.split()\n    assert len(words) == 3\n"
    write(tmp_path, {"test_a.pyn": source, "helper.pyn": "def test_no(): pass"})
    output = run(tmp_path, *arguments)
    assert "assert 2 == 3" in output and "test_a.pyn:3" in output and "1 failed in" in output, output


def test_each_test_records_and_replays_its_own_ledger(tmp_path):
    write(tmp_path, {"app/nola.config.py": CONFIG, "app/tests/test_asks.pyn": ASKS})
    output = run(tmp_path, "-p", "xdist", "-n", "1", NOLA_RECORD="1")
    assert "2 passed" in output, output
    ledgers = sorted(tmp_path.rglob("*.jsonl"))
    assert [ledger.parent for ledger in ledgers] == [tmp_path / "app/tests/test_asks.ledgers"] * 2
    ledgers[0].unlink()
    output = run(tmp_path)
    assert "1 failed, 1 passed" in output and "NOLA3007" in output and "with NOLA_RECORD=1" in output, output


def test_each_folder_has_its_config_and_other_projects_load_no_nola(tmp_path):
    config = "import nola_core, nola_providers as p\nconfig = nola_core.define_config(p.mock_provider(lambda r: {!r}))"
    test = "def test_it():\n    assert (ask `who`) == {!r}\n"
    for name in "ab":
        files = {"nola.config.py": config.format(name), f"test_{name}.pyn": test.format(name)}
        write(tmp_path / "both" / name, files)
    assert "2 passed" in run(tmp_path / "both")
    loaded = "[m for m in sys.modules if m.startswith('nola')]"
    allowed = {"nola_core", "nola_core.import_hook", "nola_cli", "nola_cli.pytest_plugin"}
    write(tmp_path / "other", {"test_it.py": f"import sys\ndef test_it(): assert set({loaded}) <= {allowed}"})
    assert "1 passed" in run(tmp_path / "other")


LIVE = """
import os
from nola_core import Reply, ToolCall

class Live:
    supports = frozenset({"tools"})

    def __init__(self, name):
        self.name = name

    def complete(self, request):
        with open("sent.txt", "a") as sent:
            print(request.prompt, file=sent)
        if request.tools and len(request.transcript) == 1:
            return Reply(tool_calls=[ToolCall("search")])
        return Reply(os.urandom(4).hex())
"""
LIVE_CONFIG = """
import os, live, nola_core
config = nola_core.define_config(live.Live(os.environ.get("MODEL", "small")))
"""
WAYS_TO_ASK = """
import os
import pytest
from live import Live
from nola_core import NolaError, ask, using
from nola_providers import mock_provider

@pytest.fixture(scope="module")
def catalogue():
    return ask("a catalogue").run()

@pytest.fixture
def title():
    yield ask("a title").run()
    ask("a goodbye").run()

def test_fixtures(catalogue, title, nola_ledger):
    assert ask("a title").run() != title

def test_own_models(catalogue, nola_ledger):
    ask("one").with_model(Live("own")).run()
    with using(force_model=Live("own")):
        ask("two").run()
    assert ask("three").with_model(mock_provider(["scripted"])).run() == "scripted"

@pytest.mark.nola_ledger(tools=["search"], redact=[r"\\w+@\\w+"])
def test_tools():
    def search() -> str:
        assert os.environ.get("NOLA_RECORD")
        return "ann@shop"
    ask("find", [search]).run()

def test_swallowed(nola_ledger):
    try:
        ask("is it safe", {"model": os.environ.get("MODEL")}).run()
    except NolaError:
        pass
"""


def test_nothing_is_sent_under_the_fixture_and_a_caught_miss_fails(tmp_path):
    write(tmp_path, {"live.py": LIVE, "nola.config.py": LIVE_CONFIG, "test_ways.py": WAYS_TO_ASK})
    assert "4 passed" in (output := run(tmp_path, NOLA_RECORD="1")), output
    assert not any("ann@shop" in ledger.read_text("utf-8") for ledger in tmp_path.rglob("*.jsonl"))
    (tmp_path / "sent.txt").unlink()
    output = run(tmp_path, "-k", "not test_fixtures")
    assert "3 passed" in output and "another model" not in output, output
    output = run(tmp_path, "-p", "xdist", "-n", "1", MODEL="large")
    assert "1 failed, 3 passed" in output and "the error was caught" in output and "NOLA3008" in output, output
    assert "2 tests replayed small, but the config has large" in output
    assert not (tmp_path / "sent.txt").exists()


def test_a_pyn_can_be_a_plugin(tmp_path):
    plugin = "import pytest\n@pytest.fixture\ndef note():\n    assert len(`bent rim`) == 2\n"
    files = {"notes.pyn": plugin, "conftest.py": "pytest_plugins = ['notes']", "test_a.py": "def test_a(note): pass"}
    write(tmp_path, files)
    assert "assert 8 == 2" in (output := run(tmp_path)), output
