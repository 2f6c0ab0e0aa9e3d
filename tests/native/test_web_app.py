"""examples/web_app under the `uvicorn` command, with a vendor on loopback."""

import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.support.cli import config, environment, nola_process, write_files
from tests.support.server import Response, serve, sse

APP = Path(__file__).parents[2] / "examples" / "web_app"
TICKET = {"fault": "no front brake", "urgency": "unsafe to ride"}
all_asking = threading.Barrier(4)
client_has_read, model_was_dropped = threading.Event(), threading.Event()


def piece(text, finish=None):
    return sse({"choices": [{"delta": {"content": text}, "finish_reason": finish}]}).body[0]


def two_pieces():
    yield piece("Do not\n\n")
    assert client_has_read.wait(30)
    yield piece("ride it.", "stop") + b"data: [DONE]\n\n"


def endless():
    try:
        for _ in range(3000):
            yield piece("and ")
            time.sleep(0.01)
    except GeneratorExit:
        model_was_dropped.set()


def vendor(request):
    prompt = request.json["messages"][-1]["content"]
    assert "help desk of a bike workshop" in prompt
    if "refuse" in prompt:
        return Response({"error": {"message": "private detail"}}, 400)
    if request.json.get("stream"):
        return Response(endless() if "endless" in prompt else two_pieces())
    all_asking.wait(30)
    return {"choices": [{"finish_reason": "stop", "message": {"content": json.dumps(TICKET)}}]}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with serve(vendor) as server:
        files = {"nola.config.py": config(f"openai('small', base_url='{server.url}')")}
        env = environment({"NOLA_CONFIG": str(write_files(tmp_path_factory.mktemp("web"), files) / "nola.config.py")})
        command = [sys.executable, "-m", "uvicorn", "app:app", "--port=0", "--no-access-log"]
        with subprocess.Popen(command, cwd=APP, env=env, stderr=subprocess.PIPE, encoding="utf-8") as uvicorn:
            try:
                url = next(found[0] for line in uvicorn.stderr if (found := re.search(r"http://[\d.:]+", line)))
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                uvicorn.terminate()
            assert "Traceback" not in uvicorn.stderr.read()


def events(response):
    for line in response.iter_lines():
        if line.startswith("event: "):
            kind = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield kind, json.loads(line.removeprefix("data: "))


def test_asks_of_several_requests_are_in_flight_at_once(app):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda text: app.post("/tickets", json={"text": text}).json(), "abcd")
    assert list(answers) == [TICKET] * 4


def test_a_reply_arrives_as_it_is_written(app):
    with app.stream("POST", "/replies", json={"text": "no brake"}) as response:
        stream = events(response)
        assert next(stream) == ("text", "Do not\n\n")
        client_has_read.set()
        assert list(stream) == [("text", "ride it."), ("done", "Do not\n\nride it.")]


def test_a_client_that_leaves_cancels_the_ask(app):
    with app.stream("POST", "/replies", json={"text": "endless"}) as response:
        assert next(events(response)) == ("text", "and ")
    assert model_was_dropped.wait(15)


def test_a_fault_gives_the_client_its_code_and_no_more(app):
    fault = {"code": "NOLA3026", "detail": "The help desk cannot answer just now."}
    response = app.post("/tickets", json={"text": "refuse"})
    assert (response.status_code, response.json()) == (502, fault)
    assert list(events(app.post("/replies", json={"text": "refuse"}))) == [("error", fault)]


def test_the_demo_needs_no_server(tmp_path):
    write_files(tmp_path, {"nola.config.py": config(f"mock_provider([{TICKET}, 'Do not ride it.'])")})
    result = nola_process("run", APP, env={"NOLA_CONFIG": str(tmp_path / "nola.config.py")})
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith(f"{TICKET}\n")
    assert 'event: done\ndata: "Do not ride it."' in result.out
