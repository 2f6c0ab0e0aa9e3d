"""The format of decision models: a state, and one question about it for each field of the answer.

The author's words become each question's instructions, and the values become the state, so data stays data.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.errors import LimitExceeded, NolaError
from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply, Request
from nola_core.schema import references
from nola_core.schema.memo import derived
from nola_core.values.decisions import option_name
from nola_core.values.messages import UserMessage
from nola_providers.formats.codec import count, present
from nola_providers.schemas.nodes import Json

PATH = "/v1/systemone"
_MOST = {"choice": (255, "options"), "score": (10, "levels")}


class DecisionQuestion(NamedTuple):
    path: tuple[str, ...]
    type: str
    """"choice", "score" or "noul"."""
    detailed: bool
    """The answer is a Choice, Scale or Prob, not a bare value."""
    about: str
    options: dict[str, Any]
    criteria: Any


def questions(schema: Json | None) -> dict[str, DecisionQuestion]:
    """By name. Raises NOLA3018 for a type that a decision model cannot answer, and NOLA3032 for one too large."""
    if schema is None:
        raise _unanswerable(())

    def make() -> dict[str, DecisionQuestion]:
        named: dict[str, DecisionQuestion] = {}
        for question in _questions(schema, schema, (), ()):
            name = ".".join(question.path) or "value"
            named[f"{name}#{len(named)}" if name in named else name] = question
            most, things = _MOST.get(question.type, (0, ""))
            if len(question.options) > most:
                message = f"`{name}` has {len(question.options)} {things}, and a decision model takes at most {most}"
                raise LimitExceeded(message, hint=f"offer fewer {things}, or decide in two steps")
        return named

    return derived(schema, "questions", make)


def _unanswerable(path: tuple[str, ...]) -> NolaError:
    subject = f"the field `{'.'.join(path)}`" if path else "this type"
    return NolaError(
        "NOLA3018",
        f"a decision model cannot answer {subject}",
        hint="ask for Choice, Scale, Prob, a Literal, an enum, a bool or an object of those; or pick a model that "
        "writes text, with `ask with NAME` or .with_model(...)",
    )


def _questions(root: Json, raw: Any, path: tuple[str, ...], notes: tuple[str, ...]) -> Iterator[DecisionQuestion]:
    node = references.resolved(root, raw)
    notes = (*notes, node["description"]) if node.get("description") else notes
    about = "\n".join([f"Decide `{'.'.join(path)}`.", *notes] if path else notes)
    kind = node.get("x-decision")
    when = {entry["option"]: entry["when"] for entry in node.get("x-descriptions", ())}
    if kind == "scale":
        levels = node["x-levels"]
        criteria = [f"{level}: {when[level]}" if level in when else level for level in levels]
        yield DecisionQuestion(
            path, "score", True, about, {str(index): level for index, level in enumerate(levels)}, criteria
        )
    elif pairs := _options(root, node["properties"]["value"] if kind == "choice" else node):
        options = {option_name(option): option for option, _ in pairs}
        if len(options) < len(pairs):
            raise _unanswerable(path)
        described = {option_name(option): when.get(option_name(option), text) for option, text in pairs}
        yield DecisionQuestion(path, "choice", kind == "choice", about, options, described)
    elif kind == "prob" or node.get("type") == "boolean":
        yield DecisionQuestion(path, "noul", kind == "prob", about, {}, None)
    elif node.get("properties") and len(path) < 20:
        for name, field in node["properties"].items():
            yield from _questions(root, field, (*path, name), notes)
    else:
        raise _unanswerable(path)


def _options(root: Json, node: Json) -> list[tuple[Any, str | None]]:
    """The values of an enum, or of a union of enums with each one's description."""
    if (values := references.options(node)) is not None:
        return [(value, None) for value in values]
    members = [references.resolved(root, member) for member in references.alternatives(node)]
    if not all(references.options(member) for member in members):
        return []
    return [(value, member.get("description")) for member in members for value in references.options(member) or ()]


def body(request: Request, model: str) -> Json:
    transcript = request.transcript
    prompts = [(at, m.data) for at, m in enumerate(transcript) if isinstance(m, UserMessage) and m.data is not None]
    start, data = prompts[-1]
    state: Json = {}
    if start:
        state["earlier turns"] = [{"role": message.role, "text": message.text} for message in transcript[:start]]

    def words(parts: list[Any]) -> str:
        written = []
        for part in parts:
            if isinstance(part, dict) and "name" in part:
                name = part["name"]
                name = name if state.get(name, part["value"]) == part["value"] else f"{name}#{len(state)}"
                state[name] = part["value"]
                part = f"`{name}`"
            written.append(part if isinstance(part, str) else "")
        return " ".join(written)

    lines = [request.config_system, *map(words, data.get("context", ())), words(data.get("task", []))]
    if "call" in data:
        lines.append(f"The answer is an argument for `{data['call']}`.")
    task = "\n".join(filter(None, lines))
    asked = {
        name: present(type=q.type, instructions=f"{task}\n{q.about}".strip() or None, criteria=q.criteria)
        for name, q in questions(request.schema).items()
    }
    return {"model": model, "state": state or task, "questions": asked}


def decode(data: Json, schema: Json | None) -> Reply:
    usage = Usage(count(data.get("usage"), "input_tokens"), count(data.get("usage"), "output_tokens"))
    reply = Reply(usage=usage, model=str(data.get("model") or ""))
    holder: Json = {}
    for name, question in questions(schema).items():
        answer = data["answers"][name]
        if answer.get("type") == "refusal":
            reply.text, reply.stop = f"the question `{name}` was refused", "refusal"
            return reply
        *parents, last = "", *question.path
        place = holder
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = _value(question, answer)
    reply.text = jsontext.dumps(holder[""])
    return reply


def _value(question: DecisionQuestion, answer: Json) -> Any:
    if question.type == "noul":
        return answer["noul"] if question.detailed else answer["noul"] > 0.5
    if not question.detailed:
        return question.options[answer["choice"]]
    shares, confidence = answer["probabilities"], answer["confidence"]
    if question.type == "choice":
        return {"value": question.options[answer["choice"]], "probabilities": shares, "confidence": confidence}
    by_level = {question.options[index]: share for index, share in shares.items()}
    return {"score": answer["score"], "probabilities": by_level, "confidence": confidence}
