import json
import socket
import sys

import pytest

from tests.support.cli import config, nola, write_files
from tests.support.server import serve

SCHEMA = {"type": "object", "properties": {"repair_id": {"type": "string"}}, "required": ["repair_id"]}
NAMED = {"name": "cancel_repair", "description": "Cancel a repair."}
TOOL = {**NAMED, "parameters": SCHEMA}
CONFIG = """
from nola_core import define_config
from nola_providers import mock_provider, tool_calls

config = define_config(model=mock_provider([tool_calls(("cancel_repair", {"repair_id": "311"}))]))
"""
CODE = '''
print("loading")

def cancel_repair(repair_id: str) -> str:
    """Cancel a repair."""
    print("working")
    return "cancelled \\x1b[31m\\x9b" + repair_id
'''


@pytest.fixture
def route(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(files, *args, env=None):
        write_files(tmp_path, {"pyproject.toml": "", **files})
        tools = [f"--tools={name}" for name in files if name.startswith("bike_tools")]
        return nola("route", *args, *tools, cwd=tmp_path, env={"NOLA_EMBED": "0", "NOLA_NEEDLE": "0", **(env or {})})

    yield run
    sys.modules.pop("bike_tools", None)


def test_it_prints_the_ranking_and_the_call_but_runs_nothing(route):
    done = route({"bike_tools.py": CODE, "nola.config.py": CONFIG}, "cancel repair 311")
    assert done.code == 0
    assert "cancel_repair  1.00  ####" in done.out
    assert 'cancel_repair(repair_id="311")\n    not run; --execute runs it' in done.out
    assert "working" not in done.out


@pytest.mark.parametrize("name", ["bike_tools.py", "bike_tools.pyn"])
@pytest.mark.parametrize("as_json", [False, True])
def test_execute(route, name, as_json):
    code = CODE + ("\nnote = `a text`\n" if name.endswith("n") else "")
    done = route({name: code, "nola.config.py": CONFIG}, "cancel repair 311", "--execute", *["--json"][:as_json])
    assert done.code == 0
    assert not set(done.out) & set("\x1b\x9b")
    if as_json:
        assert json.loads(done.out)["calls"][0]["result"] == "cancelled \x1b[31m\x9b311"
        assert done.err == "loading\nworking\n"
    else:
        assert '-> "cancelled' in done.out


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("def helper(x): ...\ntools = [cancel_repair]", {"cancel_repair"}),
        ("from nola_core import Tool\nping = Tool('ping', '', {}, print)", {"cancel_repair", "ping"}),
        (
            "from nola_router import with_companion\ndef jobs() -> None: ...\nx = with_companion(cancel_repair, jobs)",
            {"cancel_repair", "jobs"},
        ),
    ],
)
def test_what_a_python_file_offers(route, code, names):
    done = route({"bike_tools.py": CODE + code}, "cancel", "--json")
    assert {tool["name"] for tool in json.loads(done.out)["ranked"]} == names


@pytest.mark.parametrize(
    "content",
    [
        *map(
            json.dumps,
            [
                [TOOL],
                TOOL,
                {"tools": [TOOL]},
                {"model": "x", "tools": [{"type": "function", "function": TOOL}]},
                [{"type": "function", **TOOL}],
                [{**NAMED, "input_schema": SCHEMA}],
                {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{**NAMED, "inputSchema": SCHEMA}]}},
                {"tools": [{"functionDeclarations": [{**NAMED, "parametersJsonSchema": SCHEMA}]}]},
            ],
        ),
        *(json.dumps([TOOL], indent=2).replace("\n", "\r\n").encode(name) for name in ("utf-8-sig", "utf-16")),
    ],
)
def test_json_as_people_save_it(route, content):
    twice = CONFIG.replace("[tool_calls(", '[tool_calls(("cancel_repair", {"repair_id": 5})), tool_calls(')
    done = route({"bike_tools.JSON": content, "nola.config.py": twice}, "cancel repair 311", "--json")
    result = json.loads(done.out)
    assert (done.code, result["calls"][0]["args"], len(result["rejected"])) == (0, {"repair_id": "311"}, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not JSON"),
        ('[\n{"name": "a"},\n]', "not JSON"),
        (b'[{"name": "caf\xe9"}]', "UTF-8"),
        ("[]", "holds no tools"),
        ('[{"name": "a"}, 5]', 'tool 2 has no "name"'),
        (json.dumps([{**NAMED, "schema": SCHEMA}]), 'under "schema"'),
        (json.dumps([{**NAMED, "parameters": {"repair_id": "string"}}]), "not a JSON Schema"),
        (json.dumps([{**NAMED, "parameters": {"type": "dict"}}]), "`cancel_repair`"),
        (json.dumps([{**NAMED, "parameters": {"type": "object", "properties": []}}]), "`cancel_repair`"),
        (json.dumps([TOOL, NAMED]), "named `cancel_repair`"),
        (json.dumps([{"type": "function", "function": TOOL, "companion": 5}]), '"companion"'),
    ],
)
def test_a_bad_tools_file_names_its_fault(route, content, message):
    done = route({"bike_tools.json": content}, "cancel")
    assert (done.code, done.out) == (1, "")
    assert message in done.err
    assert "help:" in done.err


