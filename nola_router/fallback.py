"""Stage three: a language model fills the call, in a tool loop on the engine.

The loop goes on only after a companion's call or an invalid one. Any other call ends it, with no further request.
"""

from collections.abc import Mapping
from typing import Any

from nola_core import Model, Tool, ask
from nola_core.concurrency.io import IO, Resolvable
from nola_core.engine.execution import Finish
from nola_core.errors import CutOff, InvalidAnswer, OutOfTurns, Refused
from nola_core.schema.tools import Arguments
from nola_router.catalogue import companion_of
from nola_router.gate import Checked, Gate
from nola_router.results import RouteResult, describe

# These words are in the fingerprint: changing them makes users record their ledgers again.
_TASK = (
    "Call the tool that does what the user asks for. Never make up an argument: look up one that is missing with "
    "another tool, or else say what you need. If no tool fits, or the user does not want it done, call none and say "
    "so in one sentence. The user says:"
)
_SILENT = "the model made no call, and did not say why"
# The model was reached and gave no call. Any other error is the caller's to handle.
_GAVE_UP = (OutOfTurns, Refused, CutOff)


class Fallback:
    """Serves one query."""

    def __init__(self, result: RouteResult, tools: Mapping[str, Tool], gate: Gate) -> None:
        self.gate = gate
        self._result = result
        self._companions = [name for ranked in result.ranked if (name := companion_of(ranked.tool, tools))]
        names = dict.fromkeys([*(ranked.name for ranked in result.ranked), *self._companions])
        self._offered = [_Gated(tools[name], self) for name in names]
        self._finished = False

    async def fill(self, model: Model | str, system: str, io: IO) -> None:
        result = self._result
        facts: list[Any] = ["Facts that may help:", {"facts": system}] if system else []
        try:
            intent = ask(*facts, self._offered, _TASK, {"query": result.query})
            said = await intent.with_model(model).resolve(io)
        except _GAVE_UP as error:
            result.message = error.message
        except InvalidAnswer:  # It answered with nothing, or with a call written as text.
            result.message = _SILENT
        else:
            if not self._finished and said.strip():
                result.message, result.message_by = said.strip(), "model"
            elif not result.calls:
                result.message = _SILENT
        finally:
            if result.calls:
                result.filled_by = "fallback"

    async def run(self, checked: Checked, io: IO) -> Any:
        call = await self.gate.run(checked, io)
        self._finished |= not call.ran or call.error is not None or call.name not in self._companions
        if not self._finished:
            return call.result
        # What the receipt and the console show as this call's result.
        raise Finish(describe(call.error) if call.error is not None else call.result if call.ran else "(not run)")


class _Gated(Tool):
    """A tool as the engine sees it: the gate does its checking and its running."""

    def __init__(self, tool: Tool, fallback: Fallback) -> None:
        super().__init__(tool.name, tool.description, tool.parameters, lambda checked: _Run(checked, fallback))
        self._tool, self._gate = tool, fallback.gate

    def bind(self, arguments: str) -> Arguments:
        return (self._gate.check(self._tool, arguments),), {}

    def named(self, args: tuple[Checked, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return args[0].named


class _Run(Resolvable):
    """Runs on the engine's own IO, so a blocking query keeps its tools on the caller's thread."""

    def __init__(self, checked: Checked, fallback: Fallback) -> None:
        self._checked, self._fallback = checked, fallback

    def __await__(self) -> Any:
        from nola_core.concurrency.asyncio_io import AWAITED

        return self.resolve(AWAITED).__await__()

    async def resolve(self, io: IO) -> Any:
        return await self._fallback.run(self._checked, io)
