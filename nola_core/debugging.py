"""From Python 3.13 on, pdb takes the `shop.pyn` of `b shop.pyn:3` for a module's name. The import hook mends that."""

import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType


class PdbLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        original = getattr(getattr(module, "Pdb", None), "lookupmodule", None)
        if original is None:  # some other module of that name
            return

        def lookupmodule(self: object, filename: str) -> object:
            if filename.endswith(".pyn"):
                for folder in (*sys.path, os.curdir):
                    if os.path.isfile(path := os.path.join(folder, filename)):
                        return path
            return original(self, filename)

        module.Pdb.lookupmodule = lookupmodule
