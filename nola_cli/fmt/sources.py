"""Formatting sources. A result is returned only if it means the same as its source, and a second pass would keep it."""

import ast
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from nola_cli import tree
from nola_cli.fmt import meaning
from nola_cli.fmt.layout import NeedsRuff, SourceLayout
from nola_cli.fmt.ruff import Style, Styles, format_all
from nola_core.compiler import parse
from nola_core.compiler.scanner import scan
from nola_core.errors import NolaError

# As with ruff, a comma that one pass adds can change what the next decides.
_MAX_PASSES = 5
_LINE_END = re.compile(r"\r\n?|\n")


def format_source(source: str, path: str | os.PathLike[str]) -> str:
    """Format one source under the ruff settings that hold at `path`, which need not exist. Raises NolaError."""
    result = format_sources({Path(path): source}, Styles().of(Path(path)))[Path(path)]
    if isinstance(result, NolaError):
        raise result
    return result


def format_sources(sources: Mapping[Path, str], style: Style) -> dict[Path, str | NolaError]:
    """Format many sources with a few calls to ruff. Each keeps its BOM and its kind of line end."""
    results: dict[Path, str | NolaError] = {}
    texts = {path: _LINE_END.sub("\n", source.removeprefix("\ufeff")) for path, source in sources.items()}
    for path, result in _checked(texts, style).items():
        source = sources[path]
        if isinstance(result, str):
            line_end = _LINE_END.search(source)
            bom = "\ufeff" * source.startswith("\ufeff")
            results[path] = bom + result.replace("\n", line_end[0] if line_end else "\n")
        else:
            results[path] = _syntax_error(source, path) or result
    return {path: results[path] for path in sources}


def _checked(texts: dict[Path, str], style: Style, may_hide: bool = True) -> dict[Path, str | NolaError]:
    results = _settled(texts, style)
    again, hidden = {}, {}
    for path, result in results.items():
        if isinstance(result, str) and result != texts[path]:
            reworded = _compare(texts[path], result, path)
            if reworded and may_hide:
                again[path], hidden[path] = meaning.hide(texts[path], reworded)
            elif reworded != []:
                results[path] = _fault(path, "its meaning would change")
    for path, result in _checked(again, style, may_hide=False).items() if again else ():
        if isinstance(result, str):
            result = meaning.reveal(result, hidden[path])
            result = result if _compare(texts[path], result, path) == [] else _fault(path, "its meaning would change")
        results[path] = result
    return results


def _settled(texts: dict[Path, str], style: Style) -> dict[Path, str | NolaError]:
    results: dict[Path, str | NolaError] = {}
    for _ in range(_MAX_PASSES):
        results |= (laid_out := _lay_out(texts, style))
        texts = {path: text for path, text in laid_out.items() if isinstance(text, str) and text != texts[path]}
    return results | {path: _fault(path, "its layout does not settle") for path in texts}


def _lay_out(texts: dict[Path, str], style: Style) -> dict[Path, str | NolaError]:
    results: dict[Path, str | NolaError] = {}
    layouts: dict[Path, SourceLayout] = {}
    for path, text in texts.items():
        text += "" if text[-1:] in "\n" else "\n"
        try:
            if (found := scan(text)).problems:
                raise _fault(path, "it would not compile")
            layouts[path] = SourceLayout(tree.parse(text, str(path), found), style)
        except NolaError as refusal:
            results[path] = refusal
    while layouts:
        for path, layout in layouts.items():
            try:
                results[path] = layout.result()
                if results[path] != texts[path]:
                    layout.tree.verify()
            except NeedsRuff:
                pass
            except NolaError as refusal:
                results[path] = refusal
            except Exception as error:
                results[path] = _fault(path, f"{type(error).__name__}: {error}")
        layouts = {path: layout for path, layout in layouts.items() if path not in results}
        answers = format_all([layout.question() for layout in layouts.values()], style) if layouts else []
        for (path, layout), answer in zip(list(layouts.items()), answers, strict=True):
            if answer is None:
                results[path] = _fault(path, "ruff cannot read it")
                del layouts[path]
            else:
                layout.answer(answer)
    return results


def _compiled(source: str, path: Path) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return parse(source, path)


def _syntax_error(source: str, path: Path) -> NolaError | None:
    """Most often this is why a file could not be formatted, and it tells the user most."""
    try:
        _compiled(source, path)
    except NolaError as error:
        return error
    return None


def _compare(before: str, after: str, path: Path) -> list[ast.expr] | None:
    try:
        return meaning.compare(_compiled(before, path), _compiled(after, path))
    except NolaError:
        return None


def _fault(path: Path, reason: str) -> NolaError:
    hint = "this is a fault in Nola: please report it, with the file. `# fmt: off` keeps fmt away from a part of it"
    return NolaError("NOLA2021", f"this file is left as it is, since {reason}", path=str(path), hint=hint)
