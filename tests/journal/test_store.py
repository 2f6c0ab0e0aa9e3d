"""What the store holds, who may write to it, and what happens when it fails."""

import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import os
import pathlib
import sqlite3
import uuid
import zoneinfo
from typing import Annotated, NamedTuple

import psycopg
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from nola_core import JournalError, RunBusy, call, infer
from nola_providers.journals.runs import journal
from tests.support.asking import raises
from tests.support.bank import Bank, Crash, later, pause


class Colour(enum.Enum):
    RED = 1


class Point(NamedTuple):
    x: int
    colour: Colour


@dataclasses.dataclass(frozen=True)
class Approve:
    at: Point


@dataclasses.dataclass(frozen=True)
class Reject:
    at: Point


class Payment(BaseModel):
    cents: Annotated[int, AfterValidator(lambda amount: amount * 100), Field(alias="amount", exclude=True)]
    password: SecretStr
    verdicts: dict[int, Approve | Reject]


def twice(runs, function):
    return [call(function).with_journal(runs, "r").run() for _ in range(2)]


@pytest.mark.parametrize(
    "value",
    [
        {"$": (1, {2}), 3: [b"\xff", None, float("inf"), "\0\ud800", 10**30], "api_key": "sk-" + "aB3" * 10},
        datetime.datetime(2027, 1, 2, 3, 4, 5, 6, zoneinfo.ZoneInfo("Europe/Oslo")),
        [datetime.date(2027, 1, 2), datetime.datetime(2027, 1, 2), datetime.timedelta(1, 2), decimal.Decimal("1.10")],
        [uuid.UUID(int=7), pathlib.Path("a/b"), collections.OrderedDict(b=1, a=2), collections.Counter("aab")],
    ],
)
def test_plain_data_and_standard_types_come_back_whole(store, value):
    assert list(map(repr, twice(journal(store), lambda: value))) == [repr(value)] * 2


def test_a_result_comes_back_as_its_annotation_says(runs):
    def pay() -> list[Payment] | None:
        return [Payment(amount=5, password="hunter2", verdicts={1: Reject(Point(1, Colour.RED))})]

    first, second = twice(runs, pay)
    assert first == second and type(second[0].verdicts[1].at) is Point


def test_with_no_annotation_a_record_comes_back_as_plain_data(runs):
    assert twice(runs, lambda: Point(1, Colour.RED))[1] == {"x": 1, "colour": 1}


def test_a_result_that_cannot_be_stored_can_be_given_by_hand(runs):
    def connect() -> datetime.date:
        return object()

    with raises("NOLA3009"):
        twice(runs, connect)
    (waiting,) = runs.pending()
    runs.finish("r", waiting.id, "soon")
    with pytest.raises(JournalError, match="does not fit"):
        twice(runs, connect)
    runs.finish("r", waiting.id, "2027-01-02")
    assert twice(runs, connect) == [datetime.date(2027, 1, 2)] * 2


def test_a_key_has_one_holder(store):
    first, second = journal(store), journal(store)

    def body():
        for runs in (first, second):
            with pytest.raises(RunBusy):
                call(int).with_journal(runs, "r").run()
            assert call(int).with_journal(runs, "another").run() == 0 and not runs.pending()

    call(body).with_journal(first, "r").run()


def test_a_holder_that_has_lost_its_key_runs_nothing_more(store):
    bank, runs = Bank(), journal(store)

    @infer
    def body():
        runs.store.use(lambda: runs.store.execute("UPDATE nola_runs SET holder = 'another'"))
        call(bank.pay, 1).run()

    with pytest.raises(RunBusy):
        body().with_journal(runs, "r").run()
    assert not bank.paid


def test_a_run_outlives_its_connection(postgres):
    store, bank = postgres.new_store(), Bank()
    runs = journal(store + "&application_name=doomed")

    def pay():
        with psycopg.connect(store) as other:
            other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'doomed'"
            )
        return bank.pay(1)

    assert twice(runs, pay) == ["paid 1"] * 2 and bank.paid == [1]


def test_decisions_are_checked(runs):
    intent = call(Bank().pay, 1).with_approval(later).with_journal(runs, "r")
    (waiting,) = pause(intent.run)
    for key, id in (("nothing", waiting.id), ("r", "nothing"), ("r", "")):
        with pytest.raises(JournalError):
            runs.approve(key, id)
    runs.approve("r", waiting.id), runs.approve("r", waiting.id), intent.run()
    with pytest.raises(JournalError, match="it has run"):
        runs.approve("r", waiting.id)


def test_prune_drops_only_what_has_ended(store):
    runs, bank = journal(store), Bank()
    call(int).with_journal(runs, "finished").run()
    for key in ("paused", "abandoned"):
        pause(call(bank.pay, 1).with_approval(later).with_journal(runs, key).run)
    bank.failures.append(Crash())
    with pytest.raises(Crash):
        call(bank.pay, 1).with_journal(runs, "failed").run()
    runs.abandon("abandoned")
    assert (runs.prune(1), runs.prune(0), [call.key for call in runs.pending()]) == (0, 2, ["paused", "failed"])


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM nola_records WHERE number >= 2",
        "UPDATE nola_records SET record = '{' WHERE number = 2",
        "UPDATE nola_format SET version = 2",
        "DROP TABLE nola_records",
        b"not a database" * 100,
    ],
)
def test_a_damaged_store_runs_nothing(tmp_path, damage):
    bank, path = Bank(), tmp_path / "runs.db"
    call(bank.pay, 1).with_journal(journal(path), "r").run()
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"{'' if isinstance(damage, bytes) else damage}; PRAGMA wal_checkpoint(TRUNCATE)")
    if isinstance(damage, bytes):
        path.write_bytes(damage)
    with raises("NOLA3055"):
        call(bank.pay, 1).with_journal(journal(path), "r").run()
    assert bank.paid == [1]


@pytest.mark.parametrize("fault", ["full", pytest.param("gone", marks=pytest.mark.skipif("os.name == 'nt'"))])
def test_no_call_runs_that_could_not_be_written_down(resolve, runs, tmp_path, fault):
    paid = []

    @infer
    def body():
        if fault == "gone":
            os.unlink(tmp_path / "runs.db")
        else:
            runs.store.execute("PRAGMA max_page_count = 1")
        with contextlib.suppress(Exception):
            call(paid.append, "x" * 100_000).run()

    with raises("NOLA3055"):
        resolve(body().with_journal(runs, "r"))
    assert not paid


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_sqlite_store_is_its_owners_alone(runs, tmp_path):
    pause(call(Bank().pay, 1).with_approval(later).with_journal(runs, "r").run)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("url", ["postgresql://ann:hunter2-x@/db?host={}", "postgresql://ann:a@hunter2@/db?host={}"])
def test_a_password_stays_out_of_errors(url, tmp_path):
    with raises("NOLA3055") as caught:
        journal(url.format(tmp_path)).pending()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("key", [None, "", "a\nb", "x" * 501, 1.5])
def test_keys_are_checked(runs, key):
    with raises("NOLA3035"):
        call(int).with_journal(runs, key)
