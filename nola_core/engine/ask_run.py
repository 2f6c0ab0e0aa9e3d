"""One ask as it runs: its settings, its receipt, and who is told of it."""

from __future__ import annotations

from typing import Any

from nola_core.concurrency.io import IO
from nola_core.config.settings import current_layer
from nola_core.engine.run_context import RunContext, observers_of
from nola_core.errors import NolaError
from nola_core.observe.events import Event, Kind, next_id, notify
from nola_core.observe.receipts import Receipt


class AskRun:
    """One run of an ask or a call intent, over all its attempts."""

    def __init__(self, site: str, title: str, context: RunContext, io: IO) -> None:
        self.id = next_id()
        self.title, self.context, self.io = title, context, io
        self.receipt = Receipt(site, tags=dict(context.tags))
        self.layer = current_layer()
        self.config = self.layer.config()
        self.observers = observers_of(self.config)
        self._started = False

    def event(
        self, kind: Kind, value: Any = None, name: str | None = None, error: BaseException | None = None
    ) -> Event:
        """Tell the observers."""
        event = Event(
            kind, self.id, self.context.parent, name or self.title, value, self.receipt, error, self.context.tags
        )
        notify(self.observers, event)
        return event

    async def stream(self, kind: Kind, value: Any = None) -> None:
        """Tell the stream's reader and the observers, if the ask is streamed."""
        if self.context.listener is not None:
            await self.context.listener(self.event(kind, value))

    def start(self) -> None:
        self._started = True
        if self.observers:
            self.event("ask_start")

    def end(self, duration: float, value: Any, error: BaseException | None) -> None:
        receipt = self.receipt
        if not self._started:
            self.start()
        receipt.duration, receipt.value, receipt.error = duration, value, error
        if isinstance(error, NolaError) and error.receipt is None:
            error.receipt = receipt
        for receipts in self.layer.collectors:
            receipts.append(receipt)
        if self.observers:
            self.event("ask_end", value, error=error)
