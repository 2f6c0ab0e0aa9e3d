from __future__ import annotations

import functools
import gc
import pickle
import types
import weakref
from datetime import date
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import Field

from nola_core import Context, NolaError, Tool, infer, members
from tests.support.probes import called, refusal, request
from tests.support.server import serve

if TYPE_CHECKING:
    from sqlite3 import Row


def offered(entry):
    (tool,) = request([entry]).tools
    return tool


def names(*entries):
    return [tool.name for tool in request(list(entries)).tools]


def fetch(url: str, token: str = "none") -> str:
    """Fetch a page."""
    return f"{url} {token}"


class Table:
    def delete(self, id: int): ...


class Stock(Table):
    def find(self, query: str, token: str = "none"):
        """Find a part."""
        return f"{query} {token}"

    @staticmethod
    def hours(): ...

    @classmethod
    def make(cls): ...

    @property
    def size(self):
        raise AssertionError

    def _hidden(self): ...

    class Row: ...


def test_arguments_arrive_converted():
    def due(day: date, /, price: Decimal, ids: list[int], text: str, *, limit: int = 20) -> Row:
        return repr((day, price, ids, text, limit))

    arguments = '{"day": "2027-01-02", "price": 98765432109876543.21, "ids": "[4, 5]", "text": "[4, 5]", "limit": null}'
    assert called(due, arguments).text == repr(
        (date(2027, 1, 2), Decimal("98765432109876543.21"), [4, 5], "[4, 5]", 20)
    )


@pytest.mark.parametrize("arguments", ["", " ", "null", "{}"])
def test_no_arguments(arguments):
    assert called({"now": lambda: "noon"}, arguments).text == "noon"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ('{"url": oops}', "not valid JSON"),
        ('{"url": "a"} and {"url": "b"}', "not valid JSON"),
        ('{"url": 5}', "url: "),
        ('{"url": "a", "other": 1}', "other: "),
        ("{}", "url: Field required"),
        ('["a"]', "(root): "),
    ],
)
def test_invalid_arguments_never_reach_the_function(arguments, problem):
    message = called(fetch, arguments)
    assert message.outcome == "invalid"
    assert problem in message.text


@pytest.mark.parametrize(
    ("bound", "name", "description", "parameter"),
    [
        (partial(fetch, token="s3"), "fetch", "Fetch a page.", "url"),
        (partial(Stock().find, token="s3"), "find", "Find a part.", "query"),
        (partial(Stock.find, Stock(), token="s3"), "find", "Find a part.", "query"),
        (functools.wraps(fetch)(partial(fetch, token="s3")), "fetch", "Fetch a page.", "url"),
    ],
)
def test_what_a_partial_binds_is_neither_shown_nor_settable(bound, name, description, parameter):
    tool = offered(bound)
    assert (tool.name, tool.description, list(tool.parameters["properties"])) == (name, description, [parameter])
    assert called(bound, {parameter: "a"}).text == "a s3"
    assert called(bound, {parameter: "a", "token": "mine"}).outcome == "invalid"


def test_typed_keywords_cannot_reach_what_is_bound():
    def tag(token: str, **labels: int):
        return [token, labels]

    assert called(partial(tag, token="s3"), '{"a": "1"}').data == ["s3", {"a": 1}]
    assert called(partial(tag, token="s3"), '{"token": 1}').outcome == "invalid"
    assert called(partial(tag, token="s3"), '{"a": "x"}').outcome == "invalid"


@pytest.mark.filterwarnings("error")
def test_any_parameter_name():
    def find(_id: int, model_config: str, schema: str, json: str, title: str):
        return [_id, model_config, schema, json, title]

    arguments = {"_id": 1, "model_config": "a", "schema": "b", "json": "c", "title": "d"}
    assert list(offered(find).parameters["properties"]) == list(arguments)
    assert called(find, arguments).data == [1, "a", "b", "c", "d"]


