"""Every vendor takes a conversation whose earlier turns have moved, and a ledger replays it."""

import pytest

from nola_core import Conversation, Examples, ask, gather, using
from nola_providers import record, replay
from tests.support.fakes import Calls

LOOK_UP = [Calls(("search", {"query": "a"})), "found"]


def search(query: str) -> str:
    """Search."""
    return "x"


def with_nearest_examples(chat):
    examples = Examples([("red", "1"), ("blue", "2")], nearest=1)
    for colour in ("red", "blue"):
        ask("name", {"colour": colour}, [search]).with_examples(examples).with_conversation(chat).run()


def with_a_window_and_a_compaction(chat):
    for _ in range(5):
        ask("a" * 200, [search]).with_conversation(chat, max_tokens=200).run()
    chat.compact(keep=1).run()


def with_a_gather(chat):
    gather([ask("a"), ask("b")]).with_conversation(chat).run()


@pytest.mark.parametrize(
    ("talk", "script"),
    [
        (with_nearest_examples, LOOK_UP * 2),
        (with_a_window_and_a_compaction, [*LOOK_UP * 5, "a summary"]),
        (with_a_gather, ["found"] * 2),
    ],
)
def test_the_next_turn_is_taken(vendor, talk, script, tmp_path):
    fake, ledger = vendor([*script, "the end"]), tmp_path / "ledger"
    for model in (record(fake.model(), ledger), replay(ledger)):
        with using(model=model):
            talk(chat := Conversation())
            assert ask("and now?", [search]).with_conversation(chat).run() == "the end"
    assert not fake.refusals
