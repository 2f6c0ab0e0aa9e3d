"""docs/limits.md against the code. Each limit is passed in a child process with little memory and time."""

import itertools
import re
import sys
from pathlib import Path
from typing import Any, Literal

import httpx
import pytest
from typing_extensions import TypeAliasType

from nola_cli.tree import parsing
from nola_core import Choice, Conversation, File, Image, NolaError, Scale, ask, read_cases, using
from nola_core.compiler import compile_source, sources
from nola_core.compiler.importer import PynLoader
from nola_core.compiler.scanner import tokens
from nola_core.engine import loop
from nola_core.evaluation import cases
from nola_core.schema import lenient, normalize, serialize
from nola_providers import journal, mock_provider, openai, raw_text, record, replay, tool_calls, typesafe
from nola_providers.formats import systemone
from nola_providers.http import faults
from nola_providers.journals import runs
from nola_providers.ledger import reading
from nola_router import Router, router
from tests.support.cli import process

ROOT = Path(__file__).parents[1]
MEMORY, CPU_SECONDS = 2 << 30, 20
Nest = TypeAliasType("Nest", "list[Nest] | tuple[Nest, ...] | int")


def nested(levels, inner=1):
    for _ in range(levels):
        inner = [inner]
    return inner


def huge_file(name):
    """Larger than the child's memory. It takes no room where files may have holes."""
    with open(name, "wb") as file:
        file.truncate(2 * MEMORY if sys.platform == "linux" else 40 << 20)
    return name


def run(model, intent):
    with using(model=model):
        return intent.run()


def send(value):
    return run(mock_provider(["ok"]), ask("go", {"value": value}))


def answer(text, returns=Any):
    return run(mock_provider([raw_text(text)] * 2), ask("go", returns=returns))


def call(times, result="ok"):
    def look() -> object:
        return result

    return run(mock_provider([tool_calls(*[("look", {})] * times), "ok"]), ask("go", [look]))


def endless(chunk, streamed):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=itertools.repeat(chunk)))
    with using(model=openai("any", transport=transport)):
        return ask("go").stream().result if streamed else ask("go").run()


def decide(returns):
    return run(
        typesafe("any", transport=httpx.MockTransport(lambda _: httpx.Response(400))), ask("go", returns=returns)
    )


def replay_nested(levels):
    line = '{"v":1,"fingerprint":"","request":%s,"response":{"text":""},"model":""}\n'
    Path("ledger").write_text(line % ('{"a":' * (levels - 1) + "1" + "}" * (levels - 1)), encoding="utf-8")
    return run(replay("ledger", volatile=["a"]), ask("go"))


def journalled(key):
    return run(mock_provider(["ok"]), ask("go").with_journal(journal("runs.db"), key))


