"""A transcript, in no vendor's form. It only ever grows, and a message is never changed once it is in one.

Each message holds what the model is shown, and beside it the same thing as data, free of Nola's own wording.
Fingerprints and ledgers use the data; codecs use what is shown.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from nola_core import jsontext

_DEEPEST = 250  # Deeper arguments are never valid, and a ledger could not hold them.
_TOKENS_IN_A_FILE = 1000


@dataclass(slots=True)
class Attachment:
    """An image or PDF, ready to send: either `base64` with its `sha256`, or a `url` for the vendor to fetch."""

    media_type: str
    name: str = ""
    base64: str = ""
    sha256: str = ""
    url: str = ""

    def __repr__(self) -> str:
        return f"Attachment({self.media_type!r}, {self.url or self.name!r})"


@dataclass(slots=True, init=False)
class ToolCall:
    """A call that the model asks for. `arguments` is its JSON text as the model wrote it, valid or not."""

    name: str
    arguments: str
    id: str = ""

    def __init__(self, name: str, arguments: str | dict[str, Any] | None = None, id: str = "") -> None:
        self.name = name
        self.arguments = arguments if isinstance(arguments, str) else jsontext.dumps(arguments or {})
        self.id = id

    @property
    def args(self) -> dict[str, Any]:
        """The arguments as an object, which is how a call must be echoed. Empty if they are not one that Nola takes."""
        try:
            args = jsontext.loads(self.arguments)
        except ValueError:
            return {}
        return args if isinstance(args, dict) and not jsontext.nests_deeper(args, self.arguments, _DEEPEST) else {}


Content = tuple[str | Attachment, ...]


@dataclass(slots=True, frozen=True)
class Statement:
    """One context statement, or one named value of a context, as an ask saw it."""

    scope: tuple[str, str, int]
    """Its kind ("module" or "function"), its name, and how many enclosing scopes have that kind and name too."""
    content: Content
    parts: list[Any]
    """As data: see `UserMessage`."""


@dataclass(slots=True, weakref_slot=True)
class UserMessage:
    """An ask's prompt, or Nola's request to correct an answer, which has no `data`.

    `data` is `{"context": [parts, ...], "task": parts, "call": name}`, less the keys that do not apply. A part is
    a str of words, `{"name": name, "value": json}` or `{"tools": names}`.
    """

    content: tuple[str | Attachment, ...]
    data: dict[str, Any] | None = None
    role: Literal["user"] = "user"
    context: tuple[Statement, ...] | None = field(default=None, repr=False)
    """In a conversation, all the context in force for this turn. `content` shows only what had changed. None for a turn
    that leaves the context as it was, such as an imported one."""
    task: Content = field(default=(), repr=False)
    """Where `context` is set, `content` without the context."""
    journalled: tuple[str, ...] = field(default=(), repr=False)
    """The ids of the journalled runs that this turn stands for, so that running one again adds nothing to the chat."""

    @property
    def text(self) -> str:
        return "".join(part if isinstance(part, str) else f"[{part.media_type}]" for part in self.content)


@dataclass(slots=True)
class AssistantMessage:
    """A reply. `native` is the provider's own form of it, to be echoed to the model that made it and no other."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    native: dict[str, Any] | None = None
    role: Literal["assistant"] = "assistant"


@dataclass(slots=True)
class ToolMessage:
    """What came of one call. Unless the outcome is "ok" or "retry", the text is Nola's wording and `data` is None."""

    call_id: str
    name: str
    text: str
    data: Any = None
    outcome: Literal["ok", "retry", "invalid", "denied", "failed", "unknown"] = "ok"
    attachments: tuple[Attachment, ...] = ()
    role: Literal["tool"] = "tool"


Message = UserMessage | AssistantMessage | ToolMessage


def is_prompt(message: Message) -> bool:
    """Whether this starts an exchange, as opposed to a reply, a tool's result or a correction."""
    return message.role == "user" and message.data is not None


def estimate_tokens(messages: Iterable[Message]) -> int:
    """A rough count that needs no tokenizer: four bytes of text to a token, and a fixed amount for each file."""
    parts: list[str | Attachment] = []
    for message in messages:
        if message.role == "user":
            parts += message.content
        elif message.role == "assistant":
            parts += message.text, *(call.name + call.arguments for call in message.tool_calls)
        else:
            parts += message.text, *message.attachments
    texts = [part for part in parts if isinstance(part, str)]
    size = sum(len(text) if text.isascii() else len(text.encode("utf-8", "replace")) for text in texts)
    return -(-size // 4) + _TOKENS_IN_A_FILE * (len(parts) - len(texts))
