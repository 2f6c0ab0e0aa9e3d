"""A run's steps as the console's records, in the order of the tree. `nola_core.observe.trace` describes a record."""

from collections.abc import Iterator
from typing import Any

from nola_cli.console.store import Record
from nola_core.durable.log import Step
from nola_core.durable.stored import decode
from nola_core.observe.trace import WHOLE
from nola_core.preview import preview, preview_fields
from nola_core.redaction import redact

_BRIEF = 400


def records_of(step: Step, running: bool) -> Iterator[Record]:
    """Those of the steps directly under this one. `running` says whether a sitting holds the run now."""
    for child in step.children.values():
        if child.opening["kind"] == "ask":
            yield from _ask(child, running)
        elif child.opening["kind"] == "call":
            yield from _call(child, running)


def _record(step: Step, kind: str, at: float, **fields: Any) -> Record:
    parent = step.parent.id if step.parent else None
    return {"process": "", "kind": kind, "time": at, "id": step.id, "parent": parent, **fields}


def _ask(step: Step, running: bool) -> Iterator[Record]:
    at = step.opening["at"]
    yield _record(step, "ask_start", at, name="")
    request = _question(decode(step.opening["content"]))
    calls = [child for child in step.children.values() if child.opening["kind"] == "tool"]
    for number, reply in enumerate(step.replies):
        if reply["correction"] is not None:
            yield _record(step, "invalid", at, problems=[_text(reply["correction"])])
            request = {**request, "correction": _text(reply["correction"])}
        yield _record(step, "request", at, model=reply["model"], **request)
        at, request = reply["at"], {}
        facts = {name: reply[name] for name in ("model", "usage", "response_id")}
        text, pricing = _text(reply["text"]), reply["charges"][0][1]
        yield _record(step, "reply", at, text=text, calls=len(reply["calls"]), replayed=False, pricing=pricing, **facts)
        for call in calls:
            if call.path[0] == number:
                yield from _call(call, running)
                at = call.last.get("at", at)
    if not step.replies:
        yield _record(step, "request", at, model="", **request)
    yield from records_of(step, running)  # Those that validators took.
    last = step.replies[-1] if step.replies else None
    if step.failure is not None:
        yield _record(step, "ask_end", step.failure["at"], error=_error(step.failure))
    elif last is not None and not last["calls"]:
        yield _record(step, "ask_end", at, text=_text(last["text"]))
    else:
        paused = not running and any(each.waits or each.state == "approved" for each in step.tree())
        yield _record(step, "ask_end", at, stopped=True, paused=paused)


def _question(content: dict[str, Any]) -> Record:
    parts, values = [], []
    for part in content.get("task", ()):
        if isinstance(part, str):
            parts.append(("words", redact(part, _BRIEF)))
        elif "tools" in part:
            parts.append(("tools", ", ".join(part["tools"])))
        else:
            parts.append(("value", part["name"]))
    if "call" in content:
        parts.append(("call", content["call"]))
    in_context = [part for statement in content.get("context", ()) for part in statement]
    for part in (*content.get("task", ()), *in_context):
        if isinstance(part, dict) and "name" in part:
            values.append(preview_fields([(part["name"], part["value"])], _BRIEF, " = "))
    # The journal has an ask's data and not its wording, so the verbose view gets the data in place of the prompt.
    lines = (
        _text(part) if isinstance(part, str) else preview_fields([(part["name"], part["value"])], WHOLE, " = ")
        for part in (*in_context, *content.get("task", ()))
        if isinstance(part, str) or "name" in part
    )
    return {"parts": parts, "values": values, "system": _text(content.get("system", "")), "prompt": "\n".join(lines)}


def _call(step: Step, running: bool) -> Iterator[Record]:
    began = step.before_begin[1] if step.state == "ended" and "by_hand" not in step.last else step.last
    ended = (step.failure or step.last or step.opening)["at"]
    yield _record(step, "tool_start", began["at"] if began else ended, name=step.opening["name"], args=arguments(step))
    yield from records_of(step, running)
    yield _record(step, "tool_end", ended, **_outcome(step, running))


def arguments(step: Step) -> str:
    return preview_fields(decode(step.opening["args"]).items(), WHOLE)


def _outcome(step: Step, running: bool) -> Record:
    last = step.last
    if "message" in last:
        outcome, text = last["message"]["outcome"], _text(last["message"]["text"])
        return {"text": text} if outcome == "ok" else {"outcome": outcome, "error": text}
    if "value" in last:
        value = preview(decode(last["value"]), WHOLE)
        return {"value": f"{value} (given by hand)" if "by_hand" in last else value}
    if "retry" in last:
        return {"outcome": "retry", "error": _text(last["retry"])}
    if step.state == "denied":
        return {"outcome": "denied", "error": _text(f"denied: {last.get('reason', '')}".removesuffix(": "))}
    if step.state == "begun" and step.failure is not None:
        return {"outcome": "raised", "error": _error(step.failure)}
    if step.state == "begun" and not running:
        return {"outcome": "unknown", "error": "it began, and did not end"}
    words = {"waiting": "waits for approval", "approved": "approved, and runs at the next sitting", "begun": "running"}
    return {"outcome": "pending", "error": words.get(step.state, "has not run"), "stopped": True}


def _error(failure: Record) -> str:
    error = failure["error"]
    diagnostic = decode(error["attributes"]).get("diagnostic")
    if isinstance(diagnostic, dict) and "code" in diagnostic:
        return _text(f"{diagnostic['code']}: {diagnostic['message']}")
    arguments = ", ".join(map(str, decode(error["args"])))
    return _text(f"{error['class'].rpartition(':')[2]}: {arguments}".removesuffix(": "))


def _text(text: str) -> str:
    return redact(text, WHOLE)
