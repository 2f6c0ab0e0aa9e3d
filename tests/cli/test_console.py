"""`nola console` through a pipe. One run of a tour serves most of the checks."""

import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rich.cells import cell_len

from nola_cli.console.screen import wrap
from nola_cli.console.watching import show_records
from tests.support.cli import NOLA, environment, nola, nola_process, write_files

posix = pytest.mark.skipif(os.name == "nt", reason="needs process groups, modes and ordered output")
KEY = "Zq81-made-up-key-for-this-test"
HEAD = """
import os, sys, time
from nola_core import Context, ProviderError, Retry, ask, call, configure, gather, infer, slot
from nola_providers import mock_provider, raw_text, tool_calls
"""
TOUR = """
KEY = os.environ["SHOP_API_KEY"]
class Client:
    def __repr__(self):
        raise SystemExit("repr was called")
def search(words: str) -> str:
    print("in the tool")
    return "\\x1b[2J[bold]found[/bold]\\x1b]0;title\\a " + KEY
def read(name: str) -> str:
    if name == "gone":
        raise Retry("no such note")
    return ask("a summary of", {"name": name}).run()
def book(fault: str, client: object, api_key: str):
    return 311
configure(model=mock_provider([
    tool_calls(("search", {"words": "gears"}), ("read", {"name": "gone"})), tool_calls(("read", {"name": "a.md"})),
    "\\n".join(f"line {n}" for n in range(9)), raw_text("many"), 40, {"fault": "Bent rim"},
    f"First {KEY} streamed.\\nSecond.",
]))
@infer
def take_in(message: Context[str]):
    minutes = ask("the minutes for", {"bike": "gravel " + KEY}, [search, read], returns=int).run()
    print("between", minutes)
    return call(book, slot("the fault", str), Client(), api_key="passed-by-hand").run()
print("hello", input(), sys.argv[1:])
take_in("It skips.").run()
ask("advice").stream().result
print("to stderr", file=sys.stderr)
sys.stdout.write("no newline")
sys.exit(7)
"""


def project(folder, program):
    return write_files(folder, {"pyproject.toml": "", "main.py": HEAD + program})


def assert_in_order(text, *pieces):
    at = 0
    for piece in pieces:
        assert piece in text[at:], f"{piece!r} is not after position {at} of:\n{text}"
        at = text.index(piece, at) + len(piece)


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("tour"), TOUR)
    return folder, nola_process("console", ".", "--", "-v", cwd=folder, env={"SHOP_API_KEY": KEY}, input="Imke\n")


@posix
def test_asks_and_the_programs_output_come_in_the_order_in_which_they_happened(tour):
    assert_in_order(
        tour[1].out,
        "hello Imke ['-v']\n",
        "╭ infer take_in\n",
        "│ ╭ ask `the minutes for` bike [search, read]  main.py:",
        "│ ├ turn 1 · ",
        '│ │ search(words="gears")\nin the tool\n│ │   → ',
        '│ │ read(name="gone")',
        "↻ no such note",
        "│ ├ turn 2 · ",
        "│ │   ╭ ask `a summary of` name",
        "… 5 more lines",
        "↻ invalid: ",
        "│ │ = 40\n│ ╰ ✓ scripted · 4 turns · 1 correction · ",
        "\nbetween 40\n",
        'book(fault="Bent rim", client=<Client>, api_key=[hidden])',
        "╰ ✓ 3 asks · ",
        "│   First [hidden] streamed.\n│   Second.\n╰ ✓ ",
        "no newline\n",
        "✗ 4 asks · 4 tool calls · 1 correction · ",
        "exit code 7\n",
    )


def test_the_exit_code_and_standard_error_pass_through(tour):
    assert (tour[1].code, tour[1].err) == (7, "to stderr\n")


def test_escape_codes_and_markup_are_shown_as_text(tour):
    assert "\x1b" not in tour[1].out
    assert r"\x1b[2J[bold]found[/bold]\x1b]0;title\x07" in tour[1].out


