"""What is running, as a tree of infer functions, asks and tool calls. A node is forgotten once it has been shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from nola_cli.console.screen import Line
from nola_cli.console.store import Record


@dataclass(slots=True)
class Tally:
    asks: int = 0
    failed: int = 0
    turns: int = 0
    replayed: int = 0
    calls: int = 0
    corrections: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    faults: int = 0
    unknown_outcomes: int = 0
    cost: Decimal = Decimal(0)
    """In US dollars, of the replies whose price is known."""
    priced: int = 0
    unpriced: int = 0

    def add(self, **amounts: int | Decimal) -> None:
        for name, amount in amounts.items():
            setattr(self, name, getattr(self, name) + amount)


@dataclass(slots=True, eq=False)
class NodeGroup:
    """Children of one node that run at once, or in one gather. Past a few, they are folded into a count."""

    parent: Node
    started: float
    latest: float
    total: int | None = None
    gathers: int = 0
    """How many gathers are open here."""
    ends_with_gather: bool = False
    folded: bool = False
    joined: int = 0
    done: int = 0
    finished: list[tuple[Node, list[Line]]] = field(default_factory=list)
    """The lines of members that have ended, kept until it is clear that the group stays small."""
    unlisted: list[Line] = field(default_factory=list)
    """A summary of each of those members that failed, shown instead if the group grows and is folded."""
    failures: Counter[str] = field(default_factory=Counter)
    """By error code."""
    origins: set[str] = field(default_factory=set)
    noun: str = "ask"
    tally: Tally = field(default_factory=Tally)


@dataclass(slots=True, eq=False)
class Node:
    kind: str
    """One of: run, invocation, ask, tool."""
    start: Record
    parent: Node | None = None
    children: dict[Node, None] = field(default_factory=dict)
    """Those still running, oldest first."""
    group: NodeGroup | None = None
    """The group that its children form, while they run at once."""
    member_of: NodeGroup | None = None
    """The group that it is a member of."""
    held: list[tuple[Node, list[Line]]] = field(default_factory=list)
    """Lines kept back, so that those of concurrent nodes do not interleave."""
    announced: bool = False
    tally: Tally = field(default_factory=Tally)
    question: Record = field(default_factory=dict)
    """An ask's first request."""
    request: Record | None = None
    """The request that is being waited for."""
    model: str = ""
    own_turns: int = 0
    """The turns of this ask alone. Its tally also counts those of the asks in its tools."""
    invalid: bool = False
    """Its last reply was invalid, so its next request is a correction."""
    faulted: bool = False
    """A fault has just been shown, which already says why a stream starts again."""
    took: str = ""
    unshown_turn: list[Line] | None = None
    unshown_text: str = ""
    unshown_reply: str = ""
    """The text of its last reply, which is worth a line if that turns out to be a draft."""
    text_since: float = 0.0
    streamed: bool = False
    echoed: bool = False
    """The program has printed during this stream, most likely the very text."""
    last_result: str | None = None
    last_error: str | None = None
    """How its latest child ended, which need not be said twice."""
    inputs: list[str] = field(default_factory=list)
    """The values of an ask under it, preferably one that failed. They tell its failure apart from others."""

    dropped_params: set[str] = field(default_factory=set)
    """Those that have been reported under this node."""

    @property
    def origin(self) -> str:
        return str(self.start.get("site") or self.start.get("name"))

    def path(self) -> list[Node]:
        """From the outermost node down to this one, without the run itself."""
        return [] if self.parent is None else [*self.parent.path(), self]

    def count(self, **amounts: int | Decimal) -> None:
        """Add to its tally, and to all those above."""
        node: Node | None = self
        while node is not None:
            node.tally.add(**amounts)
            if node.member_of is not None:
                node.member_of.tally.add(**amounts)
            node = node.parent

    def is_folded(self) -> bool:
        return (self.member_of is not None and self.member_of.folded) or (
            self.parent is not None and self.parent.is_folded()
        )
