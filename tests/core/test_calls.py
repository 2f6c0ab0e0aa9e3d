import pytest

from nola_core import ask, call, gather, slot, using
from nola_providers import mock_provider
from tests.support.asking import raises, scripted


def book(fault: str, bay: int, *extras, **notes):
    return fault, bay, extras, notes


def test_one_request_fills_all_slots_and_plain_arguments_stay_hidden(resolve):
    model = mock_provider([{"fault": "Bent rim", "urgent": True}])
    intent = call(book, slot("the fault", str), 4711, urgent=slot("is it?", bool), token="s3cret")
    with using(model=model) as receipts:
        result = resolve(intent.with_task("book it for", {"rider": "Imke"}))
    assert result == ("Bent rim", 4711, (), {"urgent": True, "token": "s3cret"}) == receipts[0].value
    [request] = model.requests
    assert request.prompt == '<task call="book">\nbook it for\n<input name="rider">\nImke\n</input>\n</task>'
    assert request.schema["properties"]["fault"] == {"type": "string", "description": "the fault"}
    assert "4711" not in repr(request) and "s3cret" not in repr(request)
    assert receipts[0].turns[0].calls[0].name == "book"


def test_slots_inside_displays(resolve):
    shared = [[1], {"a": 2}]
    shared.append(shared)
    scripted([{"fault": {"size": "28", "more": {"1": 3}}, "extras[0]": 9}])
    display = {"count": 2, "size": slot("the size", str), "more": (0, slot("n", int))}
    fault, bay, extras, _ = resolve(call(book, display, shared, slot("an extra", int)))
    assert (fault, extras) == ({"count": 2, "size": "28", "more": (0, 3)}, (9,))
    assert bay is shared


def test_no_slot_makes_no_request_but_a_receipt(resolve):
    async def add(a, b):
        return a + b

    with using() as receipts:
        assert resolve(call(add, 1, 2)) == 3
    assert [(r.value, r.turns) for r in receipts] == [(3, [])]


def test_the_functions_own_exception_comes_out_unchanged(resolve):
    error, runs = KeyError("bay"), []

    def fail(n):
        runs.append(n)
        raise error

    scripted([{"n": 1}, {"n": 2}])
    with pytest.raises(KeyError) as caught:
        resolve(call(fail, slot("n", int)).with_retry(1))
    assert caught.value is error and runs == [1, 2]


def test_a_callee_that_is_not_callable(resolve):
    model = scripted([])
    with raises("NOLA3025"):
        resolve(call(5, slot("n", int)))
    assert not model.requests


def test_gather_of_slots_takes_one_request(resolve):
    scripted([{"intents": {"0": "a", "1": 2}}, "c"])
    assert resolve(call(gather, [slot("a", str), slot("b", int), ask("c")])) == ["a", 2, "c"]


def test_slots_that_are_spelt_alike_stay_apart(resolve):
    def take(a, /, **more):
        return a, more

    scripted([{"a": {"1": 5, "1'": "five"}, "a'": True}])
    intent = call(take, {1: slot("x", int), "1": slot("y", str)}, a=slot("z", bool))
    assert resolve(intent) == ({1: 5, "1": "five"}, {"a": True})
