"""One project in the editor: its open files, its mirror and its ty."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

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
from nola_cli.lsp import hover
from nola_cli.lsp.fallback import carried_over
from nola_cli.lsp.ty_server import TyServer
from nola_core.compiler.positions import Lines, PositionMap, unchanged
from nola_core.compiler.sources import read_source
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError

T = TypeVar("T")
MAX_RESTARTS = 3


class Location(NamedTuple):
    path: str
    lines: Lines
    start: int
    end: int


class Session:
    """Call `refresh` before each question. Offsets count characters of the source."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # A mirror of its own, as it holds unsaved text, and `nola check` must not wait for the editor.
        self._folder = tempfile.TemporaryDirectory(prefix="nola-lsp-", ignore_cleanup_errors=True)
        self._known: dict[str, Facts] = {}
        self._buffers: dict[str, Module] = {}
        self._workspace = Workspace(Settings(root), self._known)
        self._mirror = Mirror(Path(self._folder.name).resolve(), self._workspace.settings)
        self._ty: TyServer | None = None
        self._deaths = 0

    def refresh(self, texts: dict[str, str]) -> None:
        earlier, self._buffers = self._buffers, {}
        for path, text in texts.items():
            old = earlier.get(path)
            module = self._buffers[path] = old if old and old.source == text else Module(path, text)
            if old and module is not old and module.crashed:
                module.typed = carried_over(old.typed, text)
        workspace = Workspace(Settings(self._root), self._known, self._buffers)
        workspace.load(texts)
        changes = self._mirror.update(workspace)
        self._workspace = workspace
        if any(path.endswith(".toml") for path in changes):
            self._stop_ty()
            self._deaths = 0
        if self._ty:
            self._ty.sync(changes, self._open_texts())

    def diagnostics(self, path: str) -> list[Diagnostic]:
        return [finding.diagnostic for finding in self.findings(path)]

    def findings(self, path: str) -> list[Finding]:
        """Of an open file, each with its fixes. If ruff or ty fails, that is the first finding."""
        workspace, failures = self._workspace, list[Finding]()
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
        report = self._with_ty(lambda ty: ty.query("diagnostic", self._mirror.twins[path]))
        complaints = [
            Complaint(
                str(item.get("code", "invalid-syntax")),
                item["message"].partition("\n")[0],
                "error" if item["severity"] == 1 else "warning",
                *(_place(item["range"][side]) for side in ("start", "end")),
            )
            for item in report["items"]
            if item["severity"] < 4  # The rest only fade unused names.
        ]
        return translate(complaints, self._buffers[path], self._mirror)

    def hover(self, path: str, offset: int) -> str | None:
        module, twin = self._buffers[path], self._mirror.twins[path]
        if tools := Links(self._workspace).tools_at(path, offset):
            return hover.contracts(tools, self._workspace)
        typed = module.typed
        if (at := _copy_of(typed, offset)) is not None:
            answer = self._at("hover", path, at)
        elif probe := hover.probe(typed, offset):
            text, start = probe

            def ask(ty: TyServer) -> Any:
                ty.show(twin, text)  # until the next refresh
                return ty.query("hover", twin, _position(Lines(text), start))

            answer = self._with_ty(ask)
        else:
            return None
        return in_users_terms(answer["contents"]["value"], module, self._mirror) if answer else None

    def completions(self, path: str, offset: int) -> list[dict[str, Any]]:
        module = self._buffers[path]
        at = module.typed.lowered_offset(offset, end=True)
        answer = (None if at is None else self._at("completion", path, at)) or []
        items = answer["items"] if isinstance(answer, dict) else answer
        offered = [item for item in items if item["label"] != module.alias and not item.get("additionalTextEdits")]
        for item in offered:
            item["detail"] = in_users_terms(item.get("detail") or "", module, self._mirror)
        return offered

    def definitions(self, path: str, offset: int) -> list[Location]:
        typed = self._buffers[path].typed
        is_after_name = f"_{typed.source[offset - 1 : offset] or ' '}".isidentifier()
        at = _copy_of(typed, offset - is_after_name)
        answer = (None if at is None else self._at("definition", path, at)) or []
        places = []
        for location in answer if isinstance(answer, list) else [answer]:
            target = str(Path(to_fs_path(location["uri"]) or "").resolve())
            if original := self._mirror.originals.get(target):
                target, positions = original, self._workspace.module(original).typed
            else:
                source = read_source(target)
                positions = PositionMap(source, unchanged(source))
            start, end = (positions.text_lines.offset(*_place(location["range"][side])) for side in ("start", "end"))
            span = positions.source_span(start, end) if end else (0, 0)
            places.append(Location(target, positions.source_lines, *span))
        return places

    def close(self) -> None:
        self._stop_ty()
        self._folder.cleanup()

    def _at(self, feature: str, path: str, offset: int) -> Any:
        position = _position(self._buffers[path].typed.text_lines, offset)
        return self._with_ty(lambda ty: ty.query(feature, self._mirror.twins[path], position))

    def _with_ty(self, question: Callable[[TyServer], T]) -> T:
        while self._deaths <= MAX_RESTARTS:
            try:
                if self._ty is None:
                    self._ty = TyServer(self._mirror.folder)
                    self._ty.sync({}, self._open_texts())
                answer = question(self._ty)
            except NolaError:
                if self._ty and self._ty.is_alive:
                    raise
                self._stop_ty()
                self._deaths += 1
            else:
                if self._ty.trouble:  # It goes on with its defaults, which are not what the user asked for.
                    raise ty_failed("it cannot use this project's settings", "`nola check` says why.")
                return answer
        message = f"types are no longer checked, because ty has stopped {self._deaths} times"
        raise NolaError("NOLA3036", message, hint="run `nola check` to see why, then restart the language server")

    def _open_texts(self) -> dict[str, str]:
        return {self._mirror.twins[path]: module.typed.text for path, module in self._buffers.items()}

    def _stop_ty(self) -> None:
        if self._ty:
            self._ty.stop()
            self._ty = None


def _copy_of(typed: PositionMap, offset: int) -> int | None:
    """Where ty's text has this very character of the source."""
    at = typed.lowered_offset(offset)
    if at is None or typed.is_generated(*typed.text_lines.position(at)) or typed.source_offset(at) != offset:
        return None
    return at


def _place(position: dict[str, int]) -> tuple[int, int]:
    return position["line"] + 1, position["character"] + 1


def _position(lines: Lines, offset: int) -> tuple[int, int]:
    line, column = lines.position(offset)
    return line - 1, column - 1
