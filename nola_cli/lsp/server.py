"""The connection to the editor: its open documents, their diagnostics, and the process's start and end."""

import asyncio
import contextlib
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

from nola_cli.check.findings import Finding
from nola_cli.check.settings import project_root
from nola_cli.check.workspace import SOURCES, is_generated_stub
from nola_cli.lsp.session import Session
from nola_cli.lsp.units import Units
from nola_cli.stubs.writing import update_stub_beside
from nola_core.compiler.positions import Lines
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError

T = TypeVar("T")
_GRACE_SECONDS = 2
_WATCHED = "**/*.{py,pyn,pyi,toml}"
_PYTHON_FILES = [{"language": "python", "scheme": "file"}]
# A rename edits `.py` files too, so it must know their unsaved text. It may also start in one.
_FOR_PYTHON_FILES: dict[str, dict[str, Any]] = {
    types.TEXT_DOCUMENT_DID_OPEN: {},
    types.TEXT_DOCUMENT_DID_CHANGE: {"syncKind": types.TextDocumentSyncKind.Full},
    types.TEXT_DOCUMENT_DID_CLOSE: {},
    types.TEXT_DOCUMENT_DEFINITION: {},
    types.TEXT_DOCUMENT_REFERENCES: {},
    types.TEXT_DOCUMENT_RENAME: {"prepareProvider": True},
}
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("nola", version("nola-lang"), text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.opened: dict[str, tuple[str, Path]] = {}  # a document's path and project, by its URI
        self.has_grammar = False  # whether the editor colours keywords, strings and comments by itself
        self._published: dict[str, tuple[str, list[Finding]]] = {}  # a document's last checked text, with its findings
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
        """Run `question` on the document's session, with every open text as it is now."""
        path, root = self.opened[uri]
        texts = {place[0]: self.text(other) for other, place in self.opened.items() if place[1] == root}

        def work() -> T:
            if root not in self._sessions:
                self._sessions[root] = Session(root)
            self._sessions[root].refresh(texts)
            return question(self._sessions[root], path)

        return await asyncio.wrap_future(self._worker.submit(work))

    async def findings(self, uri: str) -> list[Finding]:
        """Editors ask for fixes whenever the cursor moves, so the last check is reused while it is current."""
        text, findings = self._published.get(uri, (None, []))
        return findings if text == self.text(uri) else await self._check(uri)

    def warn(self, message: str) -> None:
        self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))

    def recheck(self, first: str = "") -> None:
        """Any open file may import the one that changed. Edits that come while one is checked are taken together."""
        self._due = sorted((uri for uri in self.opened if uri.endswith(".pyn")), key=lambda uri: uri != first)
        self._published.clear()
        if self._publisher is None or self._publisher.done():
            self._publisher = asyncio.create_task(self._publish())

    async def _publish(self) -> None:
        while self._due:
            uri = self._due.pop(0)
            document = self.workspace.get_text_document(uri)
            text, number = document.source, document.version
            findings = await self._check(uri)
            if uri in self.opened and self.text(uri) == text:
                self._published[uri], lines = (text, findings), Lines(text)
                shown = [self.diagnostic(finding.diagnostic, lines) for finding in findings]
                self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, shown, number))

    async def _check(self, uri: str) -> list[Finding]:
        try:
            return await self.consult(uri, Session.findings)
        except NolaError as error:
            return [Finding(error.diagnostic)]
        except Exception as error:
            hint = "this is a fault in Nola; report it with the code that sets it off"
            return [Finding(Diagnostic("NOLA2021", f"Nola failed on this file: {error!r}", hint=hint))]

    def diagnostic(self, finding: Diagnostic, lines: Lines) -> types.Diagnostic:
        start = lines.offset(finding.line, finding.column)
        end = max(start, lines.offset(finding.end_line, finding.end_column))
        message = "\n".join(filter(None, [finding.message, finding.detail, finding.hint and f"help: {finding.hint}"]))
        severity, where = _SEVERITIES[finding.severity], self.units.range(lines, start, end)
        return types.Diagnostic(range=where, message=message, severity=severity, code=finding.code, source="nola")

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        for session in self._sessions.values():
            session.close()


def serve(server: Server) -> None:
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.INITIALIZED)(_initialized)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_disk_changed)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: threading.Thread(target=_leave, args=(server, 128 + number)).start())
    try:
        server.start_io()
    finally:
        server.close()


def _leave(server: Server, status: int) -> None:
    """Exit at once. A normal exit would wait for the thread that reads standard input, until the editor closes it."""
    closing = threading.Thread(target=server.close)
    closing.start()
    closing.join(_GRACE_SECONDS)
    os._exit(status)


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    options = params.initialization_options
    ls.has_grammar = isinstance(options, dict) and bool(options.get("hasGrammar"))


def _initialized(ls: Server, _: types.InitializedParams) -> None:
    wanted: dict[str, Any] = {}
    workspace, document = ls.client_capabilities.workspace, ls.client_capabilities.text_document
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        wanted[types.WORKSPACE_DID_CHANGE_WATCHED_FILES] = {"watchers": [{"globPattern": _WATCHED}]}
    if document and document.synchronization and document.synchronization.dynamic_registration:
        wanted |= {method: {"documentSelector": _PYTHON_FILES, **more} for method, more in _FOR_PYTHON_FILES.items()}
    if wanted:
        registrations = [types.Registration(f"nola {method}", method, options) for method, options in wanted.items()]
        ls.client_register_capability(types.RegistrationParams(registrations))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    uri = params.text_document.uri
    if uri.startswith("file:") and (path := to_fs_path(uri)) and path.endswith(SOURCES):
        path = os.path.abspath(path)
        if is_generated_stub(path):  # It would hide its `.pyn` from ty.
            return
        ls.opened[uri] = path, project_root(path)
        ls.recheck(uri)


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    ls.recheck(params.text_document.uri)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if ls.opened.pop(params.text_document.uri, None):
        ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))
        ls.recheck()


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    uri = params.text_document.uri
    if uri in ls.opened and uri.endswith(".pyn"):
        with contextlib.suppress(NolaError):  # The diagnostics say why it does not compile.
            update_stub_beside(Path(ls.opened[uri][0]))
    ls.recheck(uri)


def _disk_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    if any("/.nola/" not in change.uri for change in params.changes):
        ls.recheck()
