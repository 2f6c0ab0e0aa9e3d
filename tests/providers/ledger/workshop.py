"""The program whose ledgers and conversation are kept in `version1/` and `version2/`. Changing its asks breaks them."""

from collections import OrderedDict
from typing import Literal

from pydantic import BaseModel

from nola_core import Context, Conversation, Image, Reply, Retry, ToolCall, ask, call, gather, infer, slot
from nola_providers import raw_text, tool_calls

PHOTO = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(32)))
POLICY = "Repairs take two days, and parts are charged at list price. " * 8


class Quote(BaseModel):
    reasoning: str
    price: int
    speed: Literal["fast", "slow"]


def stock(part: str) -> dict:
    """How many of a part are in stock."""
    if part == "wheel":
        raise Retry("say rim or hub")
    return {"part": part, "count": 3}


def picture(part: str) -> Image:
    """A photo of a part."""
    return PHOTO


def book(fault: str, bay: int) -> str:
    return f"{fault} in bay {bay}"


@infer
def reply(message: str, policy: Context[str]):
    return ask("reply to", {"message": message}, [stock]).run()


def talk(chat, *messages):
    return [reply(message, POLICY).with_conversation(chat).run() for message in messages]


def work(chat=None):
    return [
        ask("a quote for", {"job": "Bent rim, Łódź 🙂"}, [stock, picture], returns=Quote).run().price,
        ask("the number of spokes", returns=int).with_retry(1).run(),
        ask("the colour in", {"photo": PHOTO}).with_params(max_output_tokens=20).run(),
        ask("who is first in", {"queue": OrderedDict(Bob=1, Ann=2)}).run(),
        call(book, slot("the fault", str), 2).run(),
        *gather([ask("a name for", {"bike": bike}) for bike in ("red", "blue")], limit=1).run(),
        *talk(Conversation() if chat is None else chat, "Have you a rim?", "And a hub?", "Thanks."),
    ]


SCRIPT = [
    tool_calls(("stock", {"part": "wheel"}), ("stock", {"piece": "rim"})),
    Reply(
        "Looking.",
        [ToolCall("stock", {"part": "rim"}, "toolu_1"), ToolCall("picture", {"part": "rim"}, "toolu_2")],
        native={"signature": "abc"},
    ),
    raw_text("about forty"),
    {"reasoning": "one rim", "price": 40, "speed": "fast"},
    *[raw_text("many"), raw_text("lots"), 32],
    *["green", "Bob", {"fault": "Bent rim"}, "Rosa", "Sky"],
    *[
        tool_calls(("stock", {"part": "rim"})),
        "Three rims.",
        tool_calls(("stock", {"part": "hub"})),
        "Three hubs.",
        "Bye.",
    ],
]
ANSWERS = [40, 32, "green", "Bob", "Bent rim in bay 2", "Rosa", "Sky", "Three rims.", "Three hubs.", "Bye."]
