"""One submission of the page, from when it arrives until the page has shown what became of it."""

import asyncio
import json
import time
from typing import Any, Literal

from nola_core import NolaError, jsontext
from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Cancelled
from nola_router.models import NO_FALLBACK, reword_for_route
from nola_router.results import RoutedCall, RouteResult, describe
from nola_router.router import NO_TOOL, Router

_STOPS = (Cancelled, asyncio.CancelledError)
_LONGEST_SHOWN = 100_000


class Submission:
    def __init__(self, query: str) -> None:
        self.result = RouteResult(query)
        self.state: Literal["waiting", "running", "done", "stopped", "failed"] = "waiting"
        self.stop_requested = False
        self._arrived = time.monotonic()
        self._outcome: dict[str, Any] | None = None

    async def route(self, router: Router, io: IO) -> None:
        """Handle the query. The outcome is written out here, since a tool's result may belong to this thread."""
        self.state = "running"
        try:
            await router.complete(self.result, io)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.end(error)
        else:
            self.end(None)

    def end(self, error: BaseException | None) -> None:
        """Keep the outcome. Only the first call counts."""
        if self._outcome is not None:
            return
        data = self.result.as_data()
        for shown, call in zip(data["calls"], self.result.calls, strict=True):
            shown |= {"status": _status(call), "args_text": _text(shown["args"]), "result_text": _text(shown["result"])}
        failure = None
        if error is not None and not isinstance(error, _STOPS) and all(c.error is not error for c in self.result.calls):
            failure = {"message": describe(error)}
            if isinstance(error, NolaError):
                failure |= {"code": error.code, "hint": reword_for_route(error).hint}
        self.state = "stopped" if isinstance(error, _STOPS) else "failed" if failure else "done"
        reason = {NO_FALLBACK: "no model", NO_TOOL: "no tool"}.get(data["message"])
        self._outcome = data | {"state": self.state, "failure": failure, "reason": reason}

    def as_data(self) -> dict[str, Any]:
        """The outcome, or else the progress so far."""
        running = self.result.running
        return self._outcome or {
            "query": self.result.query,
            "state": "waiting" if self.state == "waiting" else "running",
            "seconds": time.monotonic() - self._arrived,
            "tool": running.name if running else None,
            "stopping": self.stop_requested,
        }


def _status(call: RoutedCall) -> str:
    if not call.ran:
        return "proposed" if call.error is None else "not run"
    return "ran" if call.error is None else "stopped" if isinstance(call.error, _STOPS) else "failed"


def _text(data: Any) -> str:
    """JSON as the page shows it. JavaScript would sort numeric keys and round long numbers."""
    text = data if isinstance(data, str) else json.dumps(data, indent=2, ensure_ascii=False)
    if len(text) > _LONGEST_SHOWN:
        text = f"{text[:_LONGEST_SHOWN]}\n… and {len(text) - _LONGEST_SHOWN:,} more characters"
    return jsontext.encodable(text)
