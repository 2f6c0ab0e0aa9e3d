"""The rows at the bottom of a terminal that say what is being waited for. They are drawn anew and never kept."""

from nola_cli.console.layout import Layout
from nola_cli.console.screen import Line, clip, safe
from nola_cli.console.tree import Node

_ROWS = 6
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def live_rows(layout: Layout, root: Node, open_path: list[Node], now: float) -> list[Line]:
    """`open_path` leads to the node that the last printed line was in, whose rails go on beside these rows."""
    spinner = (_SPINNER[int(now * 12) % len(_SPINNER)] + " ", "cyan")
    rows: list[Line] = []

    def visit(node: Node, shown: Node | None) -> None:
        shown = node if node in open_path else shown
        gutter = layout.gutter(shown)
        if node.group and node.group.folded:
            rows.append([*gutter, spinner, *layout.bar(node.group, now)])
        elif node.children:
            for child in node.children:
                if len(rows) <= _ROWS:
                    visit(child, shown)
        elif node.request or node.kind == "tool":
            if node.unshown_text:
                rows.append([*gutter, ("  " + safe(node.unshown_text), "")])
            rows.append([*gutter, spinner, *_wait(layout, node, node is shown, now)])

    visit(root, None)
    return rows if len(rows) <= _ROWS else [*rows[:_ROWS], [("  … and more", "dim")]]


def _wait(layout: Layout, node: Node, under_its_header: bool, now: float) -> Line:
    seconds = int(now - (node.request or node.start)["time"])
    waited = f" · {seconds} s" if seconds > 0 else ""
    if node.kind == "tool":
        return [("running ", "dim"), *clip(layout.title(node), max(layout.room(node) - 18, 12)), (waited, "dim")]
    line = [(f"{'streaming from' if node.streamed else 'waiting for'} {safe(node.model)}{waited}", "dim")]
    if under_its_header:
        return line
    values = [("  " + safe(value), "dim") for value in node.question.get("values", [])[:1]]
    return [*line, ("  ", ""), *layout.title(node), *values]
