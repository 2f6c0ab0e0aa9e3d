"""What to show for each record, and when. A printed line is final, so a terminal, a pipe and `--last` read alike.

- A line is printed under its node's headers. They are printed once, and again if another node has come between.
- Nodes that run at once form a group. Each keeps its lines back until it ends, or has run for long.
- A group of more than a few is folded: a bar stands for it, and only its failures are listed.
"""

import contextlib
from decimal import Decimal

from nola_cli.console.layout import FAILURES_LISTED, Layout, duration
from nola_cli.console.live import live_rows
from nola_cli.console.screen import Line, Screen, safe, wrap
from nola_cli.console.store import Record
from nola_cli.console.tree import Node, NodeGroup
from nola_core.errors import NolaError
from nola_core.models.prices import Usage, pricing_from

MOST_UNFOLDED = 12
_QUIET_SECONDS = 0.15
"""Seconds to wait before a node is taken to be alone, or a group to be over."""
_HOLD = 1.0
_LONG_HOLD = 10.0
_PIPED_PROGRESS = 5.0
_NOUNS = {"ask": "ask", "invocation": "infer call", "tool": "tool call"}


class View:
    def __init__(self, screen: Screen, verbose: bool) -> None:
        self.screen, self.verbose = screen, verbose
        self.layout = Layout(verbose, screen.terminal)
        self.layout.width = screen.width
        self.root = Node("run", {"time": 0.0})
        self._running: dict[tuple[str, int], Node] = {}
        self._groups: dict[NodeGroup, float] = {}
        """Each open group, and when its progress was last printed to a pipe."""
        self._open: list[Node] = []
        """The path to the node that the last line was in."""
        self._last_was = ""
        self._status: int | None = None
        self._now = 0.0

    def output(self, data: bytes) -> None:
        """The program wrote this. All that happened before it is shown first."""
        self._release_held(float("inf"))
        node = self.root
        while len(node.children) == 1 and (child := next(iter(node.children))).member_of is None:
            node = child
        if node.streamed and node.request:
            node.echoed, node.unshown_text = True, ""
        if self._last_was == "lines" and not self.root.children and not self.root.group and data.strip():
            self.screen.print([[]])
        self.screen.relay(data)
        self._last_was = "output"

    def record(self, record: Record) -> None:
        # A trace is a file like any other, and a damaged record costs only itself.
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError, NolaError):
            self._now = max(self._now, record["time"])
            self._dispatch(record)

    def _dispatch(self, record: Record) -> None:
        subject, _, moment = record["kind"].partition("_")
        if subject == "run":
            self.root.start = record if moment == "start" else self.root.start
            self._status = record.get("status")
            return
        parent = self._running.get((record["process"], record["parent"]), self.root)
        key = record["process"], record["id"]
        if subject == "gather":
            self._gather(parent, record)
        elif moment == "start":
            self._running[key] = self._start(Node(subject, record, parent), parent)
        elif moment == "end":
            self._end(self._running.pop(key), record)
        else:
            getattr(self, f"_on_{subject}")(self._running[key], record)

    # Starts and ends

    def _gather(self, parent: Node, record: Record) -> None:
        if record["kind"] == "gather_start":
            if parent.group and not parent.group.gathers and not parent.children:
                self._close_group(parent.group)
            group = parent.group or self._open_group(parent)
            group.ends_with_gather = not group.gathers and not group.joined
            group.total = record["total"] if group.ends_with_gather else None
            group.gathers += 1
            group.folded |= (record["total"] or 0) > MOST_UNFOLDED and not self.verbose
        elif parent.group:
            parent.group.gathers -= 1
            if not parent.group.gathers and not parent.children:
                self._close_group(parent.group)

    def _start(self, node: Node, parent: Node) -> Node:
        self._show_turn(parent)
        group = parent.group
        if group and not group.gathers and not parent.children:
            # Quick members leave gaps in which none runs. One from the same line of code belongs with them.
            more = node.kind != "tool" and node.origin in group.origins and self._now - group.latest < _QUIET_SECONDS
            if group.ends_with_gather or not more:
                self._close_group(group)
        if parent.children and not parent.group:
            self._open_group(parent)
        parent.children[node] = None
        if parent.group:
            self._join(parent.group, node)
        node.count(asks=node.kind == "ask", calls=node.kind == "tool")
        return node

    def _open_group(self, parent: Node) -> NodeGroup:
        group = parent.group = NodeGroup(parent, self._now, self._now)
        self._groups[group] = self._now
        for child in parent.children:
            self._join(group, child)
            group.started = min(group.started, child.start["time"])
            group.tally.add(**{name: getattr(child.tally, name) for name in child.tally.__slots__})
        return group

    def _join(self, group: NodeGroup, node: Node) -> None:
        node.member_of, group.noun = group, _NOUNS[node.kind]
        group.origins.add(node.origin)
        group.joined += 1
        group.folded |= group.joined > MOST_UNFOLDED and not self.verbose

    def _close_group(self, group: NodeGroup) -> None:
        parent = group.parent
        parent.group = None
        del self._groups[group]
        if not group.folded:
            for node, lines in group.finished:
                self._print(node, lines, parent)
        else:
            self._print(parent, group.unlisted + self.layout.group_ending(group))

    def _end(self, node: Node, record: Record) -> None:
        for child in list(node.children):  # Cancelled, and still unwinding on another thread.
            self._running.pop((child.start["process"], child.start["id"]))
            self._end(child, {"time": record["time"], "stopped": True})
        if node.group:
            self._close_group(node.group)
        parent, group = node.parent or self.root, node.member_of
        error = None if record.get("stopped") else record.get("error")
        failed = error is not None and record.get("outcome", "raised") == "raised"
        if failed and node.kind == "ask":
            node.count(failed=1)
        if record.get("outcome") == "unknown":
            node.count(unknown_outcomes=1)
        if not node.is_folded():
            self._show_text(node)
            if node.own_turns > 1:
                self._show_turn(node)
            node.took = duration(record["time"] - node.start["time"]) if node.kind == "tool" else ""
            self._print(node, self.layout.ending(node, record))
        del parent.children[node]
        parent.last_result, parent.last_error = record.get("text", record.get("value")), error
        inputs = node.question.get("values") or node.inputs
        if failed or not parent.inputs:
            parent.inputs = inputs
        if group is None:
            return
        group.done += not record.get("stopped")
        group.latest = record["time"]
        if failed:
            group.failures[code := str(error).partition(":")[0]] += 1
            if group.failures[code] <= FAILURES_LISTED:
                group.unlisted += self.layout.failure(node, str(error), inputs)
        if group.folded:
            if group.unlisted:
                self._print(parent, group.unlisted)
            group.unlisted = []
        else:
            group.finished += node.held
        if group.ends_with_gather and not group.gathers and not parent.children:
            self._close_group(group)

    # Within an ask

    def _on_request(self, node: Node, record: Record) -> None:
        self._show_turn(node)
        if node.unshown_reply and not node.invalid and "correction" in record:
            self._print(node, self.layout.block(node, ("< ", "dim"), node.unshown_reply, rows=2))
        node.unshown_reply = ""
        if node.group and not node.children:
            self._close_group(node.group)
        if "prompt" in record:
            node.question = record
        node.request, node.model = record, record["model"]
        if node.invalid and "correction" in record:
            node.count(corrections=1)
        node.streamed = node.echoed = node.invalid = node.faulted = False
        node.last_result = node.last_error = None
        if self.verbose:
            for sent in [record["correction"]] if "correction" in record else record.get("results", ()):
                self._print(node, self.layout.block(node, ("> ", "dim"), sent, "dim"))

    def _on_text(self, node: Node, record: Record) -> None:
        node.streamed = True
        if node.echoed or node.is_folded():
            return
        if not node.unshown_text:
            node.text_since = record["time"]
        *whole, rest = (node.unshown_text + record["text"]).split("\n")
        room = self.layout.room(node)
        rows = [row for line in whole for row in wrap([(safe(line.removesuffix("\r")), "")], room)]
        *full, last = wrap([(safe(rest.removesuffix("\r")), "")], room)
        node.unshown_text = "".join([text for text, _ in last]) if full else rest
        if rows or full:
            node.text_since = record["time"]
            self._print(node, [[*self.layout.gutter(node), ("  ", ""), *row] for row in rows + full])

    def _show_text(self, node: Node) -> None:
        if text := node.unshown_text:
            node.unshown_text = ""
            self._print(node, [[*self.layout.gutter(node), ("  " + safe(text), "")]])

    def _on_reply(self, node: Node, record: Record) -> None:
        request, node.request, node.model = node.request or record, None, record["model"]
        cost = _charge(node, record)
        node.own_turns += 1
        node.count(turns=1, replayed=record["replayed"])
        node.faulted = False
        self._show_text(node)
        self._show_dropped(node, record)
        if node.is_folded():
            return
        node.unshown_turn = self.layout.turn(node, record, record["time"] - request["time"], cost)
        if record["calls"] or any(record["usage"][2:]) or (self.verbose and record.get("response_id")):
            self._show_turn(node)
        if node.streamed:
            node.last_result = record["text"]
        elif record["text"].strip() and (record["calls"] or self.verbose):
            self._show_turn(node)
            self._print(node, self.layout.block(node, ("< ", "dim"), record["text"], rows=2))
            node.last_result = record["text"]
        else:
            node.unshown_reply = record["text"].strip()

    def _show_turn(self, node: Node) -> None:
        """An ask's only turn needs no line, as its last line says the same."""
        if lines := node.unshown_turn:
            node.unshown_turn = None
            if node.own_turns > 1 or not any(kind == "call" for kind, _ in node.question.get("parts", ())):
                self._print(node, lines)

    def _show_dropped(self, node: Node, reply: Record) -> None:
        """Each ask says so once. A folded group says so once for all its members."""
        owner = node
        while owner.parent and owner.is_folded():
            owner = owner.parent
        if names := [name for name in reply.get("dropped_params", ()) if name not in owner.dropped_params]:
            owner.dropped_params.update(names)
            self._print(owner, self.layout.dropped(owner, reply["model"], names))

    def _on_fault(self, node: Node, record: Record) -> None:
        if any(record["usage"]):  # A reply came, was paid for, and was discarded.
            _charge(node, record)
        node.count(faults=1)
        self._show_text(node)
        node.faulted = True
        self._print(node, self.layout.fault(node, record))

    def _on_invalid(self, node: Node, record: Record) -> None:
        self._show_turn(node)
        node.invalid = True
        self._print(
            node, self.layout.block(node, ("↻ ", "yellow"), "invalid: " + "\n".join(record["problems"]), "yellow")
        )

    def _on_reset(self, node: Node, record: Record) -> None:
        self._show_text(node)
        self._show_turn(node)
        if not node.invalid and not node.faulted:
            self._print(node, self.layout.block(node, ("↻ ", "yellow"), "trying again", "yellow"))

    # Printing

    def _print(self, node: Node, lines: list[Line], through: Node | None = None) -> None:
        """Print lines in `node`, unless a group between it and the run keeps them. `through` skips those below it."""
        for above in reversed((through or node).path()):
            if above.member_of is not None:
                if not above.member_of.folded:
                    above.held.append((node, lines))
                return
        path = node.path()
        headers: list[Line] = []
        for depth, above in enumerate(path):
            if self._open[depth : depth + 1] != [above]:
                if not depth and self._last_was:
                    headers.append([])
                headers += self.layout.header(above)
                above.announced = True
        if not path and (self._open or self._last_was == "output"):
            headers.append([])
        self._open = path
        if headers or lines:
            self.screen.print(headers + lines)
            self._last_was = "lines"

    def _release_held(self, now: float) -> None:
        """Print what was kept back in case more would come, if it has waited long enough."""
        for group in reversed(list(self._groups)):
            if not group.gathers and not group.parent.children and now - group.latest > _QUIET_SECONDS:
                self._close_group(group)
            elif not group.folded and now - group.started > _HOLD:
                # On a terminal the live rows show that members are at work, so their blocks can stay whole for longer.
                patience = _LONG_HOLD if self.screen.animated else _HOLD
                running = [member.held for member in group.parent.children if now - member.start["time"] > patience]
                for waiting in (group.finished, *running):
                    for node, lines in waiting:
                        self._print(node, lines, group.parent)
                    waiting.clear()
        node = self.root
        while (
            node.group is None
            and (child := next(iter(node.children), None))
            and now - child.start["time"] > _QUIET_SECONDS
        ):
            node = child
        if node is not self.root and not node.announced:
            self._print(node, [])

    def tick(self, now: float) -> None:
        """Print what has waited long enough, and the progress of folded groups if the output is a pipe."""
        self.screen.measure()
        self.layout.width = self.screen.width
        self._release_held(now)
        if self.screen.animated:
            return
        for node in self._running.values():
            if node.unshown_text and now - node.text_since > _HOLD:
                self._show_text(node)
        for group, printed in self._groups.items():
            if group.folded and now - printed > _PIPED_PROGRESS:
                self._groups[group] = now
                self._print(group.parent, [self.layout.gutter(group.parent) + self.layout.bar(group, now)])

    def draw(self, now: float) -> None:
        if self.screen.animated:
            self.screen.show_live(live_rows(self.layout, self.root, self._open, now))
        self.screen.flush()

    def finish(self) -> None:
        """End what the program left unfinished, and sum up the run."""
        for node in list(self.root.children):
            self._end(node, {"time": self._now, "stopped": True})
        if self.root.group:
            self._close_group(self.root.group)
        self.screen.show_live([])
        summary = self.layout.summary(self.root.tally, self._now - (self.root.start["time"] or self._now), self._status)
        self.screen.print([[], *summary] if self._last_was else summary)
        self.screen.flush()


def _charge(node: Node, record: Record) -> Decimal | None:
    """Count a reply's tokens and cost. The cost is None if the price is unknown or the host reported no usage."""
    usage, pricing = Usage(*record["usage"]), record.get("pricing")
    cost = pricing_from(pricing).cost(usage) if pricing and any(usage) else None
    node.count(tokens_in=usage.input_tokens, tokens_out=usage.output_tokens)
    node.count(cost=cost or 0, priced=cost is not None, unpriced=cost is None)
    return cost
