"""Recording and replaying, in few words."""

import json

import pytest

from nola_core import NolaError, ask, using
from nola_core.runs import new_run
from nola_providers import mock_provider, record, replay, tool_calls

LOOK = tool_calls(("look", {"q": "tyre"}))


def loop(result):
    """An ask whose tool gives `result`, which is no part of its first turn."""

    def look(q: str) -> object:
        """Look something up."""
        if isinstance(result, Exception):
            raise result
        return result

    return ask("find it with", [look])


def outcome(intent):
    try:
        return intent.run()
    except NolaError as error:
        return error.code


def recorded(path, script, *intents, wrap=record):
    """Run the intents in a new run."""
    new_run()
    with using(model=wrap(mock_provider(script), path)):
        return [outcome(intent) for intent in intents]


def replayed(path, *intents, **options):
    with using(model=replay(path, **options)):
        return [outcome(intent) for intent in intents]


def failure(model, intent):
    with using(model=model), pytest.raises(NolaError) as caught:
        intent.run()
    return caught.value


def lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]
