"""Help while typing: completion, signatures and inlay hints. Nothing that the compiler wrote may show in them."""

import keyword
import re
import tokenize
from typing import Any, NamedTuple

from nola_cli.check.comments import python_tokens
from nola_cli.lsp.lowered import original_of
from nola_cli.lsp.session import Session
from nola_cli.lsp.ty_server import line_and_column, position_at
from nola_core.compiler.positions import PositionMap

_TYPE_HINT = 1


class Hint(NamedTuple):
    offset: int
    label: str
    kind: int


def completions(session: Session, path: str, offset: int) -> list[dict[str, Any]]:
    module = session.workspace.module(path)
    at = module.typed.lowered_offset(offset, end=True)
    answer = (None if at is None else session.query("completion", path, at)) or []
    items = answer["items"] if isinstance(answer, dict) else answer
    offered = [item for item in items if item["label"] != module.alias and not item.get("additionalTextEdits")]
    for item in offered:
        item["detail"] = session.in_users_terms(item.get("detail") or "", path)
    return offered


def signatures(session: Session, path: str, offset: int) -> dict[str, Any] | None:
    typed = session.workspace.module(path).typed
    at = typed.lowered_offset(offset, end=True)
    if at is None or not _is_in_users_call(typed, at):
        return None
    answer: dict[str, Any] | None = session.query("signatureHelp", path, at)
    for signature in answer["signatures"] if answer else ():
        for labelled in (signature, *signature.get("parameters", ())):
            labelled["label"] = session.in_users_terms(labelled["label"], path)
    return answer


def _is_in_users_call(typed: PositionMap, at: int) -> bool:
    """Did the user write the innermost call around this place? Around the value of an ask, the compiler did."""
    callee_ends: list[int | None] = []  # for each open parenthesis
    callee_end = None
    for token in python_tokens(typed.text_lines):
        if token.start >= at:
            break
        if token.text == "(":
            callee_ends.append(callee_end)
        elif token.text == ")":
            del callee_ends[-1:]
        is_name = token.kind == tokenize.NAME and not keyword.iskeyword(token.text)
        callee_end = token.end if is_name or token.text in (")", "]") else None
    innermost = next(filter(None, reversed(callee_ends)), None)
    return innermost is not None and original_of(typed, innermost - 1, innermost) is not None


def inlay_hints(session: Session, path: str) -> list[Hint]:
    module = session.workspace.module(path)
    typed, lines, hints = module.typed, module.typed.text_lines, []
    is_assigned_an_ask = re.compile(rf"\s*=\s*(?:await )?{module.alias}\.ask\(").match
    whole = {"start": position_at(lines, 0), "end": position_at(lines, len(lines.text))}
    for hint in session.query("inlayHint", path, range=whole) or ():
        at, parts = lines.offset(*line_and_column(hint["position"])), hint["label"]
        follows_users_code = original_of(typed, at - 1, at) is not None
        if hint["kind"] == _TYPE_HINT:
            is_shown = follows_users_code and not is_assigned_an_ask(typed.text, at)  # An ask shows its type already.
        else:  # the name of a parameter
            is_shown = follows_users_code or "/nola_core/" not in parts[0].get("location", {}).get("uri", "")
        if is_shown:
            label = session.in_users_terms("".join(part["value"] for part in parts), path)
            hints.append(Hint(typed.source_offset(at, end=hint["kind"] == _TYPE_HINT), label, hint["kind"]))
    return hints