def test_no_key_is_shown_or_written(tour):
    written = "".join(path.read_text(encoding="utf-8") for path in tour[0].glob(".nola/traces/*/*"))
    assert "gravel **********" in written
    for text in (written, tour[1].out):
        assert KEY[:6] not in text and KEY[-6:] not in text and "passed-by-hand" not in text


@posix
def test_traces_are_private_and_ignored_by_git(tour):
    paths = [tour[0] / ".nola/traces", *(tour[0] / ".nola/traces").rglob("*")]
    assert len(paths) == 4
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
    assert (tour[0] / ".nola/.gitignore").read_text(encoding="utf-8") == "*\n"


def test_last_shows_the_same_asks_again_and_verbose_shows_them_whole(tour):
    (inner := tour[0] / "inner").mkdir()
    brief, whole = nola("console", "--last", cwd=inner), nola("console", "--last", "-v", cwd=tour[0])
    assert brief.code == 0
    assert [line for line in brief.out.splitlines() if "tokens" in line] == [
        line for line in tour[1].out.splitlines() if "tokens" in line
    ]
    assert "hello" not in brief.out and "<task>" not in brief.out and "line 8" not in brief.out
    assert_in_order(whole.out, "It skips.", "<task>", "line 8", "< many", "> That answer is not valid")


def test_a_damaged_trace_costs_only_its_bad_lines(tour, tmp_path):
    shutil.copytree(tour[0], tmp_path, dirs_exist_ok=True)
    sound = nola("console", "--last", cwd=tmp_path)
    for path in tmp_path.glob(".nola/traces/*/*"):
        junk = b'junk\n[1]\n{"kind": "reply", "time": 1}\n{"kind": 4, "time": 1}\n'
        path.write_bytes(junk + path.read_bytes() + b'{"kind": "ask_st')
    assert nola("console", "--last", cwd=tmp_path) == sound and "4 asks" in sound.out


def test_a_thousand_asks_are_folded_with_their_failures_listed(tmp_path):
    program = """
import asyncio
def answer(request):
    number = int(request.prompt.split("#")[1])
    if number == 500:
        raise ProviderError("overloaded")
    return raw_text("no") if number % 50 == 1 else number
configure(model=mock_provider(answer))
def one(n):
    return ask("the number in", {"note": f"#{n}#"}, returns=int)
gather(map(one, range(1000)), return_exceptions=True).run()
async def main():
    await asyncio.gather(*map(one, range(2, 42)))
asyncio.run(main())
print("then three")
gather([one(2), one(3), one(4)]).run()
"""
    result = nola_process("console", cwd=project(tmp_path, program))
    assert result.code == 0 and len(result.out.splitlines()) < 120
    assert 'note = "#500#"\n  NOLA3026: overloaded\n' in result.out
    assert_in_order(
        result.out, "… and 10 more with NOLA3024", "━━━ 1,000 asks · 21 failed", "━━━ 40 asks", "! 1,043 asks"
    )
    for number in (2, 3, 4):
        assert f'│ note = "#{number}#"\n│ = {number}\n╰ ✓' in result.out.partition("━━━ 40 asks")[2]


@posix
def test_a_command_is_watched_with_its_children_whose_pipes_stay_clean(tmp_path):
    program = """
import subprocess
configure(model=mock_provider(lambda request: "fine"))
ask(sys.argv[1]).run()
if sys.argv[1] == "parent":
    print(subprocess.run([sys.executable, "main.py", "spawned"], stdout=subprocess.PIPE).stdout)
    if os.fork() == 0:
        ask("forked").run()
        os._exit(0)
    os.wait()
    os.kill(os.getpid(), 9)
"""
    result = nola_process("console", "--", sys.executable, "main.py", "parent", cwd=project(tmp_path, program))
    assert_in_order(result.out, "`parent`", "`spawned`", "`forked`", "3 asks", "exit code 137")
    assert result.code == 137 and "\nb''\n" in result.out
    assert len(list(tmp_path.glob(".nola/traces/*/*"))) == 4


