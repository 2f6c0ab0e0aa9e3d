"""A decision model at one host: sends each request in the format of `systemone.py`."""

from __future__ import annotations

from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.protocol import Reply, Request
from nola_providers.formats import systemone
from nola_providers.formats.codec import WRONG_SHAPE
from nola_providers.retry import retrying
from nola_providers.schemas.nodes import Json
from nola_providers.vendors.connection import HostedModel


class DecisionModel(HostedModel):
    format = "systemone"

    def why_unsupported(self, request: Request) -> NolaError | None:
        try:
            systemone.questions(request.schema)
        except NolaError as error:
            return error
        return None

    def request_body(self, request: Request) -> Json:
        return self.with_options(systemone.body(request, self.model), request)

    async def respond(self, request: Request, io: IO) -> Reply:
        body = self.request_body(request)

        async def attempt() -> Reply:
            data = await self.endpoint.post(self.path(systemone.PATH), body, request, io) or {}
            try:
                return systemone.decode(data, request.schema)
            except WRONG_SHAPE as error:
                raise self.fault(error, data) from None

        reply = await retrying(attempt, request, io, self.model)
        params = {**self.params, **request.params}
        reply.dropped_params = tuple(name for name in params if name != "provider_options" and params[name] is not None)
        reply.pricing = self.pricing(reply.model)
        return reply
