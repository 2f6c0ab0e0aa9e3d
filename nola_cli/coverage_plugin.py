"""coverage.py for `.pyn` files. Users list this module under `plugins`.

The bytecode already names the `.pyn` file and its lines. What coverage.py lacks is the statements and branches that
could have run, and its own parser finds those in the line twin, which is Python on the same lines.
"""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from coverage import CodeRegion, CoveragePlugin, FileTracer
from coverage.exceptions import NotPython
from coverage.files import relative_filename
from coverage.misc import join_regex
from coverage.parser import PythonParser
from coverage.phystokens import source_token_lines
from coverage.python import PythonFileReporter
from coverage.regions import code_regions

from nola_cli.project import walk
from nola_core import compiler
from nola_core.errors import NolaSyntaxError


def coverage_init(registry: Any, options: dict[str, Any]) -> None:
    plugin = Plugin()
    registry.add_file_tracer(plugin)
    registry.add_configurer(plugin)


class Plugin(CoveragePlugin):
    def configure(self, config: Any) -> None:
        self._config = config
        if not config.get_option("run:core"):
            config.set_option("run:core", "ctrace")  # The default from Python 3.14 on runs no plugins.

    def file_tracer(self, filename: str) -> FileTracer | None:
        return _Tracer(filename) if filename.endswith(".pyn") else None

    def file_reporter(self, filename: str) -> "_Reporter":
        return _Reporter(filename, self._config)

    def find_executable_files(self, src_dir: str) -> Iterable[str]:
        return [str(path) for path in walk([Path(src_dir)]) if path.suffix == ".pyn"]


class _Tracer(FileTracer):
    def __init__(self, filename: str) -> None:
        self._filename = filename

    def source_filename(self) -> str:
        return self._filename


class _Reporter(PythonFileReporter):
    def __init__(self, filename: str, config: Any) -> None:
        super().__init__(filename)
        self._option = config.get_option
        if self._option("run:relative_files"):
            self.filename = relative_filename(self.filename)  # as the data file has it

    @cached_property
    def _twin(self) -> compiler.LineTwin:
        try:
            return compiler.make_line_twin(self.source(), self.relname)
        except NolaSyntaxError as error:
            raise NotPython(error.diagnostic.headline()) from None

    @cached_property
    def parser(self) -> PythonParser:
        parser = PythonParser(self._twin.text, self.filename, join_regex(self._option("report:exclude_lines")))
        parser.parse_source()
        return parser

    def no_branch_lines(self) -> set[int]:
        patterns = self._option("report:partial_branches") + self._option("report:partial_branches_always")
        return self.parser.lines_matching(join_regex(patterns))

    def missing_arc_description(self, start: int, end: int, executed_arcs: Any = None) -> str:
        return self._as_written(super().missing_arc_description(start, end))

    def arc_description(self, start: int, end: int) -> str:
        return self._as_written(super().arc_description(start, end))

    def code_regions(self) -> Iterable[CodeRegion]:
        regions = code_regions(self._twin.text)
        return [dataclasses.replace(region, name=self._as_written(region.name)) for region in regions]

    def source_token_lines(self) -> Iterable[list[tuple[str, str]]]:
        """The HTML report shows the user's own lines. Those that are plain Python are coloured."""
        lines = zip(self.source().split("\n"), self._twin.text.split("\n"), strict=True)
        for (line, twin_line), tokens in zip(lines, source_token_lines(self._twin.text), strict=False):
            yield tokens if line == twin_line else [("txt", line.expandtabs())]

    def _as_written(self, text: str) -> str:
        """Take the line twin's mark off the names of infer functions."""
        return text.replace(f"{self._twin.tag}F", "")
