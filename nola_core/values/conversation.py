"""A chat that outlives one ask."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from nola_core.values.messages import Message


class Conversation(BaseModel):
    """The turns so far, tool turns included, in no vendor's form.

    Save it with `model_dump_json()`, and load it with `Conversation.model_validate_json(text)`.
    """

    model_config = ConfigDict(extra="forbid")

    v: Literal[1] = 1
    messages: list[Annotated[Message, Field(discriminator="role")]] = Field(default_factory=list)
