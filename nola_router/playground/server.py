"""The playground on its own: on loopback, for the holder of a token that is made for this run."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Sequence

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from nola_core import NolaError
from nola_router.playground.asgi import app
from nola_router.router import Router

_LOOPBACK = "127.0.0.1"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self.server_state.tasks:  # Else Ctrl-C would wait for the model.
            task.cancel()
        await super().shutdown(sockets)


def serve(router: Router, announce: Callable[[str], object], *, port: int = 0, examples: Sequence[str] = ()) -> None:
    """Serve until interrupted. `announce` gets the address, token included. Port 0 takes any free one."""
    token = secrets.token_urlsafe(32)

    def holds_token(request: Request) -> bool:
        # No cookie: a browser would send it to every other port of this machine too.
        given = request.headers.get("authorization", "").removeprefix("Bearer ") or request.query_params.get("token")
        return secrets.compare_digest((given or "").encode("utf-8"), token.encode("utf-8"))

    playground = TrustedHostMiddleware(app(router, authorize=holds_token, examples=examples), [_LOOPBACK, "localhost"])

    async def until_stopped(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await playground(scope, receive, send)
        except asyncio.CancelledError:
            await PlainTextResponse("The playground was stopped.", 503)(scope, receive, send)

    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise NolaError(
            "NOLA3038", f"cannot listen on port {port}: {error.strerror}", hint="name another port, or none"
        ) from error
    with listener:
        announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(
            until_stopped, log_level="warning", access_log=False, proxy_headers=False, ws="none", lifespan="off"
        )
        _Server(config).run([listener])
