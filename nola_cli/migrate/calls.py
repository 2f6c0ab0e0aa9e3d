"""Finding the calls in a file, and reading one into all that its ask needs."""

import re
from dataclasses import dataclass

import libcst as cst

from nola_cli.migrate.clients import Client, client_node, read_client
from nola_cli.migrate.messages import Part, parts_of, read_messages
from nola_cli.migrate.source import CannotConvert, Source, arguments, last_name
from nola_cli.tree import nodes
from nola_cli.tree.walking import walk

# Each argument that holds an SDK call's type, with the way from that call's result to the answer.
_PARSED = {"response_format": ".choices[0].message.parsed", "text_format": ".output_parsed"}
_STREAMS = ("create_partial", "create_iterable", "stream")
_PARAMS = {"temperature": "temperature", "reasoning_effort": "reasoning"}
_PARAMS |= dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens"], "max_output_tokens")
_LIBRARY_ERROR = re.compile(r"(instructor|openai|anthropic)\..*(Error|Exception)|tenacity\.RetryError")
_INVALID_ANSWER = re.compile(r"ValueError|pydantic.*\.ValidationError")
_TESTS = cst.If | cst.IfExp | cst.While | cst.Comparison | cst.UnaryOperation | cst.BooleanOperation | cst.NamedExpr
_INSTRUCTOR_RETRIES = 3
_CONTEXT = nodes.ContextStatement | nodes.ContextName


@dataclass
class ConvertibleCall:
    node: cst.BaseExpression
    """What the ask replaces: the call, with any `await` and any `.output_parsed`."""
    is_awaited: bool
    client: Client
    parts: list[Part]
    returns: cst.BaseExpression
    model: str
    """The model's name, if the file shows it."""
    model_code: str
    """The expression for that name, unless it is a literal."""
    params: dict[str, str]
    timeout: str
    corrections: int | None
    reads: dict[cst.CSTNode, str]
    """Later expressions such as `completion.output_parsed`, each with what is left of it."""
    notes: list[str]


def find_calls(source: Source) -> list[cst.Call]:
    """In the order in which they end, so that a call comes after those inside it."""
    calls = [call for call, _ in source.names.all(cst.Call) if _asks_for_a_type(source, call)]
    return sorted(calls, key=lambda call: source.tree.span(call)[1])


def _asks_for_a_type(source: Source, call: cst.Call) -> bool:
    method = last_name(call.func)
    given = {arg.keyword.value: arg.value for arg in call.args if arg.keyword}
    if "response_model" in given:  # FastAPI's routes have that argument too.
        return last_name(given["response_model"]) != "None" and (method.startswith("create") or "messages" in given)
    if method in ("parse", "stream") and given.keys() & _PARSED.keys():
        return True
    if len(given) == len(call.args):
        return False
    if method == "parse" and isinstance(call.func, cst.Attribute):
        return last_name(call.func.value) in ("completions", "responses")
    maker = source.followed(client_node(call)) if method.startswith("create") else None
    return isinstance(maker, cst.Call) and source.dotted(maker.func).startswith("instructor.")


def obstacle_in_file(source: Source) -> str:
    """Something that any call in the file may depend on, and that an ask would change."""
    for node in source.parent:
        match node:
            case cst.Attribute(attr=cst.Name(value="_raw_response")):
                return "this file reads `_raw_response`; an ask has a receipt instead"
            case cst.Attribute(value=cst.Name(value=name), attr=cst.Name(value="context")) if "info" in name:
                return "a validator in this file reads `info.context`, which would hold the ask's values"
            case cst.Name() | cst.Attribute() if _LIBRARY_ERROR.fullmatch(source.dotted(node)):
                if not isinstance(source.parent[node], cst.ImportAlias | cst.AsName):
                    return f"this file handles `{last_name(node)}`, and an ask raises Nola's errors"
        is_name = isinstance(node, cst.Name | cst.Attribute)
        if isinstance(node, _CONTEXT) or (is_name and source.dotted(node).lower() == "nola_core.context"):
            return "this file's context statements could reach the ask"
    return ""


