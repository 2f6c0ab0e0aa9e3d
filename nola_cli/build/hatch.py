"""The hatch build hook, `[tool.hatch.build.targets.wheel.hooks.nola]`: a wheel gets plain Python for each `.pyn`."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from nola_cli.build.plain import plain_python, refuse_name_clashes
from nola_cli.build.private import IGNORED, private_files, report
from nola_cli.output import print_error
from nola_cli.project import walk
from nola_core.errors import NolaError


class NolaHook(BuildHookInterface):  # type: ignore[type-arg]
    PLUGIN_NAME = "nola"
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It imports the sources, and a stale `.py` would win over them.
            return
        try:
            self._leave_out_private_files()
            if self.target_name != "wheel":  # An sdist keeps the sources.
                return
            included = self.build_config.builder.recurse_included_files()
            files = {file.distribution_path: Path(file.path) for file in included}
            sources = {name: path for name, path in files.items() if name.endswith(".pyn")}
            refuse_name_clashes(path for name, path in sources.items() if name[:-1] in files)
            for path in sources.values():
                self._refuse_outside_link(path)
            made = plain_python(sources.values())
        except NolaError as error:
            print_error(error)
            raise SystemExit(1) from None
        self._scratch = tempfile.TemporaryDirectory(prefix="nola-")
        for number, (name, path) in enumerate(sources.items()):
            (built := Path(self._scratch.name, f"{number}.py")).write_bytes(made[path])
            build_data["force_include"][str(built)] = name[:-1]
            self.build_config.build_reserved_paths.add(name)  # so the `.pyn` itself is left out

    def _leave_out_private_files(self) -> None:
        """What the project names itself, in hatch's `artifacts` or `force-include`, still goes in."""
        root, config = Path(self.root).absolute(), self.build_config
        private, left_out = private_files(root, walk([root])), {}
        for file in list(config.builder.recurse_selected_project_files()):
            path = Path(file.path).absolute()
            reason = next((private[each] for each in (path, *path.parents) if each in private), None)
            if (
                reason
                and not config.path_is_artifact(file.relative_path)
                and not (reason == IGNORED and config.ignore_vcs)
            ):
                config.build_reserved_paths.add(file.distribution_path)
                left_out[path] = reason
        report(root, left_out)

    def _refuse_outside_link(self, path: Path) -> None:
        if not path.resolve().is_relative_to(Path(self.root).resolve()):
            hint = "copy the file into the project"
            raise NolaError("NOLA3036", "this links to a file outside the project", path=str(path), hint=hint)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            self._scratch.cleanup()


@hookimpl
def hatch_register_build_hook() -> type[NolaHook]:
    return NolaHook
