"""The config under `--model` and `--dry-run`. It is loaded as a config file, not imported; see override.py."""

import os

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

    from nola_cli.running.recorded import ledger_of
    from nola_providers import record

    return record(model, ledger_of(project))


_path = project_config()
_project = discovery.load_config(_path) if _path else Config()
config = _project.replace(force_model=_forced(_project))
