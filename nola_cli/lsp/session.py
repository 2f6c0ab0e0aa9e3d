"""One project in the editor: its open files, its mirror and its ty."""

import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pygls.uris import to_fs_path

from nola_cli.check.findings import Finding
from nola_cli.check.links import Links
from nola_cli.check.lint import run_lint
from nola_cli.check.messages import in_users_terms, translate
from nola_cli.check.mirror import Mirror
from nola_cli.check.module import Facts, Module
from nola_cli.check.project import merged
from nola_cli.check.settings import Settings
from nola_cli.check.ty import Complaint, ty_failed
from nola_cli.check.workspace import Workspace
from nola_cli.lsp.fallback import carried_over
from nola_cli.lsp.ty_server import TyServer, line_and_column, position_at
from nola_core.compiler.positions import Lines, PositionMap, unchanged
from nola_core.compiler.sources import read_source
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError

T = TypeVar("T")
MAX_RESTARTS = 3


class Session:
    """Call `refresh` before each request."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # A mirror of its own, as it holds unsaved text, and `nola check` must not wait for the editor.
        self._folder = tempfile.TemporaryDirectory(prefix="nola-lsp-", ignore_cleanup_errors=True)
        self._known: dict[str, Facts] = {}
        self._buffers: dict[str, Module] = {}
        self.workspace = Workspace(Settings(root), self._known)
        self._mirror = Mirror(Path(self._folder.name).resolve(), self.workspace.settings)
        self._ty: TyServer | None = None
        self._crashes = 0
        self._files: dict[str, tuple[str, PositionMap]] = {}

    def refresh(self, texts: dict[str, str], others: Iterable[str] = ()) -> None:
        """Show ty these open files, the `others` as they are on disk, and everything that those import."""
        earlier, self._buffers, self._files = self._buffers, {}, {}
        for path, text in texts.items():
            old = earlier.get(path)
            module = self._buffers[path] = old if old and old.source == text else Module(path, text)
            if old and module is not old and module.crashed:
                module.typed = carried_over(old.typed, text)
        workspace = Workspace(Settings(self._root), self._known, self._buffers)
        workspace.load([*texts, *others])
        changes = self._mirror.update(workspace)
        self.workspace = workspace
        if any(path.endswith(".toml") for path in changes):
            self._stop_ty()
            self._crashes = 0
        if self._ty:
            self._ty.sync(changes, self._open_texts())

    @property
    def texts(self) -> dict[str, str]:
        return {path: module.source for path, module in self._buffers.items()}

    def findings(self, path: str) -> list[Finding]:
        """Of an open file, each with its fixes. If ruff or ty fails, that is the first finding."""
        workspace, failures = self.workspace, list[Finding]()
        if self._buffers[path].crashed:
            return self._buffers[path].faults

        def unless_it_fails(step: Callable[[], T]) -> T | None:
            try:
                return step()
            except NolaError as error:
                failures.append(Finding(error.diagnostic))
                return None

        with ThreadPoolExecutor(1) as pool:
            linting = pool.submit(unless_it_fails, lambda: run_lint(workspace, [path]).get(path))
            types = unless_it_fails(lambda: self._type_errors(path)) or []
            own = Links(workspace).findings(path)
        return failures + merged(workspace, path, own, linting.result(), types)

    def _type_errors(self, path: str) -> list[Diagnostic]:
        report = self.query("diagnostic", path)
        complaints = [
            Complaint(
                str(item.get("code", "invalid-syntax")),
                item["message"].partition("\n")[0],
                "error" if item["severity"] == 1 else "warning",
                *(line_and_column(item["range"][side]) for side in ("start", "end")),
            )
            for item in report["items"]
            if item["severity"] < 4  # ty's other findings only grey out unused names.
        ]
        return translate(complaints, self._buffers[path], self._mirror)

    def query(self, feature: str, path: str, at: int | None = None, **params: Any) -> Any:
        """ty's answer about an open file. `at` is an offset into the text that ty reads, not into the source."""
        if at is not None:
            params["position"] = position_at(self._buffers[path].typed.text_lines, at)
        return self._with_ty(lambda ty: ty.query(feature, self._mirror.mirrored[path], **params))

    def query_in_text(self, feature: str, path: str, text: str, at: int) -> Any:
        """As `query`, while ty reads `text` in place of the file. The next `refresh` undoes that."""

        def question(ty: TyServer) -> Any:
            ty.show(self._mirror.mirrored[path], text)
            return ty.query(feature, self._mirror.mirrored[path], position=position_at(Lines(text), at))

        return self._with_ty(question)

    def token_legend(self) -> dict[str, list[str]]:
        return self._with_ty(lambda ty: ty.token_legend)

    def file_at(self, uri: str) -> tuple[str, PositionMap]:
        """The real path of a file that ty names, and the map from its source to the text that ty read."""
        if uri not in self._files:
            path = str(Path(to_fs_path(uri) or "").resolve())
            if original := self._mirror.originals.get(path):
                self._files[uri] = original, self.workspace.module(original).typed
            else:
                source = read_source(path)
                self._files[uri] = path, PositionMap(source, unchanged(source))
        return self._files[uri]

    def in_users_terms(self, text: str, path: str) -> str:
        return in_users_terms(text, self._buffers[path], self._mirror)

    def close(self) -> None:
        self._stop_ty()
        self._folder.cleanup()

    def _with_ty(self, question: Callable[[TyServer], T]) -> T:
        while self._crashes <= MAX_RESTARTS:
            try:
                if self._ty is None:
                    self._ty = TyServer(self._mirror.folder)
                    self._ty.sync({}, self._open_texts())
                answer = question(self._ty)
            except NolaError:
                if self._ty and self._ty.is_alive:
                    raise
                self._stop_ty()
                self._crashes += 1
            else:
                if self._ty.settings_error:  # It goes on with its defaults, which are not what the user asked for.
                    raise ty_failed("it cannot use this project's settings", "`nola check` says why.")
                return answer
        message = f"types are no longer checked, because ty has stopped {self._crashes} times"
        raise NolaError("NOLA3036", message, hint="run `nola check` to see why, then restart the language server")

    def _open_texts(self) -> dict[str, str]:
        return {self._mirror.mirrored[path]: module.typed.text for path, module in self._buffers.items()}

    def _stop_ty(self) -> None:
        if self._ty:
            self._ty.stop()
            self._ty = None