def read_call(source: Source, call: cst.Call) -> ConvertibleCall:
    method = last_name(call.func)
    if method not in ("create", "parse", *_STREAMS):
        raise CannotConvert(f"`{method}` does not simply return the typed answer")
    given = arguments(call)
    if method in _STREAMS or ("stream" in given and source.literal(given.pop("stream")) is not False):
        raise CannotConvert("it streams; an ask's `stream()` gives events, not models")
    kind = next((name for name in _PARSED if name in given), "response_model")
    if kind not in given or (method == "parse") != (kind in _PARSED):
        raise CannotConvert("it mixes the arguments of instructor and of the SDK")
    client = read_client(source, client_node(call))
    is_awaited = isinstance(source.parent[call], cst.Await)
    if is_awaited != client.is_async:
        raise CannotConvert("it is not awaited where it is made" if client.is_async else "its client is not async")
    _check_place(source, call)
    returns = _checked_type(source, given.pop(kind))
    messages = read_messages(source, given)
    model, model_code = _model(source, client, given.pop("model", None))
    params = {_PARAMS[name]: repr(value) for name, value in client.defaults.items() if name in _PARAMS}
    timeout, corrections, notes = "", None if kind in _PARSED else _INSTRUCTOR_RETRIES, []
    for name, value in given.items():
        literal = source.literal(source.followed(value))
        if name in _PARAMS and (name != "reasoning_effort" or literal in ("low", "medium", "high")):
            params[_PARAMS[name]] = source.operand(value)
        elif name == "timeout" and isinstance(literal, int | float) and literal > 0:
            timeout = source.operand(value)
            notes.append("the timeout now covers a request together with its retries")
        elif name == "max_retries" and type(literal) is int and literal >= 0:
            corrections = literal
            notes.append(f"max_retries={literal} gives way to the config's max_corrections, which all asks share")
        else:
            raise CannotConvert(f"an ask has nothing that means the same as its `{name}`")
    parts = parts_of(source, messages)
    if any(message.is_system for message in messages):
        notes.append("the system message is now a part of the ask's words, in the user's turn")
    elif len(messages) > 1:
        notes.append(f"its {len(messages)} messages are now one")
    node: cst.BaseExpression = cst.ensure_type(source.parent[call], cst.Await) if is_awaited else call
    reads: dict[cst.CSTNode, str] = {}
    if kind in _PARSED:
        node, reads = _answer_in_result(source, node, _PARSED[kind])
        if any(isinstance(source.parent[read], _TESTS) for read in reads or [node]):
            raise CannotConvert("its answer is tested for None, and an ask raises `Refused` instead")
        notes.append("a refusal now raises `Refused` where it gave None, and an invalid answer is sent back")
    return ConvertibleCall(
        node, is_awaited, client, parts, returns, model, model_code, params, timeout, corrections, reads, notes
    )


def _check_place(source: Source, call: cst.Call) -> None:
    for outer in source.around(call):
        if isinstance(outer, cst.FormattedString) or outer in source.tree.forms:
            raise CannotConvert("it stands inside an f-string or an ask")
        for handler in outer.handlers if isinstance(outer, cst.Try | cst.TryStar) else ():
            caught = [handler.type, *(node for node, _ in walk(handler.type))] if handler.type else []
            if error := next((node for node in caught if _INVALID_ANSWER.fullmatch(source.dotted(node))), None):
                raise CannotConvert(f"it is guarded by `except {source.code(error)}`, and an ask raises InvalidAnswer")


def _checked_type(source: Source, written: cst.BaseExpression) -> cst.BaseExpression:
    for value in source.values(written) or [written]:
        value = source.followed(value)
        names = {source.dotted(node).rpartition(".")[2] for node, _ in walk(value)}
        if streamed := sorted(names & {"Iterable", "IterableModel", "Partial", "ParallelModel"}):
            raise CannotConvert(f"instructor may stream the type `{streamed[0]}`; for a whole list, write list[...]")
        if isinstance(value, cst.Dict | cst.IfExp | cst.BooleanOperation):
            raise CannotConvert("its type is a dict, or depends on a condition")
        holders = [source.parent[mention] for mention in source.mentions(value)]
        declared = {last_name(node) for holder in holders if isinstance(holder, cst.Param) for node, _ in walk(holder)}
        if last_name(value) == "None" or declared & {"None", "Optional"}:
            raise CannotConvert("its type may be None, which gives the vendor's whole reply")
    return written


def _model(source: Source, client: Client, written: cst.BaseExpression | None) -> tuple[str, str]:
    if written is None:
        if "model" not in client.defaults:
            raise CannotConvert("it names no model")
        return str(client.defaults["model"]), ""
    name = source.literal(source.followed(written))
    if isinstance(name, str) and isinstance(written, cst.BaseString):
        return name, ""
    if client.options:
        raise CannotConvert("its model is a variable, and its client has an address or a key of its own")
    return name if isinstance(name, str) else "", source.operand(written)


def _answer_in_result(
    source: Source, result: cst.BaseExpression, path: str
) -> tuple[cst.BaseExpression, dict[cst.CSTNode, str]]:
    """The SDK gives a whole reply and an ask gives only the answer, so nothing else of the reply may be used."""

    def answer_from(node: cst.CSTNode) -> cst.Attribute | None:
        steps = ""
        for outer in source.around(node):
            if isinstance(outer, cst.Attribute) and outer.value is node:
                steps += f".{outer.attr.value}"
                if steps == path:
                    return outer
            elif isinstance(outer, cst.Subscript) and outer.value is node:
                steps += f"[{','.join(source.code(element) for element in outer.slice)}]"
            else:
                break
            node = outer
        return None

    if answer := answer_from(result):
        return answer, {}
    match source.parent[result]:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as variable)]):
            uses = {use: answer_from(use) for use in source.mentions(variable) if use is not variable}
            reads: dict[cst.CSTNode, str] = {read: variable.value for read in uses.values() if read}
            are_later = all(source.tree.span(use)[0] > source.tree.span(result)[1] for use in uses)
            is_attribute = isinstance(source.scope(variable).node, cst.ClassDef)
            has_comment = any("#" in source.code(read) for read in reads)
            if uses and len(reads) == len(uses) and are_later and not is_attribute and not has_comment:
                return result, reads
    raise CannotConvert(f"its result is used for more than `{path}`")
