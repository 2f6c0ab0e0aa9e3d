"""examples/support_agent, as a real server that is killed while a refund waits."""

import contextlib
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.cli import environment, nola, nola_process

pytest.importorskip("fastapi")
EXAMPLE = Path(__file__).parents[2] / "examples" / "support_agent"
FAULT, REFUND = {"text": "My rear light stopped working."}, {"text": "A refund, please."}


@contextlib.contextmanager
def server(folder):
    """Yields a function that sends one request. The server ends by `kill -9`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno()), "--log-level", "error"]
        process = subprocess.Popen(command, cwd=folder, env=environment(), pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield lambda who, method, path, body=None: httpx.request(
            method, url + path, json=body, headers={"Authorization": f"Bearer {who}-token"}, timeout=120
        )
    finally:
        process.kill()
        process.wait()


@pytest.mark.skipif(sys.platform == "win32", reason="it hands a socket to the server")
def test_a_refund_waits_for_approval_across_a_restart(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "agent")

    def rows(sql):
        with contextlib.closing(sqlite3.connect(folder / "support-data" / "shop.db")) as db:
            return db.execute(sql).fetchall()

    with server(folder) as send:
        assert "order 1187" in send("imke", "PUT", "/messages/m1", FAULT).json()["reply"]
        assert [send(who, "PUT", "/messages/m2", REFUND).status_code for who in ("imke", "tomas")] == [202, 202]
    assert rows("SELECT * FROM refunds") == []

    with server(folder) as send:
        imke, tomas = send("staff", "GET", "/approvals").json()
        assert (imke["key"], imke["args"]) == ("imke/m2", {"number": 1187, "amount": "24.50"})
        yes = {"key": imke["key"], "id": imke["id"], "approve": True}
        assert [send(who, "POST", "/approvals", yes).status_code for who in ("imke", "nobody")] == [403, 401]
        assert "on their way back" in send("staff", "POST", "/approvals", yes).json()["reply"]
        assert send("staff", "POST", "/approvals", yes).status_code == 409
        assert "on their way back" in send("imke", "PUT", "/messages/m2", REFUND).json()["reply"]
        assert send("imke", "PUT", "/messages/m2", FAULT).json()["code"] == "NOLA3053"
        no = {"key": tomas["key"], "id": tomas["id"], "approve": False, "reason": "not his order"}
        assert "A colleague" in send("staff", "POST", "/approvals", no).json()["reply"]
        assert send("staff", "GET", "/approvals").json() == []

    assert rows("SELECT number, amount FROM refunds") == [(1187, "24.50")]
    assert len(json.loads(rows("SELECT saved FROM chats WHERE customer = 'imke'")[0][0])["messages"]) == 8
    assert 'customer="imke"' in nola("runs", "support-data/runs.db", "show", "imke/m2", cwd=folder).out


def test_the_walk_through_runs_offline_and_leaves_nothing(tmp_path):
    code, out, err = nola_process("run", EXAMPLE, cwd=tmp_path)
    assert code == 0, err
    assert "waiting for approval" in out and "on their way back" in out and not list(tmp_path.iterdir())
