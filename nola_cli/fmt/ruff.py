"""Running ruff: which settings hold for a file, which files they leave out, and many texts formatted in one call."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from ruff import find_ruff_bin as find_ruff_bin  # type: ignore[import-untyped]

from nola_core.errors import NolaError

_CONFIG_FILES = (".ruff.toml", "ruff.toml", "pyproject.toml")


class Style(NamedTuple):
    """ruff's settings for one part of a project, as ruff itself resolved them."""

    options: tuple[str, ...]  # that make ruff use them on a file anywhere
    summary: str  # differs whenever the layout might
    width: int
    indent: str
    indent_width: int
    root: Path
    excluded: tuple[str, ...]  # by `format.exclude`, relative to the root
    config: Path | None
    shown: str  # all of the settings, as `ruff check --show-settings` prints them

    def excludes(self, path: Path) -> bool:
        return any(
            fnmatch(str(each), str(self.root / pattern)) or fnmatch(each.name, pattern)
            for pattern in self.excluded
            for each in (path, *path.parents)
            if each.is_relative_to(self.root)
        )


class Styles:
    """Finds each file's style, and asks ruff once for each config file."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, Style] = {}

    def of(self, path: Path) -> Style:
        return self._in(Path(os.path.abspath(path)).parent)

    def _in(self, folder: Path) -> Style:
        if folder not in self._by_folder:
            config = next((folder / name for name in _CONFIG_FILES if os.path.isfile(folder / name)), None)
            is_last = config or folder == folder.parent
            self._by_folder[folder] = _resolve(folder, config) if is_last else self._in(folder.parent)
        return self._by_folder[folder]


def _resolve(folder: Path, config: Path | None) -> Style:
    # ruff describes only a file that exists. With no config in reach, it uses the user's own, or its defaults.
    with tempfile.TemporaryDirectory(prefix="nola-") as scratch:
        (sample := Path(scratch, "sample.py")).touch()
        shown = run_ruff("check", "--show-settings", "--no-force-exclude", str(config or sample), cwd=folder)
    summary = "\n".join(re.findall(r"^formatter\.(?:.*[\[{]\n(?s:.*?)^[\]}]|.*)", shown, re.M))
    values = dict(re.findall(r"^formatter\.(\w+) = (.*)", summary, re.M))
    source = re.search(r'^Settings path: "(.*)"', shown, re.M)
    options = ["--config", source[1]] if source else ["--isolated"]
    options += ["--target-version", "py" + values["unresolved_target_version"].replace(".", "")]
    excluded = re.findall(r'"(.*)"', summary.partition("formatter.unresolved")[0])
    width, step = int(values["line_width"]), int(values["indent_width"])
    indent = "\t" if values["indent_style"] == "tab" else " " * step
    found = Path(source[1]) if source else None
    root = found.parent if found else folder
    return Style(tuple(options), summary, width, indent, step, root, tuple(excluded), found, shown)


def included(folder: Path) -> set[Path]:
    """The `.pyn` files under a folder that no `exclude` or `extend-exclude` names."""
    listed = run_ruff("check", "--show-files", "--config", 'include = ["*.pyn"]', ".", cwd=folder)
    real = os.path.realpath(folder)
    return {folder / os.path.relpath(line, real) for line in listed.splitlines()}


def format_all(texts: Sequence[str], style: Style) -> list[str | None]:
    """Format Python texts whose lines end in LF. A text that ruff cannot read gives None."""
    with tempfile.TemporaryDirectory(prefix="nola-") as scratch:
        paths = [Path(scratch, f"nola{number}.py") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        overrides = ['include = ["*.py"]', "extend-exclude = []", "format.exclude = []", 'format.line-ending = "lf"']
        options = [*style.options, *(f"--config={override}" for override in overrides)]
        # Files that are named outright are never excluded. A file of arguments has no limit on its length.
        Path(scratch, "files").write_text("\n".join(path.name for path in paths), encoding="utf-8")
        done = _start("format", "--no-cache", "--no-force-exclude", *options, "@files", cwd=Path(scratch))
        failed = {int(number) for number in re.findall(r"\bnola(\d+)\.py", done.stderr)} if done.returncode else set()
        if done.returncode and not failed:
            raise _refusal(done.stderr)
        return [None if number in failed else path.read_bytes().decode() for number, path in enumerate(paths)]


def _start(*arguments: str, cwd: Path) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RUFF_")}
    return subprocess.run(
        [find_ruff_bin(), *arguments, "--color=never"],
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def run_ruff(*arguments: str, cwd: Path) -> str:
    done = _start(*arguments, cwd=cwd)
    if done.returncode:
        raise _refusal(done.stderr)
    return os.fsdecode(done.stdout.encode())  # it lists paths, which must equal Python's own in any locale


def _refusal(said: str) -> NolaError:
    hint = "correct the ruff settings in pyproject.toml or ruff.toml"
    return NolaError(
        "NOLA3036", "ruff, which formats and lints the Python, cannot run here", detail=said.strip(), hint=hint
    )
