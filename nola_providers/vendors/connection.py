"""One model at one host: sends each request in its wire format, and reads the reply."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.errors import NolaError, ProviderError
from nola_core.models.protocol import Reply, Request
from nola_core.schema.serialize import MAX_DEPTH
from nola_core.values.messages import AssistantMessage, Attachment, UserMessage
from nola_providers.formats.codec import Codec, NoAnswer, is_image
from nola_providers.formats.prewritten import filled
from nola_providers.formats.profiles import HOSTS, Profile, profile_for
from nola_providers.formats.toolset import checksum
from nola_providers.formats.transcript import Encoded
from nola_providers.formats.turn import TurnPlan
from nola_providers.http.endpoint import Endpoint
from nola_providers.retry import retrying
from nola_providers.schemas.nodes import Json
from nola_providers.schemas.restore import Unwrapper, restore, unwrap
from nola_providers.vendors import ACCESS

_APIS = {"anthropic": "messages", "google": "gemini"}
_MOST_PAUSES = 8
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
_codecs: dict[str, Codec] = {}


def connect(vendor: str, model: str, options: Mapping[str, Any]) -> Connection:
    access = {key: options[key] for key in ACCESS if key in options}
    endpoint = Endpoint(HOSTS[vendor], **access)
    params = options.get("params") or {}
    if vendor == "typesafe":
        from nola_providers.vendors.decider import Decider

        return Decider(endpoint, model, params)
    api = _APIS.get(vendor) or options.get("api") or ("responses" if endpoint.is_vendor else "chat")
    profile = profile_for(
        api, urlsplit(endpoint.base_url).hostname or "", model, options.get("structured_outputs", True)
    )
    if profile.auth_header:
        endpoint = Endpoint(HOSTS[vendor]._replace(auth_header=profile.auth_header, auth_prefix=""), **access)
    if api not in _codecs:  # Only the one in use is imported: `chat.Chat`, `gemini.Gemini` and so on.
        _codecs[api] = getattr(import_module(f"nola_providers.formats.{api}"), api.capitalize())()
    return Writer(endpoint, model, params, _codecs[api], profile)


class Connection:
    format: str

    def __init__(self, endpoint: Endpoint, model: str, params: Mapping[str, Any]) -> None:
        self.endpoint, self.model, self.params = endpoint, model, params
        self._versioned = endpoint.base_url.rstrip("/").endswith(("/v1", "/v1beta"))

    def why_unsupported(self, request: Request) -> NolaError | None:
        raise NotImplementedError

    async def respond(self, request: Request, io: IO) -> Reply:
        raise NotImplementedError

    def path(self, path: str) -> str:
        """A base URL is often given with its version, where the vendor's own has none."""
        return path[path.index("/", 1) :] if self._versioned and path.startswith("/v1") else path

    def with_options(self, body: Json, request: Request) -> Json:
        for params in (self.params, request.params):
            if options := params.get("provider_options"):
                body = _overlaid(body, options)
        return body

    def fault(self, error: Exception, data: Json | None) -> ProviderError:
        scrub = self.endpoint.scrub
        if isinstance(error, NoAnswer):
            return ProviderError(
                scrub(f"`{self.model}` gave no answer: {error}"), status=200, retryable=error.retryable
            )
        try:
            shown = jsontext.dumps(data)
        except RecursionError:
            shown = "It nests too deeply."
        return ProviderError(
            f"`{self.model}` sent a reply that is not in the {self.format} format",
            status=200,
            retryable=True,
            detail=scrub(shown)[:300],
            hint="check that `base_url` names a server that speaks this format",
        )