# For each row of the table: its figure as the code has it, and inputs that are past it.
LIMITS = {
    "A source": (f"{sources.MAX_SIZE // 10**6} MB", lambda: PynLoader("big", huge_file("big.pyn")).get_code()),
    "Brackets and holes in a source": (
        f"{tokens.MAX_NESTING} levels",
        lambda: compile_source("(" * 201 + "`a`" + ")" * 201),
        lambda: compile_source("`${" * 3_000_000),
    ),
    "Depth of a source's syntax tree, for `nola check`, `fmt` and `migrate`": (
        f"{parsing.MAX_DEPTH} levels",
        lambda: parsing.parse("x = " + "1 + " * (parsing.MAX_DEPTH + 1) + "1"),
    ),
    "The text of a value": (
        f"{serialize.MAX_CHARACTERS:,} characters",
        lambda: send("x" * (serialize.MAX_CHARACTERS + 1)),
        lambda: send(["x" * 10**6] * 10**6),
        lambda: send([10**3999] * 10**6),
        lambda: send(nested(180, [0] * 4_000_000)),
    ),
    "The items in a value": (
        f"{serialize.MAX_ITEMS:,}",
        lambda: send([0] * (serialize.MAX_ITEMS + 1)),
        lambda: send(range(10**30)),
    ),
    "Nesting in a value": (f"{serialize.MAX_DEPTH} levels", lambda: send(nested(serialize.MAX_DEPTH + 1))),
    "A whole number in a value": (f"{serialize._MAX_BITS * 0.3 // 1000 * 1000:,.0f} digits", lambda: send(1 << 10**8)),
    "A tool's result": ("as for a value", lambda: call(1, ["x" * 10**6] * 10**6), lambda: call(1, nested(5000))),
    "An `Image`": (f"{Image.max_bytes >> 20} MiB", lambda: send(Image(huge_file("big.png")))),
    "A `File`": (f"{File.max_bytes >> 20} MiB", lambda: send(File(huge_file("big.txt")))),
    "A server's reply, or one event of a stream": (
        f"{faults.MAX_REPLY >> 20} MiB",
        lambda: endless(b"x" * 2**20, streamed=False),
        lambda: endless(b"x" * 2**20, streamed=True),
    ),
    "A whole stream": (f"{faults.MAX_STREAM >> 20} MiB", lambda: endless(b":" * 2**20 + b"\n", streamed=True)),
    "Nesting in an answer": (
        f"{normalize.MAX_DEPTH} levels",
        lambda: answer("[" * 201 + "1" + "]" * 201),
        lambda: answer("[" * 200_000 + "]" * 200_000),
    ),
    "The values in an answer, or in a call's arguments": (
        f"{normalize.MAX_VALUES:,}",
        lambda: answer("[" + '"a",' * 10**6 + '"a"]', list[int]),
    ),
    "An answer that is not strict JSON": (
        f"{lenient.MAX_LENGTH:,} characters",
        lambda: answer("[" + "1," * lenient.MAX_LENGTH + "]", list[int]),
    ),
    r"Nesting in a recursive union whose members all fit, such as `list[T] \| tuple[T, ...]`": (
        f"{normalize._MAX_READINGS.bit_length() - 1} levels",
        lambda: answer("[" * 13 + "1" + "]" * 13, Nest),
    ),
    "Lines in a stream with no event": (
        f"{faults.MAX_LINES_WITHOUT_EVENT:,}",
        lambda: endless(b"\n" * 2**16, streamed=True),
    ),
    "Tool calls in one turn": (f"{loop.MAX_CALLS_IN_A_TURN:,}", lambda: call(loop.MAX_CALLS_IN_A_TURN + 1)),
    "The options of a choice": (
        str(systemone._MOST["choice"][0]),
        lambda: decide(Choice.of(dict.fromkeys(map(str, range(256))))),
    ),
    "The levels of a scale": (str(systemone._MOST["score"][0]), lambda: decide(Scale[Literal[tuple("abcdefghijk")]])),
    "Nesting in a line of a ledger": (f"{reading.MAX_DEPTH} levels", lambda: replay_nested(reading.MAX_DEPTH + 1)),
    "A journal's key": (f"{runs.MAX_KEY} characters", lambda: journalled("k" * (runs.MAX_KEY + 1))),
    "A file of cases": (f"{cases.MAX_BYTES >> 20} MiB", lambda: read_cases(huge_file("big.csv"), ["a"])),
    "A query to the router": (f"{router.MAX_QUERY:,} characters", lambda: Router([]).rank("x " * 10**7)),
}
PAGE = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
TABLE = {what: (figure, code) for what, figure, code in re.findall(r"(?m)^\| (.+) \| (.+) \| (NOLA\d+) \|$", PAGE)}


def test_the_page_has_the_figures_of_the_code():
    assert {what: row[0] for what, row in TABLE.items()} == {what: row[0] for what, row in LIMITS.items()}


def refusals():
    """In the child."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for what, (_, *probes) in LIMITS.items():
        for probe in probes:
            print(what, end=": ", flush=True)
            with pytest.raises(NolaError) as caught:
                probe()
            error = caught.value
            assert error.code == TABLE[what][1] and error.hint and len(str(error)) < 1000, error
            assert re.search(r"\d", error.message + error.diagnostic.detail + error.hint), error
            print("refused")


def test_each_limit_is_a_quick_refusal_in_little_memory(tmp_path):
    program = "from tests.test_limits import refusals; refusals()"
    env = {"PYTHONPATH": str(ROOT), "RUST_BACKTRACE": "0", "MALLOC_ARENA_MAX": "2", "NOLA_EMBED": "0"}
    done = process(sys.executable, "-c", program, cwd=tmp_path, env=env)
    assert done.code == 0, done.out + done.err
    assert done.out.count("refused") == sum(len(row) - 1 for row in LIMITS.values())


def test_input_at_a_limit_is_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert compile_source("x = " + "(" * 199 + "`a`" + ")" * 199)
    assert answer("[" * 200 + "1" + "]" * 200) == nested(200)
    assert answer("[" * 12 + "1" + "]" * 12, Nest) == nested(12)
    assert journalled("k" * runs.MAX_KEY) == "ok"
    assert parsing.parse("x = " + "1 + " * parsing.MAX_DEPTH + "1")
    assert send(10**3999) == call(loop.MAX_CALLS_IN_A_TURN) == "ok"
    with pytest.raises(NolaError, match="NOLA3008"):
        replay_nested(reading.MAX_DEPTH)


def test_the_deepest_value_can_be_saved_and_replayed(tmp_path):
    chat, intent = Conversation(), ask("go", {"value": nested(serialize.MAX_DEPTH)})
    run(record(mock_provider(["ok"]), tmp_path / "ledger"), intent.with_conversation(chat))
    assert Conversation.model_validate_json(chat.model_dump_json()) == chat
    assert run(replay(tmp_path / "ledger", volatile=["a"]), intent) == "ok"
