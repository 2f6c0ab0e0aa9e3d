"""A model that writes text, at one host: sends each request in its wire format, and reads the reply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply, Request
from nola_core.schema.serialize import MAX_DEPTH
from nola_core.values.messages import AssistantMessage, Attachment, UserMessage
from nola_providers.formats.codec import WRONG_SHAPE, Codec, NoAnswer, is_image
from nola_providers.formats.profiles import Profile
from nola_providers.formats.toolset import checksum
from nola_providers.formats.transcript import Transcript
from nola_providers.formats.turn import TurnPlan
from nola_providers.http.endpoint import Endpoint
from nola_providers.http.faults import RejectedCall
from nola_providers.retry import retrying
from nola_providers.schemas.nodes import Json
from nola_providers.schemas.restore import Unwrapper, restore, unwrap
from nola_providers.vendors.connection import HostedModel, overlaid
from nola_providers.vendors.hosts import HostLocation

_MAX_PAUSES = 8
_UNREADABLE = (NoAnswer, *WRONG_SHAPE)


class TextModel(HostedModel):
    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        options: Mapping[str, Any],
        profile: Profile,
        codec: Codec,
        location: HostLocation,
    ) -> None:
        super().__init__(endpoint, model, options, profile)
        self.codec, self.format = codec, codec.name
        self._paths = location.paths or (self.path(codec.path(model, False)), self.path(codec.path(model, True)))
        self._host_options = location.body
        self._signature = f"{model}@{checksum(codec.name + endpoint.base_url)}"

    def why_unsupported(self, request: Request) -> NolaError | None:
        if "media" not in request.needs:
            return None
        for message in request.transcript:
            if not isinstance(message, AssistantMessage):
                for part in message.content if isinstance(message, UserMessage) else message.attachments:
                    if isinstance(part, Attachment) and (error := self._why_refused(part)):
                        return error
        return None

    def _why_refused(self, part: Attachment) -> NolaError | None:
        kind = "image" if is_image(part) else "file"
        if part.media_type in self.profile.refused_media:
            problem, hint = part.media_type, "convert it to text, PNG or JPEG, or pick another model"
        elif kind in self.profile.refused_media:
            problem, hint = f"{kind}s", "pick a model that reads them"
        elif part.url and kind not in self.profile.fetches:
            problem, hint = (
                f"this {kind} by its URL",
                f"download it, and pass {kind.title()}(path) or {kind.title()}(data)",
            )
        else:
            return None
        return NolaError("NOLA3034", f"the model `{self.model}` cannot be sent {problem}", hint=hint)

    def request_body(self, request: Request) -> Json:
        return self.plan(request)[1]

    def plan(self, request: Request) -> tuple[TurnPlan, Json]:
        params = request.params
        if self.params:
            params = {**self.params, **params}
            if "provider_options" in params:
                params["provider_options"] = self.with_options({}, request)
        turn = TurnPlan(request, self.model, self.codec, self.profile, params)
        turn.signature = self._signature
        if self.profile.binds_reasoning:
            turn.signature += checksum(turn.system) + (turn.toolset.checksum if turn.tools else "")
        key = turn.signature, turn.toolset, turn.wrapped
        transcript = request.attempt.state.get(key)
        if transcript is None:
            transcript = request.attempt.state[key] = Transcript(self.codec)
        body = self.codec.body(turn, transcript.items(request.transcript, turn))
        if self._host_options:
            body = overlaid(body, self._host_options)
        return turn, self.with_options(body, request) if params else body

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        reply = self.codec.decode(data, turn)
        if not (isinstance(reply.text, str) and isinstance(reply.model, str)):
            raise TypeError
        if turn.streamed and not reply.text.isascii():  # A host that counts in UTF-16 may cut an emoji in two.
            reply.text = reply.text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        for call in reply.tool_calls:
            if not isinstance(call.name, str):
                raise TypeError
            call.id = jsontext.encodable(str(call.id))
            turn.toolset.restore(call)
            if call.id and not self.profile.call_id.fullmatch(call.id):
                reply.native = reply.native or {}
                reply.native.setdefault("ids", []).append(call.id)
        if reply.stop == "end":
            reply.text = unwrap(reply.text) if turn.wrapped else reply.text
            reply.text = restore(reply.text, turn.answer) if turn.answer else reply.text
        if reply.native:
            reply.native = {**_storable(reply.native), "by": turn.signature}
        reply.response_id = jsontext.encodable(str(reply.response_id))
        return reply

    async def respond(self, request: Request, io: IO) -> Reply:
        turn, body = self.plan(request)
        try:
            reply = await retrying(lambda: self.attempt(request, io, turn, body), request, io, self.model)
        except RejectedCall as rejected:
            reply = Reply(rejected.generation, bad_call=rejected.complaint)
        reply.draft, reply.dropped_params, reply.pricing = turn.draft, turn.dropped_params, self.pricing(reply.model)
        return reply

    async def attempt(self, request: Request, io: IO, turn: TurnPlan, body: Json) -> Reply:
        return self.read(*await self.fetch(request, io, turn, body), request, turn)

    async def fetch(self, request: Request, io: IO, turn: TurnPlan, body: Json) -> tuple[Json, bytes]:
        """The whole reply, even if the vendor pauses it, and the last body that was sent for it."""
        unwrapper = Unwrapper() if turn.wrapped and turn.streamed else None
        whole: Json = {}
        for _ in range(_MAX_PAUSES + 1):
            sent = jsontext.dumps(body).encode()
            if turn.streamed:
                data = await self._stream(sent, request, io, unwrapper)
            else:
                data = await self.endpoint.post(self._paths[0], sent, request, io) or {}
            try:
                rest = self.codec.resume(body, data)
                whole = self.codec.join(whole, data) if whole else data
            except WRONG_SHAPE as error:
                raise self.fault(error, data) from None
            if rest is None:
                break
            body = rest
        return whole, sent

    def read(self, data: Json, sent: bytes, request: Request, turn: TurnPlan) -> Reply:
        try:
            reply = self.decode(data, turn)
        except _UNREADABLE as error:
            raise self.discarded(self.fault(error, data), self._usage_in(data), request) from None
        self.endpoint.refuse_echo(f"{reply.text} {reply.model} {reply.response_id}", sent)
        for call in reply.tool_calls:
            self.endpoint.refuse_echo(f"{call.name} {call.arguments}", sent)
        return reply

    def _usage_in(self, data: Json) -> Usage:
        try:
            return self.codec.usage(data)
        except WRONG_SHAPE:
            return Usage()

    async def _stream(self, body: bytes, request: Request, io: IO, unwrapper: Unwrapper | None) -> Json:
        accumulator, on_text = self.codec.accumulator(), request.on_text

        async def on_event(event: Json) -> None:
            try:
                text = accumulator.add(event)
                text = unwrapper.feed(text) if text and unwrapper else text
                if text and not isinstance(text, str):
                    raise TypeError
            except _UNREADABLE as error:
                raise self.fault(error, event) from None
            if text and on_text:
                await on_text(text)

        json_lines = self.codec.streams_json_lines
        data = await self.endpoint.post(self._paths[1], body, request, io, on_event, json_lines=json_lines)
        try:
            data = accumulator.whole() if data is None else data
            if data is None:
                raise NoAnswer("the stream stopped before the reply was complete")
        except _UNREADABLE as error:
            raise self.fault(error, None) from None
        return data


def _storable(state: Any, depth: int = 0) -> Any:
    """A vendor's own state, made fit to be saved in a conversation and loaded again."""
    if isinstance(state, str):
        return jsontext.encodable(state)
    if depth > MAX_DEPTH:
        raise ValueError("the reply nests too deeply")
    if isinstance(state, dict):
        return {jsontext.encodable(key): _storable(item, depth + 1) for key, item in state.items()}
    return [_storable(item, depth + 1) for item in state] if isinstance(state, list) else state
