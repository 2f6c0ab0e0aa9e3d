"""A model that was sent a mask may hand it back as if it were the secret. Saved, it would overwrite the real one."""

from collections.abc import Sequence

from nola_core.errors import NolaError
from nola_core.models.protocol import Reply
from nola_core.redaction import MASK, holds_mask
from nola_core.values.messages import Message


def refuse_returned_mask(reply: Reply, transcript: Sequence[Message], is_typed: bool) -> None:
    """NOLA3042 for a mask in a tool's arguments, or as a whole string of a typed answer. Prose may mention one."""
    called = next((call.name for call in reply.tool_calls if holds_mask(call.arguments)), None)
    if called is None and not (is_typed and not reply.tool_calls and f'"{MASK}"' in reply.text):
        return
    if any(holds_mask(message.text) for message in transcript if message.role != "assistant"):
        where = "the answer" if called is None else f"the call of `{called}`, which did not run,"
        raise NolaError(
            "NOLA3042",
            f"{where} has {MASK} in place of a secret that was masked on its way to the model",
            hint="keep the secret out of the type or the parameters, or list its name in the config's send_secrets",
        )
