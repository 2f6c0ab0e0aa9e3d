"""What one request holds, in no vendor's form: where the answer's type goes, which tools, which params."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from nola_core.models.protocol import Request
from nola_core.schema import references
from nola_core.values.messages import is_prompt
from nola_providers.formats.profiles import Profile
from nola_providers.formats.toolset import toolset
from nola_providers.schemas.nodes import Json
from nola_providers.schemas.notation import instruction
from nola_providers.schemas.rewrite import Rewritten, needs_wrapper, rewrite

if TYPE_CHECKING:
    from nola_providers.formats.codec import Codec

_SMALLEST_BUDGET = 1024


class TurnPlan:
    answer: Rewritten | None = None
    """The schema that the vendor is sent, if any."""
    strict = False
    json_only = False
    """With no schema sent, the vendor still holds the reply to JSON."""
    wrapped = False
    draft = False
    signature = ""
    """Marks the native state of this turn's reply. Only state with the same mark goes back."""
    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning: str | int | None = None
    """A level such as "high", or a budget in tokens, whichever this model takes."""
    options: Mapping[str, Any] = MappingProxyType({})
    """The `provider_options`."""
    dropped_params: tuple[str, ...] = ()

    def __init__(self, request: Request, model: str, codec: Codec, profile: Profile, params: Mapping[str, Any]) -> None:
        self.model, self.profile = model, profile
        self.system = request.system
        self.streamed = request.on_text is not None
        if params:
            self._take_params(params)
        offered = request.tools
        if request.schema is not None:
            # Some hosts hold a reply to the schema from its first token, so that no tool can be called. There the
            # schema waits until the model has stopped calling tools, and is only sent if that reply was no answer.
            clash = not (profile.schema_with_tools and profile.enforces == "schema")
            if offered and clash and profile.enforces != "nothing":
                self.draft = request.correction is None or request.expects_call
                offered = offered if self.draft else ()
            if offered and clash and profile.may_skip_tools and is_prompt(request.transcript[-1]):
                self.draft = True  # The type is not even told until the model has had one turn to call a tool.
            else:
                self._place(request.schema, codec, bool(offered))
        self.toolset = toolset(request.tools, codec, profile)
        self.tools = self.toolset.declarations if offered else None

    def _take_params(self, params: Mapping[str, Any]) -> None:
        """Take each param in the form that this model has for it, and note those for which it has none."""
        profile, level = self.profile, params.get("reasoning")
        self.options = params.get("provider_options") or {}
        self.max_output_tokens = cap = params.get("max_output_tokens")
        self.reasoning = level if profile.reasoning is None else profile.reasoning.get(level or "")
        if isinstance(self.reasoning, int) and cap:  # The cap counts reasoning, so leave half of it for the answer.
            self.reasoning = min(self.reasoning, cap // 2) if cap >= 2 * _SMALLEST_BUDGET else None
        reasons = (self.reasoning or profile.default_reasoning) != "none"
        reasons = reasons or "reasoning" in self.options or "reasoning_effort" in self.options
        if profile.temperature == "always" or (profile.temperature == "unless reasoning" and not reasons):
            self.temperature = params.get("temperature")
        taken = {"temperature": self.temperature, "reasoning": self.reasoning}
        self.dropped_params = tuple(name for name in taken if taken[name] is None and params.get(name) is not None)

    def _place(self, schema: Json, codec: Codec, after_tools: bool) -> None:
        profile = self.profile
        enforces = "nothing" if self.draft else profile.enforces
        if enforces == "schema":
            # Descriptions are sent once, where the model will read them.
            self.answer = rewrite(schema, profile.strict, words=profile.shows_schema)
            self.strict = self.answer is not None
            if not self.strict and profile.loose_answers:
                self.answer = rewrite(schema, profile.loose, words=profile.shows_schema)
        if self.answer:
            self.wrapped = self.answer.wrapped
        elif enforces != "nothing" and codec.has_json_mode and not after_tools:
            self.json_only = True
            self.wrapped = profile.strict.object_root and needs_wrapper(references.resolved(schema, schema))
        if not (self.answer and profile.shows_schema):
            told = instruction(schema, wrapped=self.wrapped, after_tools=after_tools)
            self.system = f"{self.system}\n\n{told}" if self.system else told
