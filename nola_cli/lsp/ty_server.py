"""A `ty server` process, spoken to in raw JSON-RPC, since lsprotocol cannot decode its first reply.

Positions in both directions count characters from 0.
"""

import contextlib
import json
import queue
import subprocess
import threading
from pathlib import Path
from typing import IO, Any, cast

from nola_cli.check.mirror import Change
from nola_cli.check.ty import ty_command, ty_environment, ty_failed
from nola_core.compiler.positions import Lines

PATIENCE_SECONDS = 60
_CHANGES = {"created": 1, "changed": 2, "deleted": 3}
_OUT_OF_DATE = (-32801, -32802)
_CAPABILITIES = {
    "general": {"positionEncodings": ["utf-32"]},
    "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True, "relativePatternSupport": True}},
    "textDocument": {
        "diagnostic": {},
        "publishDiagnostics": {"relatedInformation": True},
        "hover": {"contentFormat": ["markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "signatureHelp": {"signatureInformation": {"activeParameterSupport": True}},
    },
}


class TyServer:
    """Every failure of the process is raised as a NolaError."""

    def __init__(self, folder: Path) -> None:
        try:
            self._process = subprocess.Popen(
                ty_command("server"), cwd=folder, env=ty_environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except OSError as error:
            raise ty_failed(str(error)) from None
        self._input = cast(IO[bytes], self._process.stdin)
        self._incoming: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._count = 0
        self._open: dict[str, str] = {}
        self.settings_error = ""
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()
        start = {
            "processId": None,
            "workspaceFolders": [{"uri": folder.as_uri(), "name": "project"}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": {"logLevel": "error", "completions": {"autoImport": False}},
        }
        try:
            capabilities = self._request("initialize", start)["capabilities"]
        except BaseException:
            self.stop()
            raise
        self.token_legend: dict[str, list[str]] = capabilities["semanticTokensProvider"]["legend"]
        self._send(method="initialized", params={})

    def sync(self, changes: dict[str, Change], buffers: dict[str, str]) -> None:
        """Say what changed on disk, and hold exactly these files open."""
        for path in self._open.keys() - buffers.keys():
            del self._open[path]
            self._send(method="textDocument/didClose", params={"textDocument": {"uri": Path(path).as_uri()}})
        events = [
            {"uri": Path(path).as_uri(), "type": _CHANGES[change]}
            for path, change in changes.items()
            if change != "changed" or path not in self._open
        ]
        if events:
            self._send(method="workspace/didChangeWatchedFiles", params={"changes": events})
        for path, text in buffers.items():
            self.show(path, text)

    def show(self, path: str, text: str) -> None:
        if self._open.get(path) == text:
            return
        self._count += 1
        document = {"uri": Path(path).as_uri(), "version": self._count}
        if path in self._open:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self._send(method="textDocument/didChange", params=change)
        else:
            opened = {**document, "languageId": "python", "text": text}
            self._send(method="textDocument/didOpen", params={"textDocument": opened})
        self._open[path] = text

    def query(self, feature: str, path: str, **params: Any) -> Any:
        return self._request(f"textDocument/{feature}", {"textDocument": {"uri": Path(path).as_uri()}, **params})

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()  # It has nothing to save.
        self._process.wait()
        with contextlib.suppress(OSError):
            self._input.close()

    def _request(self, method: str, params: dict[str, Any], retries: int = 3) -> Any:
        self._count += 1
        self._send(id=self._count, method=method, params=params)
        while True:
            try:
                message = self._incoming.get(timeout=PATIENCE_SECONDS)
            except queue.Empty:
                message = None
            if message is None:
                self.stop()
                raise ty_failed("it stopped answering")
            if "method" in message:
                if "id" in message:
                    self._send(id=message["id"], result=None)
                elif message["method"] == "window/showMessage" and message["params"]["type"] == 1:
                    self.settings_error = message["params"]["message"]
            elif message["id"] == self._count:
                break
        if "error" not in message:
            return message.get("result")
        if retries and message["error"]["code"] in _OUT_OF_DATE:
            return self._request(method, params, retries - 1)
        raise ty_failed(message["error"]["message"])

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode("utf-8", "replace")
        with contextlib.suppress(OSError, ValueError):  # The next request finds that it is dead.
            self._input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self._input.flush()

    def _read(self, output: IO[bytes]) -> None:
        with output, contextlib.suppress(ValueError):
            size = 0
            for line in output:
                if line.lower().startswith(b"content-length:"):
                    size = int(line.partition(b":")[2])
                elif not line.strip():
                    self._incoming.put(json.loads(output.read(size)))
        self._incoming.put(None)


def position_at(lines: Lines, offset: int) -> dict[str, int]:
    line, column = lines.position(offset)
    return {"line": line - 1, "character": column - 1}


def line_and_column(position: dict[str, int]) -> tuple[int, int]:
    """Counted from 1, as in Nola's diagnostics."""
    return position["line"] + 1, position["character"] + 1


def span_of(lines: Lines, where: dict[str, Any]) -> tuple[int, int]:
    """The offsets of one of ty's ranges."""
    return lines.offset(*line_and_column(where["start"])), lines.offset(*line_and_column(where["end"]))
