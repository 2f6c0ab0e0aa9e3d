"""However a second value is joined to an ask, it reaches the model or the program does not compile."""

import itertools

from nola_core import using
from nola_core.compiler import compile_source, lower
from nola_providers import mock_provider

PLACES = ["r = {}", "print({})", "r = [{}]", "r = ({})", "def f():\n    return {}\nf()", "r = [{} for _ in 'x']"]
FIRSTS = ["a", "row['a']", "(a)", "a.strip()"]
JOINTS = [
    ", {}",
    " and {}",
    " or {}",
    " in {}",
    " not in {}",
    " + {}",
    " {}",
    " `with` {}",
    " `with {{{}}}`",
    "`x `{}` y`",
]
SECONDS = ["b", "row['b']", "shop.b"]
PRELUDE = "a, b = 'AAA', 'BBB'\nrow = dict(a=a, b=b)\nclass shop:\n    b = b\n"


def test_a_second_value_is_sent_or_refused():
    sent = 0
    for place, first, joint, second in itertools.product(PLACES, FIRSTS, JOINTS, SECONDS):
        source = PRELUDE + place.format(f"ask `compare` {first}{joint.format(second)}")
        if not lower(source, tolerant=True).diagnostics:
            model = mock_provider(["same"])
            with using(model=model):
                exec(compile_source(source), {})
            assert "AAA" in model.requests[0].prompt and "BBB" in model.requests[0].prompt, source
            sent += 1
    assert sent == len(PLACES) * len(FIRSTS) * len(SECONDS)  # those joined by `with`


def test_the_one_fix_of_a_slip_compiles():
    source = (
        "infer def f(.note):\n    note = note.strip()\n    return ask `a reply`\nassert ask `safe?` a\nask `who`: [P]\n"
    )
    for _ in range(3):
        problem = lower(source, tolerant=True).problems[0]
        source = source[: problem.start] + problem.fix + source[problem.end :]
    assert not lower(source, tolerant=True).problems
    assert all(fixed in source for fixed in (" .note = note.strip()", "`safe?` a: bool", "`who`: list[P]"))
