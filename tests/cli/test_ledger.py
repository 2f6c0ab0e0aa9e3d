import os
import random
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from nola_cli.commands.ledger import command
from nola_core import ProviderError, Reply, ask, gather, using
from nola_core.models.prices import Price, Usage
from nola_core.runs import new_run
from nola_providers import cached, mock_provider, raw_text, record, replay, tool_calls
from tests.support.ledgers import LOOK, lines, loop, outcome, recorded, replayed


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "nola.replay.jsonl"


def nola_ledger(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output


def test_show_prints_conversations_as_text(path):
    recorded(path, [LOOK, "old"], loop("\x1b[2J"))
    recorded(path, [LOOK, "new"], loop("\x1b[2J"))
    shown = nola_ledger("show")
    assert '  ask     find it with\n          [look]\n  call    look({"q":"tyre"})\n' in shown
    assert "  result  look = \\x1b[2J\n  answer  new\n" in shown
    assert shown.count("replaced") == 1 and "would drop 1" in shown


def test_prune_drops_what_was_replaced_and_keeps_the_mode(path):
    for day in 1, 2:
        recorded(path, [LOOK, f"day {day}"], loop(day))
    path.chmod(0o640)
    mode = path.stat().st_mode
    assert "would drop 1 recording" in nola_ledger("prune", "--dry-run") and len(lines(path)) == 4
    assert "dropped 1 recording, leaving 1" in nola_ledger("prune", path)
    assert (len(lines(path)), path.stat().st_mode, os.listdir()) == (2, mode, [path.name])
    assert replayed(path, loop(2)) == ["day 2"]


def test_prune_leaves_a_malformed_or_missing_ledger_alone(path):
    with pytest.raises(Exception, match="NOLA3007"):
        nola_ledger("prune", path)
    assert not path.exists()
    recorded(path, ["a"], ask("a"))
    recorded(path, ["b"], ask("a"))
    path.write_bytes(before := path.read_bytes() + b"=======\n")
    with pytest.raises(Exception, match="git conflict"):
        nola_ledger("prune")
    assert path.read_bytes() == before


@pytest.mark.parametrize("seed", range(8))
def test_prune_never_changes_what_replay_or_cached_picks(path, seed):
    dice = random.Random(seed)
    intents = [loop(1), loop(2), *(ask("of", {"n": n}, returns=int) for n in (1, 2))]
    intents.append(gather([intents[-1]] * 3, limit=1))
    intents = [intent.with_model(alias) for intent in intents for alias in ("default", "fast")]

    def answer(request):
        if request.tools and len(request.transcript) == 1:
            return LOOK
        return dice.choice(
            [raw_text("?"), raw_text("!"), ProviderError("down"), *[raw_text(str(dice.getrandbits(20)))] * 3]
        )

    def models(make):
        def named(name, script):
            model = mock_provider(script)
            model.name = name
            return model

        return {alias: make(named) for alias in ("default", "fast")}

    for _ in range(8):
        new_run()
        with using(
            model=models(lambda named: dice.choice([record, record, cached])(named(dice.choice("AB"), answer), path))
        ):
            for intent in dice.choices(intents, k=8):
                outcome(intent.with_retry(dice.randrange(2)))

    def picks(copy):
        copy.write_bytes(path.read_bytes())
        down = lambda request: ProviderError("a miss")  # noqa: E731
        makers = [lambda named: replay(copy), lambda named: replay(copy, [r"\d"])]
        makers += [lambda named, name=name: cached(named(name, down), copy) for name in "AB"]
        found = []
        for make in makers:
            with using(model=models(make)):
                found += [outcome(intent) for intent in intents * 3]
        return found

    before, size = picks(path.with_name("before")), len(lines(path))
    nola_ledger("prune")
    assert len(lines(path)) < size
    assert picks(path.with_name("after")) == before


def test_prune_loses_nothing_beside_processes_that_record(path):
    program = """if True:
        import sys
        from nola_core import ask, configure, gather
        from nola_providers import mock_provider, record
        configure(model=record(mock_provider(lambda request: request.prompt), sys.argv[1]))
        gather((ask("row", {"n": f"{sys.argv[2]}{n}"}) for n in range(150)), limit=4).run()
    """
    children = [subprocess.Popen([sys.executable, "-c", program, path, name]) for name in "ab"]
    while any(child.poll() is None for child in children):
        recorded(path, ["replaced"], ask("again"))
        nola_ledger("prune")
    assert [child.returncode for child in children] == [0, 0]
    assert len({line["fingerprint"] for line in lines(path)}) == len(lines(path)) == 301


def test_a_folder_stands_for_the_ledgers_under_it(path):
    inner = path.parent / "tests" / "test_a.ledgers" / "test_b.replay.jsonl"
    inner.parent.mkdir(parents=True)
    (path.parent / ".gitignore").write_text("/nola.replay.jsonl", encoding="utf-8")
    recorded(path, ["outer answer"], ask("a"))
    recorded(inner, ["inner answer"], ask("a"))
    everything, tests = nola_ledger("show"), nola_ledger("show", "tests")
    assert everything.count("outer answer") == everything.count("inner answer") == 1
    assert "inner answer" in tests and "outer answer" not in tests


def priced(text, tokens):
    return Reply(text, usage=Usage(tokens, 10), pricing=Price(input=1, output=2))


def test_show_has_the_cost_only_if_every_price_is_known(path):
    recorded(path, [priced("a", 400), priced("b", 2_000_000)], ask("a"), ask("b"))
    shown = nola_ledger("show")
    assert "400 tokens in, 10 out, $0.00042\n" in shown and "2 recordings, 2,000,400 tokens in, 20 out, $2.00" in shown
    recorded(path, ["c"], ask("c"))
    assert "$" not in nola_ledger("show").splitlines()[-1]


def test_diff_shows_what_changed(path):
    old, bike = path.with_name("old.jsonl"), {"bike": "red"}
    recorded(old, ["replaced"], ask("same"))
    recorded(
        old, ["a", LOOK, "3", priced("Rosa", 100), "x"], ask("same"), loop(1), ask("a name for", bike), ask("gone")
    )
    script = ["a", tool_calls(("look", {"q": "tube"})), "4", priced("Ruby", 150), "\x1b[2J"]
    recorded(path, script, ask("same"), loop(1), ask("a short name for", bike), ask("new"))
    shown = nola_ledger("diff", old, path)
    assert '- call    look({"q":"tyre"})\n+ call    look({"q":"tube"})\n- answer  3\n+ answer  4\n' in shown
    assert "+ ask     a short name for\n          bike = red\n- answer  Rosa\n+ answer  Ruby\n" in shown
    assert "- spent   100 tokens in, 10 out, $0.00012\n+ spent   150 tokens in, 10 out, $0.00017\n" in shown
    assert "5 asks: 2 changed, 1 added, 1 removed, 1 the same" in shown
    assert "replaced" not in shown and "\x1b" not in shown
    assert nola_ledger("diff", old, old).startswith("4 asks: 4 the same\n")


def test_prune_waits_for_a_reader_to_close_the_ledger(path):
    """Only on Windows does it have to."""
    for answer in ("old", "new"):
        recorded(path, [answer], ask("a"))
    with open(path, "rb") as reader:
        threading.Timer(0.3, reader.close).start()
        nola_ledger("prune")
    assert len(lines(path)) == 1
