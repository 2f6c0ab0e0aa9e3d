"""What a function's docstring says about it, and about each of its parameters.

NumPy and Sphinx sections go to docstring_parser. Google's are read here: that library drops the prose after one, fails
on a title in the opening line, and is slow to import for the style that most tools use.
"""

import inspect
import re

_PARAMETERS = {"Args:", "Arguments:", "Parameters:", "Params:", "Keyword Args:", "Keyword Arguments:"}
_TITLES = {*_PARAMETERS, "Returns:", "Yields:", "Raises:", "Example:", "Examples:"}
_ENTRY = r"[-*`\s]*(\w+)`?\s*(?:\(.*?\))?\s*:(.*)"


def read_docstring(doc: str) -> tuple[str, dict[str, str]]:
    """The words outside the sections, and each parameter's description."""
    lines = [line.rstrip() for line in inspect.cleandoc(doc).strip().split("\n")]
    if any(line.startswith((":param", ":arg", ":key", ":return", ":raise")) for line in lines):
        found = _parsed(lines, "REST")
    elif not _TITLES.isdisjoint(lines):
        found = _google(lines)
    else:
        found = _parsed(lines, "NUMPYDOC") if any(line.startswith("---") for line in lines) else None
    # Where the sections make no sense, the model still reads every word.
    summary, described = found or ("\n".join(lines), {})
    return summary.strip(), {name: " ".join(text.split()) for name, text in described.items()}


def _parsed(lines: list[str], style: str) -> tuple[str, dict[str, str]] | None:
    from docstring_parser import DocstringStyle, ParseError, parse

    try:
        parsed = parse("\n".join(["", *lines]), DocstringStyle[style])
    except ParseError:
        return None
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    return gap.join(filter(None, (parsed.short_description, parsed.long_description))), {
        name.strip(" *\\"): each.description or "" for each in parsed.params for name in each.arg_name.split(",")
    }


def _google(lines: list[str]) -> tuple[str, dict[str, str]] | None:
    prose: list[str] = []
    described: dict[str, str] = {}
    title, name, depth = "", "", 0
    for number, line in enumerate(lines):
        if line in _TITLES:
            first = next(filter(None, lines[number + 1 :]), "")
            title, name, depth = line, "", _indent(first)
        # Entries have no indent when their title is on the opening line. Then a blank line ends them.
        elif not title or (line[:1].strip() if depth else not line):
            title = ""
            prose.append(line)
        elif line and title in _PARAMETERS:
            if _indent(line) <= depth and (entry := re.match(_ENTRY, line)):
                name = entry[1]
                described[name] = entry[2]
            elif name:
                described[name] += f" {line}"
            else:
                return None
    return "\n".join(prose), described


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
