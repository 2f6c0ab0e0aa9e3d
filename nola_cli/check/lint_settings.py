"""The options that make ruff lint a copy of some `.pyn` files as it would lint `.py` files in their place."""

import json
import os
import re
from pathlib import Path
from typing import Any

from nola_cli.check.settings import read_toml
from nola_cli.fmt.ruff import Style


class LintSettings:
    def __init__(self, style: Style, project: Path) -> None:
        self._style, self.root = style, style.root
        self.source_folders = [os.path.normpath(folder) for folder in self._listed("linter.src")]
        if not style.config or not (project.is_relative_to(style.root) or style.root.is_relative_to(project)):
            # The project has no settings of its own, so it is linted as if ruff were run at its root.
            self.root, self.source_folders = project, [str(project), str(project / "src")]
        self.selects_rules = bool(style.config and _selects_rules(style.config))
        # With --config, ruff reads the patterns in the settings from its working folder, which is the copy's.
        self.options = ["--config", str(style.config)] if style.config else ["--isolated"]
        if version := re.search(r"(?m)^linter\.unresolved_target_version = 3\.(\d+)", style.shown):
            self.options.append(f"--target-version=py3{version[1]}")
        external = json.dumps(["NOLA", *self._listed("linter.external")])  # so that a noqa may name our codes
        self.options.append(f"--config=lint.external = {external}")
        self._translate_patterns()

    def _translate_patterns(self) -> None:
        """A pattern that names `.pyn` files must match their copies, which end in `.py`."""
        for key in ("file_resolver.exclude", "file_resolver.extend_exclude", "linter.exclude"):
            self.options += [f"--extend-exclude={each[:-1]}" for each in self._listed(key) if each.endswith(".pyn")]
        ignores = r'basename_matcher = "(.*\.py)n"\nnegated = (\w+)\ndata = \[([^\]]*)'
        for pattern, negated, rules in re.findall(ignores, self._style.shown):
            for code in re.findall(r"\((\w+)\)", rules):
                self.options.append(f"--extend-per-file-ignores={'!' * (negated == 'true')}{pattern}:{code}")

    def _listed(self, key: str) -> list[str]:
        found = re.search(rf"(?ms)^{re.escape(key)} = \[\n(.*?)^\]", self._style.shown)
        return [line.strip('\t",') for line in found[1].splitlines()] if found else []


def _selects_rules(config: Path) -> bool:
    """ruff has already read these files, so they are valid, and `extend` leads to no loop."""
    table: Any = read_toml(config)
    table = table.get("tool", {}).get("ruff", {}) if config.name == "pyproject.toml" else table
    if {"select", "extend-select"} & {*table, *table.get("lint", ())}:
        return True
    return "extend" in table and _selects_rules(config.parent / os.path.expandvars(os.path.expanduser(table["extend"])))
