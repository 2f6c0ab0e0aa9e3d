"""Ctrl-C, sent to the whole process group as a terminal sends it, while each command is at its busiest."""

import contextlib
import json
import os
import random
import re
import signal
import sys
import threading
import time

import httpx
import pytest

from tests.chaos.commands import Job, project
from tests.chaos.size import FULL, SEED
from tests.support.cli import config, write_files
from tests.support.server import Raw, eventually, serve

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

TIMES = 5 if FULL else 1
SECONDS = 5  # Far above what it takes, and far below how long the server keeps it waiting.
PROGRAMS = {
    "main.pyn": "ask `a word`\n",
    "awaited.pyn": "import asyncio\n\n\nasync def main():\n    ask `a word`\n\n\nasyncio.run(main())\n",
    "streamed.py": "from nola_core import ask\n\nlist(ask('a word').stream())\n",
    "many.py": "from nola_core import ask, gather\n\ngather(ask(f'word {n}') for n in range(500)).run()\n",
    "pool.py": (
        "from concurrent.futures import ProcessPoolExecutor\nfrom nola_core import ask, gather\n\n"
        "if __name__ == '__main__':\n    with ProcessPoolExecutor(2) as pool:\n"
        "        gather([ask(f'word {n}') for n in range(500)], executor=pool).run()\n"
    ),
}
ASKING = ["run", "run --watch", "record", "console", "route refund"]
ASKING += [f"{command} {name}" for command in ("run", "console") for name in list(PROGRAMS)[1:] if FULL]


@pytest.fixture
def silent():
    """A server that never answers."""
    over = threading.Event()
    with serve(lambda _: over.wait() and Raw()) as server:
        yield server
        over.set()


def asking(folder, server):
    model = f'record(openai("m", base_url="{server.url}"), "nola.replay.jsonl")'
    return write_files(folder, {**PROGRAMS, "nola.config.py": "from nola_providers import openai\n" + config(model)})


def interrupt(job, dice, within):
    time.sleep(dice.uniform(0, within))
    started, was_running = time.monotonic(), job.process.poll() is None
    job.send(signal.SIGINT)
    assert eventually(lambda: not job.family(), SECONDS), (job.family(), job.output)
    print(f"[{time.monotonic() - started:.2f} s, {job.process.wait()}]" if was_running else "[too late]", end="")
    assert not re.search("Traceback|KeyboardInterrupt|Exception|Fatal|NOLA", job.output), job.output
    return job.process.wait()


@pytest.fixture
def dice(request):
    print(f"\n{request.node.name[-30:]} ", end="")
    return random.Random(f"{SEED}{request.node.name}")


@pytest.mark.parametrize("command", ASKING)
def test_while_it_waits_for_a_model(command, silent, dice, tmp_path):
    for _ in range(TIMES):
        silent.requests.clear()
        with Job(*command.split(), cwd=asking(tmp_path, silent)) as job:
            job.wait_until(lambda: silent.requests)
            assert interrupt(job, dice, 0.1) == 130


@pytest.mark.parametrize("command", ["check", "fmt", "build", "ledger show", "ledger prune"])
def test_while_it_works(command, dice, tmp_path):
    entry = {"v": 1, "fingerprint": "f", "request": {}, "response": {"text": "x"}, "model": "m", "end": "answered"}
    ledger = "".join(json.dumps({**entry, "run": str(run)}) + "\n" for run in range(100)) * 1000
    for turn in range(TIMES):
        folder = write_files(project(tmp_path / str(turn), 400), {"nola.replay.jsonl": ledger * ("ledger" in command)})
        with Job(*command.split(), cwd=folder) as job:
            # Until Python has started, Ctrl-C is not ours to handle.
            job.wait_until(lambda: sum(sum(each.cpu_times()[:2]) for each in job.family()[:1]) > 0.1)
            assert interrupt(job, dice, 1.5 if FULL else 0.3) in (0, 130, -signal.SIGINT)
        assert not list(folder.rglob("*.tmp"))


@pytest.mark.parametrize("busy", [False, True] if FULL else [True])
def test_the_playground(busy, silent, dice, tmp_path):
    def query(url):
        with contextlib.suppress(httpx.HTTPError):
            httpx.post(url.replace("/?", "/query?"), json={"query": "refund"}, timeout=60, trust_env=False)

    for _ in range(TIMES):
        silent.requests.clear()
        with Job("route", "--serve", cwd=asking(tmp_path, silent)) as job:
            job.wait_until(lambda: "Ctrl-C" in job.output)
            if busy:
                threading.Thread(target=query, args=re.findall(r"http://\S+", job.output), daemon=True).start()
                job.wait_until(lambda: silent.requests)
            assert interrupt(job, dice, 0.2) in (0, 130)


def test_the_language_server(dice, tmp_path):
    folder = project(tmp_path / "project", 5)
    (scratch := tmp_path / "scratch").mkdir()
    document = {"uri": (folder / "main.pyn").as_uri(), "languageId": "nola", "version": 1, "text": "ask `a word`\n"}
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}, "rootUri": folder.as_uri()}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
    ]
    for _ in range(TIMES):
        with Job("lsp", cwd=folder, env={"TMPDIR": str(scratch)}) as job:
            for message in messages:
                body = json.dumps({"jsonrpc": "2.0", **message}).encode()
                os.write(job.process.stdin.fileno(), b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            job.wait_until(lambda: len(job.family()) > 1)
            assert interrupt(job, dice, 0.5) in (0, 130)
        assert not list(scratch.iterdir())


def test_the_menu_of_create(dice, tmp_path):
    for _ in range(TIMES):
        ours, theirs = os.openpty()
        with open(ours, "rb"), open(theirs, "rb"), Job("create", cwd=tmp_path, terminal=theirs) as job:
            os.write(ours, b"shop\n")
            seen = b""
            while b"tool-use" not in seen:
                seen += os.read(ours, 4096)
            assert interrupt(job, dice, 0.1) == 130
        assert not list(tmp_path.iterdir())
