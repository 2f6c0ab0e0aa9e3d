"""The model that `--model` names, which replaces every model of the config."""

import os
from pathlib import Path

from nola_core.concurrency.io import IO
from nola_core.models.protocol import Model, Reply, Request, respond
from nola_providers import cached, record
from nola_providers.ledger.recording import Recorder
from nola_providers.ledger.replaying import Replay
from nola_providers.wrapping import Wrapper, layers


class StandIn(Wrapper):
    """It keeps the ledger of the model that it replaces, so a cached job still resumes, and a recording is found."""

    def __init__(self, model: Model, replaced: dict[str, Model], usual_ledger: Path) -> None:
        super().__init__("--model", model)
        self._by_name: dict[str, Model] = {}
        for name in {"default", *replaced}:
            ledger = _ledger_of(replaced.get(name))
            if isinstance(ledger, Recorder) and ledger.maker == "cached":
                self._by_name[name] = cached(model, ledger.path)
            elif os.environ.get("NOLA_RECORD") == "1":
                ledger = ledger or _ledger_of(replaced.get("default"))
                self._by_name[name] = (
                    record(model, ledger.path, ledger.redact) if ledger else record(model, usual_ledger)
                )
            else:
                self._by_name[name] = model

    async def respond(self, request: Request, io: IO) -> Reply:
        return await respond(self._by_name.get(request.attempt.model_name) or self._by_name["default"], request, io)


def _ledger_of(model: Model | None) -> Recorder | Replay | None:
    if model is None:
        return None
    return next((layer for layer in layers(model) if isinstance(layer, Recorder | Replay)), None)
