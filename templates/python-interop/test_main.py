from pathlib import Path

from nola_core import using
from nola_providers import replay

from main import INBOX, sort_inbox

LEDGER = Path(__file__).with_name("nola.replay.jsonl")


def test_each_message_reaches_its_team() -> None:
    with using(model=replay(LEDGER)):
        queues = sort_inbox(INBOX)

    assert list(queues) == ["billing", "technical"]
