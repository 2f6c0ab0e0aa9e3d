"""Steps that have the same content and yet act on different things, such as `ann.refund(5)` and `bob.refund(5)`.

The journal tells those apart only by their order. Between threads or tasks the order can change, and then one would
get the other's result while the other ran twice. So such a pair is refused.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from nola_core.errors import Misuse


def objects_behind(things: Iterable[Any]) -> Iterator[Any]:
    """What a step's content leaves out of these functions and arguments: the objects that they hold or are."""
    for thing in things:
        if isinstance(thing, functools.partial):
            yield from objects_behind([thing.func, *thing.args, *thing.keywords.values()])
        elif isinstance(thing, FunctionType):
            yield from (thing.__code__, *(thing.__defaults__ or ()))
            for cell in thing.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable has no value yet.
                    yield cell.cell_contents
        else:
            yield getattr(thing, "__self__", thing) if callable(thing) else thing


def are_the_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        one is other or (type(one) in (str, int, float) and type(other) is type(one) and one == other)
        for one, other in zip(first, second, strict=True)
    )


def cannot_tell_apart(summary: str) -> Misuse:
    return Misuse(
        "NOLA3035",
        f"two threads or tasks each came to {summary}, for different objects that a journal cannot tell apart",
        hint="run them with Nola's gather(...), which numbers its items, or give each an id as a plain value",
    )
