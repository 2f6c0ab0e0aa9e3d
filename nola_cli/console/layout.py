"""How each thing looks. These functions make lines and print nothing; all text from a trace goes through `safe`."""

import os
from decimal import Decimal

from nola_cli.console.screen import Line, Span, clip, safe, width_of, wrap
from nola_cli.console.store import Record
from nola_cli.console.tree import Node, NodeGroup, Tally
from nola_cli.output import count
from nola_core.models.prices import Usage, format_cost

_RAILS = {"invocation": "magenta", "ask": "cyan", "tool": "dim"}
_PARTS = {"words": ("`{}`", "green"), "value": ("{}", "bold"), "tools": ("[{}]", "blue"), "call": ("{}(…)", "blue")}
_OK, _FAILED, _STOPPED, _AGAIN = ("✓ ", "bold green"), ("✗ ", "bold red"), ("■ ", "yellow"), ("↻ ", "yellow")
_WARNING = ("! ", "yellow")
FAILURES_LISTED = 10
"""For each error code in a folded group."""
_NARROWEST = 16
_DEEPEST = 8


class Layout:
    def __init__(self, verbose: bool, aligned: bool) -> None:
        self.verbose, self.aligned = verbose, aligned
        self.width = 80
        self._here = os.path.join(os.getcwd(), "")

    def gutter(self, node: Node | None) -> Line:
        """The vertical rails to the left of the lines inside a node."""
        path = node.path()[-_DEEPEST:] if node else []
        return [("  " if above.kind == "tool" else "│ ", _RAILS[above.kind]) for above in path]

    def room(self, node: Node) -> int:
        return max(self.width - width_of(self.gutter(node)) - 2, _NARROWEST)

    def row(self, left: Line, body: Line, under: Line, note: str = "", rows: int = 3) -> list[Line]:
        """`body` after `left`, going on after `under`, with a dim note at the right end."""
        room = max(self.width - width_of(left), _NARROWEST)
        note = safe(note)
        beside = 0 < len(note) <= room // 2
        first, *rest = wrap(body, room - len(note) - 2 if beside else room, None if self.verbose else rows)
        if beside:
            first = [*first, (" " * (room - width_of(first) - len(note) if self.aligned else 2), ""), (note, "dim")]
        lines = [left + first, *(under + line for line in rest)]
        return lines if beside or not note else [*lines, under + clip([(note, "dim")], room)]

    def block(self, node: Node, sign: Span, text: str, style: str = "", rows: int = 4) -> list[Line]:
        """A text inside a node, with its own line breaks. Unless verbose, only its first rows."""
        gutter, room = self.gutter(node), self.room(node)
        sources = text.strip("\n").replace("\r\n", "\n").split("\n")
        lines: list[Line] = []
        for index, source in enumerate(sources):
            if self.verbose:
                lines += wrap([(safe(source), style)], room)
            elif len(lines) >= rows:
                lines.append([(f"… {count(len(sources) - index, 'more line')}", "dim")])
                break
            elif source.strip() or not lines:
                lines += wrap([(safe(source[: room * rows * 4]), style)], room, rows - len(lines))
        return [[*gutter, ("  ", "") if index else sign, *line] for index, line in enumerate(lines)]

    def title(self, node: Node) -> Line:
        name = safe(node.start["name"])
        if node.kind == "tool":
            args = node.start["args"] if self.verbose else node.start["args"][:2000]
            return [(name, "bold blue"), (f"({safe(args)})", "")]
        if node.kind == "invocation":
            return [("infer ", "bold magenta"), (name, "bold")]
        line = [("ask", "bold cyan")]
        for kind, text in node.question.get("parts") or [("title", node.start["name"])]:
            form, style = _PARTS.get(kind, ("{}", ""))
            line.append((" " + form.format(safe(" ".join(text.split()))), style))
        return line

    def header(self, node: Node) -> list[Line]:
        """Its first lines. Where others have come between, they are written again in short."""
        outer, inner = self.gutter(node.parent), self.gutter(node)
        note = "continued" if node.announced else node.took or node.start.get("site", "").removeprefix(self._here)
        if len(note) > self.width // 3:
            note = os.path.basename(note)
        if node.kind == "tool":
            return self.row(outer, self.title(node), [*inner, ("  ", "")], note, 1 if node.announced else 2)
        corner = [*outer, ("╭ ", _RAILS[node.kind])]
        lines = self.row(corner, self.title(node), inner, note, 1 if node.announced else 3)
        if tags := node.start.get("tags"):
            lines.append(inner + clip([(f"tags: {safe(tags)}", "dim")], self.room(node) + 2))
        if self.verbose and "prompt" in node.question and not node.announced:
            for name in ("system", "prompt"):
                if node.question[name]:
                    lines += self.block(node, ("> ", "dim"), node.question[name], "dim")
            return lines
        values = node.question.get("values", [])[: 1 if node.announced else 4]
        return lines + [inner + clip([(safe(value), "dim")], self.room(node) + 2) for value in values]

    def turn(self, node: Node, reply: Record, seconds: float, cost: Decimal | None) -> list[Line]:
        usage = Usage(*reply["usage"])
        facts = [
            f"turn {node.own_turns}",
            tokens(usage.input_tokens, usage.output_tokens),
            f"{usage.cached_tokens:,} cached" if usage.cached_tokens else "",
            f"{usage.cache_write_tokens:,} written to cache" if usage.cache_write_tokens else "",
            "" if cost is None else dollars(cost),
            duration(seconds),
            "replayed" if reply["replayed"] else "",
            reply.get("response_id", "") if self.verbose else "",
        ]
        left = [*self.gutter(node.parent), ("├ ", _RAILS["ask"])]
        return self.facts(left, [*self.gutter(node), ("  ", "")], facts)

    def fault(self, node: Node, fault: Record) -> list[Line]:
        """A request that failed, and was repeated or passed to another model."""
        paid = f" ({tokens(*fault['usage'][:2])} discarded)" if any(fault["usage"]) else ""
        return self.block(node, _AGAIN, f"{fault['model']} failed{paid}: {fault['error']}", "yellow", rows=2)

    def dropped(self, node: Node, model: str, params: list[str]) -> list[Line]:
        return self.block(node, _WARNING, f"not sent, as {model} does not take it: {', '.join(params)}", "yellow")

    def ending(self, node: Node, end: Record) -> list[Line]:
        """Its result or error, unless that has just been shown for a child or as a stream, and its last line."""
        error, stopped, tool = end.get("error"), end.get("stopped"), node.kind == "tool"
        result = end.get("text", end.get("value"))
        halted = "paused" if end.get("paused") else "stopped"
        lines: list[Line] = []
        if end.get("outcome") == "unknown":
            lines = self.block(node, ("? ", "bold yellow"), f"outcome unknown: {error}".removesuffix(": "), "yellow")
        elif end.get("outcome") == "pending":
            lines = self.block(node, _STOPPED, error or "did not run", "yellow")
        elif stopped:
            lines = self.block(node, _STOPPED, halted, "dim") if tool else []
        elif error is not None:
            if tool or not (node.last_error and error.endswith(node.last_error)):
                raised = end.get("outcome", "raised") == "raised"
                lines = self.block(node, _FAILED if raised else _AGAIN, error, "red" if raised else "yellow")
        elif tool:
            lines = self.block(node, ("→ ", "dim"), result or '""', rows=2)
        elif result != node.last_result:
            lines = self.block(node, ("= ", "bold green"), result or '""', "bold")
        if tool:
            return self._noted(node, lines, node.took) if node.announced else lines
        facts = [
            halted if stopped else error.partition(":")[0] if error else "",
            node.model if node.kind == "ask" else count(node.tally.asks, "ask"),
            count(node.own_turns, "turn") if node.own_turns > 1 else "",
            *describe(node.tally, end["time"] - node.start["time"]),
        ]
        outer, sign = self.gutter(node.parent), _STOPPED if stopped else _FAILED if error else _OK
        return lines + self.facts([*outer, ("╰ ", _RAILS[node.kind]), sign], [*outer, ("    ", "")], facts)

    def _noted(self, node: Node, lines: list[Line], note: str) -> list[Line]:
        """A tool's header has its duration, unless it was printed while the tool ran."""
        if width_of(lines[-1]) + len(note) + 2 > self.width:
            lines = [*lines, self.gutter(node)]
        gap = self.width - width_of(lines[-1]) - len(note) if self.aligned else 2
        return [*lines[:-1], [*lines[-1], (" " * gap, ""), (note, "dim")]]

    def group_ending(self, group: NodeGroup) -> list[Line]:
        gutter, failed = self.gutter(group.parent), group.failures.total()
        lines = [
            [*gutter, (f"  … and {number - FAILURES_LISTED:,} more with {safe(code)}", "red")]
            for code, number in group.failures.items()
            if number > FAILURES_LISTED
        ]
        total = max(group.total or 0, group.joined)
        facts = [
            (f"{group.done:,} of " if group.done < total else "") + count(total, group.noun),
            f"{failed:,} failed" if failed else "",
            *describe(group.tally, group.latest - group.started),
        ]
        bar = ("━━━ ", "red" if failed else "green")
        return lines + self.facts([*gutter, bar], [*gutter, ("    ", "")], facts, "bold")

    def summary(self, tally: Tally, seconds: float, status: int | None) -> list[Line]:
        facts = [
            count(tally.asks, "ask") if tally.asks else "no asks",
            f"{tally.failed:,} failed" if tally.failed else "",
            count(tally.calls, "tool call") if tally.calls else "",
            *describe(tally, seconds),
            "no exit code" if status is None else f"exit code {status}" if status else "",
        ]
        troubled = tally.failed or tally.unknown_outcomes
        sign = _STOPPED if status in (None, 130) else _FAILED if status else _WARNING if troubled else _OK
        return self.facts([sign], [("  ", "")], facts, "bold")

    def facts(self, left: Line, under: Line, facts: list[str], lead: str = "dim") -> list[Line]:
        """Facts with dots between them, broken only there. The first has the style `lead`."""
        first, *rest = [safe(fact) for fact in facts if fact]
        lines = [[*left, (first, lead)]]
        for fact in rest:
            if width_of(lines[-1]) + len(fact) + 3 > self.width:
                lines.append([*under, (fact, "dim")])
            else:
                lines[-1].append((f" · {fact}", "dim"))
        return [clip(line, self.width) for line in lines]

    def failure(self, node: Node, error: str, inputs: list[str]) -> list[Line]:
        """A member of a folded group that failed: which one, and why."""
        gutter = self.gutter(node.parent)
        which = self.title(node) + ([("  " + safe(", ".join(inputs)), "dim")] if inputs else [])
        if inputs and width_of(which) > self.width - width_of(gutter) - 2:
            which = [(safe(", ".join(inputs)), "")]
        under = [*gutter, ("  ", "")]
        return [
            clip([*gutter, ("✗ ", "bold red"), *which], self.width),
            *self.row(under, [(safe(error), "red")], under, rows=2),
        ]

    def bar(self, group: NodeGroup, now: float) -> Line:
        failed, running = group.failures.total(), len(group.parent.children)
        words = [(f"{group.done:,}/{group.total:,}" if group.total else f"{group.done:,} done", "bold")]
        words += [(f" · {failed:,} failed", "red")] if failed else []
        words += [(f" · {running:,} running · {duration(now - group.started)}", "dim")]
        if not self.aligned:
            return words
        length = max(min(self.width - 52, 40), 10)
        if group.gathers and not group.total:  # It reads an iterator, so no one knows how much is left.
            at = int(now * 12) % (length - 3)
            return [("╌" * at, "dim"), ("━" * 4, "cyan"), ("╌" * (length - at - 4), "dim"), (" ", ""), *words]
        full = min(length * group.done // max(group.total or group.joined, 1), length)
        return [("━" * full, "cyan"), ("╌" * (length - full), "dim"), (" ", ""), *words]


def describe(tally: Tally, seconds: float) -> list[str]:
    """The facts that any finished thing ends with."""
    replayed = "replayed" if tally.replayed == tally.turns else f"{tally.replayed:,} of {tally.turns:,} turns replayed"
    return [
        count(tally.corrections, "correction") if tally.corrections else "",
        count(tally.faults, "failed request") if tally.faults else "",
        count(tally.unknown_outcomes, "unknown outcome") if tally.unknown_outcomes else "",
        tokens(tally.tokens_in, tally.tokens_out) if tally.turns or tally.tokens_in else "",
        _cost(tally),
        duration(seconds),
        replayed if tally.replayed else "",
    ]


def _cost(tally: Tally) -> str:
    """A sum that lacks some prices says so, and one that lacks all is left out."""
    if not tally.priced:
        return ""
    return dollars(tally.cost) + (f" + {count(tally.unpriced, 'unpriced turn')}" if tally.unpriced else "")


def dollars(amount: Decimal) -> str:
    return format_cost(amount) if amount else "$0"


def tokens(tokens_in: int, tokens_out: int) -> str:
    return f"{tokens_in:,} → {tokens_out:,} tokens"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"
