"""The playground's routes. Each, the page too, answers only a request that `authorize` accepts."""

import asyncio
import base64
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from nola_core import NolaError, jsontext
from nola_core.concurrency.asyncio_io import AWAITED
from nola_core.errors import LimitExceeded
from nola_router.router import Router

Endpoint = Callable[[Request], Awaitable[Response]]

_MAX_BODY = 200_000
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-RouterOptions": "nosniff"}


def app(
    router: Router, *, authorize: Callable[[Request], bool | Awaitable[bool]], examples: Sequence[str] = ()
) -> Starlette:
    """The playground as ASGI.

    Args:
        router: It runs each query with its own options, `execute` and `approve` among them.
        authorize: Gets each Starlette request, sync or async. Anything but True is a 401.
        examples: Queries to offer as buttons.
    """
    if not callable(authorize):
        raise TypeError("the playground runs tools, so `authorize` must be a function of the request")
    html, policy = _page()
    one_at_a_time = asyncio.Lock()

    def guarded(endpoint: Endpoint) -> Endpoint:
        async def respond(request: Request) -> Response:
            if _is_from_elsewhere(request):
                response: Response = PlainTextResponse("Requests from other origins are refused.", 403)
            elif await AWAITED.call(authorize, request) is not True:
                response = PlainTextResponse("Not authorized.", 401)
            else:
                response = await endpoint(request)
            response.headers.update(_HEADERS)
            return response

        return respond

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    async def about(request: Request) -> Response:
        return _json({"tools": len(router.tools), "execute": router.execute, "examples": list(examples)})

    async def query(request: Request) -> Response:
        # A form on another site cannot send this type, even from a browser that names no origin.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return PlainTextResponse("Send application/json.", 415)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY:
                return PlainTextResponse(f"The request is over {_MAX_BODY:,} bytes.", 413)
        if (text := _query_in(body)) is None:
            return PlainTextResponse('Send {"query": "your request"}.', 400)
        try:
            async with one_at_a_time:
                result = await router.handle_async(text)
        except NolaError as error:
            return PlainTextResponse(str(error), 413 if isinstance(error, LimitExceeded) else 502)
        return _json(result.as_data())

    return Starlette(
        routes=[
            Route("/", guarded(page)),
            Route("/about", guarded(about)),
            Route("/query", guarded(query), methods=["POST"]),
        ]
    )


def _is_from_elsewhere(request: Request) -> bool:
    site = request.headers.get("sec-fetch-site")
    if site == "same-origin":  # The browser's own word, which holds behind a proxy that rewrites Host.
        return False
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2].lower() != request.headers.get("host", "").lower()
    is_a_link = request.method == "GET" and request.headers.get("sec-fetch-mode") == "navigate"
    return site not in (None, "none") and not is_a_link


def _query_in(body: bytearray) -> str | None:
    try:
        data = jsontext.loads(body.decode("utf-8"))
    except ValueError:
        return None
    text = data.get("query") if isinstance(data, dict) else None
    return text if isinstance(text, str) else None


def _json(data: object) -> Response:
    return Response(jsontext.dumps(data), media_type="application/json")


def _page() -> tuple[str, str]:
    """The page with its style and script inside it, and a policy that allows those two and nothing else."""
    folder = files("nola_router.playground")
    html = folder.joinpath("page.html").read_text(encoding="utf-8")
    policy = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    for name, directive in (("page.css", "style-src"), ("page.js", "script-src")):
        text = folder.joinpath(name).read_text(encoding="utf-8")
        html = html.replace(f"/* {name} */", text)
        digest = base64.b64encode(hashlib.sha256(text.encode("utf-8")).digest()).decode("ascii")
        policy += f"; {directive} 'sha256-{digest}'"
    return html, policy
