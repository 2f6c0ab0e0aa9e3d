"""What to show for each record, and when. A printed line is final, so a terminal, a pipe and `--last` read alike.

- A line is printed under its node's headers. They are printed on need, and again if another node has come between.
- Nodes that run at once form a crowd. Each keeps its lines back until it ends, or has run for long.
- A crowd of more than a few is folded: a bar stands for it, and only its failures are listed.
"""

import contextlib

from nola_cli.console.layout import FAILURES_LISTED, Layout, duration
from nola_cli.console.live import live_rows
from nola_cli.console.screen import Line, Screen, safe, wrap
from nola_cli.console.store import Record
from nola_cli.console.tree import Crowd, Node

FEW = 12
_SETTLE = 0.15
"""Seconds to wait before a node is taken to be alone, or a crowd to be over."""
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
        self._crowds: dict[Crowd, float] = {}
        """Each open crowd, and when its progress was last printed to a pipe."""
        self._open: list[Node] = []
        """The path to the node that the last line was in."""
        self._last_was = ""
        self._status: int | None = None
        self._now = 0.0

    def output(self, data: bytes) -> None:
        """The program wrote this. All that happened before it is shown first."""
        self._settle(float("inf"))
        node = self.root
        while len(node.children) == 1 and (child := next(iter(node.children))).among is None:
            node = child
        if node.streamed and node.request:
            node.echoed, node.unshown_text = True, ""
        if self._last_was == "lines" and not self.root.children and not self.root.crowd and data.strip():
            self.screen.print([[]])
        self.screen.relay(data)
        self._last_was = "output"

    def record(self, record: Record) -> None:
        # A trace is a file like any other, and a damaged record costs only itself.
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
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
            if parent.crowd and not parent.crowd.gathers and not parent.children:
                self._disperse(parent.crowd)
            crowd = parent.crowd or self._form(parent)
            crowd.ends_with_gather = not crowd.gathers and not crowd.joined
            crowd.total = record["total"] if crowd.ends_with_gather else None
            crowd.gathers += 1
            crowd.folded |= (record["total"] or 0) > FEW and not self.verbose
        elif parent.crowd:
            parent.crowd.gathers -= 1
            if not parent.crowd.gathers and not parent.children:
                self._disperse(parent.crowd)

    def _start(self, node: Node, parent: Node) -> Node:
        self._show_turn(parent)
        crowd = parent.crowd
        if crowd and not crowd.gathers and not parent.children:
            # Quick members leave gaps in which none runs. One from the same line of code belongs with them.
            more = node.kind != "tool" and node.origin in crowd.origins and self._now - crowd.latest < _SETTLE
            if crowd.ends_with_gather or not more:
                self._disperse(crowd)
        if parent.children and not parent.crowd:
            self._form(parent)
        parent.children[node] = None
        if parent.crowd:
            self._join(parent.crowd, node)
        node.count(asks=node.kind == "ask", calls=node.kind == "tool")
        return node

    def _form(self, parent: Node) -> Crowd:
        crowd = parent.crowd = Crowd(parent, self._now, self._now)
        self._crowds[crowd] = self._now
        for child in parent.children:
            self._join(crowd, child)
            crowd.started = min(crowd.started, child.start["time"])
            crowd.tally.add(**{name: getattr(child.tally, name) for name in child.tally.__slots__})
        return crowd

    def _join(self, crowd: Crowd, node: Node) -> None:
        node.among, crowd.noun = crowd, _NOUNS[node.kind]
        crowd.origins.add(node.origin)
        crowd.joined += 1
        crowd.folded |= crowd.joined > FEW and not self.verbose

    def _disperse(self, crowd: Crowd) -> None:
        parent = crowd.parent
        parent.crowd = None
        del self._crowds[crowd]
        if not crowd.folded:
            for node, lines in crowd.finished:
                self._say(node, lines, parent)
        else:
            self._say(parent, crowd.unlisted + self.layout.crowd_ending(crowd))

    def _end(self, node: Node, record: Record) -> None:
        for child in list(node.children):  # Cancelled, and still unwinding on another thread.
            self._running.pop((child.start["process"], child.start["id"]))
            self._end(child, {"time": record["time"], "stopped": True})
        if node.crowd:
            self._disperse(node.crowd)
        parent, crowd = node.parent or self.root, node.among
        error = None if record.get("stopped") else record.get("error")
        failed = error is not None and record.get("outcome", "raised") == "raised"
        if failed and node.kind == "ask":
            node.count(failed=1)
        if not node.is_folded():
            self._show_text(node)
            if node.own_turns > 1:
                self._show_turn(node)
            node.took = duration(record["time"] - node.start["time"]) if node.kind == "tool" else ""
            self._say(node, self.layout.ending(node, record))
        del parent.children[node]
        parent.last_result, parent.last_error = record.get("text", record.get("value")), error
        inputs = node.question.get("values") or node.inputs
        if failed or not parent.inputs:
            parent.inputs = inputs
        if crowd is None:
            return
        crowd.done += not record.get("stopped")
        crowd.latest = record["time"]
        if failed:
            crowd.failures[code := str(error).partition(":")[0]] += 1
            if crowd.failures[code] <= FAILURES_LISTED:
                crowd.unlisted += self.layout.failure(node, str(error), inputs)
        if crowd.folded:
            if crowd.unlisted:
                self._say(parent, crowd.unlisted)
            crowd.unlisted = []
        else:
            crowd.finished += node.held
        if crowd.ends_with_gather and not crowd.gathers and not parent.children:
            self._disperse(crowd)

    # Within an ask

    def _on_request(self, node: Node, record: Record) -> None:
        self._show_turn(node)
        if node.unshown_reply and not node.invalid and "correction" in record:
            self._say(node, self.layout.block(node, ("< ", "dim"), node.unshown_reply, rows=2))
        node.unshown_reply = ""
        if node.crowd and not node.children:
            self._disperse(node.crowd)
        if "prompt" in record:
            node.question = record
        node.request, node.model = record, record["model"]
        if node.invalid and "correction" in record:
            node.count(corrections=1)
        node.streamed = node.echoed = node.invalid = False
        node.last_result = node.last_error = None
        if self.verbose and "correction" in record:
            self._say(node, self.layout.block(node, ("> ", "dim"), record["correction"], "dim"))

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
            self._say(node, [[*self.layout.gutter(node), ("  ", ""), *row] for row in rows + full])

    def _show_text(self, node: Node) -> None:
        if text := node.unshown_text:
            node.unshown_text = ""
            self._say(node, [[*self.layout.gutter(node), ("  " + safe(text), "")]])

    def _on_reply(self, node: Node, record: Record) -> None:
        request, node.request, node.model = node.request or record, None, record["model"]
        tokens_in, tokens_out, *_ = record["usage"]
        node.own_turns += 1
        node.count(turns=1, replayed=record["replayed"], tokens_in=tokens_in, tokens_out=tokens_out)
        if node.is_folded():
            return
        self._show_text(node)
        node.unshown_turn = self.layout.turn(node, record, record["time"] - request["time"])
        if record["calls"]:
            self._show_turn(node)
        if node.streamed:
            node.last_result = record["text"]
        elif record["text"].strip() and (record["calls"] or self.verbose):
            self._show_turn(node)
            self._say(node, self.layout.block(node, ("< ", "dim"), record["text"], rows=2))
            node.last_result = record["text"]
        else:
            node.unshown_reply = record["text"].strip()

    def _show_turn(self, node: Node) -> None:
        """An ask's only turn needs no line, as its last line says the same."""
        if line := node.unshown_turn:
            node.unshown_turn = None
            if node.own_turns > 1 or not any(kind == "call" for kind, _ in node.question.get("parts", ())):
                self._say(node, [line])

    def _on_invalid(self, node: Node, record: Record) -> None:
        self._show_turn(node)
        node.invalid = True
        self._say(
            node, self.layout.block(node, ("↻ ", "yellow"), "invalid: " + "\n".join(record["problems"]), "yellow")
        )

    def _on_reset(self, node: Node, record: Record) -> None:
        self._show_text(node)
        self._show_turn(node)
        if not node.invalid:
            self._say(node, self.layout.block(node, ("↻ ", "yellow"), "trying again", "yellow"))

    # Printing

    def _say(self, node: Node, lines: list[Line], through: Node | None = None) -> None:
        """Print lines in `node`, unless a crowd between it and the run keeps them. `through` skips those below it."""
        for above in reversed((through or node).path()):
            if above.among is not None:
                if not above.among.folded:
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

    def _settle(self, now: float) -> None:
        """Print what was kept back in case more would come, if it has waited long enough."""
        for crowd in reversed(list(self._crowds)):
            if not crowd.gathers and not crowd.parent.children and now - crowd.latest > _SETTLE:
                self._disperse(crowd)
            elif not crowd.folded and now - crowd.started > _HOLD:
                # On a terminal the live rows show that members are at work, so their blocks can stay whole for longer.
                patience = _LONG_HOLD if self.screen.animated else _HOLD
                running = [member.held for member in crowd.parent.children if now - member.start["time"] > patience]
                for waiting in (crowd.finished, *running):
                    for node, lines in waiting:
                        self._say(node, lines, crowd.parent)
                    waiting.clear()
        node = self.root
        while node.crowd is None and (child := next(iter(node.children), None)) and now - child.start["time"] > _SETTLE:
            node = child
        if node is not self.root and not node.announced:
            self._say(node, [])

    def tick(self, now: float) -> None:
        """Let time pass."""
        self.screen.measure()
        self.layout.width = self.screen.width
        self._settle(now)
        if self.screen.animated:
            return
        for node in self._running.values():
            if node.unshown_text and now - node.text_since > _HOLD:
                self._show_text(node)
        for crowd, printed in self._crowds.items():
            if crowd.folded and now - printed > _PIPED_PROGRESS:
                self._crowds[crowd] = now
                self._say(crowd.parent, [self.layout.gutter(crowd.parent) + self.layout.bar(crowd, now)])

    def draw(self, now: float) -> None:
        if self.screen.animated:
            self.screen.show_live(live_rows(self.layout, self.root, self._open, now))
        self.screen.flush()

    def finish(self) -> None:
        """End what the program left unfinished, and sum up the run."""
        for node in list(self.root.children):
            self._end(node, {"time": self._now, "stopped": True})
        if self.root.crowd:
            self._disperse(self.root.crowd)
        self.screen.show_live([])
        summary = self.layout.summary(self.root.tally, self._now - (self.root.start["time"] or self._now), self._status)
        self.screen.print([[], *summary] if self._last_was else summary)
        self.screen.flush()
