"""The config under `--model` and `--dry-run`. It is loaded as a config file, not imported; see override.py."""

import os
from pathlib import Path

from nola_cli.running.override import DRY_RUN, MODEL_VARIABLE, project_config
from nola_core import Config, Model
from nola_core.config import settings

_path = project_config()
_project = settings.load_config(_path) if _path else Config()


def _forced(spec: str) -> Model:
    if spec == DRY_RUN:
        from nola_cli.running.dry_run import DryRun

        return DryRun()
    from nola_cli.running.stand_in import StandIn
    from nola_cli.vendors import make_model

    return StandIn(make_model(spec), _project.models, (_path.parent if _path else Path.cwd()) / "nola.replay.jsonl")


config = _project.replace(force_model=_forced(os.environ[MODEL_VARIABLE]))
