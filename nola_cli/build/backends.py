"""Whether a project's build backend will put its `.pyn` modules into a wheel."""

import re
from typing import Any


def missing_build_hook(pyproject: dict[str, Any]) -> tuple[str, str] | None:
    """A message and a hint, if setuptools would build this project without Nola and so leave out each `.pyn`.

    Other backends copy a package's `.pyn` files as they are, and those import wherever Nola is installed.
    """
    system = pyproject.get("build-system")
    if not isinstance(system, dict) or not str(system.get("build-backend", "setuptools")).startswith("setuptools"):
        return None
    if re.search(r"""["']nola[-_.]lang\b""", str(system.get("requires")), re.I):
        return None
    message = "setuptools would leave this project's .pyn modules out of a wheel"
    return message, 'add "nola-lang" to `requires` under [build-system], and they are built as plain Python'
