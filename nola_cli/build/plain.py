"""`.pyn` files as the Python that a person would have written: lowered, given a plain import, and laid out by ruff."""

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nola_cli.files import file_error, source_bytes
from nola_cli.fmt import meaning
from nola_cli.fmt.ruff import Style, Styles, format_all
from nola_core.compiler.pipeline import Lowered, lower
from nola_core.compiler.sources import decode_source, source_encoding
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError, NolaSyntaxError

_LONG_STRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.S)
_IMPORT = re.compile(r"\s*+(?:import|from) (\w+)[\w., ]*+(?:#.*)?\n")


def plain_python(paths: Iterable[Path]) -> dict[Path, bytes]:
    """The Python for each file. Raises one NolaSyntaxError with the findings of them all."""
    styles, by_style = Styles(), defaultdict[Style, dict[Path, str]](dict)
    encodings, findings = {}, list[Diagnostic]()
    for path in paths:
        try:
            content = source_bytes(path)
            source = re.sub(r"\r\n?", "\n", decode_source(content, str(path)))
            by_style[styles.of(path)][path] = _with_plain_import(lower(source, path))
            encodings[path] = source_encoding(content).removesuffix("-sig")
        except NolaSyntaxError as error:
            findings += error.diagnostics
        except OSError as error:
            raise file_error("read", path, error) from None
    if findings:
        raise NolaSyntaxError(*findings)
    built = {}
    for style, texts in by_style.items():
        for (path, text), formatted in zip(texts.items(), format_all([*texts.values()], style), strict=True):
            # An escape in a text may stand for a character that the file's own encoding lacks.
            built[path] = _with_same_words(text, formatted, style).encode(encodings[path], "backslashreplace")
    return built


def refuse_name_clashes(sources: Iterable[Path]) -> None:
    """`sources` are the `.pyn` files that have a `.py` of the same name beside them."""
    for path in sources:
        message = f"both this file and {path.stem}.py would be built as {path.stem}.py"
        raise NolaError("NOLA3036", message, path=str(path), hint="rename or delete one of them")


def _with_plain_import(lowered: Lowered) -> str:
    """Replace the compiler's `import nola_core as _nola` with a plain import, on a line of its own."""
    if not lowered.alias:
        return lowered.text
    source, statement = lowered.map.source, f"import nola_core as {lowered.alias}"
    free = (name for name in ("nola_core", "nola") if not re.search(rf"\b{name}\b(?<!from {name})", source))
    name = next(free, lowered.alias)
    before, _, after = re.sub(rf"\b{lowered.alias}\.", f"{name}.", lowered.text).partition(statement)
    if before.endswith("; "):
        before = before.removesuffix("; ")
        end_of_line, _, after = after.partition("\n") if after[:1] != ";" else ("", "", after[1:].lstrip(" "))
        before += f"{end_of_line}\n"
    after = after.removeprefix("; ")
    before += "\n" * bool(before.strip())
    while (found := _IMPORT.match(after)) and found[1] in sys.stdlib_module_names:
        before, after = before + found[0], after[found.end() :]
    statement = "import nola_core" + ("" if name == "nola_core" else f" as {name}")
    after = after.lstrip("\n")
    gap = "\n" if after.startswith(("import ", "from ")) else "\n\n"
    return f"{before.rstrip()}\n\n{statement}{gap}{after}".lstrip("\n")


def _with_same_words(text: str, formatted: str | None, style: Style) -> str:
    """A docstring is part of a prompt, so ruff must not change it. If that fails, leave the file unformatted."""
    if formatted is None:
        return text
    if _LONG_STRING.findall(text) == _LONG_STRING.findall(formatted):
        return formatted
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        reworded = meaning.compare(tree, ast.parse(formatted))
        if reworded:
            disguised, hidden = meaning.hide(text, reworded)
            formatted = meaning.reveal(format_all([disguised], style)[0] or disguised, hidden)
            reworded = meaning.compare(tree, ast.parse(formatted))
    return formatted if reworded == [] else text