@posix
def test_lines_come_as_they_happen_and_ctrl_c_leaves_no_child(tmp_path):
    program = """
import signal, subprocess
from nola_core.models.protocol import Provider
class Stalling(Provider):
    async def respond(self, request, io):
        await request.on_text("The first line.\\nThe sec")
        time.sleep(60)
configure(model=Stalling())
signal.signal(signal.SIGINT, signal.SIG_IGN)
subprocess.Popen(["sleep", "60"])
ask("advice").stream().result
"""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*NOLA, "console"], cwd=project(tmp_path, program), env=environment(), **pipes) as console:
        assert any(b"The first line." in line for line in console.stdout)
        started = time.monotonic()
        console.send_signal(signal.SIGINT)
        # Standard error ends only when every process that inherited it has.
        out, _ = console.communicate(timeout=30)
    assert console.returncode == 130 and time.monotonic() - started < 30
    assert_in_order(out.decode(), "The sec", "■ stopped", "exit code 130")


def test_the_tool_use_starter_shows_its_replayed_turns(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "templates/tool-use", tmp_path / "demo")
    result = nola_process("console", "demo", cwd=write_files(tmp_path, {"pyproject.toml": ""}))
    assert result.code == 0, result.err
    assert_in_order(result.out, "[search_notes, read_note]", "replayed\n│ search_notes(", "read_note(", "= Answer(")


@pytest.mark.parametrize("form", [[], ["--", sys.executable, "main.py"]])
def test_model_goes_live_with_no_config(tmp_path, form):
    from tests.support.server import serve

    reply = {"model": "tiny", "choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}
    with serve(lambda request: reply) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
        folder = project(tmp_path, "ask('a greeting').run()")
        result = nola_process("console", "--model", "openai:tiny", *form, cwd=folder, env=env)
    assert "= Hello.\n╰ ✓ tiny" in result.out, result


def test_old_traces_are_dropped_and_other_files_stay(tmp_path):
    old = {f".nola/traces/202001{day:02}T000000.000000-abcdef/1.jsonl": "" for day in range(1, 15)}
    write_files(tmp_path, {"pyproject.toml": "", ".nola/traces/mine/note.txt": "", **old})
    result = nola_process("console", "--", sys.executable, "-c", "", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert result.out.startswith("* no asks - ")
    names = sorted(path.name for path in (tmp_path / ".nola/traces").iterdir())
    assert len(names) == 11 and names[0].startswith("20200106") and names[-1] == "mine"


def test_a_trace_that_cannot_be_written_does_not_break_the_program(tmp_path):
    project(tmp_path, "configure(model=mock_provider(['fine'] * 2))\nprint(gather([ask('a'), ask('b')]).run())")
    result = nola_process("run", cwd=tmp_path, env={"NOLA_TRACE": str(tmp_path / "gone")})
    assert result == (0, "['fine', 'fine']\n", "")
    assert not (tmp_path / ".nola").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--last"], 1, "no run has been watched"),
        (["--last", "main.py"], 2, "runs nothing"),
        (["--"], 2, "name a program"),
        (["--", "no-such-program"], 1, "NOLA3036: cannot start `no-such-program`"),
        (["gone.pyn"], 1, "there is no file"),
    ],
)
def test_misuse_is_explained_and_leaves_no_run(tmp_path, arguments, code, words):
    result = nola("console", *arguments, cwd=project(tmp_path, ""))
    assert result.code == code and words in result.err
    assert not list(tmp_path.glob(".nola/traces/*"))


def test_wrapping_keeps_every_character_and_fits_every_row():
    chance = random.Random(3)
    for _ in range(500):
        line = [("".join(chance.choices("aaaab  日é", k=chance.randrange(60))), style) for style in ("", "dim", "")]
        width = chance.randrange(2, 40)
        rows = ["".join(text for text, _ in row) for row in wrap(line, width)]
        assert max(map(cell_len, rows)) <= width
        assert "".join(rows).replace(" ", "") == "".join(text for text, _ in line).replace(" ", "")
        cut = wrap(line, width, 2)
        assert len(cut) <= 2 and all(cell_len("".join(text for text, _ in row)) <= width for row in cut)
        assert len(rows) <= 2 or cut[-1][-1][0].endswith("…")


