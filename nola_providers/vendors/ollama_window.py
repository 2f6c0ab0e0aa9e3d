"""Keeps Ollama from cutting a prompt, which by default it does in silence.

On its own API it is told to refuse instead, and the request is then sent again with a larger context window. Its
copies of other vendors' APIs cannot be told that, so there each reply is checked afterwards.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.errors import ContextOverflow, NolaError, ProviderError
from nola_core.models.protocol import Reply, Request
from nola_core.values.messages import AssistantMessage
from nola_providers.formats.codec import WRONG_SHAPE
from nola_providers.formats.turn import TurnPlan
from nola_providers.http.faults import ErrorReport
from nola_providers.schemas.nodes import Json
from nola_providers.vendors.connection import SEND_LESS, overlaid
from nola_providers.vendors.writer import TextModel

_SMALLEST_WINDOW = 4096
_ROOM_FOR_A_REPLY = 1024
_TOKENS_IN_AN_IMAGE = 1024


class _ModelInfo(NamedTuple):
    """What /api/show says of a model. A number is 0 if it is not given."""

    capabilities: list[str] | None
    largest_window: int
    token_cap: int


def explain_ollama(model: str, report: ErrorReport) -> NolaError | None:
    if report.status == 404 and re.search(r"model .* not found", report.message):
        hint = f"download it with: ollama pull {shlex.quote(model)}"
        return ProviderError(f"Ollama does not have the model `{model}`", status=404, hint=hint)
    if report.status == 400 and "does not support tools" in report.message:
        hint = "pick a model that can; in a fallback, give this one tool_use=False"
        return ProviderError(f"Ollama says that `{model}` cannot call tools", status=400, hint=hint)
    return None


class OllamaModel(TextModel):
    _info: _ModelInfo | None = None
    _window = 0
    """The window that an earlier request needed. It is kept, since each change makes Ollama load the model again."""

    async def respond(self, request: Request, io: IO) -> Reply:
        try:
            if "media" in request.needs or request.params.get("reasoning") or self.params.get("reasoning"):
                await self._model_info(request, io)
                if error := self.why_unsupported(request):
                    raise error
            return await super().respond(request, io)
        except ProviderError as error:
            if error.status is None and error.retryable:
                error.diagnostic = error.diagnostic._replace(hint="start it with `ollama serve`, or set OLLAMA_HOST")
            raise

    async def attempt(self, request: Request, io: IO, turn: TurnPlan, body: Json) -> Reply:
        options = body.get("options", {})
        may_grow = "num_ctx" not in options
        window, was_filled = options.get("num_ctx") or self._window, False
        while True:
            sized = overlaid(body, {"options": {"num_ctx": window}}) if window else body
            try:
                reply = await super().attempt(request, io, turn, sized)
            except ContextOverflow:
                largest = (await self._model_info(request, io)).largest_window if may_grow else window
                if window >= largest or _fewest_tokens(body) > largest:
                    raise self._overflow("the request does not fit", largest, may_grow) from None
                window = _window_for(max(_likely_tokens(body), 2 * window), largest)
                continue
            if not await self._filled_window(reply, options, request, io):
                self._window = max(self._window, window) if may_grow else self._window
                return reply
            used = reply.usage.input_tokens + reply.usage.output_tokens - 1
            largest = (await self._model_info(request, io)).largest_window
            error = self.discarded(self._overflow("the reply filled", used, used >= largest), reply.usage, request)
            if was_filled or not may_grow or max(used, window) >= largest:  # Once only: a model may never stop.
                raise error
            window, was_filled = _window_for(4 * used, largest), True
            if request.on_text:
                await request.on_text(None)

    async def _filled_window(self, reply: Reply, options: Json, request: Request, io: IO) -> bool:
        """Ollama gives the same reason for a full window as for the cap on a reply's tokens."""
        if reply.stop != "length":
            return False
        cap = options.get("num_predict") or (await self._model_info(request, io)).token_cap
        return not 0 < cap <= reply.usage.output_tokens

    def _overflow(self, problem: str, window: int, is_largest: bool) -> ContextOverflow:
        size = f", which holds {window:,} tokens" if window else ""
        hint = (
            SEND_LESS if is_largest else 'ask for less, or set a larger {"options": {"num_ctx": N}} in provider_options'
        )
        return ContextOverflow(f"{problem} the window of `{self.model}`{size}", hint=hint)

    async def _model_info(self, request: Request, io: IO) -> _ModelInfo:
        if self._info is None:
            data = await self.endpoint.post("/api/show", {"model": self.model}, request, io) or {}
            try:
                info = _read_info(data)
            except WRONG_SHAPE as error:
                raise self.fault(error, data) from None
            if info.capabilities is not None and "thinking" not in info.capabilities:
                self.profile = self.profile._replace(reasoning={})
            if info.capabilities is not None and "vision" not in info.capabilities:
                self.profile = self.profile._replace(refused_media=(*self.profile.refused_media, "image"))
            self._info = info
        return self._info

    async def fits(self, request: Request, reply: Reply, io: IO) -> bool:
        """Whether a request and its reply fit the window that the model has now. Ollama has both cached by then."""
        transcript = (*request.transcript, AssistantMessage(reply.text)) if reply.text else request.transcript
        body = self.request_body(replace(request, transcript=transcript, params={"max_output_tokens": 1}, on_text=None))
        body.pop("format", None)
        try:
            await self.endpoint.post("/api/chat", body, request, io)
        except ContextOverflow:
            return False
        except ProviderError:  # A proxy may pass on only the other API.
            return not 0 < reply.usage.input_tokens < _fewest_tokens(self.request_body(request))
        return True


