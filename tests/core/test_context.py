from __future__ import annotations

import asyncio
import functools
import importlib
import pickle
import sys

import pytest

from nola_core import Context, ask, call, context, gather, infer
from nola_providers import mock_provider, tool_calls
from tests.support.asking import raises, scripted

echo = pytest.fixture(lambda: scripted(lambda request: request.prompt), name="echo")


@infer
def outer(message: Context[Undefined], inner, secret: str = "hidden", bay: Context[int] = 2):  # noqa: F821
    context("Be brief.")
    return inner()


@infer
async def nested(n: Context[int]) -> str:
    await asyncio.sleep(0)
    return await ask("go")


def test_context_flows_down_outermost_first(resolve, echo):
    intent = outer("hi", lambda: nested(7).run())
    assert not echo.requests
    assert resolve(intent) == (
        '<context function="outer">\n<input name="message">\nhi\n</input>\n<input name="bay">\n2\n</input>\n'
        'Be brief.\n</context>\n\n<context function="nested">\n<input name="n">\n7\n</input>\n</context>\n\n'
        "<task>\ngo\n</task>"
    )
    assert ask("go").run() == "<task>\ngo\n</task>"


def test_context_stops_at_detached_tools_and_called_functions(resolve):
    def inner() -> str:
        return ask("inner").run()

    model = scripted(["a", tool_calls(("inner", {})), "b", "c", "d"])
    resolve(outer("hi", lambda: [ask("inner").detached().run(), ask("x", [inner]).run(), call(inner).run()]))
    assert ["<context" in request.prompt for request in model.requests] == [False, True, False, True, False]


def test_concurrent_invocations_do_not_mix(resolve, echo):
    prompts = resolve(gather([nested(n) for n in range(100, 130)]))
    assert [prompt.split("\n")[2] for prompt in prompts] == [str(n) for n in range(100, 130)]
    assert all(prompt.count("<context") == 1 for prompt in prompts)


def test_statements_run_again_add_nothing_and_values_are_read_at_each_ask(resolve, echo):
    @infer
    def loop():
        for role in ("clerk", "mechanic"):
            context("Stay calm.")
            context(lambda: {"role": role})  # noqa: B023
        first = ask("go").run()
        role = "owner"
        context(lambda: {"role": role})
        return first, ask("go").run()

    first, second = resolve(loop())
    assert first.count("Stay calm.") == 1 and "mechanic" in first and "clerk" not in first
    assert second == first.replace("mechanic", "owner")


def test_module_context_reaches_only_that_modules_asks_until_a_reload(tmp_path, monkeypatch, echo):
    source = "from nola_core import ask, context\ndef go(): return ask('go')\n"
    (tmp_path / "counter.py").write_text(source + "context('At the counter.')\n", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "counter", raising=False)
    counter = importlib.import_module("counter")
    assert counter.go().run().startswith('<context module="counter">\nAt the counter.\n</context>\n\n<task>')
    assert "<context" not in ask("go").run()
    (tmp_path / "counter.py").write_text(source, encoding="utf-8")
    assert "<context" not in importlib.reload(sys.modules["counter"]).go().run()
    del sys.modules["counter"]


def test_context_anywhere_else_is_an_error():
    with raises("NOLA2017"):
        context("x")


def test_settings_flow_down_and_the_nearest_wins(resolve):
    default, fast = scripted([]), mock_provider(["a"])
    inner = ask("x").with_params(temperature=0, provider_options={"b": 2})
    settings = {"temperature": 1, "max_output_tokens": 9, "provider_options": {"a": 1, "b": 1}}
    resolve(outer("hi", inner.run).with_model(fast).with_params(**settings))
    assert fast.requests[0].params == {"temperature": 0, "max_output_tokens": 9, "provider_options": {"a": 1, "b": 2}}
    assert not default.requests


def test_methods_wrong_arguments_and_returned_intents(resolve, echo):
    class Desk:
        @infer
        def later(self, n: Context[int]):
            return ask("later")

    assert "later" in resolve(Desk().later(1)).run()
    with pytest.raises(TypeError, match="later"):
        Desk().later()
    with raises("NOLA1004"):
        infer(lambda: (yield))


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [
        ("Optional[Context[Undefined]]", True),
        ("None | Context[str]", True),
        ("typing.Union[None, 'Context[str]']", True),
        ("Annotated[Context[str], 'a note']", True),
        ("nola_core.Context[str]", True),
        ("click.Context", False),
        ("mcp.Context[Session, None]", False),
        ("Callable[[Context[str]], str]", False),
        ("any words at all", False),
    ],
)
def test_a_quoted_annotation_marks_context_as_it_would_unquoted(echo, annotation, shown):
    def body(value):
        return ask("go").run()

    body.__annotations__["value"] = annotation
    assert ("secret" in infer(body)("secret").run()) is shown


def test_a_bare_context_that_is_not_imported_is_another_librarys(echo):
    names = {"ask": ask}
    exec("def body(ctx: 'Context', text: 'Context[str]'): return ask('go').run()", names)
    prompt = infer(names["body"])("secret", "shown").run()
    assert "shown" in prompt
    assert "secret" not in prompt


def test_decorators_under_infer_may_turn_sync_to_async_and_back(resolve):
    async def asynchronous():
        return 1

    async def awaited():
        return 1

    assert resolve(infer(functools.wraps(lambda: 1)(awaited))()) == 1
    assert resolve(infer(functools.wraps(asynchronous)(lambda: asynchronous()))()) == 1
    assert resolve(infer(functools.wraps(asynchronous)(lambda: 1))()) == 1


def test_context_is_the_same_after_pickling(echo):
    names = {"__name__": "shop", "ask": ask, "context": context}
    exec("context({'a': 1}); context('about', lambda: {'a': 1}); intent = ask('go')", names)
    assert pickle.loads(pickle.dumps(names["intent"])).run() == names["intent"].run()
