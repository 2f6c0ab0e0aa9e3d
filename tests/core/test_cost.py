from decimal import Decimal

import pytest

from nola_core import LATER, Paused, Reply, Suspended, ToolCall, Usage, ask, using
from nola_providers import Price, journal, mock_provider


def test_spent_leaves_out_what_an_earlier_sitting_paid_for(tmp_path):
    script = [Reply(tool_calls=[ToolCall("pay")], usage=Usage(1000, 0)), Reply("ok", usage=Usage(2000, 0))]
    runs = journal(tmp_path / "runs.db")
    turn = ask("x", [{"pay": lambda: "paid"}]).with_approval(lambda *_: LATER).with_journal(runs, "r")
    with using(model=mock_provider(script, price=Price(input=1000, output=0))) as receipts:
        with pytest.raises(Paused):
            turn.run()
        runs.approve("r", runs.pending()[0].id)
        turn.run(), turn.run()
    assert [(each.cost, each.spent) for each in receipts] == [(1, 1), (3, 2), (3, Decimal(0))]
    assert isinstance(receipts[0].error, Suspended)
