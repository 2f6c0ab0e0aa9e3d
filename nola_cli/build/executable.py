"""One executable, made by PyInstaller.

The project goes in as the files of a plain build, and runs from them, so its config, ledgers and data are found where
they always are. Libraries keep their sources too: the docstring under an attribute lives only in the source, and
without it a schema, and so a fingerprint, would differ.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import nola_core
from nola_cli.build import folder
from nola_cli.build.contents import Item
from nola_core.errors import NolaError, missing_extra

_PROJECT = "nola-project"  # no import can reach a folder of this name
_TESTS = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|conftest\.py$)")
# Nola loads its modules by name, so they all go in. These would each pull in a large library: they go in only if the
# project mentions the word.
_ON_REQUEST = {
    "mcp": ["mcp"],
    "otel": ["opentelemetry"],
    "pytest": ["pytest", "_pytest"],
    "coverage": ["coverage"],
    "IPython": ["IPython"],
    "mypy": ["mypy"],
    "nola_cli": ["nola_cli"],
}
_SPEC = """\
import os
import sys

analysis = Analysis(["launch.py"], pathex={paths!r}, hiddenimports={modules!r}, excludes={excluded!r})
sources = [
    (name.replace(".", os.sep) + (os.sep + "__init__.py" if path.endswith("__init__.py") else ".py"), path, "DATA")
    for name, path, _ in analysis.pure
    if name.partition(".")[0] not in sys.stdlib_module_names and str(path).endswith(".py")
]
files = analysis.datas + sources + {files!r}
EXE(PYZ(analysis.pure), analysis.scripts, analysis.binaries, files, name="program", upx=False)
"""


def require_pyinstaller() -> None:
    if not find_spec("PyInstaller"):
        raise missing_extra("exe", "`nola build --exe`")


def write(out: Path, name: str, items: dict[str, Item], entry: str) -> Path:
    """Freeze `items` to one file in `out`, and give its path."""
    with tempfile.TemporaryDirectory(prefix="nola-") as temporary:
        scratch = Path(os.path.realpath(temporary))
        folder.write(scratch / _PROJECT, items)
        code = [item.read() for path, item in items.items() if path == entry or _is_program(path)]
        _write_spec(scratch, list(items), code, entry)
        done = subprocess.run(
            [sys.executable, "-P", "-m", "PyInstaller", "--noconfirm", "--log-level=WARN", "program.spec"],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            detail = "\n".join(done.stderr.strip().splitlines()[-20:])
            hint = "put right what PyInstaller says above, or ship the folder that `nola build` writes"
            raise NolaError("NOLA3036", "PyInstaller could not make the executable", detail=detail, hint=hint)
        suffix = ".exe" if sys.platform == "win32" else ""
        folder.write(out, {name + suffix: Item(scratch / "dist" / f"program{suffix}")}, drop_stale=False)
    return out / (name + suffix)


def _is_program(path: str) -> bool:
    return path.endswith(".py") and not _TESTS.search(path)


def _write_spec(scratch: Path, names: list[str], code: list[bytes], entry: str) -> None:
    # PyInstaller finds libraries by reading imports, so the project's own are repeated where they never run.
    imports = "".join(f"    {line}\n" for line in sorted({line for source in code for line in _imports(source)}))
    launcher = Path(__file__).with_name("launcher.py").read_text(encoding="utf-8")
    launcher += f"\n\ndef never_called():\n{imports}    pass\n\n\nlaunch({f'{_PROJECT}/{entry}'!r})\n"
    (scratch / "launch.py").write_text(launcher, encoding="utf-8")

    def is_mentioned(word: str) -> bool:
        return any(word.encode() in source for source in code)

    home = Path(nola_core.__file__).parent.parent
    packages = ["nola_core", "nola_providers", *filter(is_mentioned, ["nola_router"])]
    files = [path.relative_to(home) for package in packages for path in (home / package).rglob("*.py")]
    spec = _SPEC.format(
        paths=[str(home)],
        modules=sorted(".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in files),
        excluded=[
            library for word, libraries in _ON_REQUEST.items() if not is_mentioned(word) for library in libraries
        ],
        files=[(os.path.join(_PROJECT, *name.split("/")), str(scratch / _PROJECT / name), "DATA") for name in names],
    )
    (scratch / "program.spec").write_text(spec, encoding="utf-8")


def _imports(source: bytes) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return  # nothing can import this file
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (f"import {alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield f"import {node.module}"
            names = [alias.name for alias in node.names if alias.name != "*" and node.module != "__future__"]
            yield from (f"from {node.module} import {name}" for name in names)
