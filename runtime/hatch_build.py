"""Puts the checkout's runtime packages into the wheel and the sdist of nola-runtime."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ("nola_core", "nola_providers", "nola_router")
SUFFIXES = (".py", ".typed", ".css", ".html", ".js")  # Nothing else that lies in a working tree is shipped.


class RuntimePackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("nola-runtime has no editable install. Run `pip install -e .` at the top of the checkout.")
        here = Path(self.root)
        tree = here if (here / "PKG-INFO").exists() else here.parent  # An sdist holds its own copy of the packages.
        files = [path for package in PACKAGES for path in (tree / package).rglob("*") if path.suffix in SUFFIXES]
        included = {str(path): path.relative_to(tree).as_posix() for path in [*files, tree / "nola.pth"]}
        build_data["force_include"].update(included)
        if self.target_name == "sdist":
            build_data["force_include"][str(tree / "LICENSE")] = "LICENSE"
        else:
            build_data["extra_metadata"][str(tree / "LICENSE")] = "LICENSE"
