"""`%load_ext nola_core` in a real kernel."""

import os
import re
import sys
from types import SimpleNamespace

import pytest
from jupyter_client import KernelManager

from tests.support.cli import config, environment, write_files

SHOP = "def fail(note):\n    return ask `it's broken (` note: int, 1 / 0\n"
has_shell = pytest.mark.skipif(sys.platform == "win32", reason="needs a shell with backticks")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    echo = "mock_provider(lambda request: 3 if request.schema else request.prompt)"
    write_files(folder, {"nola.config.py": config(echo), "shop.pyn": SHOP})
    manager = KernelManager(connection_file=str(folder / "kernel.json"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    env = environment({"IPYTHONDIR": str(folder / "ipython")})
    env.pop("PYTEST_CURRENT_TEST")  # The kernel must find the config as it would for a user.
    manager.start_kernel(cwd=os.fspath(folder), env=env)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(60)
        assert execute(client, "%load_ext nola_core").error == ""
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def reply_to(client, request_id):
    while (reply := client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request_id:
        pass
    return reply["content"]


def execute(client, code, cell_id=None):
    content = {"code": code, "silent": False, "allow_stdin": False, "stop_on_error": False}
    request = client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
    client.shell_channel.send(request)
    cell = SimpleNamespace(out="", shown=None, error="")
    while True:
        message = client.get_iopub_msg(timeout=60)
        content = message["content"]
        if message["parent_header"].get("msg_id") != request["msg_id"]:
            continue
        if content.get("execution_state") == "idle":
            reply_to(client, request["msg_id"])
            return cell
        cell.out += content.get("text", "").replace("\r", "")
        cell.shown = content.get("data", {}).get("text/plain", cell.shown)
        cell.error += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content.get("traceback", [])))


@pytest.fixture
def run(client):
    execute(client, "%reset -f")

    def run(code, cell_id=None, fails=False):
        cell = execute(client, code, cell_id)
        assert bool(cell.error) == fails, cell.error
        return cell

    return run


@pytest.mark.parametrize(
    "code",
    [
        "ask `a number`: int",
        "\n\n    n = ask `a number`\n        `a small one`\n        : int\n    n",
        "n = ask `a\r\nnumber`: int\r\nn",
        ">>> n = ask `a number`: int\n>>> n",
        "import asyncio\nawait asyncio.sleep(0)\nask `a number`: int",
        "await (..`a number`: int)",
        "async def f():\n    return ask `a number`: int\nawait f()",
        "infer def f(.a: str) -> int:\n    return ask `a number`: int\nask f('x')",
        "async def double(n: int):\n    return n\nask double``(3)",
        "n = (ask `a number`: int\n  % 4)\nn",
        "history = ask `a number`: int\nhistory",
        "%time ask `a number`: int",
        "%%time\nn = ask `a number`: int\nn",
        "for _ in [1]:\n    %precision \\\n 3\n    n = ask `a number`: int\nn",
        "len?\nask `a number`: int",
    ],
)
def test_a_cell_shows_its_answer(run, code):
    assert run(code).shown == "3"


def test_capture_takes_an_ask(run):
    run("%%capture said\nprint(ask `a number`: int)")
    assert run("said.stdout").shown == repr("3\n")


def test_a_semicolon_hides_the_answer(run):
    assert run("ask `a number`: int;").shown is None


def test_a_texts_lines_are_words(run):
    words = "In [1]: x\n%time it\n!ls\nwhy?\n>>> 1\n... 2\nfiles = !ls\n%%bash\nit's"
    assert run(f"print(ask `\n{words}\n`)").out == f"<task>\n{words}\n</task>\n"
    assert run(f"said = ask `\n{words}`\n%precision 3\nprint(said)").out == f"<task>\n{words}\n</task>\n"


@has_shell
@pytest.mark.parametrize(
    "code",
    [
        "!echo `echo hi`",
        "%%sh\necho `echo hi`",
        "cat `echo hi > hi.txt; echo hi.txt`",
        "cat < `echo hi > hi.txt; echo hi.txt`",
        "said = !echo `echo hi` # it's `\nprint(said[0], end=`\\n`)",
        "if ask `a number`: int:\n    !echo `echo hi`",
    ],
)
def test_backticks_in_a_shell_line_are_the_shells(run, code):
    assert run(code).out == "hi\n"


def test_context_reaches_later_cells_and_an_edit_replaces_it(run):
    run("`Be brief.`\n.rider = 'Imke'", "a")
    run("`Be kind.`", "b")
    prompt = run("print(ask `go`)").out
    assert 'Be brief.\n<input name="rider">\nImke\n</input>\nBe kind.' in prompt
    run("`Be brief.`\n.rider = 'Imke'", "a")
    assert run("print(ask `go`)").out == prompt
    run("`Be thorough.`", "a")
    assert run("print(ask `go`)").out.startswith('<context module="main">\nBe kind.\nBe thorough.\n</context>')


def test_a_syntax_error_shows_the_cell(run):
    error = run("%precision 3\nprint('ran')\nquote = ask `a quote for` job rates: int", fails=True).error
    assert re.search(r"Cell In\[\d+\], line 3\n +quote = ask `a quote for` job rates: int\n {34}\^", error)
    assert "NOLA1020" in error
    assert "help:" in error
    assert "NOLA1001" in run("ask `never closed", fails=True).error


def test_a_traceback_shows_the_cells(run):
    run("infer def f(.a: str):\n    `It's a (\n    test.`\n    return ask `a number`: int, 1 / 0")
    error = run("x = 1\nask f('x')", fails=True).error
    assert "----> 2 ask f('x')" in error
    assert "----> 4     return ask `a number`: int, 1 / 0" in error
    assert "_nola" not in error


def test_a_traceback_shows_an_imported_file(run):
    assert "----> 2     return ask `it's broken (`" in run("import shop\nshop.fail('x')", fails=True).error


def test_a_run_time_error_has_its_code(run):
    error = run("ask with fast `a number`: int", fails=True).error
    assert "NOLA3004" in error
    assert "----> 1 ask with fast `a number`: int" in error


def test_a_receipt_is_readable(run):
    shown = run("from nola_core import using\nwith using() as got:\n    ask `how many?`: int\ngot[0]").shown
    assert re.match(r"ask at \S+:3 \(scripted\)\n  \| <task>\n  \| how many\?\n  \| </task>\n  = 3\n", shown)


@pytest.mark.parametrize("method", ["", "    def more(self):\n        return ask `more`: int\n"])
def test_the_docstrings_of_attributes_are_descriptions(run, method):
    run(f"from pydantic import BaseModel\nclass Rider(BaseModel):\n    name: str\n    'as signed'\n{method}")
    run("from nola_providers import mock_provider\nmodel = mock_provider([{'name': 'Imke'}])")
    cell = run("ask (..`the rider`: Rider).with_model(model)\nmodel.requests[0].schema")
    assert "as signed" in cell.shown


def test_loading_again_changes_nothing(run):
    run("%reload_ext nola_core")
    assert run("ask `a number`: int").shown == "3"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("ask `a number`: int", "complete"),
        ("ask `a", "incomplete"),
        ("ask `a\n%b\n\n", "incomplete"),
        ("ask `a\n%b`", "complete"),
        ("ask `a ${", "incomplete"),
        ("print(ask `a`,", "incomplete"),
        ("ask `a` [f,", "incomplete"),
        ("infer def f(.a: str):", "incomplete"),
        ("infer def f(.a: str):\n    return ask `a`", "incomplete"),
        ("infer def f(.a: str):\n    return ask `a`\n", "complete"),
        ("if ask `a`: bool:", "incomplete"),
        ("!echo `", "complete"),
        ("x = (", "incomplete"),
        ("ask `a`)", "invalid"),
    ],
)
def test_half_typed_input(client, code, status):
    assert reply_to(client, client.is_complete(code))["status"] == status