def test_fields_and_defaults():
    unset = object()

    def page(
        query: Annotated[str, Field(description="words")] = Field(alias="q"),
        size: int = Field(5, ge=1),
        start: Annotated[int, "the first"] = 0,
        after: str = unset,
    ):
        return [query, size, start, after is unset]

    assert offered(page).parameters == {
        "properties": {
            "q": {"description": "words", "type": "string"},
            "size": {"default": 5, "minimum": 1, "type": "integer"},
            "start": {"default": 0, "description": "the first", "type": "integer"},
            "after": {"type": "string"},
        },
        "required": ["q"],
        "type": "object",
    }
    assert called(page, '{"q": "a"}').data == ["a", 5, 0, True]
    assert called(page, '{"q": "a", "size": 0}').outcome == "invalid"


@pytest.mark.parametrize(
    ("doc", "summary"),
    [
        (
            "Find.\n\n    More.\n\n    Args:\n        a: one: two\n            three\n        b (int): four\n",
            "Find.\n\nMore.",
        ),
        (
            "Find.\n    Args:\n        a: one: two\n            three\n        b: four\n    Returns:\n        rows",
            "Find.",
        ),
        ("Args:\n        a: one: two\n            three\n        b: four\n    ", ""),
        ("Find.\n\nArgs:\n  a:\n    one: two\n    three\n\nKeyword Args:\n  b: four", "Find."),
        ("Find.\n\nArgs:\na: one: two\n  three\nb: four", "Find."),
        (
            "Find.\n    Parameters\n    ----------\n    a : str\n        one: two\n        three\n    b\n        four",
            "Find.",
        ),
        (
            "Find.\n    :param a: one: two\n        three\n    :type a: str\n    :param int b: four\n    :return: x",
            "Find.",
        ),
    ],
)
def test_docstring_styles(doc, summary):
    def find(a: str, b: int): ...

    find.__doc__ = doc
    tool = offered(find)
    assert tool.description == summary
    assert [each.get("description") for each in tool.parameters["properties"].values()] == ["one: two three", "four"]


def test_no_words_of_a_docstring_are_lost():
    def find(a: str): ...

    find.__doc__ = "Find.\n\nArgs:\n    whatever you like"
    assert offered(find).description == find.__doc__

    def move(a: str):
        """Move.

        Args:
            a: what

        Note:
            Never on a Sunday.
        """

    assert offered(move).description == "Move.\n\nNote:\n    Never on a Sunday."


def test_decorated_functions_and_callable_objects():
    @infer
    def sum_up(text: Context[str]) -> str:
        """Sum up."""
        return text.upper()

    class Counter:
        def __call__(self, day: date):
            """Count."""
            return day.year

    assert offered(sum_up).parameters["properties"] == {"text": {"type": "string"}}
    assert called(sum_up, {"text": "a"}).text == "A"
    assert (offered(Counter()).name, offered(Counter()).description) == ("Counter", "Count.")
    assert called(Counter(), {"day": "2027-01-02"}).data == 2027


def untyped(a: int, culprit): ...
def starred(*culprit: int): ...
def unresolved(culprit: Row): ...
def opaque(a: int, culprit: Table): ...


@pytest.mark.parametrize("function", [untyped, starred, unresolved, opaque])
def test_a_parameter_that_no_model_could_fill(function):
    error = refusal([function])
    assert error.code == "NOLA2002"
    assert f"`culprit` of the tool `{function.__name__}`" in error.message


def module(source):
    made = types.ModuleType("shop.stock")
    exec(source, vars(made))
    return made


def test_a_module_offers_what_it_defines():
    source = """
from functools import cache
from os.path import join
from textwrap import dedent
class Part: ...
LIMIT = 5
def search(q: str): ...
@cache
def read(n: int): ...
def _private(): ...
"""
    assert names({"stock": module(source)}) == names(module(source)) == ["stock.search", "stock.read"]
    assert names(*members(module(source))) == ["search", "read"]
    assert names(*members(module(source + "__all__ = ['read', 'Part', 'LIMIT', '_private']"))) == ["read"]


