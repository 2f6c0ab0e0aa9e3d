from nola_core import Conversation, ask, using
from nola_providers import mock_provider, record, replay, tool_calls


def test_arguments_that_nest_too_deeply_never_spoil_a_ledger(tmp_path):
    def take(value: object) -> str:
        return "taken"

    def chat(model):
        conversation = Conversation()
        with using(model=model):
            return [ask(words, [take]).with_conversation(conversation).run() for words in ("one", "two")]

    deep = tool_calls(("take", '{"value":' + "[" * 320 + "]" * 320 + "}"))
    ledger = tmp_path / "deep.replay.jsonl"
    assert chat(record(mock_provider([deep, "a", "b"]), ledger)) == chat(replay(ledger)) == ["a", "b"]
