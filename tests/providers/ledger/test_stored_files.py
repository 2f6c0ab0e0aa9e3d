"""Files that users have stored. If a test here fails, mend the code: never write the files again."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from nola_core import Conversation, ask, gather, using
from nola_core.runs import new_run
from nola_providers import cached, mock_provider, record, replay
from tests.cli.test_ledger import nola_ledger
from tests.providers.ledger.workshop import ANSWERS, talk, work

HERE = Path(__file__).parent
LEDGERS = [f"{folder.name}/{maker}" for folder in sorted(HERE.glob("version*")) for maker in ("record", "cached")]


@pytest.fixture(params=LEDGERS)
def stored(request, path):
    return shutil.copy(HERE / f"{request.param}.replay.jsonl", path)


def answers(model):
    with using(model=model, system="Be brief."):
        return work()


def saved_chat():
    return Conversation.model_validate_json((HERE / "version1/conversation.json").read_bytes())


def test_a_stored_ledger_replays(stored):
    assert answers(replay(stored)) == answers(replay(stored, volatile=["rim"])) == ANSWERS


def test_a_stored_ledger_serves_as_a_cache(stored):
    before = stored.read_bytes()
    assert answers(cached(mock_provider([]), stored)) == ANSWERS
    assert stored.read_bytes() == before


def test_a_stored_ledger_takes_more_lines_and_prunes(stored):
    def go_on(model):
        chat = Conversation()
        with using(model=replay(stored), system="Be brief."):
            work(chat)
        with using(model=model):
            return [*talk(chat, "One more thing.", "And another."), ask("a joke").run()]

    for script in "abc", "xyz":
        new_run()
        go_on(record(mock_provider(list(script)), stored))
    assert "dropped 2 recordings" in nola_ledger("prune", stored)
    assert go_on(replay(stored)) == ["x", "y", "z"]
    assert answers(replay(stored)) == ANSWERS
    assert "Three hubs." in nola_ledger("show", "-v", stored)


def test_a_saved_conversation_opens_and_goes_on():
    chat = saved_chat()
    with using(model=replay(HERE / "version1/record.replay.jsonl"), system="Be brief."):
        assert talk(chat, "Me again.") == ["Welcome back."]
    assert [message.name for message in chat.messages if message.role == "tool"] == ["stock", "stock", "picture"]
    assert Conversation.model_validate_json(chat.model_dump_json()) == chat


def test_what_version_2_added_is_still_read():
    with using(model=replay(HERE / "version2/cached.replay.jsonl")) as receipts:
        assert gather([ask("a vote")] * 3, limit=1).run() == ["a", "b", "c"]
    assert receipts[0].cost == Decimal("0.00202") and receipts[2].turns[0].pricing.model == "gpt-4o"
    with using(model=replay(HERE / "version2/record.replay.jsonl", redact=[r"\S+@\S+"])):
        assert ask("a letter to", {"address": "bob@b.example"}).run() == "Dear bob@b.example"
