"""The model of `nola run --dry-run`. It prints the first request that it gets, and ends the program there."""

import json
import multiprocessing
import threading

from nola_cli.output import note, paint
from nola_core.concurrency.io import IO
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_core.models.protocol import Provider, Reply, Request

_first_request = threading.Lock()
"""Taken by the first request and never given back."""
_printing = threading.Lock()


class DryRun(Provider):
    name = "dry-run"
    supports = frozenset({"tools", "media", "decisions"})

    async def respond(self, request: Request, io: IO) -> Reply:
        with _printing:  # Else a second request would end the program before the first is shown.
            if _first_request.acquire(blocking=False):
                print(_describe(request), flush=True)
                note("\nnola: this was a dry run; nothing was sent")
        if multiprocessing.parent_process():
            # A pool waits for ever on a worker that exits.
            raise NolaError("NOLA3036", "a dry run ends at its first ask", hint="run without --dry-run to send it")
        raise SystemExit(0)


def note_if_nothing_was_asked() -> None:
    if not _first_request.locked():
        note("nola: this was a dry run, and the main process ended with no request")


def _describe(request: Request) -> str:
    sections = [("System", request.system)]
    sections += [(message.role.capitalize(), message.text) for message in request.transcript]
    sections += [(f"Tool {tool.name}", f"{tool.description}\n{_json(tool.parameters)}") for tool in request.tools]
    sections.append(("Answer", "plain text" if request.schema is None else _json(request.schema)))
    if request.params:
        sections.append(("Params", _json(request.params)))
    return "\n\n".join(f"{paint(printable(f'# {title}'), 'cyan')}\n{printable(body)}" for title, body in sections)


def _json(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False, default=str)
