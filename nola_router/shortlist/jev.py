"""Ranking by Jev, a decision model: one choice among the tools and "none"."""

from collections.abc import Sequence

from nola_core import Choice, Model, Tool, ask
from nola_core.concurrency.io import IO

MAX_TOOLS = 254
INSTRUCTIONS = "Choose the tool that does what the user asks for in"
NONE_DESCRIPTION = "No tool fits: the request is about something else, or asks for nothing to be done."
_LONGEST_DESCRIPTION = 400  # So that 254 of them fit in Jev's 32,000 tokens.
_TIMEOUT = 10


async def probabilities(
    query: str, tools: Sequence[Tool], model: Model | str, instructions: str, none_description: str, io: IO
) -> dict[str, float] | None:
    """How likely each tool is to be the right one. None if Jev chose "none"."""
    options = {tool.name: tool.description[:_LONGEST_DESCRIPTION] or None for tool in tools}
    none = "none"
    while none in options:
        none += "_"
    question = ask(instructions, {"query": query}, returns=Choice.of({**options, none: none_description}))
    choice = await question.with_model(model).with_timeout(_TIMEOUT).resolve(io)
    return None if choice.value == none else {name: choice.probabilities[name] for name in options}
