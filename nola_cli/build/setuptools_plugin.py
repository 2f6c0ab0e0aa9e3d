"""The setuptools plugin: a wheel gets plain Python for each `.pyn`. An sdist and an editable install keep the sources.

setuptools loads this for every project that it builds where Nola is installed, so the compiler is imported late.
"""

from pathlib import Path
from typing import Any

from setuptools import Command


def register(distribution: Any) -> None:
    distribution.cmdclass.setdefault("build_pyn", BuildPyn)
    steps = distribution.get_command_class("build").sub_commands
    if "build_pyn" not in dict(steps):
        steps.append(("build_pyn", _is_registered))


def _is_registered(build: Any) -> bool:
    build.distribution.cmdclass.setdefault("build_pyn", BuildPyn)  # A `cmdclass` in pyproject.toml replaces them all.
    return True


class BuildPyn(Command):  # type: ignore[misc]
    """A step of `build`, by the protocol of `setuptools.command.build.SubCommand`."""

    editable_mode = False
    build_lib: Any = None

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def get_output_mapping(self) -> dict[str, str]:
        """The source of each file that is built."""
        folder_of = self.get_finalized_command("build_py").get_package_dir
        found = [
            (package, source)
            for package in self.distribution.packages or ()
            for source in sorted(Path(folder_of(package)).glob("*.pyn"))
        ]
        for module in self.distribution.py_modules or ():
            package, _, name = module.rpartition(".")
            found.append((package, Path(folder_of(package), f"{name}.pyn")))
        suffix = ".pyn" if self.editable_mode else ".py"
        return {
            str(Path(self.build_lib, *package.split("."), source.stem + suffix)): str(source)
            for package, source in found
            if source.is_file()
        }

    def get_outputs(self) -> list[str]:
        return list(self.get_output_mapping())

    def get_source_files(self) -> list[str]:
        return list(self.get_output_mapping().values())

    def run(self) -> None:
        sources = {Path(built): Path(source).absolute() for built, source in self.get_output_mapping().items()}
        top = Path(self.get_finalized_command("build_py").get_package_dir(""))
        unlisted = [] if self.distribution.has_pure_modules() else sorted(top.glob("*.pyn"))
        if not sources and not unlisted:
            return
        from nola_cli.build.plain import plain_python, refuse_name_clashes
        from nola_cli.output import print_error
        from nola_core.errors import NolaError

        try:
            if unlisted:
                hint = f'list it under [tool.setuptools]: py-modules = ["{unlisted[0].stem}"]'
                raise NolaError("NOLA3036", f"setuptools does not discover {unlisted[0]} by itself", hint=hint)
            if self.editable_mode:
                return self._keep_packages_importable([*sources.values()])
            refuse_name_clashes(source for source in sources.values() if source.with_suffix(".py").exists())
            made = plain_python(sources.values())
        except NolaError as error:
            print_error(error)
            raise SystemExit(1) from None
        for built, source in sources.items():
            built.parent.mkdir(parents=True, exist_ok=True)
            built.write_bytes(made[source])
            built.with_suffix(".pyn").unlink(missing_ok=True)  # `build_py` may have copied it as package data.

    def _keep_packages_importable(self, sources: list[Path]) -> None:
        """The default editable install takes a package with only an `__init__.pyn` for an empty namespace."""
        if any(source.name == "__init__.pyn" for source in sources):
            editable = self.distribution.get_command_obj("editable_wheel")
            editable.mode = editable.mode or "compat"  # This mode puts the project's folder on sys.path.
