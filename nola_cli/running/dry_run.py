"""`nola run --dry-run`: print the first request as its model would be sent it, and end the program there."""

import json
import multiprocessing
import re
import threading

from nola_cli.output import note, paint
from nola_core.concurrency.io import IO
from nola_core.config import settings
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_core.models.protocol import Model, Provider, Reply, Request, why_unsupported
from nola_providers.wrapping import Wrapper, layers, members_of

_first_request = threading.Lock()
"""Taken by the first request and never released."""
_printing = threading.Lock()
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_ENCODED_FILE = re.compile(r"(data:[\w/.+-]+;base64,)?[A-Za-z0-9+/]{1000,}={0,2}")


def intercept_every_ask() -> None:
    if _intercept not in settings.interceptors:
        settings.interceptors[:] = [_intercept]


def _intercept(model: Model, name: str) -> Model:
    return DryRun(model)


class NoModel(Provider):
    """The default model of a project that has no config, so that a dry run needs none."""

    supports = frozenset({"tools", "media", "decisions"})


class DryRun(Wrapper):
    """Takes the place of the model that an ask picked, and never calls it."""

    def __init__(self, model: Model) -> None:
        super().__init__("--dry-run", model)

    async def respond(self, request: Request, io: IO) -> Reply:
        with _printing:  # Otherwise a second request could end the program before the first is shown.
            if _first_request.acquire(blocking=False):
                _print_request(_first_to_be_asked(self.model, request), request)
        if multiprocessing.parent_process():
            # A pool would wait for ever on a worker that exits.
            raise NolaError("NOLA3036", "a dry run ends at its first ask", hint="run without --dry-run to send it")
        raise SystemExit(0)


def note_if_nothing_was_asked() -> None:
    if not _first_request.locked():
        note("nola: this was a dry run, and the main process ended with no request")


def _first_to_be_asked(model: Model, request: Request) -> Model:
    """Look through wrappers such as `record` and `with_retry`, and take a fallback's first member that fits."""
    model = layers(model)[-1]
    able = [member for member in members_of(model) if why_unsupported(member, request) is None]
    return _first_to_be_asked(able[0], request) if able else model


def _print_request(model: Model, request: Request) -> None:
    request_body = getattr(model, "request_body", None)
    sections = [(f"Request to {model!r}", _readable(request_body(request)))] if request_body else _sections(request)
    titled = [f"{paint(printable(f'# {title}'), 'cyan')}\n{printable(body)}" for title, body in sections]
    print("\n\n".join(titled), flush=True)
    note("\nnola: this was a dry run; nothing was sent")
    if not request_body:
        note("help: add --model VENDOR:NAME to see the exact request that a vendor would get")


def _sections(request: Request) -> list[tuple[str, str]]:
    """What a model with no wire format is given: a replay, a mock or a custom provider."""
    sections = [("System", request.system)]
    sections += [(message.role.capitalize(), message.text) for message in request.transcript]
    sections += [(f"Tool {tool.name}", f"{tool.description}\n{_json(tool.parameters)}") for tool in request.tools]
    sections.append(("Answer", "plain text" if request.schema is None else _json(request.schema)))
    if request.params:
        sections.append(("Params", _json(request.params)))
    return sections


def _readable(body: object) -> str:
    """Indented JSON, except that a string of several lines is shown as those lines, and a file by its size."""

    def unfold(found: re.Match[str]) -> str:
        text = json.loads(found[0])
        if encoded := _ENCODED_FILE.fullmatch(text):
            return f'"{encoded[1] or ""}<{len(text) - len(encoded[1] or ""):,} characters of base64>"'
        if "\n" not in text:
            return found[0]
        indent = " " * (len(found.string) - len(found.string.lstrip()) + 2)
        return "".join(f"\n{indent}| {line}" for line in text.split("\n")) + f"\n{indent}"

    lines = [_JSON_STRING.sub(unfold, line) for line in _json(body).split("\n")]
    return re.sub(r"\n +,?$", "", "\n".join(lines), flags=re.M)


def _json(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False, default=str)
