from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ConfigDict, create_model, with_config
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from nola_core import NolaError, ask
from nola_providers import mock_provider


class Name(TypedDict, total=False):
    first_name: str


@dataclass
class Person:
    first_name: str = ""


def both(shared, uses=1):
    fields = {f"name{number}": (shared, ...) for number in range(uses)}
    camel = create_model("Camel", __config__=ConfigDict(alias_generator=to_camel), **fields)
    return create_model("Both", camel=(camel, ...), plain=(create_model("Plain", **fields), ...))


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("shared", [Name, Person])
def test_a_class_with_two_spellings_of_its_keys_is_refused(shared, uses):
    with pytest.raises(NolaError, match="different aliases") as caught:
        ask("x", returns=both(shared, uses)).with_model(mock_provider([{}])).run()
    assert caught.value.code == "NOLA2002"


@with_config(ConfigDict(extra="ignore"))
class OwnConfig(TypedDict, total=False):
    first_name: str


class Model(BaseModel):
    first_name: str = ""


@pytest.mark.parametrize("shared", [OwnConfig, Model])
def test_the_hinted_classes_lose_no_value(shared):
    reply = {side: {"name0": {"first_name": "Ann"}} for side in ("camel", "plain")}
    assert ask("x", returns=both(shared)).with_model(mock_provider([reply])).run().model_dump() == reply
