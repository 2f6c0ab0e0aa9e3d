"""The `nola_ledger` fixture: every model of the config, under its own name, on one ledger for one test."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from nola_core.config.settings import Config, active, active_or_none, using
from nola_core.errors import NolaError
from nola_core.models.protocol import Model
from nola_core.observe.receipts import Receipt
from nola_providers.ledger.recording import Recorder, record
from nola_providers.ledger.replaying import Replay

_LONGEST_NAME = 80
_HINT = "record it by running this test once with NOLA_RECORD=1, which asks the config's live model"


class Ledger(NamedTuple):
    path: Path
    recording: bool
    receipts: list[Receipt]
    """Of the test's asks so far."""


@contextlib.contextmanager
def ledger_for(test: pytest.Item) -> Iterator[Ledger]:
    path = _path(test)
    config = active_or_none() or Config()  # Its `.env` may set NOLA_RECORD.
    recording = os.environ.get("NOLA_RECORD") == "1"
    models: dict[str, Model]
    forced: Model | None
    if recording:
        models = {name: record(_live(model), path) for name, model in active().models.items()}
        forced = config.force_model and record(_live(config.force_model), path)
    else:
        marker = test.get_closest_marker("nola_ledger")
        default = config.models.get("default")
        volatile = default.volatile if isinstance(default, Replay) else ()
        if marker is not None:
            volatile = marker.args[0] if marker.args else marker.kwargs.get("volatile", volatile)
        models = {name: Replay(path, volatile, _HINT) for name in config.models or ["default"]}
        forced = config.force_model and models["default"]
    by_name = config.force_model is not None and config.force_model is config.models.get(config.force_name)
    with using(model=models, force_model=config.force_name if by_name else forced, all_threads=True) as receipts:
        yield Ledger(path, recording, receipts)


def _live(model: Model) -> Model:
    """The model under the config's own `record` or `cached`, so that tests stay out of the project's ledger."""
    while isinstance(model, Recorder):
        model = model.model
    if isinstance(model, Replay):
        raise NolaError(
            "NOLA3003",
            "NOLA_RECORD=1 needs a live model, and the config gives replay(...)",
            hint='in the config, use record(openai("..."), LEDGER) when os.environ.get("NOLA_RECORD") == "1"',
        )
    return model


def _path(test: pytest.Item) -> Path:
    """A name that every file system takes, and that no other test has even where case is ignored."""
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    full = ".".join([*classes, test.name])
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", full).strip("-")[:_LONGEST_NAME]
    if name != full or not test.name.islower():
        name += "-" + hashlib.sha256(full.encode("utf-8", "backslashreplace")).hexdigest()[:8]
    return test.path.with_suffix(".ledgers") / f"{name}.replay.jsonl"
