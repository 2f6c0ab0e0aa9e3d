"""pdb, and debugpy through its adapter, as an editor drives it."""

import itertools
import json
import queue
import subprocess
import sys
import threading

import pytest

from tests.support.cli import config, environment, nola_process, process, write_files

SHOP = """\
infer def triage(.note: str) -> int:
    `It's a bike (or
a trike.`
    count = ask `how many faults are in` note
        `at most`: int
    return count
"""
MAIN = "import shop\nnote = 'squeaks'\nprint('faults:', ask shop.triage(note))\n"


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path, {"nola.config.py": config("mock_provider([2])"), "shop.pyn": SHOP, "main.pyn": MAIN})


def test_breakpoint_stops_in_a_pyn_file_and_steps_by_its_lines(project):
    write_files(project, {"shop.pyn": SHOP.replace("    return", "    breakpoint()\n    return")})
    result = nola_process("run", cwd=project, input="p count * 21\nll\nn\nwhere\nc\n")
    assert (result.code, result.err) == (0, "")
    assert "(Pdb) 42\n" in result.out
    assert all(line in result.out for line in SHOP.splitlines()), result.out
    assert "-> print('faults:', ask shop.triage(note))" in result.out
    assert result.out.endswith("faults: 2\n")


def test_pdb_breaks_at_a_file_and_line(project):
    commands = "b shop.pyn:4\nb main.pyn:2\nc\nc\np note\ncl 1\nuntil 6\np count * 21\nq\n"
    result = process(sys.executable, "-m", "pdb", "-m", "nola_cli", "run", "main.pyn", cwd=project, input=commands)
    stops = [line for line in result.out.splitlines() if line.startswith("-> ")][1:4]
    assert stops == ["-> note = 'squeaks'", "-> count = ask `how many faults are in` note", "-> return count"]
    assert "(Pdb) 'squeaks'\n" in result.out
    assert "(Pdb) 42\n" in result.out


class Editor:
    """A client of the Debug Adapter Protocol. The adapter reaches the program over loopback."""

    def __init__(self, adapter):
        self.adapter, self.numbers, self.inbox, self.unread = adapter, itertools.count(1), queue.SimpleQueue(), []
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self):
        while header := self.adapter.stdout.readline():
            self.adapter.stdout.readline()
            self.inbox.put(json.loads(self.adapter.stdout.read(int(header.split(b":")[1]))))

    def send(self, command, **arguments):
        body = json.dumps({"seq": next(self.numbers), "type": "request", "command": command, "arguments": arguments})
        self.adapter.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.adapter.stdin.flush()

    def wait(self, name):
        while not (found := [m for m in self.unread if m.get("event", m.get("command")) == name]):
            self.unread.append(self.inbox.get(timeout=60))
        self.unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def call(self, command, **arguments):
        self.send(command, **arguments)
        return self.wait(command)

    def stop(self):
        self.thread = self.wait("stopped")["threadId"]
        self.frames = self.call("stackTrace", threadId=self.thread)["stackFrames"]
        return [(f["source"]["path"].replace("\\", "/").rpartition("/")[2], f["line"]) for f in self.frames]


@pytest.fixture
def editor():
    command = [sys.executable, "-m", "debugpy.adapter"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment()) as adapter:
        try:
            yield Editor(adapter)
        finally:
            adapter.stdin.close()  # The adapter then ends the program, and itself.
            adapter.wait(60)


def test_debugpy_stops_and_steps_under_a_module_launch(project, editor):
    editor.call("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True, columnsStartAt1=True)
    arguments = ["run", str(project / "main.pyn"), "-v"]
    editor.send("launch", module="nola_cli", args=arguments, python=sys.executable, cwd=str(project))
    editor.wait("initialized")
    for name, line in ("main.pyn", 2), ("shop.pyn", 4):
        placed = editor.call("setBreakpoints", source={"path": str(project / name)}, breakpoints=[{"line": line}])
        assert [(point["verified"], point["line"]) for point in placed["breakpoints"]] == [(True, line)]
    editor.call("configurationDone")

    assert editor.stop()[0] == ("main.pyn", 2)
    editor.call("continue", threadId=editor.thread)
    stack = editor.stop()
    assert stack[0] == ("shop.pyn", 4)
    assert ("main.pyn", 3) in stack
    editor.call("setBreakpoints", source={"path": str(project / "shop.pyn")}, breakpoints=[])
    lines = []
    while 6 not in lines:
        editor.call("next", threadId=editor.thread)
        name, line = editor.stop()[0]
        assert name == "shop.pyn"
        lines.append(line)
    assert set(lines) <= {4, 5, 6}
    value = editor.call("evaluate", expression="count * 21", frameId=editor.frames[0]["id"], context="watch")
    assert value["result"] == "42"
    editor.call("continue", threadId=editor.thread)
    assert editor.wait("exited")["exitCode"] == 0


def test_debugpy_stops_where_an_uncaught_error_is_raised(project, editor):
    write_files(project, {"main.pyn": "count = ask `how many`: int\ncount.upper()\n"})
    editor.call("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True, columnsStartAt1=True)
    editor.send("launch", module="nola_cli", args=["run", "main.pyn"], python=sys.executable, cwd=str(project))
    editor.wait("initialized")
    editor.call("setExceptionBreakpoints", filters=["uncaught"])
    editor.call("configurationDone")
    assert editor.stop()[0] == ("main.pyn", 2)
