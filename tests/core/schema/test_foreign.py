"""Values from pandas, polars, numpy, attrs and databases, with the real libraries."""

import sqlite3
import sys
from contextlib import closing
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel

from nola_core.redaction import MASK
from tests.support.probes import refusal
from tests.support.values import sent


class Holder(BaseModel):
    held: Any


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def frame(pd):
    due = pd.to_datetime(["2027-01-04", None])
    return pd.DataFrame({"city": ["Oslo", "Rome"], "n": [1, 2], "kg": [1.5, None], "due": due})


OSLO = {"city": "Oslo", "n": 1, "kg": 1.5, "due": "2027-01-04T00:00:00"}
ROME = {"city": "Rome", "n": 2, "kg": None, "due": None}


def test_a_pandas_frame_is_its_rows_with_any_index_that_says_something(frame):
    for same in (frame, frame.set_index("city"), frame.set_index("n", drop=False), frame.convert_dtypes()):
        assert sent(same) == [OSLO, ROME]
    assert sent(frame[frame.n > 1]) == [{"index": 1, **ROME}]
    assert sent(Holder(held=frame)) == {"held": [OSLO, ROME]}


def test_pandas_rows_and_series(frame, pd):
    assert sent(frame.iloc[1]) == ROME
    assert sent(list(frame.itertuples(index=False))) == [OSLO, ROME]
    assert sent(frame.kg) == {"kg": [1.5, None]}
    assert sent(frame.groupby("city").n.sum()) == [{"city": "Oslo", "n": 1}, {"city": "Rome", "n": 2}]
    assert sent(pd.Series([1, 2], ["a", "a"])) == [{"index": "a", "value": 1}, {"index": "a", "value": 2}]
    assert sent(frame[["n"]].dtypes) == {"n": "int64"}
    assert sent(pd.Series(["x"], name="password")) == {"password": MASK}


def test_pandas_dates(pd):
    exact = "2027-01-04T00:00:00.000000001"
    assert sent([pd.Timestamp(exact), pd.Period("2027-01"), pd.NaT, pd.NA]) == [exact, "2027-01", None, None]


def test_what_pandas_cannot_send_is_named(frame, pd):
    assert "two columns named `n`" in refusal({"rows": pd.concat([frame.n, frame.n], axis=1)}).message
    assert "NaT" in refusal({"row": Holder(held=pd.NaT)}).message
    assert "is data" in refusal([{"frame": frame}]).message


def test_numpy():
    np = pytest.importorskip("numpy")
    assert sent(np.array(["2027-01-04T10:00", "NaT"], "M8[ns]")) == ["2027-01-04T10:00:00", None]
    assert sent([np.timedelta64(90 * 10**9, "ns"), np.timedelta64(3, "M")]) == ["PT1M30S", "3 months"]
    assert sent(np.array([(1, "a")], [("n", "i4"), ("s", "U1")])) == [{"n": 1, "s": "a"}]
    assert sent([np.ma.array([1, 2], mask=[0, 1]), np.longdouble(1.5)]) == [[1, None], 1.5]
    assert refusal({"grid": np.broadcast_to(1, (10**5, 10**5))}).code == "NOLA3032"


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"n": [1, None], "due": [date(2027, 1, 4), None]})
    assert sent(frame) == [{"n": 1, "due": "2027-01-04"}, {"n": None, "due": None}]
    assert sent(frame["n"]) == {"n": [1, None]}
    assert "collect" in refusal({"rows": frame.lazy()}).hint


def test_attrs():
    attrs = pytest.importorskip("attrs")
    assert sent(attrs.make_class("Client", ["name", "_token"])("Ann", "t")) == {"name": "Ann", "_token": MASK}


def test_sqlite_rows():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert sent(database.execute("select 1 a, null b").fetchall()) == [{"a": 1, "b": None}]
        assert "two columns named `a`" in refusal({"row": database.execute("select 1 a, 2 a").fetchone()}).message


def test_sqlalchemy_and_sqlmodel_rows_are_loaded_or_refused_by_name():
    sqlmodel = pytest.importorskip("sqlmodel")
    from sqlalchemy import orm, text

    class Ticket(sqlmodel.SQLModel, table=True):
        __tablename__ = "foreign_ticket"
        id: int | None = sqlmodel.Field(default=None, primary_key=True)
        password: str

    class Plain:
        def __init__(self, id, password):
            self.id, self.password = id, password

    orm.registry().map_imperatively(Plain, Ticket.__table__)
    engine = sqlmodel.create_engine("sqlite://")
    Ticket.__table__.create(engine)
    with orm.Session(engine) as session:
        session.add_all(rows := [Ticket(id=1, password="a"), Plain(2, "b")])
        session.commit()
        assert sent(Holder(held=rows)) == {"held": [{"id": 1, "password": MASK}, {"id": 2, "password": MASK}]}
        assert sent(session.execute(text("select 1 a, 2 b")).all()) == [{"a": 1, "b": 2}]
        assert "two columns" in refusal({"row": session.execute(text("select 1 a, 2 a")).mappings().one()}).message
        assert "is data" in refusal([rows[1]]).message
        session.commit()
    engine.dispose()
    for row in rows:
        assert f"`{type(row).__name__}.id`, which is not loaded" in refusal({"row": row}).message


def test_django():
    django = pytest.importorskip("django")
    from django.conf import settings

    if not settings.configured:
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
        django.setup()
    from django.db import connection, models
    from django.http import QueryDict
    from django.utils.translation import gettext_lazy

    class Job(models.Model):
        state = models.IntegerField(choices=[(1, gettext_lazy("Queued"))])

        class Meta:
            app_label = "foreign"

    with connection.schema_editor() as editor:
        editor.create_model(Job)
    Job.objects.create(state=1)
    assert sent(Job.objects.only("id").annotate(n=models.Count("id"))) == [{"id": 1, "state": "Queued", "n": 1}]
    assert sent(QueryDict("a=1&a=2&b=3")) == {"a": ["1", "2"], "b": "3"}
    assert sent(Holder(held=QueryDict("a=1&a=2"))) == {"held": {"a": ["1", "2"]}}
    connection.connection.close()


def test_no_library_is_imported_to_look_at_a_value(monkeypatch):
    for name in list(sys.modules):
        if name.partition(".")[0] in ("pandas", "polars", "numpy", "sqlalchemy", "django", "attr", "attrs"):
            monkeypatch.delitem(sys.modules, name)
    before = set(sys.modules)
    assert refusal({"thing": Holder(held=[date(2027, 1, 4), object()])}).code == "NOLA3009"
    assert not {"pandas", "polars", "numpy", "sqlalchemy", "django", "attrs"} & (set(sys.modules) - before)
