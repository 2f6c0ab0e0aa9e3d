"""Collecting `.pyn` test files, with their asserts rewritten.

pytest's own import hook would read a `.pyn` named on the command line as Python, so ours goes ahead of it. Rewritten
code is never cached, because a plain import of the same file would then load it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType

import pytest
from _pytest.assertion.rewrite import rewrite_asserts
from _pytest.pathlib import fnmatch_ex

from nola_core.compiler.importer import PynLoader
from nola_core.compiler.pipeline import parse
from nola_core.compiler.sources import decode_source
from nola_core.import_hook import install


def collect(path: Path, parent: pytest.Collector) -> pytest.Module | None:
    """A `.pyn` holds tests if it was named on the command line, or if a `.py` of its name would."""
    config = parent.config
    names = path, path.with_suffix(".py")
    matches = any(fnmatch_ex(pattern, name) for pattern in config.getini("python_files") for name in names)
    if not matches and not parent.session.isinitpath(path):
        return None
    if _FINDER not in config.stash:
        install()
        finder = config.stash[_FINDER] = _Finder(config)
        sys.meta_path.insert(0, finder)
        config.add_cleanup(lambda: sys.meta_path.remove(finder))
    config.stash[_FINDER].tests.setdefault(path.stem, set()).add(os.path.realpath(path))
    return pytest.Module.from_parent(parent, path=path)


class _Finder:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.tests: dict[str, set[str]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        files = self.tests.get(name.rpartition(".")[2])
        spec = PathFinder.find_spec(name, path) if files else None
        if not files or spec is None or spec.origin is None or os.path.realpath(spec.origin) not in files:
            return None
        if self.config.getoption("assertmode") == "rewrite":
            spec.loader = RewritingLoader(name, spec.origin, self.config)
        return spec


class RewritingLoader(PynLoader):
    def __init__(self, name: str, path: str, config: pytest.Config) -> None:
        super().__init__(name, path)
        self.config = config

    def get_code(self, fullname: str | None = None) -> CodeType:
        __tracebackhide__ = True
        data = self.get_data(self.path)
        try:
            tree = parse(decode_source(data, self.path), self.path)
        except SyntaxError as error:
            raise error.with_traceback(None) from None
        rewrite_asserts(tree, data, self.path, self.config)
        return compile(tree, self.path, "exec", dont_inherit=True)


_FINDER = pytest.StashKey[_Finder]()
