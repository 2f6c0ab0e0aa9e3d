"""`--model` and `--dry-run`: one model takes every ask, in this process and its children.

NOLA_CONFIG is pointed at `forced_config.py`, which loads the project's own config and sets its `force_model`.
"""

import os
from pathlib import Path

from nola_core.config import discovery

MODEL_VARIABLE = "NOLA_FORCED_MODEL"
DRY_RUN = "dry-run"
_PROJECT_VARIABLE = "NOLA_PROJECT_CONFIG"
_FORCED_CONFIG = os.path.join(os.path.dirname(__file__), "forced_config.py")


def use_model(spec: str, *folders: Path) -> None:
    """Force VENDOR:NAME. The project's config is looked for from `folders`, or else the working directory."""
    if spec != DRY_RUN:
        from nola_cli.vendors import split_model

        split_model(spec)
    os.environ[_PROJECT_VARIABLE] = str(project_config(*folders or [Path.cwd()]) or "")
    os.environ["NOLA_CONFIG"] = _FORCED_CONFIG
    if os.environ.get(MODEL_VARIABLE) != DRY_RUN:  # What a dry run starts stays dry.
        os.environ[MODEL_VARIABLE] = spec


def project_config(*folders: Path) -> Path | None:
    """The project's own config file, also while a model is forced."""
    if os.environ.get("NOLA_CONFIG") != _FORCED_CONFIG:
        return discovery.find_config(*folders)
    return Path(path) if (path := os.environ.get(_PROJECT_VARIABLE)) else None  # Windows drops an empty variable.
