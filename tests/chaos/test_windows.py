"""Ways in which Windows differs, acted out on any system."""

import json
import os
import time

import pytest

from nola_cli.running import override
from nola_core import NolaError, ask, gather, runs, using
from nola_core.concurrency import threads
from nola_providers import openai
from tests.support.cli import chat, config, nola_process, write_files
from tests.support.server import serve


def test_runs_sort_in_order_while_the_clock_stands_still(monkeypatch):
    now = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now)
    made = [runs.new_run() for _ in range(20)]
    assert made == sorted(made)


def test_a_child_needs_no_empty_variable(tmp_path):
    override.use_model("ollama:a", write_files(tmp_path, {"pyproject.toml": ""}))
    for name in [name for name, value in os.environ.items() if not value]:
        del os.environ[name]
    assert override.project_config() is None


def test_waits_that_are_cut_up_for_ctrl_c_last_as_long(monkeypatch):
    monkeypatch.setattr(threads, "LONGEST_WAIT", 0.01)
    with serve(lambda got: time.sleep(0.2) or chat(got)) as server, using(model=openai("m", base_url=server.url)):
        assert ask("one").run() == "live"
        assert gather([ask("two"), ask("three")]).run() == ["live", "live"]
        assert len(server.requests) == 3
        with pytest.raises(NolaError, match="NOLA3027"):
            ask("four").with_timeout(0.05).run()


def test_json_stays_json_in_a_pipe_that_is_not_utf_8(tmp_path):
    tools = 'def greet(name: str) -> str:\n    """Greet a rider."""\n    return name\n'
    model = 'mock_provider([tool_calls(("greet", {"name": "Zoë 🚲"}))])'
    write_files(tmp_path, {"tools.py": tools, "nola.config.py": config(model)})
    arguments = ["route", "greet Zoë 🚲", "--tools", "tools.py", "--json"]
    result = nola_process(*arguments, cwd=tmp_path, env={"PYTHONIOENCODING": "cp1252"})
    assert json.loads(result.out)["calls"][0]["args"] == {"name": "Zoë 🚲"}
