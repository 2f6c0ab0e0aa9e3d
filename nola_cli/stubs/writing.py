"""Stubs on disk. A file is Nola's only if its first line says so; no other is ever changed or removed."""

import contextlib
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nola_cli.check.settings import Settings
from nola_cli.check.workspace import STUB_MARK, is_generated_stub
from nola_cli.files import file_error, source_bytes, write_atomically
from nola_cli.output import short_path
from nola_cli.project import FOREIGN_MARKS, SKIPPED, walk
from nola_cli.stubs.declarations import stub_text
from nola_core.compiler.pipeline import lower
from nola_core.compiler.sources import decode_source
from nola_core.errors import NolaError

_FIRST_LINE = f"{STUB_MARK}, which will replace or remove this file. Source: "
_NOT_LINTED = "# mypy: ignore-errors\n# ruff: noqa\n# fmt: off\n"


@dataclass
class Outcome:
    written: int = 0
    unchanged: int = 0
    removed: int = 0
    foreign: list[Path] = field(default_factory=list)  # the user's own files, where a stub would have gone
    errors: list[NolaError] = field(default_factory=list)


def write_stubs(root: Path, out: Path | None) -> Outcome:
    """Each stub goes beside its source, or else in `out`. A source that does not compile keeps the stub that it had."""
    sources = [path for path in walk([root]) if path.suffix == ".pyn" and not path.with_suffix(".py").exists()]
    bases = sorted([*Settings(root).search_paths, str(root)], key=len, reverse=True) if out else []
    outcome, wanted = Outcome(), defaultdict(list)
    for source in sources:
        base = next(filter(source.is_relative_to, bases), "")
        wanted[(out / source.relative_to(base) if out else source).with_suffix(".pyi")].append(source)
    for stub, (source, *rivals) in wanted.items():
        try:
            if rivals:
                message = f"this file and {short_path(rivals[0])} would have the same stub, {short_path(stub)}"
                raise NolaError("NOLA3036", message, path=str(source), hint="rename one of them, or leave out --out")
            if os.path.lexists(stub) and not _is_ours(stub):
                outcome.foreign.append(stub)
            elif _write(stub, source, ".".join(stub.parent.relative_to(out).parts) if out else ""):
                outcome.written += 1
            else:
                outcome.unchanged += 1
        except NolaError as error:
            outcome.errors.append(error)
    for stub in list(_stubs_in(out or root)):
        source = _source_of(stub)
        if stub not in wanted and (not source.exists() or source.with_suffix(".py").exists()):
            _remove(stub, out)
            outcome.removed += 1
    return outcome


def update_stub_beside(source: Path) -> None:
    """If `nola stubs` wrote one."""
    if _is_ours(stub := source.with_suffix(".pyi")):
        _write(stub, source, "")


def _write(stub: Path, source: Path, package: str) -> bool:
    """Returns whether the file changed."""
    lowered = lower(decode_source(source_bytes(source), str(source)), source)
    try:
        with warnings.catch_warnings(action="ignore"):
            text = stub_text(lowered, package)
    except RecursionError:
        hint = "split its longest expression"
        raise NolaError("NOLA3036", "this file nests too deeply for a stub", path=str(source), hint=hint) from None
    origin = Path(os.path.relpath(source, stub.parent)).as_posix()
    content = f"{_FIRST_LINE}{origin}\n{_NOT_LINTED}{text}".encode(errors="backslashreplace")
    if stub.exists() and source_bytes(stub).replace(b"\r\n", b"\n") == content:
        return False
    try:
        stub.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error("write", stub, error) from None
    write_atomically(stub, content, sync=False)
    return True


def _is_ours(stub: Path) -> bool:
    return not stub.is_symlink() and is_generated_stub(stub)


def _stubs_in(folder: Path) -> Iterator[Path]:
    """`walk` would miss those that git ignores. Installed packages and builds keep the stubs that they came with."""
    for parent, folders, files in os.walk(folder):
        is_foreign = not FOREIGN_MARKS.isdisjoint([*folders, *files])
        folders[:] = [] if is_foreign else [name for name in folders if name not in SKIPPED]
        if not is_foreign:
            yield from filter(_is_ours, (Path(parent, name) for name in files if name.endswith(".pyi")))


def _source_of(stub: Path) -> Path:
    first_line = source_bytes(stub).partition(b"\n")[0].decode("utf-8-sig", "replace").rstrip()
    return Path(os.path.abspath(stub.parent / first_line.removeprefix(_FIRST_LINE)))


def _remove(stub: Path, out: Path | None) -> None:
    try:
        stub.unlink()
    except OSError as error:
        raise file_error("write", stub, error) from None
    with contextlib.suppress(OSError):  # An empty folder would still count as a package.
        for folder in stub.parents:
            if not out or folder == out:
                break
            folder.rmdir()
