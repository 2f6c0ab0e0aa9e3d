"""What a function's docstring says about it, and about each of its parameters."""

import inspect

_GOOGLE_PARAMETERS = ("Keyword Args", "Keyword Arguments", "Other Parameters")
_GOOGLE = {"Args", "Arguments", "Parameters", "Params", "Returns", "Yields", "Raises", "Example", "Examples"}


def read_docstring(doc: str) -> tuple[str, dict[str, str]]:
    """The words before the sections, and each parameter's description."""
    lines = [line.rstrip() for line in inspect.cleandoc(doc).strip().split("\n")]
    whole = "\n".join(lines)
    titles = {line[:-1] for line in lines if line.endswith(":")} & {*_GOOGLE, *_GOOGLE_PARAMETERS}
    sphinx = any(line.startswith((":param", ":arg", ":key", ":return", ":raise")) for line in lines)
    numpy = any(line.startswith("---") and not line.strip("-") for line in lines)
    if not (titles or sphinx or numpy):
        return whole, {}

    from docstring_parser import ParseError, google, numpydoc, rest

    if lines[0][:-1] in titles and lines[1:] and not lines[1].startswith(" "):
        # A title on the opening line: the entries under it lost their indent as the docstring was cleaned.
        lines[1:] = [line if line[:-1] in titles else f"    {line}" for line in lines[1:]]
    more = [google.Section(title, "param", google.SectionType.MULTIPLE) for title in _GOOGLE_PARAMETERS]
    parse = rest.parse if sphinx else google.GoogleParser(google.DEFAULT_SECTIONS + more).parse if titles else None
    try:
        parsed = (parse or numpydoc.parse)("\n".join(["", *lines]))
    except ParseError:
        return whole, {}  # The model still reads every word.
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    summary = gap.join(filter(None, (parsed.short_description, parsed.long_description)))
    return summary, {
        name.strip(" *\\"): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
