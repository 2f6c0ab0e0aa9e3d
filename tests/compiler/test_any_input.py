import random
import sysconfig
from pathlib import Path

import pytest

from nola_core.compiler import compile_source, decode_source, lower, parse, read_source
from nola_core.errors import NolaSyntaxError
from tests.fuzz.sources import check_source

SOURCES = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*/*.pyn"))]
BITS = [
    *"`()[]{}:,.\\\n\r\t#'\"=*; é\0",
    "..",
    "${",
    "ask ",
    " with ",
    "lambda ",
    "infer def ",
    'f"{',
    " for ",
    "\n    ",
]


def mutant(chance):
    lines = chance.choice(SOURCES).split("\n")
    start = chance.randrange(len(lines))
    source = "\n".join(lines[start : start + chance.randint(1, 4)])
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(source))
        source = source[:at] + chance.choice([*BITS, "", "", ""]) + source[at + chance.randint(0, 2) :]
    return source


@pytest.mark.filterwarnings("ignore")
def test_damaged_sources_give_a_result_or_a_coded_error():
    chance = random.Random(1)
    for _ in range(1500):
        check_source(mutant(chance))


def test_the_standard_library_is_unchanged():
    for path in random.Random(1).sample(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")), 12):
        source = read_source(path)
        assert lower(source).text == source


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("x = 1\n" * 2_000_000, "NOLA1025"),
        ("(" * 100_000, "NOLA1001"),
        ("`${" * 100_000, "NOLA1001"),
        ("x = " + "ask `a` " * 100_000, "NOLA1001"),
        ("x = `a`" + " + 1" * 30_000, "NOLA1001"),
        ("x = '\ud800'", "NOLA1001"),
    ],
    ids=["size", "brackets", "holes", "asks", "sum", "surrogate"],
)
def test_limits(source, code):
    with pytest.raises(NolaSyntaxError) as caught:
        compile_source(source)
    assert caught.value.code == code


def test_a_text_may_have_thousands_of_holes():
    namespace = {"n": 7}
    exec(compile_source("x = `" + "${n}," * 3000 + "`"), namespace)
    assert namespace["x"] == "7," * 3000


def test_encodings():
    assert decode_source("# coding: latin-1\nx = `é`".encode("latin-1")).endswith("`é`")
    with pytest.raises(NolaSyntaxError, match="cannot be decoded"):
        decode_source("x = `é`".encode("utf-16"))


def test_half_typed_code_still_lowers():
    lowered = lower("a = ask `q` job.\nb = ask `open\nc = ask `fine`: int\n", tolerant=True)
    assert lowered.text.split("\n")[2] == 'c = _nola.ask("fine", returns=int).run()'
    assert lowered.map.lowered_offset(16, end=True) is not None
    assert 2 in [found.line for found in lowered.diagnostics]


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ('row[ "id" ]', "row['id']"),
        ("((a+b)*-c**2)", "(a + b) * -c ** 2"),
        ("f(x,\n  key = 0XFF, # why\n)", "f(x, key=255)"),
        ('sum(n for n,_ in rows if not n in "a" "b")', "sum(n for n, _ in rows if not n in 'ab')"),
        ("""(f"{row['a']!r:>{w}} it's")""", "f'{row['a']!r:>{w}} it\\'s'"),
        ("(lambda a,*,b=1:x[1:,::2])", "lambda a, *, b=1: x[1:, ::2]"),
    ],
)
def test_the_name_of_a_value_ignores_layout(value, name):
    assert parse(f"..`q` {value}").body[-1].value.args[1].keys[0].value == name
