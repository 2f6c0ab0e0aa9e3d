"""Put ty's findings at the user's own lines and in the user's own terms. No name that lowering wrote may show."""

import re

from nola_cli.check.intent_methods import COPYING_METHODS
from nola_cli.check.mirror import SHADOWED, Mirror
from nola_cli.check.module import Module
from nola_cli.check.ty import Complaint
from nola_core.diagnostic import Diagnostic

# The functions that the lowered text calls, and what the user wrote in place of each.
_FORMS = {
    "ask": "this ask",
    "slot": "this slot",
    "call": "this call intent",
    "context": "this context statement",
    "infer": "this infer function",
    "splice": "this hole",
    "members": "this group of tools",
    "with_task": "this ask",
}
_FUNCTION = rf"(?:function|bound method) `(?:\w+\.)?({'|'.join(_FORMS)})`"
_LACKS_INTENT_METHOD = rf"has no attribute `(?:stream|{'|'.join(COPYING_METHODS)}|with_(?!name|stem|suffix)\w+)`"
_NOT_AN_INTENT = [
    r"Object of type `(.*)` has no attribute `(?:run|with_model)`",
    r"Attribute `(?:run|with_model)` is not defined on `(.*?)`",
    r"(?:Function|Class|Module) `(.*)` has no (?:attribute|member) `(?:run|with_model)`",
]


def translate(complaints: list[Complaint], module: Module, mirror: Mirror) -> list[Diagnostic]:
    if module.crashed or any(fault.diagnostic.code.startswith("NOLA1") for fault in module.faults):
        return []  # The text that ty read is a guess.
    return [found for complaint in complaints if (found := _finding(complaint, module, mirror))]


def in_users_terms(text: str, module: Module, mirror: Mirror) -> str:
    """Also for what the editor shows on hover."""
    text = text.replace(str(mirror.folder), str(mirror.settings.root)).replace(SHADOWED, "")
    if module.alias:
        text = re.sub(rf"\b{module.alias}\.", "", text)
    return re.sub(r"\bCallIntent\[", "Intent[", text)


def _finding(complaint: Complaint, module: Module, mirror: Mirror) -> Diagnostic | None:
    rule, message, severity, start, end = complaint
    typed = module.typed
    first, last = typed.text_lines.offset(*start), typed.text_lines.offset(*end)
    span = typed.source_span(first, last)
    message = in_users_terms(message, module, mirror)
    hint = f"`ty explain rule {rule}` says more"

    def is_ours(offset: int) -> bool:
        return bool(module.alias) and typed.is_generated(*typed.text_lines.position(max(offset, 0)))

    is_awaited_ask = typed.text.endswith("await ", 0, first) and is_ours(first - 1)
    patterns = [r"`(.*)` is not awaitable"] if is_awaited_ask else []
    patterns += _NOT_AN_INTENT if is_ours(last - 1) else []
    if rule == "invalid-syntax":
        rule, hint = "NOLA1001", "correct the Python at this place"
    elif rule == "revealed-type":
        hint = ""
    elif rule == "unresolved-reference" and typed.text[first:last] == "ask" and typed.text[last:].lstrip()[:1] == "(":
        return None  # reported as NOLA2025
    elif message == "Cannot resolve imported module `nola_core`":
        message = f"Nola is not installed in {mirror.settings.python}, so the types of asks cannot be checked"
        hint = "install Nola there, or name another environment with `python` in [tool.ty.environment]"
    elif found := next(filter(None, (re.match(pattern, message) for pattern in patterns)), None):
        rule, message = "not-an-intent", f"`ask` needs an intent here, and this is `{found[1]}`"
        hint = "to send it to the model, put your words before it; a plain call needs no `ask`"
        if re.search(r"`\s*[,)]", module.lowered.source_lines.text[span[0] :].partition("\n")[0]):
            hint = "for the model to fill an argument, give its text a type, as in `the words`: str"
    elif rule == "invalid-assignment" and message.startswith("Object of type `str`") and is_ours(last - 1):
        hint = "an ask takes its type from its own end, not from the variable: ask `the words`: TYPE"
    elif module.is_pyn and re.search(_LACKS_INTENT_METHOD, message):
        hint = "if you meant the method of an intent, build one with `..`, as in (..`the words` value).stream()"
    elif is_ours(first) and (found := re.fullmatch(rf"No overload of {_FUNCTION} matches arguments", message)):
        message = f"the parts of {_FORMS[found[1]]} do not fit together"
        hint = (
            "check its type, and the arguments of its call" if found[1] == "call" else "check its type and its values"
        )
    elif re.search(r"(?:type|found|between objects of type .*) `(?:Intent|Gather)\[", message):
        how = "put `ask` before it" if module.is_pyn else "add .run(), or await it"
        hint = f"this is an intent, and not yet its answer: {how}"
    elif is_ours(first) or is_ours(first - 1):
        message = re.sub(rf"Argument to {_FUNCTION} is", lambda found: f"A part of {_FORMS[found[1]]} is", message)
    return module.diagnostic(span[0], max(span), rule, message, hint=hint, severity=severity)
