"""A decision model at one host: sends each request in the format of `systemone.py`."""

from __future__ import annotations

from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.protocol import Reply, Request
from nola_providers.formats import systemone
from nola_providers.retry import retrying
from nola_providers.vendors.connection import WRONG_SHAPE, Connection


class Decider(Connection):
    format = "systemone"

    def why_unsupported(self, request: Request) -> NolaError | None:
        try:
            systemone.questions(request.schema)
        except NolaError as error:
            return error
        return None

    async def respond(self, request: Request, io: IO) -> Reply:
        body = self.with_options(systemone.body(request, self.model), request)

        async def attempt() -> Reply:
            data = await self.endpoint.post(self.path(systemone.PATH), body, request, io) or {}
            try:
                return systemone.decode(data, request.schema)
            except WRONG_SHAPE as error:
                raise self.fault(error, data) from None

        return await retrying(attempt, request, io)
