"""Seeded fuzzing of the records and the values, and a search of the store for a model's key."""

import collections
import contextlib
import datetime
import decimal
import fractions
import ipaddress
import json
import os
import pathlib
import random
import sqlite3
import uuid
import zoneinfo

import pytest
from pydantic import SecretStr

from nola_core import Conversation, JournalError, NolaError, ask, call, gather
from nola_core.durable.stored import decode, encode, result_of
from nola_providers import journal, openai
from tests.chaos.size import FULL, SEED
from tests.fuzz.damage import damaged
from tests.journal import test_pinned_samples as pinned
from tests.support.asking import scripted
from tests.support.bank import later, pause
from tests.support.chat import said
from tests.support.cli import nola
from tests.support.server import serve

SCALARS = [
    *(None, True, 0, -1, 2**64, -(10**5000), 1.5, -0.0, float("inf"), "", "$", '\0\ud800"', b"", b"\xff", 1 + 2j),
    *map(decimal.Decimal, ("1.10", "-0", "1E+999", "Infinity")),
    *(fractions.Fraction(1, 3), uuid.UUID(int=7), pathlib.Path("a/b"), ipaddress.ip_address("::1")),
    *(datetime.date.min, datetime.time(1, 2, 3, 4), datetime.timedelta(-1, 2, 3), datetime.timedelta(days=4000)),
    *(datetime.datetime.max, datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC)),
    datetime.datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
    datetime.datetime(2027, 3, 28, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),  # The clocks skip this time.
]


def any_value(chance, depth=3):
    if not depth or chance.random() < 0.3:
        return chance.choice(SCALARS)
    items = [any_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    keys = chance.choices([*SCALARS, "v", "class", (1, (2,))], k=len(items))
    pairs = list(zip(keys, items, strict=True))
    mappings = dict(pairs), collections.OrderedDict(pairs), {"$": "bytes", "v": items}, collections.Counter(keys)
    return chance.choice([items, tuple(items), collections.deque(items), set(keys), frozenset(keys), *mappings])


def test_any_value_comes_back_equal():
    chance = random.Random(SEED)
    for _ in range(30_000 if FULL else 500):
        stored = encode(value := any_value(chance))
        back = decode(json.loads(json.dumps(stored, allow_nan=False)))
        assert back == value and encode(back) == stored


def test_a_damaged_value_is_read_or_refused():
    chance = random.Random(SEED)
    for _ in range(30_000 if FULL else 500):
        text = damaged(json.dumps(encode([any_value(chance), *pinned.VALUES])).encode(), chance)
        with contextlib.suppress(ValueError):
            result_of(pinned.look_up, json.loads(text), chance.random() < 0.5)


def test_a_damaged_record_gives_a_coded_error_and_runs_nothing(tmp_path):
    chance, model, path = random.Random(SEED), scripted([]), tmp_path / "runs.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {pinned.JOURNAL.read_text('utf-8')}")
        runs = journal(path)
        (waiting,) = runs.pending()
        runs.approve(waiting.key, waiting.id)  # So a sitting that missed the damage would pay.
        rows = db.execute("SELECT * FROM nola_records WHERE key = 'paused'").fetchall()
        pinned.ran.clear()
        for _ in range(3000 if FULL else 40):
            key, number, record, checksum = row = chance.choice(rows)
            at = chance.randrange(len(record))
            other = chance.choice(rows)[2:]
            texts = damaged(record.encode(), chance).decode(), record[:at], f"{record[:at]}~{record[at + 1 :]}", b"\xff"
            changed = chance.choice([None, other, *((text, checksum) for text in texts)])
            if changed == row[2:]:
                continue
            db.execute("DELETE FROM nola_records WHERE key = ? AND number = ?", (key, number))
            if changed:
                db.execute("INSERT INTO nola_records VALUES (?, ?, ?, ?)", (key, number, *changed))
            with pytest.raises(JournalError, match="damaged"):
                pinned.turn(runs, Conversation()).run()
            assert "NOLA3055" in nola("runs", path, "show", key).err
            db.execute("INSERT OR REPLACE INTO nola_records VALUES (?, ?, ?, ?)", row)
    assert not pinned.ran and not model.requests


@pytest.mark.parametrize("given", ["api_key", "api_key_env", "OPENAI_API_KEY"])
def test_the_store_never_holds_a_models_key(tmp_path, runs, given):
    key = f"made-up-{os.urandom(12).hex()}"

    def leak(*_):
        return {"text": f"Bearer {key}", "secret": SecretStr(key), key: [key]}

    def fail():
        raise LookupError(key)

    def answer(request):
        if request.json["messages"][-1]["role"] == "tool":
            return said("All done.")
        reply = said("")
        calls = [{"id": "c", "type": "function", "function": {"name": "tool", "arguments": "{}"}}]
        reply["choices"][0]["message"]["tool_calls"] = calls
        return reply

    def tool():
        return leak()

    with serve(answer) as server:
        os.environ.update({"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY" if given.isupper() else "ACCESS": key})
        options = {"api_key": {"api_key": key}, "api_key_env": {"api_key_env": "ACCESS"}}.get(given, {})
        chat = Conversation.from_messages([{"role": "user", "content": key}, {"role": "assistant", "content": key}])
        items = [call(leak, key, SecretStr(key)), call(fail), ask(f"use {key}", {"text": key}, [tool])]
        intent = gather([*items, call(leak).with_approval(later)], limit=1, return_exceptions=True)
        intent = intent.with_model(openai("m", **options)).with_conversation(chat).with_tags(note=key)
        (waiting,) = pause(intent.with_journal(runs, "r").run)
        assert len(server.requests) == 2
    runs.deny("r", waiting.id, reason=key)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"All done." in stored and key.encode() not in stored
    with pytest.raises(NolaError, match="held a model's key"):  # It never passes the mask off as the result.
        intent.with_journal(runs, "r").run()
