"""A ledger as conversations."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nola_cli.output import Style, count, paint, short_path
from nola_core import jsontext
from nola_core.diagnostic import printable
from nola_core.models.fingerprint import History
from nola_core.models.prices import format_cost, total_cost, total_usage
from nola_providers.ledger.entries import reply_of
from nola_providers.ledger.pruning import in_use
from nola_providers.ledger.reading import Entry, Recording, read
from nola_providers.ledger.sharing import SharedData

_ENDS = {"answered": "", "invalid": "no valid answer", "failed": "cut short", "": "cut short"}
_LINES, _WIDTH = 12, 400


def show_ledger(path: Path, verbose: bool) -> None:
    shared = SharedData()
    recordings = list(read(path, on_shared=shared.add))
    used = {recording.offset for recording in in_use(recordings)}
    for recording, entries in recordings:
        print(_heading(path, recording, entries, recording.offset in used))
        for label, style, content in _rows(shared.ask_of(entries[0]), entries, verbose):
            print(labelled(label, style, content, verbose))
        print()
    replaced = len(recordings) - len(used)
    advice = f"; `nola ledger prune` would drop {replaced:,}" if replaced else ""
    totals = [count(len(recordings), "recording"), spent(entry for _, entries in recordings for entry in entries)]
    print(printable(f"{short_path(path)}: {', '.join(filter(None, totals))}{advice}"))


def spent(entries: Iterable[Entry]) -> str:
    """Such as "120 tokens in, 9 out, $0.0004". The cost is left out if any price is unknown."""
    replies = [reply_of(entry["response"], "") for entry in entries]
    usage = total_usage(reply.usage for reply in replies)
    if not any(usage):
        return ""
    cost = total_cost((reply.usage, reply.pricing) for reply in replies)
    tokens = f"{count(usage.input_tokens, 'token')} in, {usage.output_tokens:,} out"
    return tokens if cost is None else f"{tokens}, {format_cost(cost)}"


def labelled(label: str, style: Style, content: Any, verbose: bool) -> str:
    return f"  {paint(label.ljust(8), style)}{_block(content, verbose)}"


def _heading(path: Path, recording: Recording, entries: list[Entry], used: bool) -> str:
    notes = [
        ", ".join(dict.fromkeys(entry["model"] for entry in entries)),
        "" if recording.alias == "default" else f"as {recording.alias}",
        f"run {recording.run}" if recording.run else "",
        "" if recording.attempt == 1 else f"attempt {recording.attempt}",
        f"sample {recording.sample + 1}" if recording.sample else "",
        spent(entries),
        _ENDS.get(recording.end, recording.end),
        "" if used else "replaced",
    ]
    place = printable(f"{short_path(path)}:{recording.line}")
    return paint(place, "bold") + "  " + paint(printable("  ".join(filter(None, notes))).replace("\n", " "), "dim")


def _rows(ask: Any, entries: list[Entry], verbose: bool) -> Iterator[tuple[str, Style, Any]]:
    for entry in entries:
        yield from _request_rows(ask if entry is entries[0] else entry["request"], verbose)
        response = entry["response"]
        calls = response.get("tool_calls", ())
        if response.get("text") or not calls:
            yield "says" if calls else "answer", "green", response.get("text", "")
        for call in calls:
            yield "call", "yellow", f"{call['name']}({call['arguments']})"
        if "bad_call" in response:
            yield "refused", "red", response["bad_call"]
        if "stop" in response:
            yield "stop", "red", response["stop"]


def _request_rows(request: Any, verbose: bool) -> Iterator[tuple[str, Style, Any]]:
    """What a line's `request` holds. It may have been edited, so it may have any shape."""
    for key, content in request.items() if isinstance(request, dict) else [("earlier", request)]:
        content = content.turns() if isinstance(content, History) else content
        items = content if isinstance(content, list) else [content]
        if key == "conversation":
            if not verbose:
                yield "earlier", "dim", count(len(items), "message")
            for turn in items if verbose else ():
                yield from ((label, "dim", text) for label, _, text in _request_rows(turn, verbose))
        elif key == "task":
            yield "ask", "cyan", describe_parts(items)
        elif key == "context":
            yield from (
                ("context", "dim", describe_parts(scope if isinstance(scope, list) else [scope])) for scope in items
            )
        elif key == "results":
            yield from (("result", "dim", describe_parts([result])) for result in items)
        elif key == "correction":
            yield "again", "red", "that was not accepted, so the model was asked again"
        elif verbose or key not in ("type", "tools"):
            yield "fills" if key == "call" else printable(key)[:7], "dim", content


def describe_parts(parts: list[Any]) -> str:
    lines = []
    for part in parts:
        match part:
            case {"name": name, "value": value}:
                lines.append(f"{name} = {_text(value)}")
            case {"name": name, "retry": why} | {"name": name, "refused": why}:
                lines.append(f"{name} gave no result: {_text(why)}")
            case {"tools": list(names)}:
                lines.append(f"[{', '.join(map(_text, names))}]")
            case _:
                lines.append(_text(part))
    return "\n".join(lines)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else jsontext.dumps(content)


def _block(content: Any, verbose: bool) -> str:
    lines = printable(_text(content)).rstrip("\n").split("\n")
    if not verbose:
        rest = [f"... {count(len(lines) - _LINES, 'more line')}; -v shows all"] if len(lines) > _LINES else []
        lines = [line if len(line) <= _WIDTH else line[:_WIDTH] + "... -v shows all" for line in lines[:_LINES]] + rest
    return ("\n" + " " * 10).join(lines)
