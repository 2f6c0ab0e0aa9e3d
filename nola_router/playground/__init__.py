"""A page to try a router on: `app` to mount in your own application, `serve` to run it alone."""

from nola_core.errors import missing_extra

try:
    from nola_router.playground.asgi import app
    from nola_router.playground.server import serve
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("starlette", "uvicorn"):
        raise
    raise missing_extra("playground", "the playground") from None

__all__ = ["app", "serve"]
