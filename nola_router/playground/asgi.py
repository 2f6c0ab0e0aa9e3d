"""The playground's routes.

- Every route, the page too, answers only a request that `authorize` accepts.
- The page gives each submission an id. A query runs once for each id, and goes on if its page is closed or reloaded.
- Queries run one at a time, in the order in which they came.
"""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nola_core import Tool, jsontext
from nola_core.concurrency.asyncio_io import AWAITED
from nola_core.errors import LimitExceeded
from nola_router.playground.pages import page
from nola_router.playground.runs import Submission
from nola_router.router import MAX_QUERY, Router, check_query

Endpoint = Callable[[Request], Awaitable[Response]]
Authorize = Callable[[Request], bool | Awaitable[bool]]

_MAX_BODY = 200_000
_RUNS_KEPT = 100
_RUN_ID = re.compile(r"[\w-]{1,64}")
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


def app(router: Router, *, authorize: Authorize, examples: Sequence[str] = ()) -> Starlette:
    """The playground as an ASGI application.

    Args:
        router: It runs each query with its own options, `execute` and `approve` among them.
        authorize: Gets each Starlette request, sync or async. Anything but True is a 401.
        examples: Queries to offer as buttons.
    """
    if not callable(authorize):
        raise TypeError("the playground runs tools, so `authorize` must be a function of the request")
    return Playground(router, authorize, examples).app()


class Playground:
    """The playground inside someone's application: queries run on its event loop."""

    from_command = False
    """Whether `nola route` serves it, so that the page can give that command's options as advice."""

    def __init__(self, router: Router, authorize: Authorize, examples: Sequence[str]) -> None:
        self.router, self._authorize, self._examples = router, authorize, list(examples)
        self._runs: dict[str, tuple[Submission, asyncio.Task[None]]] = {}
        self._one_at_a_time = asyncio.Lock()

    def app(self) -> Starlette:
        return Starlette(
            routes=[
                Route("/", self._guarded(self._page)),
                Route("/about", self._guarded(self._about)),
                Route("/query", self._guarded(self._query), methods=["POST"]),
                Route("/runs/{id}", self._guarded(self._progress)),
                Route("/runs/{id}/stop", self._guarded(self._stop), methods=["POST"]),
                Route("/runs/{id}/stop-earlier", self._guarded(self._stop_earlier), methods=["POST"]),
            ]
        )

    async def execute(self, run: Submission) -> None:
        """Run the query. Cancelling this stops it."""
        await run.route(self.router, AWAITED)

    def unauthorized(self, request: Request) -> Response:
        return PlainTextResponse("You are not authorized to use this playground. Sign in, then reload the page.", 401)

    def _guarded(self, endpoint: Endpoint) -> Endpoint:
        async def respond(request: Request) -> Response:
            media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if _is_from_elsewhere(request):
                response: Response = PlainTextResponse("Requests from other origins are refused.", 403)
            elif await AWAITED.call(self._authorize, request) is not True:
                response = self.unauthorized(request)
            elif request.method == "POST" and media_type != "application/json":
                # A form on another site cannot send this type, even from a browser that names no origin.
                response = PlainTextResponse("Send application/json.", 415)
            else:
                response = await endpoint(request)
            response.headers.update(_HEADERS)
            return response

        return respond

    async def _page(self, request: Request) -> Response:
        return page("page.html")

    async def _about(self, request: Request) -> Response:
        return _json(
            {
                "tools": list(map(_summary, self.router.tools.values())),
                "examples": self._examples,
                "execute": self.router.execute,
                "has_model": self.router.has_model,
                "from_command": self.from_command,
                "max_query": MAX_QUERY,
            }
        )

    async def _query(self, request: Request) -> Response:
        """Start the query, unless its id is known, and answer when it has ended."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY:
                return PlainTextResponse(f"The request is over {_MAX_BODY:,} bytes.", 413)
        try:
            query, run_id = _submission(body)
            check_query(query)
        except ValueError:
            return PlainTextResponse('Send {"query": "your request", "id": "any unique name"}.', 400)
        except LimitExceeded as error:
            return PlainTextResponse(error.message, 413)
        if run_id not in self._runs:
            for old in [name for name, (_, task) in self._runs.items() if task.done()][:-_RUNS_KEPT]:
                del self._runs[old]
            run = Submission(query)
            self._runs[run_id] = run, asyncio.create_task(self._take_turn(run))
        run, task = self._runs[run_id]
        if run.result.query != query:
            return PlainTextResponse("That id belongs to another query.", 409)
        await asyncio.wait([task])  # Unlike `await task`, this leaves the query running if the request is dropped.
        return _json(run.as_data())

    async def _take_turn(self, run: Submission) -> None:
        try:
            async with self._one_at_a_time:
                await self.execute(run)
        except asyncio.CancelledError as error:
            run.end(error)

    async def _progress(self, request: Request) -> Response:
        if found := self._runs.get(request.path_params["id"]):
            return _json(found[0].as_data())
        return PlainTextResponse("The server has no record of this request.", 404)

    async def _stop(self, request: Request) -> Response:
        if found := self._runs.get(request.path_params["id"]):
            _cancel(*found)
        return await self._progress(request)

    async def _stop_earlier(self, request: Request) -> Response:
        """Stop the query that this one is waiting for, whose own page may have been closed."""
        found = self._runs.get(request.path_params["id"])
        if found and found[0].state == "waiting":
            for run, task in self._runs.values():
                if run.state == "running":
                    _cancel(run, task)
        return await self._progress(request)


def _cancel(run: Submission, task: asyncio.Task[None]) -> None:
    run.stop_requested = True
    task.get_loop().call_soon(task.cancel)  # By then a new task has started, and so can record that it was stopped.


def _is_from_elsewhere(request: Request) -> bool:
    site = request.headers.get("sec-fetch-site")
    if site == "same-origin":  # The browser sets this itself, so it is right even behind a proxy that rewrites Host.
        return False
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2].lower() != request.headers.get("host", "").lower()
    is_a_link = request.method == "GET" and request.headers.get("sec-fetch-mode") == "navigate"
    return site not in (None, "none") and not is_a_link


def _submission(body: bytearray) -> tuple[str, str]:
    """The query and its id. ValueError if the body is not of that shape."""
    data = jsontext.loads(body.decode("utf-8"))
    if isinstance(data, dict):
        query, run_id = data.get("query"), data.get("id", secrets.token_hex(16))
        if isinstance(query, str) and isinstance(run_id, str) and _RUN_ID.fullmatch(run_id):
            return query, run_id
    raise ValueError("not a submission")


def _summary(tool: Tool) -> dict[str, Any]:
    properties = tool.parameters.get("properties")
    parameters = list(properties) if isinstance(properties, dict) else []
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _json(data: object) -> Response:
    return Response(jsontext.dumps(data), media_type="application/json")