def test_a_draft_in_prose_is_shown_under_its_turn(tmp_path):
    program = """
from nola_core import Reply
configure(model=mock_provider([Reply("About forty, I think.", draft=True), 40]))
ask("the minutes", returns=int).run()
"""
    out = nola_process("console", cwd=project(tmp_path, program)).out
    assert_in_order(out, "turn 1", "< About forty, I think.", "turn 2", "= 40")
    assert "< 40" not in out


PRICED = """
from nola_core import NolaError, Reply, ToolCall, Usage, using
from nola_core.models.prices import ListPrice, Price
from nola_providers import fallback
OWN = Price(input=1, output=2, cached="0.1", cache_write="1.25")
def account(): return {"name": "Ann", "password": "hunter2", "api_key": "sk-" + "a1" * 12}
first = Reply("", [ToolCall("account")], Usage(3000, 100, 1000, 2000), pricing=OWN, response_id="resp_1")
last = Reply("fine", usage=Usage(1000, 500), pricing=OWN, dropped_params=("temperature",))
down = mock_provider(lambda request: ProviderError("overloaded", status=529, retryable=True))
with using(model=fallback([down, mock_provider([first, last])]), send_secrets=["api_key"]):
    ask("greet", {"user": {"password": "hunter2", "api_key": "listed-1234"}}, [account]).run()
listed = Reply("fine", usage=Usage(1_000_000, 0), pricing=ListPrice("openai", "gpt-4o-mini"))
unlisted = Reply("fine", usage=Usage(5, 5), pricing=ListPrice("openai", "no-such-model"))
ask("listed").with_model(mock_provider([listed])).run()
ask("unlisted").with_model(mock_provider([unlisted])).run()
dropping = mock_provider(lambda request: Reply("fine", dropped_params=("top_k",)))
gather([ask("many").with_model(dropping)] * 20).run()
print("prices loaded:", "genai_prices" in sys.modules)
"""


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("priced"), PRICED)
    result = nola_process("console", cwd=folder)
    assert result.code == 0, result.err
    return result.out, nola("console", "--last", "-v", cwd=folder).out


def test_cost_is_worked_out_by_the_console_and_is_never_a_false_zero(priced):
    out = priced[0]
    assert_in_order(out, "1,000 cached · 2,000 written to cache · $0.0028", "4,000 → 600 tokens · $0.0048", "· $0.15 ·")
    assert "$" not in out[out.index("`unlisted`") : out.index("prices loaded: False")]
    assert "$0.15 + 21 unpriced turns" in out.splitlines()[-1]


def test_faults_dropped_params_and_response_ids(priced):
    out, verbose = priced
    assert_in_order(out, "failed: NOLA3026: overloaded", "does not take it: temperature", "failed request")
    assert out.count("does not take it: top_k") == 1
    assert "resp_1" in verbose and "resp_1" not in out


def test_it_shows_what_was_sent(priced):
    out, verbose = priced
    key = "sk-" + "a1" * 12
    assert 'user = {"password": "**********", "api_key": "listed-1234"}' in out
    assert f'"password": [hidden], "api_key": "{key}"' in out
    assert f'> account: {{"name":"Ann","password":"**********","api_key":"{key}"}}' in verbose
    assert "hunter2" not in out + verbose


def test_stored_records_are_drawn_with_tags_and_an_unknown_outcome(capsys):
    records = [
        {"kind": "ask_start", "id": 1, "parent": None, "name": "settle", "site": "a.py:1", "tags": 'tenant="a"'},
        {"kind": "tool_start", "id": 2, "parent": 1, "name": "refund", "args": "order=7"},
        {"kind": "tool_end", "id": 2, "parent": 1, "outcome": "unknown", "error": "it still runs", "stopped": True},
        {"kind": "ask_end", "id": 1, "parent": None, "error": "CancelledError", "stopped": True},
        {"kind": "run_end", "status": 0},
    ]
    show_records([{"time": 5.0, **record} for record in records], verbose=False)
    pieces = 'tags: tenant="a"', "refund(order=7)", "? outcome unknown: it still runs", "! 1 ask", "1 unknown outcome"
    assert_in_order(capsys.readouterr().out, *pieces)
