"""Each feature, small and ten times as large, from .pyn and plain Python, blocking and awaited.

    python benchmarks/features.py [PART OF A NAME ...]

A "mock" row times the runtime alone. A "wire" row adds the Chat Completions codec, over a transport that returns
ready-made bytes. Times are the least of a few rounds, in CPU of all threads. Each round's last answer is checked.
"""

import asyncio
import itertools
import json
import math
import re
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import httpx
from pydantic import BaseModel, Field, create_model
from report import machine, table

import nola_core
from nola_core import Examples, Tool, configure
from nola_core.compiler import compile_source
from nola_providers import journal, mock_provider, openai

FOLDER, KEYS = tempfile.TemporaryDirectory(), itertools.count()
ROUNDS, ROUND_MICROSECONDS = 5, 20_000
PUBLIC = ["Context", "Conversation", "ask", "call", "context", "evaluate", "gather", "infer", "members", "slot"]


class Line(BaseModel):
    part: str = Field(description="the part's name")
    count: int
    state: Literal["new", "used"]


class Order(BaseModel):
    rider: str = Field(description="who ordered it")
    lines: list[Line]


LINE = Line(part="chain", count=2, state="new")
ORDER = Order(rider="Imke", lines=[LINE, LINE])


def find(query: str, limit: int = 20) -> list[str]:
    """Search the stock."""
    return ["chain", "tyre"]


def book(fault: str, bay: int) -> str:
    return f"{fault}, bay {bay}"


def mock(answer: Any) -> Callable[[], Any]:
    return lambda: mock_provider([answer] * 100_000)


def wire(*replies: list[bytes]) -> Callable[[], Any]:
    again = itertools.cycle(replies)

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __iter__(self):
            return iter(next(again))

        async def __aiter__(self):
            for piece in self:
                yield piece

    transport = httpx.MockTransport(lambda _: httpx.Response(200, stream=Body()))
    model = openai("m", base_url="http://localhost/v1", transport=transport, structured_outputs="native")
    return lambda: model


def said(**message: Any) -> list[bytes]:
    return [json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()]


def streamed(text: str) -> list[bytes]:
    """Events of 16 characters, a hundred to a read."""
    choices = [{"delta": {"content": text[at : at + 16]}} for at in range(0, len(text), 16)]
    events = [f"data: {json.dumps({'choices': [each]})}\n\n" for each in (*choices, {"finish_reason": "stop"})]
    return ["".join(events[at : at + 100]).encode() for at in range(0, len(events), 100)]


SAYS_ORDER = said(content=ORDER.model_dump_json())
CALLS_FIND = said(tool_calls=[{"id": "c", "function": {"name": "find", "arguments": '{"query":"chain"}'}}])


def wide_type(fields: int) -> dict[str, Any]:
    kind = create_model("Wide", **{f"field{n}": (str, Field(description=f"fact {n}")) for n in range(fields)})
    answer = kind(**dict.fromkeys(kind.model_fields, "some words"))
    return {"Wide": kind, "answer": answer, "model": wire(said(content=answer.model_dump_json()))}


def many_tools(count: int) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    tools = [Tool(f"tool{n}", "Does one thing.", dict(parameters), print) for n in range(count - 1)]
    return {"tools": [find, *tools], "model": wire(CALLS_FIND, SAYS_ORDER)}


def many_functions(count: int) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec("".join(f"def tool{n}(id: int):\n 'Does thing {n} of {count}.'\n" for n in range(count - 1)), names)
    return {"tools": [find, *filter(callable, names.values())], "model": wire(CALLS_FIND, SAYS_ORDER)}


def long_text(kilobytes: int) -> dict[str, Any]:
    return {"answer": (text := "some words" * 100 * kilobytes), "model": wire(streamed(text))}


