"""`nola runs`."""

import contextlib
import shlex
import sqlite3

import pytest
from pydantic import SecretStr

from nola_core import NotApproved, ask, call
from nola_providers import journal
from tests.support.asking import scripted
from tests.support.bank import Bank, Crash, later, pause, pays
from tests.support.cli import nola


def suggested(out, verb, store):
    """The arguments of the command that `show` says to type."""
    (line,) = [line for line in out.splitlines() if line.startswith("    nola runs") and f" {verb} " in line]
    return [store if word == "STORE" else word for word in shlex.split(line)[1:]]


@pytest.mark.parametrize("key", ["r", "-it's $(x)"])
def test_what_show_suggests_can_be_typed(store, key):
    bank, _ = Bank(), scripted(pays(900))
    turn = ask("help", {"message": "hello"}, [bank.pay]).with_approval(later).with_tags(tenant="a")
    turn = turn.with_journal(journal(store), key)
    pause(turn.run)
    listed = nola("runs", store, "list").out
    assert all(words in listed for words in ("paused", key, 'tenant="a"', "to approve: pay(amount=900)"))
    shown = nola("runs", store, "show", "--", key).out
    assert all(words in shown for words in ("ask `help` message [pay]", "pay(amount=900) waits for approval"))
    assert nola(*suggested(shown, "approve", store)).code == 0 and turn.run() == "paid 900"
    shown = nola("runs", store, "show", "-v", "--", key).out
    assert "→ paid 900" in shown and "finished · 1 ask · 1 call" in shown and "nola runs" not in shown


def test_finish_deny_abandon_and_prune(runs):
    store, bank = runs.store.name, Bank()
    for key in "abc":
        bank.failures.append(Crash())
        with pytest.raises(Crash):
            call(bank.pay, 1).with_journal(runs, key).run()
    shown = nola("runs", store, "show", "a").out
    assert "outcome unknown" in shown
    finish = suggested(shown, "finish", store)[:-1]
    assert "not JSON" in nola(*finish, "paid").err and nola(*finish, "-5").code == nola(*finish, '"paid"').code == 0
    assert nola(*suggested(nola("runs", store, "show", "b").out, "deny", store), "--reason", "too late").code == 0
    assert call(bank.pay, 1).with_journal(runs, "a").run() == "paid"
    with pytest.raises(NotApproved, match="too late"):
        call(bank.pay, 1).with_journal(runs, "b").run()
    assert nola("runs", store, "abandon", "c").code == 0
    assert [nola("runs", store, "prune", "--older-than", days).out for days in (1, 0)] == [
        "Deleted 0 runs.\n",
        "Deleted 2 runs.\n",
    ]


@pytest.mark.parametrize("words", [["list"], ["show", "r"], ["approve", "r", "x"], ["prune", "--older-than", "0"]])
def test_a_mistyped_store_is_neither_created_nor_changed(tmp_path, words):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("CREATE TABLE orders (number)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("rnus.db", "shop.db", "."):
        done = nola("runs", name, *words, cwd=tmp_path)
        assert done.code == 1 and "there is no journal" in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_database_with_no_journal_gets_none(postgres):
    store = postgres.new_store()
    assert all("there is no journal" in nola("runs", store, "list").err for _ in range(2))


def test_text_stays_text_and_secrets_stay_hidden(runs):
    hostile = "[red]\x1b[2J\r\u202e\n    nola runs x approve a b"
    scripted([hostile])
    call(lambda: [SecretStr("hunter2"), {"password": "hunter2"}, ask(hostile, {"text": hostile}).run()]).with_journal(
        runs, "done"
    ).run()
    waits = call(lambda text, token: 0, hostile, SecretStr("hunter2")).with_approval(later).with_tags(note=hostile)
    pause(waits.with_journal(runs, "waits").run)
    for words in (["list"], ["show", "done"], ["show", "done", "-v"], ["show", "waits"]):
        out = nola("runs", runs.store.name, *words).out.replace("\r\n", "\n")
        assert "[red]" in out and not any(each in out for each in ("\x1b", "\r", "\u202e", "hunter2"))
        assert "\n    nola runs x" not in out


def test_a_damaged_run_hides_no_other_and_can_be_abandoned(runs):
    for key in ("bad", "good"):
        pause(call(Bank().pay, 1).with_approval(later).with_journal(runs, key).run)
    runs.store.execute("UPDATE nola_records SET record = '{' WHERE key = 'bad'")
    out = nola("runs", runs.store.name, "list").out
    assert "is damaged" in out and "to approve: pay(amount=1)" in out
    assert nola("runs", runs.store.name, "abandon", "bad").code == 0 and len(runs.pending()) == 1
