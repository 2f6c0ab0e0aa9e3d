"""The form in which a conversation is saved. Every later release must open what this writes."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from nola_core.engine.prompt import context_data
from nola_core.values.messages import Message, Statement

_STATEMENTS = TypeAdapter(list[Statement])


class SavedHistory(BaseModel):
    model_config = ConfigDict(extra="forbid")

    v: Literal[1, 2] = 1
    """Version 2 adds a table of context and the ids of journalled runs. It is written only if there are any."""
    messages: list[Annotated[Message, Field(discriminator="role")]] = Field(default_factory=list)

    @model_serializer(mode="wrap")
    def _store_context_once(self, write: SerializerFunctionWrapHandler) -> Any:
        """Each statement goes in a table, and a turn lists the rows that were in force for it."""
        saved = write(self)
        table: dict[str, tuple[int, Any]] = {}
        for message in saved.get("messages", ()):
            if message.get("context") is not None:
                message["context"] = [
                    table.setdefault(repr(each), (len(table), each))[0] for each in message["context"]
                ]
                message["data"] = {key: value for key, value in message["data"].items() if key != "context"}
            else:
                message.pop("context", None)
                message.pop("task", None)
            if not message.get("journalled"):
                message.pop("journalled", None)
        if any("context" in message or "journalled" in message for message in saved.get("messages", ())):
            saved.update(v=2, statements=[statement for _, statement in table.values()])
        return saved

    @model_validator(mode="before")
    @classmethod
    def _restore_context(cls, saved: Any) -> Any:
        if not isinstance(saved, dict) or "statements" not in saved:
            return saved
        saved = {**saved, "v": 1} if saved.get("v") == 2 else dict(saved)
        try:
            table = _STATEMENTS.validate_python(saved.pop("statements"))
            saved["messages"] = [_with_context(message, table) for message in saved["messages"]]
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"the saved conversation's context is damaged: {error!r}") from None
        return saved


def _with_context(message: dict[str, Any], table: list[Statement]) -> dict[str, Any]:
    if not message.get("context"):
        return message
    context = [table[row] for row in message["context"]]
    return {**message, "context": context, "data": {"context": context_data(context), **message["data"]}}
