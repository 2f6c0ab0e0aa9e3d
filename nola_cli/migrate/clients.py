"""The client that a call is made on: where it sends requests, and which defaults it adds."""

import re
from dataclasses import dataclass, field, replace

import libcst as cst

from nola_cli.migrate.source import CannotConvert, Source, arguments, last_name

_SDKS = {"openai.OpenAI", "openai.AsyncOpenAI", "anthropic.Anthropic", "anthropic.AsyncAnthropic"}
_WRAPPERS = {"instructor.from_openai", "instructor.from_anthropic", "instructor.patch", "instructor.apatch"}
_VENDORS = ("openai", "anthropic", "google")
_DEFAULTS = ("model", "temperature", "max_tokens")
_RESOURCES = ("beta", "chat", "completions", "messages", "responses")
_PLAIN_URL = re.compile(r"https?://[\w.:/-]+")  # with no password or query, which the report would print


@dataclass(frozen=True)
class Client:
    vendor: str
    is_async: bool
    options: dict[str, str] = field(default_factory=dict)
    """For Nola's provider: the code of `base_url` and `api_key_env`."""
    defaults: dict[str, object] = field(default_factory=dict)


def client_node(call: cst.Call) -> cst.BaseExpression:
    """`client` for `client.chat.completions.create(...)`."""
    node = call.func.value if isinstance(call.func, cst.Attribute) else call.func
    while isinstance(node, cst.Attribute) and node.attr.value in _RESOURCES:
        node = node.value
    return node


def read_client(source: Source, node: cst.BaseExpression, seen: frozenset[cst.CSTNode] = frozenset()) -> Client:
    if isinstance(node, cst.Call):
        return _constructed(source, node, seen | {node})
    # `seen` lets `client = instructor.patch(client)` refer to the assignment before it.
    clients = [read_client(source, value, seen | {value}) for value in source.values(node) if value not in seen]
    if not clients:
        raise CannotConvert(f"`{source.code(node)}` is made elsewhere, so its address, defaults and hooks are unknown")
    if any(client != clients[0] for client in clients):
        raise CannotConvert(f"`{source.code(node)}` is assigned clients that differ")
    for mention in source.mentions(node):
        _refuse_changes(source, mention)
    return clients[0]


def _refuse_changes(source: Source, mention: cst.CSTNode) -> None:
    """A client may only be assigned, called, or given to instructor. Anything else could add a hook or tracing."""
    outer = mention
    while isinstance(source.parent[outer], cst.Attribute):
        outer = source.parent[outer]
    parent = source.parent[outer]
    if isinstance(parent, cst.Call):
        if last_name(outer) == "on":
            raise CannotConvert("its client has hooks, which become observers in the config")
        return
    if isinstance(parent, cst.Arg) and isinstance(call := source.parent[parent], cst.Call):
        if source.dotted(call.func).startswith("instructor."):
            return
    elif source.assigned(mention):
        return
    raise CannotConvert(f"`{source.code(mention)}` is changed or handed to other code, which may add hooks or tracing")


def _constructed(source: Source, call: cst.Call, seen: frozenset[cst.CSTNode]) -> Client:
    maker = source.dotted(call.func)
    if maker in _SDKS:
        given = arguments(call)
        client = Client(maker.partition(".")[0], "Async" in maker)
    elif maker in _WRAPPERS and "client" in (given := arguments(call, "client", "mode")):
        client = read_client(source, given.pop("client"), seen)
    elif maker == "instructor.from_provider":
        given = arguments(call, "model", "async_client")
        name = source.literal(source.followed(given.pop("model", call)))
        is_async = source.literal(given.pop("async_client")) if "async_client" in given else False
        if not isinstance(name, str) or not isinstance(is_async, bool):
            raise CannotConvert("its provider is chosen when the program runs")
        vendor, _, model = name.partition("/")
        if vendor not in _VENDORS:
            raise CannotConvert(f"its provider is `{vendor}`, and only {', '.join(_VENDORS)} are converted")
        client = Client(vendor, is_async, defaults={"model": model})
    else:
        raise CannotConvert(f"its client comes from `{source.code(call.func)}`, which this command does not know")
    given.pop("mode", None)  # It says how the type is sent, which Nola chooses for each model.
    for option, node in given.items():
        value = source.literal(source.followed(node))
        variable = _environment_variable(source, node)
        if option == "api_key" and variable:
            if variable != f"{client.vendor.upper()}_API_KEY" or "base_url" in given:
                client = replace(client, options={**client.options, "api_key_env": f'"{variable}"'})
        elif option == "base_url" and (variable or (isinstance(value, str) and _PLAIN_URL.fullmatch(value))):
            code = f'os.environ["{variable}"]' if variable else f'"{value}"'
            client = replace(client, options={"base_url": code, **client.options})
        elif option in _DEFAULTS and isinstance(value, str | int | float):
            client = replace(client, defaults={**client.defaults, option: value})
        else:
            raise CannotConvert(f"its client's `{option}` has no counterpart, or has to be moved to the config by hand")
    return client


def _environment_variable(source: Source, node: cst.BaseExpression) -> str:
    match source.followed(node):
        case (
            cst.Call(func=reader, args=[cst.Arg(value=name)])
            | cst.Subscript(value=reader, slice=[cst.SubscriptElement(slice=cst.Index(value=name))])
        ) if source.dotted(reader) in ("os.getenv", "os.environ.get", "os.environ"):
            variable = source.literal(name)
            return variable if isinstance(variable, str) and variable.isidentifier() else ""
    return ""
