"""The side that faces the editor."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from nola_cli.check.settings import project_root
from nola_cli.lsp.session import Session
from nola_cli.lsp.units import Units
from nola_core.compiler.positions import Lines
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError, NolaSyntaxError

T = TypeVar("T")
_GRACE_SECONDS = 2
_WATCHED = "**/*.{py,pyn,pyi,toml}"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("nola", version("nola-lang"), text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.opened: dict[str, tuple[str, Path]] = {}  # a document's path and project, by its URI
        self._sessions: dict[Path, Session] = {}
        self._worker = ThreadPoolExecutor(1)
        self._due: list[str] = []
        self._publisher: asyncio.Task[None] | None = None

    @property
    def units(self) -> Units:
        return Units(self.workspace.position_encoding)

    def text(self, uri: str) -> str:
        return self.workspace.get_text_document(uri).source

    async def consult(self, uri: str, question: Callable[[Session, str], T]) -> T:
        """Put a question about a document to its session, with every open text as it is now."""
        path, root = self.opened[uri]
        texts = {place[0]: self.text(other) for other, place in self.opened.items() if place[1] == root}

        def work() -> T:
            if root not in self._sessions:
                self._sessions[root] = Session(root)
            self._sessions[root].refresh(texts)
            return question(self._sessions[root], path)

        return await asyncio.wrap_future(self._worker.submit(work))

    async def at_cursor(self, params: Any, question: Callable[[Session, str, int], T]) -> T | None:
        uri = params.text_document.uri
        if uri not in self.opened:
            return None
        offset = self.units.offset(Lines(self.text(uri)), params.position)
        try:
            return await self.consult(uri, lambda session, path: question(session, path, offset))
        except NolaError:  # The diagnostics say what is wrong.
            return None

    def recheck(self, first: str = "") -> None:
        """Any open file may import the one that changed. Edits that come while one is checked are taken together."""
        self._due = sorted((uri for uri in self.opened if uri.endswith(".pyn")), key=lambda uri: uri != first)
        if self._publisher is None or self._publisher.done():
            self._publisher = asyncio.create_task(self._publish())

    async def _publish(self) -> None:
        while self._due:
            uri = self._due.pop(0)
            document = self.workspace.get_text_document(uri)
            text, number = document.source, document.version
            try:
                findings = await self.consult(uri, Session.diagnostics)
            except NolaError as error:
                findings = [error.diagnostic]
            except Exception as error:
                hint = "this is a fault in Nola; report it with the code that sets it off"
                findings = [Diagnostic("NOLA2021", f"Nola failed on this file: {error!r}", hint=hint)]
            if uri in self.opened and self.text(uri) == text:
                lines = Lines(text)
                shown = [self._diagnostic(finding, lines) for finding in findings]
                self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, shown, number))

    def _diagnostic(self, finding: Diagnostic, lines: Lines) -> types.Diagnostic:
        start = lines.offset(finding.line, finding.column)
        end = max(start, lines.offset(finding.end_line, finding.end_column))
        message = "\n".join(filter(None, [finding.message, finding.detail, finding.hint and f"help: {finding.hint}"]))
        severity, where = _SEVERITIES[finding.severity], self.units.range(lines, start, end)
        return types.Diagnostic(range=where, message=message, severity=severity, code=finding.code, source="nola")

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        for session in self._sessions.values():
            session.close()


def serve() -> None:
    server = Server()
    server.feature(types.INITIALIZED)(_initialized)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_disk_changed)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))(_completion)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: threading.Thread(target=_leave, args=(server, 128 + number)).start())
    try:
        server.start_io()
    finally:
        server.close()


def _leave(server: Server, status: int) -> None:
    """The usual way out waits for a thread that reads standard input, and so for the editor."""
    closing = threading.Thread(target=server.close)
    closing.start()
    closing.join(_GRACE_SECONDS)
    os._exit(status)


def _initialized(ls: Server, _: types.InitializedParams) -> None:
    workspace = ls.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
        watch = types.Registration("nola-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([watch]))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    uri = params.text_document.uri
    if uri.startswith("file:") and (path := to_fs_path(uri)) and path.endswith((".pyn", ".py", ".pyi")):
        path = os.path.abspath(path)
        ls.opened[uri] = path, project_root(path)
        ls.recheck(uri)


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    ls.recheck(params.text_document.uri)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if ls.opened.pop(params.text_document.uri, None):
        ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))
        ls.recheck()


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.recheck(params.text_document.uri)


def _disk_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    if any("/.nola/" not in change.uri for change in params.changes):
        ls.recheck()


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    text = await ls.at_cursor(params, Session.hover)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if text else None


async def _completion(ls: Server, params: types.CompletionParams) -> types.CompletionList:
    items = [
        types.CompletionItem(
            label=item["label"],
            kind=item.get("kind"),
            detail=item["detail"] or None,
            documentation=words.get("value") if isinstance(words := item.get("documentation"), dict) else words,
            sort_text=item.get("sortText"),
            insert_text=item.get("insertText"),
        )
        for item in await ls.at_cursor(params, Session.completions) or ()
    ]
    return types.CompletionList(is_incomplete=True, items=items)  # ty has filtered them by what is typed so far


async def _definition(ls: Server, params: types.DefinitionParams) -> list[types.Location]:
    places = await ls.at_cursor(params, Session.definitions) or ()
    return [
        types.Location(Path(path).as_uri(), ls.units.range(lines, start, end)) for path, lines, start, end in places
    ]


async def _formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    uri = params.text_document.uri
    if uri not in ls.opened or not uri.endswith(".pyn"):
        return None
    source, path = ls.text(uri), Path(ls.opened[uri][0])

    def work() -> str:
        from nola_cli.fmt import format_source

        return format_source(source, path)

    try:
        formatted = await asyncio.to_thread(work)
    except NolaSyntaxError:  # It is on the screen already.
        return None
    except NolaError as error:
        ls.window_show_message(types.ShowMessageParams(types.MessageType.Warning, str(error)))
        return None
    return [] if formatted == source else [types.TextEdit(ls.units.range(Lines(source), 0, len(source)), formatted)]
