"""The files to check and all that they import from the project, as they are at one moment.

Imports are followed on disk, so a generated module that git ignores is still found, and checking one file of a large
project reads only what that file needs.
"""

import codecs
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from nola_cli.check.module import Facts, Module, TreeFacts
from nola_cli.check.settings import Settings
from nola_cli.files import source_bytes
from nola_core.compiler.nodes import Scan

SOURCES = (".py", ".pyn", ".pyi")  # in the order that an import prefers them
STUB_MARK = "# Written by `nola stubs`"  # how a generated `.pyi` starts


def is_generated_stub(path: str | os.PathLike[str]) -> bool:
    """The checker skips such a file, which would hide its `.pyn` from ty and may be out of date."""
    is_stub = os.fspath(path).endswith(".pyi") and os.path.isfile(path)
    return is_stub and source_bytes(path).removeprefix(codecs.BOM_UTF8).startswith(STUB_MARK.encode())


class Workspace:
    def __init__(self, settings: Settings, known: dict[str, Facts], buffers: Mapping[str, Module] = {}) -> None:
        """`known` holds facts from before, and gets the new ones. `buffers` stand in for the files on disk."""
        self.settings, self.known, self._buffers = settings, known, buffers
        self.facts: dict[str, Facts] = {}
        self._root = str(settings.root)
        self.contents: dict[str, bytes] = {}  # What is put here before `load` stands in for the file on disk.
        self._scans: dict[str, Scan] = {}  # of changed files, until their trees are built
        self._listings: dict[str, frozenset[str]] = {}
        self._lookups: dict[tuple[str, str, int], tuple[str | None, list[str]]] = {}
        self._upwards: dict[str, list[str]] = {}
        self._importers: dict[str, list[str]] = defaultdict(list)

    def load(self, paths: Iterable[str]) -> None:
        pending, seen = list(paths), set[str]()
        for path in pending:
            if path in self.facts:
                continue
            facts = self.facts[path] = self._facts(path)
            folder = os.path.dirname(path)
            for above in self._upward(folder):
                if above not in seen:
                    seen.add(above)
                    pending += self._files(above, "__init__") + self._files(above, "conftest")
            for name, level in facts["imports"]:
                for imported in self._look_up(folder, name, level)[1]:
                    self._importers[imported].append(path)
                    pending.append(imported)

    @cached_property
    def using_nola(self) -> set[str]:
        """The files that use Nola, or import one that does. Nola's rules can find nothing in the others."""
        pending = [path for path, facts in self.facts.items() if facts["uses_nola"]]
        found = set(pending)
        for path in pending:
            pending += (new := set(self._importers[path]) - found)
            found |= new
        return found

    def tree_facts(self, path: str) -> TreeFacts:
        if path in self._buffers:
            return self._buffers[path].tree_facts
        if "tree" not in self.facts[path]:
            module = Module(path, self.contents[path], self._scans.pop(path, None))
            self.facts[path] = self.known[path] = {**self.facts[path], "tree": module.tree_facts}
        return self.facts[path]["tree"]

    def module(self, path: str) -> Module:
        """A new one each time: its tree and position maps are too large to keep for every file."""
        return self._buffers.get(path) or Module(path, self.contents[path])

    def resolve(self, importer: str, name: str, level: int) -> str | None:
        """The project's file that an import names."""
        found = self._look_up(os.path.dirname(importer), name, level)[0]
        return found if found in self.facts else None

    def exists(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self._listing(folder)

    def _facts(self, path: str) -> Facts:
        if path in self._buffers:
            return self._buffers[path].facts
        content = self.contents[path] = self.contents[path] if path in self.contents else source_bytes(path)
        digest = hashlib.sha256(content).hexdigest()
        if path not in self.known or self.known[path]["digest"] != digest:
            module = Module(path, content)
            self.known[path], self._scans[path] = {**module.facts, "digest": digest}, module.scan
        return self.known[path]

    def _look_up(self, folder: str, name: str, level: int) -> tuple[str | None, list[str]]:
        """The file that Python would most likely load, and every file that it or ty might."""
        key = folder, name, level
        if key not in self._lookups:
            upward = self._upward(folder)
            if level:
                bases = upward[level - 1 : level]
            else:  # A script or a test finds the modules beside it.
                loose = [above for above in upward if not self._files(above, "__init__")]
                bases = [*([folder] if folder in loose else []), *self.settings.search_paths, *loose]
            best, files = None, list[str]()
            for base in bases:
                found = self._files(base, "__init__") if level else []
                for part in name.split(".") if name else ():
                    found = self._files(base, part)
                    if part in self._listing(base):
                        found = self._files(os.path.join(base, part), "__init__") + found
                    elif not found:
                        break
                    base = os.path.join(base, part)
                    files += found
                best = best or (found[0] if found else None)
            self._lookups[key] = best, files
        return self._lookups[key]

    def _upward(self, folder: str) -> list[str]:
        """This folder and those above it, as far as the root."""
        if folder not in self._upwards:
            is_below = len(folder) > len(self._root)  # On Windows, the root may be spelt in another letter case.
            self._upwards[folder] = [folder, *(self._upward(os.path.dirname(folder)) if is_below else ())]
        return self._upwards[folder]

    def _files(self, folder: str, stem: str) -> list[str]:
        names = self._listing(folder)
        paths = [os.path.join(folder, stem + suffix) for suffix in SOURCES if stem + suffix in names]
        return [path for path in paths if os.path.isfile(path) and not is_generated_stub(path)]

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]
