import sys
from pathlib import Path

import pytest

from tests.support.cli import nola, nola_process, process

TEMPLATES = Path(__file__).parents[2] / "templates"
PRINTS = {
    "tool-use": "35 days",
    "function-calling": "42.50",
    "feature-extraction": "280.50",
    "python-interop": "billing",
    "evaluation": "billing",
}
LIST_MODULES = """
import sys
from nola_cli.main import dispatch
code = dispatch(["run"])
print(code, *sys.modules, file=sys.stderr)
"""


def create(folder, starter, *more):
    assert nola("create", folder, "--template", starter, *more).code == 0
    return folder


@pytest.mark.parametrize("starter", PRINTS)
def test_a_starter_replays_and_loads_nothing_slow(tmp_path, starter):
    result = process(sys.executable, "-c", LIST_MODULES, cwd=create(tmp_path, starter))
    code, *loaded = result.err.split()
    assert code == "0", result.err
    assert PRINTS[starter] in result.out
    assert not {"httpx", "asyncio", "libcst", "rich"} & set(loaded)


@pytest.mark.parametrize("starter", PRINTS)
def test_its_test_replays_even_when_the_project_is_live(tmp_path, starter):
    create(tmp_path, starter, "--provider", "openai")
    env = {"NOLA_RECORD": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = process(sys.executable, "-m", "pytest", "-q", cwd=tmp_path, env=env)
    assert result.code == 0, result.out
    assert "1 passed" in result.out


@pytest.mark.parametrize("starter", PRINTS)
def test_a_starter_passes_its_own_workflow(tmp_path, starter):
    create(tmp_path, starter)
    for step in (["check"], ["fmt", "--check"]):
        result = nola(*step, cwd=tmp_path)
        assert result.code == 0, result.out + result.err


def test_a_changed_ask_says_how_to_go_live(tmp_path):
    result = nola_process("run", ".", "When may we release?", cwd=create(tmp_path, "tool-use"))
    assert result.code == 1
    assert result.err.startswith("main.pyn:")
    for said in ("NOLA3008", "When may we release?", "--model ollama:", "return ask `the answer to` question"):
        assert said in result.err
    assert "Traceback" not in result.err


def test_plain_python_runs_the_interop_starter(tmp_path):
    assert "billing" in process(sys.executable, "main.py", cwd=create(tmp_path, "python-interop")).out


def test_the_evaluation_starter_is_scored_with_no_key_by_the_command_that_create_suggests(tmp_path):
    said = nola("create", tmp_path, "--template", "evaluation").out
    [command] = [line.split()[1:] for line in said.splitlines() if "nola eval" in line]
    result = nola_process(*command, cwd=tmp_path)
    assert result.code == 0 and "33.3%" in result.out, result.err


def test_the_starters_share_one_config():
    assert len({(TEMPLATES / starter / "nola.config.py").read_bytes() for starter in PRINTS}) == 1
