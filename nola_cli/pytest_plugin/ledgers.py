"""The `nola_ledger` fixture. Whatever model an ask of the test picks, a ledger stands in for it."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from nola_core.concurrency.io import IO
from nola_core.config.settings import Config, active_or_none, interceptors, using
from nola_core.errors import Misuse, NolaError
from nola_core.models.prices import Pricing
from nola_core.models.protocol import Model, Provider, Reply, Request
from nola_core.observe.receipts import Receipt
from nola_providers.ledger.recording import Recorder, innermost, record
from nola_providers.ledger.replaying import Replay
from nola_providers.mock import Mock
from nola_providers.wrapping import Wrapper, identity

_LONGEST_NAME = 80
_OPTIONS = ("volatile", "tools", "redact")
_HINT = "record it by running this test once with NOLA_RECORD=1, which asks the config's live model"


class Ledger(NamedTuple):
    path: Path
    recording: bool
    receipts: list[Receipt]
    """Of the test's asks so far."""
    misses: list[NolaError]
    """Any that is still here when the test ends fails it, even if it was caught."""


class LedgerTest:
    """One test that has the fixture. It takes over the process's asks at once, as earlier fixtures may make some."""

    def __init__(self, test: pytest.Item) -> None:
        config = active_or_none() or Config()  # Its `.env` may set NOLA_RECORD.
        self._test = test
        self._stand_ins = _StandIns(_path_of_test(test), os.environ.get("NOLA_RECORD") == "1", _marked_options(test))
        self._stand_ins.note(config)
        self.other_models = self._stand_ins.other_models
        interceptors.append(self._stand_ins)

    def close(self) -> None:
        interceptors.remove(self._stand_ins)

    def take_misses(self) -> list[NolaError]:
        misses = self._stand_ins.misses[:]
        self._stand_ins.misses.clear()
        return misses

    @contextlib.contextmanager
    def ledger(self) -> Iterator[Ledger]:
        stand_ins, config = self._stand_ins, active_or_none() or Config()
        stand_ins.note(config)  # An earlier fixture may have changed it.
        # A test replays with no config at all, too.
        keys: dict[str, Any] = {}
        if not config.models and not stand_ins.recording:
            keys["model"] = Replay(stand_ins.path)
            stand_ins.note(config.replace(**keys))
        with using(all_threads=True, **keys) as receipts:
            yield Ledger(stand_ins.path, stand_ins.recording, receipts, stand_ins.misses)

    @contextlib.contextmanager
    def in_shared_fixture(self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Iterator[None]:
        """A fixture that outlasts the test gets a ledger of its own, since any test may be the first to need it."""
        source = Path(getattr(inspect.unwrap(fixture.func), "__globals__", {}).get("__file__") or self._test.path)
        if not source.is_relative_to(request.config.rootpath) or "site-packages" in source.parts:
            source = request.config.rootpath / "conftest.py"
        name = f"{fixture.argname}.{request.param_index}" if hasattr(request, "param") else fixture.argname  # type: ignore[attr-defined]
        own, self._stand_ins.path = self._stand_ins.path, _path(source, f"fixture.{name}", name.islower())
        try:
            yield
        finally:
            self._stand_ins.path = own


class _StandIns:
    """The interceptor: it gives the ledger in place of each model."""

    def __init__(self, path: Path, recording: bool, options: dict[str, Any]) -> None:
        self.path, self.recording = path, recording
        self.misses: list[NolaError] = []
        self.other_models: set[tuple[str, str]] = set()
        """Who answered in the ledger, and the model that is configured now, where the two differ."""
        self.turns_taken: dict[Any, Any] = {}
        self._marked = options
        self._inherited: dict[str, Any] = {}
        self._configured: list[Model] = []

    def note(self, config: Config) -> None:
        self._configured += filter(None, [*config.models.values(), config.force_model])
        self._inherited = _options_of(config.models.get("default")) or self._inherited

    def __call__(self, model: Model, name: str) -> Model:
        sends_nothing = all(isinstance(inner, Mock | Replay) for inner in innermost(model))
        if sends_nothing and not any(model is configured for configured in self._configured):
            return model  # The test has scripted this answer itself.
        options = {**self._inherited, **_options_of(model), **self._marked}
        while isinstance(model, Recorder):  # Tests stay out of the project's own ledger.
            model = model.model
        if not self.recording:
            return _WatchedReplay(self, Replay(self.path, hint=_HINT, **options), model)
        if isinstance(model, Replay):
            raise Misuse(
                "NOLA3003",
                "NOLA_RECORD=1 needs a live model, and the config gives replay(...)",
                hint='in the config, use record(openai("..."), LEDGER) when os.environ.get("NOLA_RECORD") == "1"',
            )
        return record(model, self.path, options.get("redact", ()))


class _WatchedReplay(Provider):
    """Notes each miss, and each recording that another model made."""

    name, supports = Replay.name, Replay.supports

    def __init__(self, stand_ins: _StandIns, replay: Replay, replaced: Model) -> None:
        self._stand_ins, self._replay = stand_ins, replay
        self._configured = "" if isinstance(replaced, Replay) else identity(replaced)

    def pricings(self) -> Sequence[Pricing | None]:
        return self._replay.pricings()

    async def respond(self, request: Request, io: IO) -> Reply:
        __tracebackhide__ = True
        # Equal asks take their recordings in turn over the whole test, whichever `using` blocks they are in.
        attempt = replace(request.attempt, session=self._stand_ins.turns_taken)
        try:
            reply = await self._replay.respond(replace(request, attempt=attempt), io)
        except NolaError as error:
            self._stand_ins.misses.append(error)
            raise
        recording = self._replay.followed(attempt)
        if recording and recording.asked and self._configured not in ("", recording.asked):
            self._stand_ins.other_models.add((recording.asked, self._configured))
        return reply


def _marked_options(test: pytest.Item) -> dict[str, Any]:
    """The options of every marker on the test, its class and its module. The nearest wins."""
    options: dict[str, Any] = {}
    for marker in test.iter_markers("nola_ledger"):
        options = {**dict(zip(_OPTIONS[:1], marker.args, strict=False)), **marker.kwargs, **options}
    if unknown := sorted(options.keys() - _OPTIONS):
        hint = f"its options are {', '.join(_OPTIONS)}"
        raise Misuse("NOLA3003", f"`{unknown[0]}` is not an option of the nola_ledger marker", hint=hint)
    return options


def _options_of(model: Model | None) -> dict[str, Any]:
    """What the config's own `replay` or `record` was given."""
    if isinstance(model, Replay):
        return {name: value for name in _OPTIONS if (value := getattr(model, name))}
    if isinstance(model, Recorder) and model.redact:
        return {"redact": model.redact}
    return _options_of(model.model) if isinstance(model, Wrapper) else {}


def _path_of_test(test: pytest.Item) -> Path:
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    return _path(test.path, ".".join([*classes, test.name]), test.name.islower())


def _path(source: Path, full_name: str, is_lower_case: bool) -> Path:
    """A name that every file system takes, and that no other test has even where case is ignored."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", full_name).strip("-")[:_LONGEST_NAME]
    if name != full_name or not is_lower_case:
        name += "-" + hashlib.sha256(full_name.encode("utf-8", "backslashreplace")).hexdigest()[:8]
    return source.with_suffix(".ledgers") / f"{name}.replay.jsonl"