def test_a_missing_or_failing_file(route):
    assert "NOLA3036" in route({}, "cancel", "--tools=nope.py").err
    done = route({"bike_tools.pyn": "x = ask `a` b c"}, "cancel")
    assert (done.code, "NOLA1020" in done.err) == (1, True)


@pytest.mark.parametrize("args", [[], [" "], ["cancel", "--serve"], ["cancel", "--execute"], ["cancel", "--top-k=0"]])
def test_misuse(route, args):
    assert route({"bike_tools.json": json.dumps([TOOL])}, *args).code == 2


def test_with_no_tools_and_no_model_it_ranks_the_sample_shop(route):
    done = route({}, "cancel my last order")
    assert (done.code, done.out.split()[4]) == (1, "cancel_order")
    assert "No call was made: there is no model" in done.out


@pytest.mark.parametrize(("body", "error"), [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "SystemExit")])
def test_a_failed_call_exits_1(route, body, error):
    done = route(
        {"bike_tools.py": CODE.replace('print("working")', body), "nola.config.py": CONFIG}, "311", "--execute"
    )
    assert (done.code, f"error: {error}" in done.out) == (1, True)


def test_a_models_words_do_not_pass_for_a_call(route):
    files = {"bike_tools.py": CODE, "nola.config.py": config('mock_provider(["I cancelled it."])')}
    assert "No call was made. The model said: I cancelled it." in route(files, "cancel 311", "--execute").out


def test_a_models_failure_comes_after_the_calls_that_ran(route):
    code = CODE + "def jobs() -> list: return [311]\nfrom nola_router import *\nx = with_companion(cancel_repair, jobs)"
    script = config('mock_provider([tool_calls(("jobs", {})), ProviderError("down")])')
    files = {"bike_tools.py": code, "nola.config.py": "from nola_core import ProviderError\n" + script}
    done = route(files, "cancel", "--execute")
    assert (done.code, "jobs()\n    -> [311]" in done.out, "NOLA3026: down" in done.err) == (1, True, True)


@pytest.mark.parametrize("ledger", [{}, {"ledger.jsonl": ""}])
def test_a_replay_miss_gives_advice_for_this_command(route, ledger):
    replaying = "from nola_providers import replay\n" + config('replay("ledger.jsonl")')
    done = route({"bike_tools.py": CODE, "nola.config.py": replaying, **ledger}, "cancel 311")
    assert (done.code, "nola route --model" in done.err, "nola run" in done.err) == (1, True, False)


def test_model_goes_live_with_no_config(route):
    call = {"id": "1", "type": "function", "function": {"name": "cancel_repair", "arguments": '{"repair_id": "7"}'}}
    with serve(
        lambda request: {"choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": [call]}}]}
    ) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "made-up"}
        done = route({"bike_tools.py": CODE}, "cancel 7", "--model=openai:tiny", env=env)
    assert server.requests[0].json["model"] == "tiny"
    assert 'cancel_repair(repair_id="7")' in done.out


def test_a_port_in_use(route):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = route({}, "--serve", f"--port={taken.getsockname()[1]}")
    assert (done.code, "cannot listen on port" in done.err) == (1, True)
