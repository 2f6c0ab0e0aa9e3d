from pathlib import Path

import pytest

from nola_core import Conversation, Image, ProviderError, ask, infer
from nola_providers import tool_calls
from tests.support.asking import raises, scripted

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
SAVED = Path(__file__).with_name("conversation.v1.json")


def stock(part: str) -> object:
    return {"part": part, "left": 3}


def first_exchange(resolve):
    chat = Conversation()
    scripted([tool_calls(("stock", {"part": "chain"})), 3])
    resolve(ask("how many", {"photo": Image(PNG)}, [stock], returns=int).with_conversation(chat))
    return chat


def test_a_conversation_saves_and_goes_on(resolve):
    chat = first_exchange(resolve)
    loaded = Conversation.model_validate_json(chat.model_dump_json())
    assert loaded == chat
    model = scripted(["fine"])
    resolve(ask("and now?").with_conversation(loaded))
    assert [m.role for m in model.requests[0].transcript] == ["user", "assistant", "tool", "assistant", "user"]
    assert model.requests[0].prompt == "<task>\nand now?\n</task>" and "media" in model.requests[0].needs
    assert len(loaded.messages) == 6


def test_a_conversation_saved_in_format_1_opens_whole():
    assert Conversation.model_validate_json(SAVED.read_bytes()) == first_exchange(lambda intent: intent.run())


def test_only_the_attempt_that_succeeds_adds_to_it(resolve):
    chat = Conversation()
    two = infer(lambda: [ask("one").run(), ask("two").run()])
    scripted(["a", ProviderError("busy")])
    with raises("NOLA3026"):
        resolve(two().with_conversation(chat))
    assert not chat.messages
    model = scripted(["a", ProviderError("busy"), "b", "c"])
    resolve(two().with_conversation(chat).with_retry(1))
    assert [m.text for m in chat.messages if m.role == "assistant"] == ["b", "c"]
    assert [len(request.transcript) for request in model.requests] == [1, 3, 1, 3]


def test_asks_inside_tools_stay_out_of_it(resolve):
    chat = Conversation()
    model = scripted([tool_calls(("aside", {})), "inner", "outer"])
    resolve(ask("x", [{"aside": lambda: ask("aside").run()}]).with_conversation(chat))
    assert len(model.requests[1].transcript) == 1 and len(chat.messages) == 4


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Input should be 1 or 2"):
        Conversation.model_validate_json('{"v": 3, "messages": []}')
