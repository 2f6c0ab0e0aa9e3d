"""The playground on its own: on loopback, for the holder of a token that is made for this run.

Queries run on the main thread, as those of `nola route QUERY` do, since what the tools opened on import (a sqlite3
connection, say) may work only there. The web server has a thread of its own, and stops a query as Ctrl-C would.
"""

import asyncio
import contextlib
import contextvars
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import NoReturn

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from nola_core import NolaError
from nola_core.concurrency.io import BLOCKING, drive
from nola_core.concurrency.jobs import Cancelled
from nola_router.models import models_in_force
from nola_router.playground.asgi import Playground
from nola_router.playground.pages import page
from nola_router.playground.runs import Submission
from nola_router.router import Router

_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_WAKES = 0.2  # On Windows, Ctrl-C does not end a wait on a queue.


def serve(router: Router, announce: Callable[[str], object], *, port: int = 0, examples: Sequence[str] = ()) -> None:
    """Serve from the main thread until interrupted. `announce` gets the address. Port 0 takes any free one."""
    models_in_force()  # Load the config on this thread, and show a fault in it now.
    playground = _Standalone(router, examples)
    guarded = TrustedHostMiddleware(playground.app(), [_LOOPBACK, "localhost"])
    server = uvicorn.Server(
        uvicorn.Config(guarded, log_level="warning", access_log=False, proxy_headers=False, ws="none", lifespan="off")
    )
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise NolaError(
            "NOLA3038", f"cannot listen on port {port}: {error.strerror}", hint="name another port, or none"
        ) from error
    address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={playground.token}"
    previous = signal.signal(signal.SIGINT, playground.on_interrupt)
    try:
        threading.Thread(target=contextvars.copy_context().run, args=(server.run, [listener]), daemon=True).start()
        announce(address)
        playground.work()
    finally:
        server.should_exit = True
        signal.signal(signal.SIGINT, previous)


class _Standalone(Playground):
    from_command = True

    def __init__(self, router: Router, examples: Sequence[str]) -> None:
        super().__init__(router, self._holds_token, examples)
        self.token = secrets.token_urlsafe(32)
        self._queue: SimpleQueue[tuple[Submission, Future[None]]] = SimpleQueue()
        self._current: Submission | None = None
        self._signal_is_ours = False

    async def _holds_token(self, request: Request) -> bool:
        # No cookie: a browser would send it to every other port of this machine too.
        given = request.headers.get("authorization", "").removeprefix("Bearer ") or request.query_params.get("token")
        # The page that asks for the token also takes the whole address.
        token = (given or "").strip().rpartition("token=")[2]
        return secrets.compare_digest(token.encode("utf-8"), self.token.encode("utf-8"))

    def unauthorized(self, request: Request) -> Response:
        if request.url.path == "/":
            return page("token.html", 401)
        return PlainTextResponse("This page's token is out of date. Open the address that `nola route` printed.", 401)

    async def execute(self, run: Submission) -> None:
        future: Future[None] = Future()
        self._queue.put((run, future))
        ended = asyncio.wrap_future(future)
        while not ended.done():
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError:
                if not run.stop_requested:  # The server is shutting down.
                    raise
                self._interrupt()

    def work(self) -> NoReturn:
        while True:
            with contextlib.suppress(Empty):
                self._run(*self._queue.get(timeout=_SECONDS_BETWEEN_WAKES))

    def _run(self, run: Submission, future: Future[None]) -> None:
        try:
            self._current = run
            if run.stop_requested:
                raise Cancelled
            drive(run.route(self.router, BLOCKING))
            self._current = None
        except Cancelled as stop:
            self._current = None
            run.end(stop)
        future.set_result(None)

    def _interrupt(self) -> None:
        if self._signal_is_ours:  # One is on its way, and a second would be taken for Ctrl-C.
            return
        self._signal_is_ours = True
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def on_interrupt(self, *_: object) -> None:
        is_ours, self._signal_is_ours = self._signal_is_ours, False
        if not is_ours:
            raise KeyboardInterrupt
        if self._current is not None and self._current.stop_requested:
            raise Cancelled
