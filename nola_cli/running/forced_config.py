"""The config under `--model` and `--dry-run`. It is loaded as a config file, not imported; see override.py."""

import os
from pathlib import Path

from nola_cli.running.override import DRY_RUN_VARIABLE, MODEL_VARIABLE, project_config
from nola_core import Config
from nola_core.config import settings

_path = project_config()
config = settings.load_config(_path) if _path else Config()

if _spec := os.environ.get(MODEL_VARIABLE):
    from nola_cli.running.stand_in import StandIn
    from nola_cli.vendors import make_model

    _ledger = (_path.parent if _path else Path.cwd()) / "nola.replay.jsonl"
    config = config.replace(force_model=StandIn(make_model(_spec), config.models, _ledger))

if os.environ.get(DRY_RUN_VARIABLE):
    from nola_cli.running.dry_run import NoModel, intercept_every_ask

    intercept_every_ask()
    if not config.models:
        config = config.replace(model=NoModel())
