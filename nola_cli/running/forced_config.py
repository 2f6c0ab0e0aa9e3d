"""The config under `--model` and `--dry-run`. It is loaded as a config file, not imported; see override.py."""

import os
from pathlib import Path

from nola_cli.running.override import DRY_RUN, MODEL_VARIABLE, project_config
from nola_cli.vendors import make_model
from nola_core import Config, Model, discovery


def _forced(project: Config) -> Model:
    spec = os.environ[MODEL_VARIABLE]
    if spec == DRY_RUN:
        from nola_cli.running.dry_run import DryRun

        return DryRun()
    model = make_model(spec)
    if os.environ.get("NOLA_RECORD") != "1":
        return model

    from nola_providers import record

    beside_config = (_path.parent if _path else Path.cwd()) / "nola.replay.jsonl"
    return record(model, _ledger_of(project.models.get("default")) or beside_config)


def _ledger_of(model: object) -> Path | None:
    from nola_providers.ledger.recording import Recorder
    from nola_providers.ledger.replaying import Replay
    from nola_providers.wrapping import Wrapper

    if isinstance(model, Recorder | Replay):
        return model.path
    return _ledger_of(model.model) if isinstance(model, Wrapper) else None


_path = project_config()
_project = discovery.load_config(_path) if _path else Config()
config = _project.replace(force_model=_forced(_project))
