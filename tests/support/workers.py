"""What worker processes must be able to import."""

import dataclasses
import threading

from nola_core import ProviderError
from nola_providers import tool_calls


def double_the_input(request):
    return int(request.prompt.split("\n")[-3]) * 2


def call_the_tool(request):
    if len(request.transcript) == 1:
        return tool_calls((request.tools[0].name, {}))
    return request.transcript[-1].outcome


class Picky(Exception):
    """It pickles, but does not load again."""

    def __init__(self, row, reason):
        super().__init__(f"row {row}: {reason}")


def awkward(row):
    if row == 1:
        return threading.Lock()
    if row == 2:
        raise Picky(row, "too odd")
    if row == 3:
        raise KeyError(threading.Lock())
    if row == 4:
        raise LookupError("plain")
    return row


def picky_tool() -> None:
    raise Picky(0, "in a tool")


def locked_out() -> None:
    raise ProviderError("bad key", status=401)


def approve_even(name, args):
    return args.get("row", 1) % 2 == 0


@dataclasses.dataclass(frozen=True)
class OutOfStock(Exception):
    part: str


def order(part: str = "chain") -> str:
    if part == "chain":
        raise OutOfStock(part)
    return "ordered"
