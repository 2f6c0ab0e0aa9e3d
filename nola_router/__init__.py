"""From a query in plain words to a tool call: shortlist the tools, fill in the arguments, check them, run it once."""

from nola_router.catalogue import with_companion
from nola_router.models import is_nl_tools_configured
from nola_router.needle.process import Needle
from nola_router.results import Ranked, RoutedCall, RouteResult
from nola_router.router import Router, handle_nl_query, handle_nl_query_async

__all__ = [
    "Needle",
    "Ranked",
    "RouteResult",
    "RoutedCall",
    "Router",
    "handle_nl_query",
    "handle_nl_query_async",
    "is_nl_tools_configured",
    "with_companion",
]
