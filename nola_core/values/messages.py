"""A transcript, in no vendor's form. It only ever grows, and a message is never changed once it is in one.

Each message holds what the model is shown, and beside it the same thing as data, free of Nola's own wording.
Fingerprints and ledgers use the data; codecs use what is shown.
"""

from dataclasses import dataclass
from typing import Any, Literal

from nola_core import jsontext

_DEEPEST = 250  # Deeper arguments are never valid, and a ledger could not hold them.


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


@dataclass(slots=True)
class UserMessage:
    """An ask's prompt, or Nola's request to correct an answer, which has no `data`.

    `data` is `{"context": [parts, ...], "task": parts, "call": name}`, less the keys that do not apply. A part is
    a str of words, `{"name": name, "value": json}` or `{"tools": names}`.
    """

    content: tuple[str | Attachment, ...]
    data: dict[str, Any] | None = None
    role: Literal["user"] = "user"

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
    """What came of one call. For "invalid", "denied" and "failed" the text is Nola's wording, and `data` is None."""

    call_id: str
    name: str
    text: str
    data: Any = None
    outcome: Literal["ok", "retry", "invalid", "denied", "failed"] = "ok"
    attachments: tuple[Attachment, ...] = ()
    role: Literal["tool"] = "tool"


Message = UserMessage | AssistantMessage | ToolMessage
