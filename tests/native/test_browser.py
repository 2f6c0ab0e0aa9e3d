"""Nola under Pyodide, in Node. The cases are in in_browser.pyn, and share one start of the interpreter."""

import json
import re
import shutil
import time
from pathlib import Path

from tests.support.cli import chat, nola_process, process, write_files
from tests.support.needs import needs
from tests.support.server import serve, sse

HERE = Path(__file__).parent
CASES = (HERE / "in_browser.pyn").read_text("utf-8")
DOCS = (HERE.parents[1] / "docs" / "python-tools.md").read_text("utf-8")
RECORDER = """
from __future__ import annotations
from dataclasses import dataclass
from pydantic import BaseModel
from nola_core import configure
from nola_providers import mock_provider, record

@dataclass
class Part:
    name: str

class Quote(BaseModel):
    work: str
    "What we will do."
    parts: list[Part] = []

infer def quote(.job: str) -> Quote:
    `Be brief.`
    return ask `a quote`: Quote

configure(model=record(mock_provider([{"work": "from the desktop"}]), "desktop.jsonl"))
ask quote("skips")
"""


def vendor(request):
    if "slowly" in str(request.json):
        time.sleep(0.3)
    if not request.json.get("stream"):
        return chat(request)
    deltas = [{"delta": {"content": "li"}}, {"delta": {"content": "ve"}, "finish_reason": "stop"}]
    return sse(*({"choices": [delta]} for delta in deltas), "[DONE]")


def test_in_the_browser(tmp_path, subtests):
    node = shutil.which("node")
    needs(
        node and (HERE / "node_modules" / ".wheels").is_dir(), "needs Node, and `python tests/native/setup_pyodide.py`"
    )
    transport = re.search(r"(?s)# fetch_transport\.py\n.*?(?=```)", DOCS)[0]
    write_files(tmp_path, {"in_browser.pyn": CASES, "recorder.pyn": RECORDER, "fetch_transport.py": transport})
    assert nola_process("run", "recorder.pyn", cwd=tmp_path).err == ""
    with serve(vendor) as server:
        write_files(tmp_path, {"url.txt": server.url})
        result = process(node, HERE / "run_pyodide.mjs", tmp_path, "in_browser")
    assert (result.code, result.err) == (0, "")
    failures = json.loads(result.out)
    assert len(failures) == CASES.count("\n@case\n")
    for name, failure in failures.items():
        with subtests.test(name):
            assert failure is None, failure