def long_order(kilobytes: int) -> dict[str, Any]:
    order = Order(rider="Imke", lines=[LINE] * (kilobytes * 1000 // len(LINE.model_dump_json() + ",")))
    return {"answer": order, "model": wire(streamed(order.model_dump_json()))}


def tool_loop(turns: int) -> dict[str, Any]:
    return {"tools": [find], "model": wire(*[CALLS_FIND] * (turns - 1), SAYS_ORDER)}


def approve(name: str, args: dict[str, Any]) -> bool:
    return True


def with_method(method: str, tools: bool = False) -> tuple[str, str]:
    """A typed ask with a method called on it, in both languages."""
    pyn, plain = (" [*tools]", ", [*members(tools)]") if tools else ("", "")
    return (
        f"return ask (..`the order in` value{pyn}: Order).{method}",
        f'return RUN[ask("the order in", {{"value": value}}{plain}, returns=Order).{method}]',
    )


class Case(NamedTuple):
    """`given(size)` has the names that the code uses. Each piece of code is the body of a function.

    In code, ASYNC stands for `async` or nothing, and RUN[x] for `await x` or `x.run()`.
    """

    name: str
    size: int
    given: Callable[[int], dict[str, Any]]
    pyn: str
    plain: str


TYPED = "return ask `the order in` value: Order", 'return RUN[ask("the order in", {"value": value}, returns=Order)]'
TOOLS = "return ask `the order` [*tools]: Order", 'return RUN[ask("the order", [*members(tools)], returns=Order)]'
STREAM = "\nASYNC for event in (stream := intent.stream()): pass\nreturn stream.result"
CASES = [
    Case("A typed ask, mock", 0, lambda _: {}, *TYPED),
    Case("A typed ask, wire", 0, lambda _: {"model": wire(SAYS_ORDER)}, *TYPED),
    Case(
        "A call intent, mock",
        0,
        lambda _: {"model": mock({"fault": "Bent rim"}), "answer": "Bent rim, bay 2"},
        "return ask book(`the fault`: str, 2)",
        'return RUN[call(book, slot("the fault", str), 2)]',
    ),
    Case(
        "A text value of {} kB, wire",
        1000,
        lambda size: {"value": "naïve <b>\n" * 91 * size, "model": wire(SAYS_ORDER)},
        *TYPED,
    ),
    Case(
        "A value of {} models, wire", 25_000, lambda size: {"value": [LINE] * size, "model": wire(SAYS_ORDER)}, *TYPED
    ),
    Case(
        "A type of {} fields, wire",
        200,
        wide_type,
        "return ask `the facts in` value: Wide",
        'return RUN[ask("the facts in", {"value": value}, returns=Wide)]',
    ),
    Case("{} JSON Schema tools, 2 turns, wire", 500, many_tools, *TOOLS),
    Case("{} functions as tools, 2 turns, wire", 500, many_functions, *TOOLS),
    Case(
        "A loop of {} turns, wire",
        50,
        tool_loop,
        *TOOLS,
    ),
    Case("A streamed text of {} kB, wire", 1000, long_text, "intent = ..`it`" + STREAM, 'intent = ask("it")' + STREAM),
    Case(
        "A streamed object of {} kB, wire",
        1000,
        long_order,
        "intent = ..`it`: Order" + STREAM,
        'intent = ask("it", returns=Order)' + STREAM,
    ),
    Case(
        "Infer functions with context, {} deep, mock",
        20,
        lambda _: {},
        "return ask nest(value, size)",
        "return RUN[nest(value, size)]",
    ),
    Case(
        "A conversation of {} asks, wire",
        100,
        lambda _: {"model": wire(SAYS_ORDER)},
        "chat, intent = Conversation(), ..`the order in` value: Order\n"
        "for _ in range(size): order = ask intent.with_conversation(chat)\nreturn order",
        'chat, intent = Conversation(), ask("the order in", {"value": value}, returns=Order)\n'
        "for _ in range(size): order = RUN[intent.with_conversation(chat)]\nreturn order",
    ),
    Case(
        "`gather` of {} asks, mock",
        1000,
        lambda size: {"answer": [ORDER] * size},
        "return ask gather(..`the order in` value: Order for _ in range(size))",
        'return RUN[gather(ask("the order in", {"value": value}, returns=Order) for _ in range(size))]',
    ),
    Case(
        "A conversation of {} asks in a window, wire",
        500,
        lambda _: {"model": wire(SAYS_ORDER)},
        "chat, intent = Conversation(), ..`the order in` value: Order\n"
        "for _ in range(size): order = ask intent.with_conversation(chat, max_tokens=1000)\nreturn order",
        'chat, intent = Conversation(), ask("the order in", {"value": value}, returns=Order)\n'
        "for _ in range(size): order = RUN[intent.with_conversation(chat, max_tokens=1000)]\nreturn order",
    ),
    Case(
        "The nearest 4 of {} examples, mock",
        10_000,
        lambda size: {"examples": Examples([(f"Part {n}, two chains", ORDER) for n in range(size)], nearest=4)},
        *with_method("with_examples(examples)"),
    ),
    Case(
        "A loop of {} turns with approval and a budget, wire",
        50,
        tool_loop,
        *with_method("with_approval(approve).with_budget(tokens=10**9)", tools=True),
    ),
    Case(
        "A loop of {} turns in a SQLite journal, wire",
        50,
        lambda size: tool_loop(size) | {"runs": journal(f"{FOLDER.name}/runs.db"), "keys": KEYS},
        *with_method("with_journal(runs, next(keys))", tools=True),
    ),
    Case(
        "`evaluate` on {} cases, mock",
        1000,
        lambda size: {"cases": [{"text": f"Order {n}", "rider": "Imke"} for n in range(size)], "answer": 1},
        "def read(text: str): return (ask `the order in` text: Order).rider\n"
        'return (ask evaluate(read, cases, expect="rider")).score',
        'def read(text: str): return ask("the order in", {"text": text}, returns=Order).run().rider\n'
        'report = RUN[evaluate(read, cases, expect="rider")]\nreturn report.score',
    ),
]
NEST = {
    "pyn": "ASYNC infer def nest(.value: str, depth: int):\n `Be brief.`\n"
    " if depth > 1: return ask nest(value, depth - 1)\n return ask `the order`: Order\n",
    "plain": "@infer\nASYNC def nest(value: Context[str], depth: int):\n context('Be brief.')\n"
    " if depth > 1: return RUN[nest(value, depth - 1)]\n return RUN[ask('the order', returns=Order)]\n",
}
WAYS = list(itertools.product(("pyn", "plain"), (False, True)))


def program(case: Case, size: int, given: dict[str, Any], language: str, awaited: bool) -> Callable[[], Any]:
    source = NEST[language] + "ASYNC def main():\n " + getattr(case, language).replace("\n", "\n ") + "\n"
    source = source.replace("ASYNC ", "async " if awaited else "")
    source = re.sub(r"RUN\[(.*)\]", r"await \1" if awaited else r"\1.run()", source)
    names = globals() | given | {name: getattr(nola_core, name) for name in PUBLIC} | {"size": size}
    exec(compile_source(source, "case.pyn"), names)
    return names["main"]


async def repeat(main: Callable[[], Any], times: int) -> Any:
    for _ in range(times):
        answer = await main()
    return answer


class Figures(NamedTuple):
    times: list[float]
    """Microseconds, for each of WAYS."""
    first_use: float
    """Microseconds for the very first run, which builds the schemas."""
    peak: int


def measure(case: Case, size: int, runner: asyncio.Runner) -> Figures:
    given = {"value": "Two chains, please.", "answer": ORDER, "model": mock(ORDER)} | case.given(size)

    def work_for(language: str, awaited: bool) -> Callable[[int], Any]:
        main = program(case, size, given, language, awaited)
        return lambda repeats: runner.run(repeat(main, repeats)) if awaited else [main() for _ in range(repeats)][-1]

    def timed(work: Callable[[int], Any], repeats: int) -> float:
        configure(model=given["model"](), max_turns=1000)
        start = time.process_time()
        answer = work(repeats)
        spent = time.process_time() - start
        if answer != given["answer"]:
            sys.exit(f"{case.name}: wrong answer")
        return spent / repeats * 1e6

    works = [work_for(*way) for way in WAYS]
    first_use, warm = timed(works[0], 1), timed(works[0], 1)
    repeats = math.ceil(ROUND_MICROSECONDS / warm)
    rounds = [[timed(work, repeats) for work in works] for _ in range(ROUNDS if warm < 2e5 else 2)]
    tracemalloc.start()
    works[0](1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Figures([min(column) for column in zip(*rounds, strict=True)], first_use, peak)


def row(case: Case, runner: asyncio.Runner) -> list[object]:
    small = measure(case, case.size // 10, runner)
    if not case.size:
        return [case.name, *small.times, "", "", "", ""]
    large = measure(case, case.size, runner)
    growth = max(whole / tenth for whole, tenth in zip(large.times, small.times, strict=True))
    growths = f"{growth:.1f}", f"{large.peak / small.peak:.1f}"
    return [case.name.format(f"{case.size:,}"), *large.times, large.first_use, large.peak // 1000, *growths]


def main() -> None:
    print(f"{machine()}. Times are µs of CPU. Growth is from a tenth of the size, in the worst of the four ways.")
    head = ["Feature", ".pyn", ".pyn, awaited", "Python", "Python, awaited", "First use"]
    head += ["Peak kB", "Time growth", "Memory growth"]
    cases = [case for case in CASES if any(part in case.name for part in sys.argv[1:] or [""])]
    with asyncio.Runner() as runner:
        table(head, (row(case, runner) for case in cases))


if __name__ == "__main__":
    main()
