"""`--model` and `--dry-run`, for this process and its children.

Children inherit only the environment. So NOLA_CONFIG is pointed at `forced_config.py`, which loads the project's own
config and then applies the two variables below.
"""

import os
from pathlib import Path

from nola_core.config import discovery

MODEL_VARIABLE = "NOLA_FORCED_MODEL"
DRY_RUN_VARIABLE = "NOLA_DRY_RUN"
_PROJECT_VARIABLE = "NOLA_PROJECT_CONFIG"
_FORCED_CONFIG = os.path.join(os.path.dirname(__file__), "forced_config.py")


def use_model(spec: str, *folders: Path) -> None:
    """Force VENDOR:NAME. The project's config is looked for from `folders`, or else the working directory."""
    _wrap_config(*folders or [Path.cwd()])
    os.environ[MODEL_VARIABLE] = spec


def start_dry_run(*folders: Path) -> None:
    from nola_cli.running.dry_run import intercept_every_ask

    intercept_every_ask()  # Now, since the program may point NOLA_CONFIG elsewhere before its first ask.
    _wrap_config(*folders)
    os.environ[DRY_RUN_VARIABLE] = "1"


def _wrap_config(*folders: Path) -> None:
    os.environ[_PROJECT_VARIABLE] = str(project_config(*folders) or "")
    os.environ["NOLA_CONFIG"] = _FORCED_CONFIG


def project_config(*folders: Path) -> Path | None:
    """The project's own config file, also while NOLA_CONFIG points at ours."""
    if os.environ.get("NOLA_CONFIG") != _FORCED_CONFIG:
        return discovery.find_config(*folders)
    return Path(path) if (path := os.environ.get(_PROJECT_VARIABLE)) else None  # Windows drops an empty variable.
