"""The hatch build hook, `[tool.hatch.build.targets.wheel.hooks.nola]`: a wheel gets plain Python for each `.pyn`."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from nola_cli.build.plain import plain_python
from nola_cli.output import print_error
from nola_core.errors import NolaError


class NolaHook(BuildHookInterface):  # type: ignore[type-arg]
    PLUGIN_NAME = "nola"
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An sdist keeps the sources. An editable install imports them, and a stale `.py` would win over them.
        if self.target_name != "wheel" or version == "editable":
            return
        files = {file.distribution_path: Path(file.path) for file in self.build_config.builder.recurse_included_files()}
        sources = {name: path for name, path in files.items() if name.endswith(".pyn")}
        try:
            for name, path in sources.items():
                self._refuse_if_unfit(path, has_twin=name[:-1] in files)
            made = plain_python(sources.values())
        except NolaError as error:
            print_error(error)
            raise SystemExit(1) from None
        self._scratch = tempfile.TemporaryDirectory(prefix="nola-")
        for number, (name, path) in enumerate(sources.items()):
            (built := Path(self._scratch.name, f"{number}.py")).write_bytes(made[path])
            build_data["force_include"][str(built)] = name[:-1]
            self.build_config.build_reserved_paths.add(name)  # so the `.pyn` itself is left out

    def _refuse_if_unfit(self, path: Path, has_twin: bool) -> None:
        if has_twin:
            message = f"both this file and {path.stem}.py would be built as {path.stem}.py"
            raise NolaError("NOLA3036", message, path=str(path), hint="rename or delete one of them")
        if not path.resolve().is_relative_to(Path(self.root).resolve()):
            hint = "copy the file into the project"
            raise NolaError("NOLA3036", "this links to a file outside the project", path=str(path), hint=hint)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            self._scratch.cleanup()


@hookimpl
def hatch_register_build_hook() -> type[NolaHook]:
    return NolaHook
