"""The playground's HTML pages, each with its style and script inside it."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from starlette.responses import HTMLResponse

_POLICY = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def page(name: str, status: int = 200) -> HTMLResponse:
    html, policy = _assembled(name)
    return HTMLResponse(html, status, headers={"Content-Security-Policy": policy})


@cache
def _assembled(name: str) -> tuple[str, str]:
    """The page, and a content security policy that allows its own style and script and nothing else."""
    folder = files("nola_router.playground")
    html, policy = folder.joinpath(name).read_text(encoding="utf-8"), _POLICY
    for part, directive in (("page.css", "style-src"), ("page.js", "script-src")):
        text = folder.joinpath(part).read_text(encoding="utf-8")
        html = html.replace(f"/* {part} */", text)
        digest = base64.b64encode(hashlib.sha256(text.encode("utf-8")).digest()).decode("ascii")
        policy += f"; {directive} 'sha256-{digest}'"
    return html, policy
