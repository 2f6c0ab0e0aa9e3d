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
