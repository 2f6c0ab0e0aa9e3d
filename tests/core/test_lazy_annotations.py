"""An annotation may name a type that is imported only under TYPE_CHECKING. From Python 3.14 on, it needs no quotes."""

import runpy
import sys
from functools import partial

import pytest

from nola_core import ask, call
from nola_providers import tool_calls
from nola_providers.journals.runs import journal
from tests.support.asking import raises, scripted

SOURCE = '''
from dataclasses import dataclass

@dataclass
class Stock:
    count: int

def stock(database: NotImported, count: int) -> Stock:
    """How many are in stock."""
    return Stock(count)
'''


@pytest.fixture
def stock(tmp_path):
    header = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
    (tmp_path / "shop.py").write_text(header + SOURCE, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "shop.py"))["stock"]


def test_a_tool_may_have_one_on_a_bound_parameter(stock):
    model = scripted([tool_calls(("stock", {"count": 2})), "two"])
    assert ask("how many", [partial(stock, None)]).run() == "two"
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["count"]


def test_one_that_the_model_would_fill_is_refused(stock):
    scripted([])
    with raises("NOLA2002"):
        ask("how many", [stock]).run()


def test_a_journalled_call_comes_back_as_its_class(stock, tmp_path):
    runs = journal(tmp_path / "runs.db")
    first, second = (call(stock, None, 2).with_journal(runs, "r").run() for _ in range(2))
    assert first == second and second.count == 2
