"""The playground on its own: on loopback, for the holder of a token that is made for this run."""

import secrets
import socket
from collections.abc import Callable, Sequence

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request

from nola_core import NolaError
from nola_router.playground.asgi import app
from nola_router.router import Router

_LOOPBACK = "127.0.0.1"


def serve(router: Router, announce: Callable[[str], object], *, port: int = 0, examples: Sequence[str] = ()) -> None:
    """Serve until interrupted. `announce` gets the address, token included. Port 0 takes any free one."""
    token = secrets.token_urlsafe(32)

    def holds_token(request: Request) -> bool:
        # No cookie: a browser would send it to every other port of this machine too.
        given = request.headers.get("authorization", "").removeprefix("Bearer ") or request.query_params.get("token")
        return secrets.compare_digest((given or "").encode("utf-8"), token.encode("utf-8"))

    playground = TrustedHostMiddleware(app(router, authorize=holds_token, examples=examples), [_LOOPBACK, "localhost"])
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise NolaError(
            "NOLA3038", f"cannot listen on port {port}: {error.strerror}", hint="name another port, or none"
        ) from error
    with listener:
        announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(playground, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        uvicorn.Server(config).run([listener])
