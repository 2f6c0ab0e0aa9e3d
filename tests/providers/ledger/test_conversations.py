"""A conversation's history and context are stored once, and each turn costs only what it added."""

import copy
import gc
import random
import weakref
from collections import OrderedDict
from dataclasses import replace

from nola_core import Conversation, Reply, ask, using
from nola_core.models import fingerprint
from nola_core.models.fingerprint import as_data, first_fingerprint
from nola_core.runs import new_run
from nola_providers import cached, mock_provider, raw_text, record, replay
from tests.cli.test_ledger import nola_ledger
from tests.providers.ledger.workshop import POLICY, reply, talk
from tests.support.ledgers import failure, lines, outcome

MESSAGES = [f"message {number}." for number in range(60)]


def chatting(model, messages):
    with using(model=model):
        return talk(Conversation(), *messages)


def counter():
    return mock_provider(lambda request: f"answer {len(request.transcript)}")


def test_history_and_context_are_stored_once(path):
    said = chatting(record(counter(), path), MESSAGES)
    text = path.read_text("utf-8")
    assert text.count("message 3.") == text.count(POLICY) == 2  # In the ask that first had it, and then for all others.
    for model in replay(path), replay(path, volatile=["Repairs"]), cached(mock_provider([]), path):
        assert chatting(model, MESSAGES) == said


def test_a_late_turn_encodes_no_more_than_an_early_one(path, monkeypatch):
    sizes, encode = [], fingerprint.canonical
    monkeypatch.setattr(fingerprint, "canonical", lambda data: sizes.append(len(text := encode(data))) or text)
    chat, spent = Conversation(), []
    with using(model=record(counter(), path, redact=["Repairs"])):
        for message in MESSAGES:
            sizes.clear()
            talk(chat, message)
            spent.append(sum(sizes))
    assert 0 < spent[-1] < 1.1 * spent[3]


def test_the_fingerprint_is_that_of_the_whole_history_however_it_is_edited():
    dice, chat = random.Random(3), Conversation()
    model = mock_provider(lambda request: raw_text(dice.choice(["1", "2", "?"])))
    with using(model=model) as receipts:
        for number in range(80):
            intent = dice.choice([reply(f"é{number}", dice.choice("ab")), ask("a number", returns=int)])
            asked = len(model.requests)
            outcome(intent.with_conversation(chat))
            found = receipts[-1].fingerprint
            request = model.requests[asked]
            request = replace(request, transcript=copy.deepcopy(request.transcript))
            assert found == first_fingerprint(as_data(request))
            if dice.random() < 0.2:
                del chat.messages[: dice.choice([1, 2])]


def test_a_conversation_is_not_kept_alive(path):
    class Quiet:
        name, supports = "quiet", frozenset({"tools"})

        def complete(self, request):
            return Reply("ok")

    chat = Conversation()
    for message in "abc":
        reply(message, POLICY).with_conversation(chat).with_model(cached(Quiet(), path)).run()
    first = weakref.ref(chat.messages[0])
    del chat
    gc.collect()
    assert first() is None


def test_the_order_of_a_mapping_in_an_earlier_turn_counts(path):
    def first(*names):
        chat = Conversation()
        ask("remember", {"queue": OrderedDict.fromkeys(names)}).with_conversation(chat).run()
        return ask("who is first").with_conversation(chat).run()

    with using(model=cached(mock_provider(["ok", "Ann", "ok", "Bob"]), path)):
        assert [first("Ann", "Bob"), first("Bob", "Ann"), first("Ann", "Bob")] == ["Ann", "Bob", "Ann"]


def test_prune_keeps_the_shared_lines_in_use_and_recording_goes_on(path):
    for answers in "abc", "xyz":
        new_run()
        chatting(record(mock_provider(list(answers)), path), MESSAGES[:3])
    before = len(lines(path))
    nola_ledger("prune", path)
    assert before - len(lines(path)) == 1
    assert chatting(replay(path, volatile=["q"]), MESSAGES[:3]) == ["x", "y", "z"]
    path.unlink()
    chatting(record(mock_provider(list("xyz")), path), MESSAGES[:3])
    assert chatting(replay(path, volatile=["q"]), MESSAGES[:3]) == ["x", "y", "z"]


def test_shared_lines_may_be_moved_or_lost(path):
    said = chatting(record(counter(), path), MESSAGES[:3])
    whole = path.read_bytes().splitlines(True)
    path.write_bytes(b"".join(reversed(whole)))
    assert chatting(replay(path, volatile=["q"]), MESSAGES[:3]) == said
    path.write_bytes(b"".join(line for line in whole if b'"fingerprint"' in line))
    assert chatting(replay(path), MESSAGES[:3]) == said
    assert "missing from the ledger" in nola_ledger("show", "-v", path)


def test_a_miss_shows_the_earlier_turn_that_differs(path):
    chatting(record(counter(), path), MESSAGES[:2])
    chat = Conversation()
    with using(model=mock_provider(["something else"])):
        talk(chat, MESSAGES[0])
    error = failure(replay(path), reply(MESSAGES[1], POLICY).with_conversation(chat))
    assert '- conversation.answer: "answer 1"\n  + conversation.answer: "something else"' in str(error)
