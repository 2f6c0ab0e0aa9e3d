"""A conversation as the first sitting found it, so that later sittings go on from the same turns."""

from __future__ import annotations

from typing import Any

from nola_core.concurrency.io import IO
from nola_core.durable.log import Step
from nola_core.durable.places import Place
from nola_core.durable.sitting import Sitting
from nola_core.durable.stored import encode
from nola_core.engine.saved_history import SavedHistory
from nola_core.schema.serialize import show
from nola_core.values.messages import Message


async def first_history(place: Place, chat: list[Message], description: Any, io: IO) -> tuple[Step, list[Message]]:
    """Take a "history" step for the intent with this description. Returns it, with a list of its own of the turns."""
    sitting, messages = place.sitting, chat[:]
    base, earlier = sitting.last_history or (None, [])
    if messages[: len(earlier)] != earlier:
        base, earlier = None, []
    # Only the turns since the last history step are stored, or asks in a loop would each store the whole chat.
    added = SavedHistory(messages=messages[len(earlier) :]).model_dump(mode="json")
    step = await place.take("history", {"of": _as_content(description)}, {"base": base and base.id, "chat": added}, io)
    if step.opening["chat"] is not added:  # The journal had the step already.
        messages = _stored(sitting, step)
    sitting.last_history = step, messages[:]
    return step, messages


def _stored(sitting: Sitting, step: Step) -> list[Message]:
    known, messages = sitting.last_history or (None, [])
    chain = [step]
    while (base := chain[-1].opening["base"]) and (known is None or base != known.id):
        chain.append(sitting.log.steps[base])
    parts = (SavedHistory.model_validate(each.opening["chat"]).messages for each in reversed(chain))
    return [*(messages if base else ()), *(message for part in parts for message in part)]


def _as_content(description: Any) -> Any:
    """An intent's description, with its values as the model would be shown them."""
    if isinstance(description, list):
        return list(map(_as_content, description))
    if isinstance(description, dict):
        return [{"name": name, "value": encode(show(value, name).data)} for name, value in description.items()]
    return description
