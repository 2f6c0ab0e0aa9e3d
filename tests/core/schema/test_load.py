"""Input that once took exponential time or all the memory. benchmarks/replies.py has the figures."""

import gc
import json
import weakref
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, create_model
from typing_extensions import TypeAliasType

from nola_core import Tool
from nola_core.schema.memo import Cache
from tests.support.probes import answer, called, correction, request


class And(BaseModel):
    args: list["And | Or | int"]
    op: Literal["and"]


class Or(BaseModel):
    args: list["And | Or | int"]
    op: Literal["or"]


Nest = TypeAliasType("Nest", "list[Nest] | tuple[Nest, ...] | int")


def nested(leaf):
    return '{"op":"or","args":[' * 40 + leaf + "]}" * 40


def test_a_recursive_union():
    assert isinstance(answer(And | Or, nested("1")), Or)
    assert correction(And | Or, nested('"x"'))
    assert "too deep in unions" in correction(Nest, "[" * 14 + '"x"' + "]" * 14)


def test_a_recursive_union_in_a_json_schema():
    args = {"type": "array", "items": {"oneOf": [{"$ref": "#"}, {"type": "integer"}]}}
    members = [{"properties": {"args": args, "op": {"const": op}}} for op in ("and", "or")]
    tool = Tool("take", "", {"type": "object", "anyOf": members}, lambda **_: "taken")
    assert (called(tool, nested("1")).outcome, called(tool, nested('"x"')).outcome) == ("ok", "invalid")


def test_a_long_reply():
    assert "more than 500,000 values" in correction(list[And], "[" + "{}," * 500_000 + "{}]")
    assert correction(list[And], "[" + "{}," * 10_000 + "{}]").count("Field required") == 2
    assert len(answer(list[str], json.dumps(["," * 600_000]))[0]) == 600_000


def test_what_is_made_for_each_request_is_freed():
    class Session:
        pass

    def handle():
        session, made = Session(), create_model("Made", n=(int, ...))

        def look(query: made, db: object = session, /): ...

        assert request([look], returns=list[made]).schema is request(returns=list[made]).schema
        return weakref.ref(session), weakref.ref(made)

    kept = [ref for _ in range(5) for ref in handle()]
    gc.collect()
    gc.collect()  # The first frees each function, and with it the contract that held the class.
    assert [ref() for ref in kept] == [None] * 10


def test_a_validator_made_for_each_request_is_not_kept_by_us():
    def handle(allowed):
        def check(n):
            return n in allowed

        answer(Annotated[int, AfterValidator(check), []], "1")  # The list keeps it out of `typing`'s own cache.
        return weakref.ref(check)

    kept = handle({1})
    gc.collect()
    assert kept() is None


def test_a_cache_a_little_too_small_still_mostly_hits():
    cache, made = Cache(100), []
    for key in list(range(110)) * 10:
        cache.get(key, lambda: made.append(1))
    assert len(made) < 450
