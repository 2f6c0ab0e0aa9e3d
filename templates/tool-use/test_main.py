from pathlib import Path

from nola_core import using
from nola_providers import replay

from main import QUESTION, look_up

LEDGER = Path(__file__).with_name("nola.replay.jsonl")


def test_the_answer_comes_from_a_note_that_was_read() -> None:
    with using(model=replay(LEDGER)) as receipts:
        answer = look_up(QUESTION)

    assert "35 days" in answer.text
    assert answer.source == "backups.md"
    calls = [call.name for turn in receipts[0].turns for call in turn.calls]
    assert "read_note" in calls