class Writer(Connection):
    """A model that writes text."""

    def __init__(
        self, endpoint: Endpoint, model: str, params: Mapping[str, Any], codec: Codec, profile: Profile
    ) -> None:
        super().__init__(endpoint, model, params)
        self.codec, self.profile, self.format = codec, profile, codec.name
        self._signature = f"{model}@{checksum(codec.name + endpoint.base_url)}"

    def why_unsupported(self, request: Request) -> NolaError | None:
        if "media" not in request.needs:
            return None
        for message in request.transcript:
            if not isinstance(message, AssistantMessage):
                for part in message.content if isinstance(message, UserMessage) else message.attachments:
                    if isinstance(part, Attachment) and (error := self._refusal_of(part)):
                        return error
        return None

    def _refusal_of(self, part: Attachment) -> NolaError | None:
        if part.media_type in self.profile.refused_media:
            problem, hint = part.media_type, "convert it to text, PNG or JPEG, or pick another model"
        elif part.url and not is_image(part) and not self.codec.fetches_files:
            problem, hint = "a file by its URL", "download it, and pass File(path) or File(data)"
        else:
            return None
        return NolaError("NOLA3034", f"the model `{self.model}` cannot be sent {problem}", hint=hint)

    def plan(self, request: Request) -> tuple[TurnPlan, Json]:
        params = {**self.params, **request.params} if self.params else request.params
        turn = TurnPlan(request, self.model, self.codec, self.profile, params)
        turn.signature = self._signature
        if self.profile.binds_reasoning:
            turn.signature += checksum(turn.system) + (turn.toolset.checksum if turn.tools else "")
        return turn, self.with_options(self.codec.body(turn), request)

    def encode(self, request: Request, turn: TurnPlan, body: Json) -> bytes:
        key = turn.signature, turn.toolset
        encoded = request.attempt.state.get(key)
        if encoded is None:
            encoded = request.attempt.state[key] = Encoded(self.codec)
        schema = turn.answer.written if turn.answer else b""
        return filled(body, schema, turn.toolset.written, encoded.written(request.transcript, turn))

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        reply = self.codec.decode(data)
        if not (isinstance(reply.text, str) and isinstance(reply.model, str)):
            raise TypeError
        if turn.streamed and not reply.text.isascii():  # A host that counts in UTF-16 may cut an emoji in two.
            reply.text = reply.text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        for call in reply.tool_calls:
            if not isinstance(call.name, str):
                raise TypeError
            call.id = str(call.id)
            turn.toolset.restore(call)
        if reply.stop == "end":
            reply.text = unwrap(reply.text) if turn.wrapped else reply.text
            reply.text = restore(reply.text, turn.answer) if turn.answer else reply.text
        if reply.native:
            reply.native = {**_keepable(reply.native), "by": turn.signature}
        reply.draft = turn.draft
        return reply

    async def respond(self, request: Request, io: IO) -> Reply:
        turn, first_body = self.plan(request)
        path = self.path(self.codec.path(self.model, turn.streamed))

        async def attempt() -> Reply:
            unwrapper = Unwrapper() if turn.wrapped and turn.streamed else None
            body: Json | None = first_body
            whole: Json = {}
            for _ in range(_MOST_PAUSES + 1):
                if body is None:
                    break
                sent = self.encode(request, turn, body)
                data = await self._post(path, sent, request, io, unwrapper)
                try:
                    body = self.codec.resume(body, data)
                    whole = self.codec.join(whole, data) if whole else data
                except WRONG_SHAPE as error:
                    raise self.fault(error, data) from None
            try:
                reply = self.decode(whole, turn)
            except (NoAnswer, *WRONG_SHAPE) as error:
                raise self.fault(error, whole) from None
            for text in (reply.text, reply.model, *(f"{call.name} {call.arguments}" for call in reply.tool_calls)):
                self.endpoint.refuse_echo(text, sent)
            return reply

        return await retrying(attempt, request, io)

    async def _post(self, path: str, body: bytes, request: Request, io: IO, unwrapper: Unwrapper | None) -> Json:
        on_text = request.on_text
        if on_text is None:
            return await self.endpoint.post(path, body, request, io) or {}
        accumulator = self.codec.accumulator()

        async def on_event(event: Json) -> None:
            try:
                text = accumulator.add(event)
                text = unwrapper.feed(text) if text and unwrapper else text
                if text and not isinstance(text, str):
                    raise TypeError
            except (NoAnswer, *WRONG_SHAPE) as error:
                raise self.fault(error, event) from None
            if text:
                await on_text(text)

        data = await self.endpoint.post(path, body, request, io, on_event)
        try:
            data = accumulator.whole() if data is None else data
            if data is None:
                raise NoAnswer("the stream stopped before the reply was complete")
        except (NoAnswer, *WRONG_SHAPE) as error:
            raise self.fault(error, None) from None
        return data


def _keepable(state: Any, depth: int = 0) -> Any:
    """A vendor's own state, fit to be saved in a conversation and loaded again."""
    if isinstance(state, str):
        return jsontext.encodable(state)
    if depth > MAX_DEPTH:
        raise ValueError("the reply nests too deeply")
    if isinstance(state, dict):
        return {jsontext.encodable(key): _keepable(item, depth + 1) for key, item in state.items()}
    return [_keepable(item, depth + 1) for item in state] if isinstance(state, list) else state


def _overlaid(body: Json, options: Mapping[str, Any]) -> Json:
    """A copy with the options set, objects merged by key. None takes a key out."""
    merged = dict(body)
    for key, value in options.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            merged[key] = _overlaid(body[key], value)
        else:
            merged[key] = value
    return merged