def test_an_object_offers_its_own_methods():
    assert names({"db": Stock()}) == ["db.find", "db.hours", "db.make"]
    assert names(*members(Stock())) == names({"self": Stock()}) == ["find", "hours", "make"]


def test_names():
    tool = Tool("lookup", "", {}, print)
    assert names({"get": fetch, "ignored": tool}) == ["get", "lookup"]
    assert names({"web": [fetch, tool, {"inner": types.SimpleNamespace(get=fetch)}]}) == [
        "web.fetch",
        "web.lookup",
        "web.inner.get",
    ]
    assert names(*members({"get": fetch}), *members([])) == ["get"]


@pytest.mark.parametrize("entry", [Stock, "fetch", 5, None, object(), module("import os"), {"none": []}, lambda: 1])
def test_an_entry_that_offers_nothing(entry):
    assert refusal([entry]).code == "NOLA2002"


def test_one_name_for_two_tools():
    stock = Stock()
    assert refusal([stock.find, Stock().find]).code == "NOLA3022"
    assert names(stock.find, stock.find, fetch, fetch) == ["find", "fetch"]


def test_closures_share_a_schema_and_are_not_kept_alive():
    def for_request(session, limit):
        def find(query: str, most: int = limit):
            return [session.user, most]

        return find

    session = Table()
    session.user = "Imke"
    alive = weakref.ref(session)
    assert offered(for_request(session, 1)).parameters is offered(for_request(None, 1)).parameters
    assert offered(for_request(None, 2)).parameters["properties"]["most"]["default"] == 2
    assert called(for_request(session, 1), '{"query": ""}').data == ["Imke", 1]
    del session
    gc.collect()
    assert alive() is None


PARAMETERS = {
    "type": "object",
    "properties": {"url": {"$ref": "#/$defs/text"}, "limit": {"type": "integer"}},
    "required": ["url"],
    "$defs": {"text": {"type": "string", "minLength": 1}},
}


def test_a_tool_given_by_schema():
    tool = Tool("get", "Get it.", PARAMETERS, lambda url, limit=20, token="s3": repr((url, limit, token)))
    assert offered(tool).parameters == PARAMETERS
    assert called(tool, '{"url": "[1]", "limit": 5.0}').text == "('[1]', 5, 's3')"
    assert called(tool, '{"url": "a", "limit": null}').text == "('a', 20, 's3')"
    for arguments in ('{"url": ""}', "", "[]", '{"url": "a", "token": "mine"}', '{"url": "a", "limit": NaN}'):
        assert called(tool, arguments).outcome == "invalid"


def test_a_remote_reference_is_not_fetched():
    with serve(lambda request: {"type": "string"}) as server:
        tool = Tool("get", "", {"properties": {"url": {"$ref": f"{server.url}/text.json"}}}, fetch)
        with pytest.raises(NolaError, match="NOLA2002"):
            called(tool, '{"url": "a"}')
        assert not server.requests


def test_a_tool_that_is_written_wrongly():
    with pytest.raises(NolaError, match="NOLA2002"):
        Tool("get", "", {"type": "string"}, fetch)
    with pytest.raises(NolaError, match="NOLA2002"):
        called(Tool("get", "", {"properties": {"url": {"type": "text"}}}, fetch))


def test_a_used_tool_can_go_to_another_process():
    tool = Tool("join", "", {}, dict)
    called(tool)
    assert called(pickle.loads(pickle.dumps(tool)), '{"a": 1}').data == {"a": 1}


def test_a_null_for_an_optional_field_is_dropped_behind_a_reference_into_a_union():
    line = {"type": "object", "properties": {"sku": {"type": "string"}, "note": {"type": "string"}}}
    properties = {"first": {"anyOf": [line, {"type": "null"}]}, "second": {"$ref": "#/properties/first/anyOf/0"}}
    tool = Tool("order", "", {"type": "object", "properties": properties}, dict)
    assert called(tool, '{"second": {"sku": "A-1", "note": null}}').data == {"second": {"sku": "A-1"}}