class CompatibleModel(TextModel):
    """A model at a host that we do not know, which may turn out to be Ollama."""

    def __init__(self, *parts: Any, as_ollama: Callable[[], OllamaModel]) -> None:
        super().__init__(*parts)
        self._as_ollama = as_ollama
        # Only Chat Completions replies say that they come from Ollama. For other formats, go by its port.
        self._on_its_port = self.format != "Chat Completions" and urlsplit(self.endpoint.base_url).port == 11434

    @cached_property
    def _ollama(self) -> OllamaModel:
        return self._as_ollama()

    async def attempt(self, request: Request, io: IO, turn: TurnPlan, body: Json) -> Reply:
        data, sent = await self.fetch(request, io, turn, body)
        reply = self.read(data, sent, request, turn)
        is_ollama = self._on_its_port or data.get("system_fingerprint") == "fp_ollama"
        if is_ollama and self._ollama.profile.cuts_prompts and not await self._ollama.fits(request, reply, io):
            error = ContextOverflow(
                f"Ollama cut the prompt to fit the window of `{self.model}`, so its answer cannot be trusted",
                hint=f'use ollama("{self.model}"), which makes the window large enough',
            )
            raise self.discarded(error, reply.usage, request)
        return reply


def _read_info(data: Json) -> _ModelInfo:
    about = data.get("model_info") or {}
    cap = re.search(r"^num_predict\s+(\d+)", data.get("parameters") or "", re.MULTILINE)
    largest = about.get(f"{about.get('general.architecture')}.context_length") or 0
    capabilities = data.get("capabilities")
    return _ModelInfo(None if capabilities is None else list(capabilities), int(largest), int(cap[1]) if cap else 0)


def _fewest_tokens(body: Json) -> int:
    """A lower bound, as a word is at least one token."""
    return sum(len(message.get("content", "").split()) for message in body["messages"])


def _likely_tokens(body: Json) -> int:
    """A generous estimate for the prompt and its reply."""
    messages = [{**message, "images": None} for message in body["messages"]]
    images = sum(len(message.get("images", ())) for message in body["messages"])
    size = len(jsontext.dumps([messages, body.get("tools")]).encode())
    reply: int = max(body.get("options", {}).get("num_predict", 0), _ROOM_FOR_A_REPLY)
    return size // 3 + images * _TOKENS_IN_AN_IMAGE + reply


def _window_for(tokens: int, largest: int) -> int:
    """A power of two, so that a conversation that grows changes its window only a few times."""
    return min(max(1 << (tokens - 1).bit_length(), _SMALLEST_WINDOW), largest)
