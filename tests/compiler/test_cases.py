"""Each `.pyn` here stands beside its expected result. `NOLA_TEST_UPDATE=1 pytest` rewrites those: read what changed."""

import ast
import os
from pathlib import Path

import pytest

from nola_core.compiler import compile_source, lower, make_line_twin, parse, read_source
from nola_core.errors import NolaSyntaxError

HERE = Path(__file__).parent
cases = pytest.mark.parametrize("path", sorted(HERE.glob("cases/*.pyn")), ids=lambda path: path.stem)


def expect(path, text):
    if os.environ.get("NOLA_TEST_UPDATE"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


@cases
def test_lowering(path):
    source = path.read_text(encoding="utf-8")
    expect(path.with_suffix(".lowered"), lower(source).text)
    compile_source(source)


@pytest.mark.parametrize("path", sorted(HERE.glob("errors/*.pyn")), ids=lambda path: path.stem)
def test_errors(path):
    with pytest.raises(NolaSyntaxError) as caught:
        lower(read_source(path), path.name)
    assert all(found.hint and found.column for found in caught.value.diagnostics)
    expect(path.with_suffix(".txt"), "\n\n".join(found.render() for found in caught.value.diagnostics) + "\n")


@cases
def test_the_line_twin_has_the_same_statements_on_the_same_lines(path):
    def lines(tree):
        return {node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)}

    source = read_source(path)
    assert lines(ast.parse(make_line_twin(source).text)) == lines(parse(source))


@cases
@pytest.mark.parametrize(("old", "new"), [("\n", "\r\n"), ("\n", "\r"), ("\n", "  \n\n")])
def test_line_ends_and_a_bom_change_nothing(path, old, new):
    source = path.read_text(encoding="utf-8")
    if " " in new and path.stem == "texts":
        source = source.partition("lines =")[0]  # inside a text, blank lines are words
    assert ast.dump(parse("\ufeff" + source.replace(old, new))) == ast.dump(parse(source))


@cases
def test_the_map_goes_both_ways(path):
    source = path.read_text(encoding="utf-8")
    lowered = lower(source)
    for line, text in enumerate(lowered.text.split("\n"), 1):
        for column, character in enumerate(text, 1):
            place = lowered.map.to_source(line, column)
            if not lowered.map.is_generated(line, column):
                assert source.split("\n")[place.line - 1][place.column - 1] == character
                back = lowered.map.lowered_offset(lowered.map.source_lines.offset(*place))
                assert lowered.map.text_lines.position(back) == (line, column)
