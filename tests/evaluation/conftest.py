import json
import sys

import pytest

from nola_core.config import settings
from tests.support.cli import nola, write_files
from tests.support.server import serve

TARGET = """
from typing import Literal

Team = Literal["billing", "repair"]

infer def triage(message: str) -> Team:
    message = message.strip()
    return ask `the team for` message: Team

def judge(case, result):
    return ask `whether it is right:` result: bool
"""
CONFIG = """
from nola_core import define_config
from nola_providers import Price, openai

def served(name):
    return openai(name, base_url="{url}", price=Price(input=1000, output=1000), api_key_env="SHOP_KEY")

config = define_config(model={{"default": served("small"), "large": served("large")}})
"""
KEY = "planted-9f8e7d6c5b4a39281706"


class Project:
    """A folder with eight cases, and a server whose `answer(body)` gives a value, or a whole response."""

    key = KEY

    def __init__(self, folder):
        self.folder = folder
        self.answer = lambda body: "billing"

    def respond(self, request):
        value = self.answer(request.body.decode())
        if not isinstance(value, str | bool | dict):
            return value
        choice = {"finish_reason": "stop", "message": {"content": json.dumps({"value": value})}}
        choice |= value if isinstance(value, dict) else {}
        usage = {"prompt_tokens": 90, "completion_tokens": 10}
        return {"model": request.json["model"], "choices": [choice], "usage": usage}

    def edit(self, name, old, new):
        path = self.folder / name
        path.write_text(path.read_text("utf-8").replace(old, new), encoding="utf-8")

    def run(self, *options, target="triage.pyn:triage"):
        settings.reset()
        sys.modules.pop("triage", None)
        return nola("eval", target, "cases.csv", *options, cwd=self.folder, env={"COLUMNS": "80"})

    def data(self, *options):
        result = self.run("--expect", "team", "--format", "json", *options)
        assert result.code == 0, result.err
        return json.loads(result.out)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("SHOP_KEY", KEY)
    made = Project(tmp_path)
    rows = [f"bill {n},billing" for n in range(2)] + [f"chain {n},repair" for n in range(6)]
    with serve(made.respond) as server:
        made.requests = server.requests
        files = {"triage.pyn": TARGET, "nola.config.py": CONFIG.format(url=server.url), "pyproject.toml": ""}
        write_files(tmp_path, {**files, "cases.csv": "\n".join(["message,team", *rows, ""])})
        yield made
    settings.interceptors.clear()
    sys.modules.pop("triage", None)
