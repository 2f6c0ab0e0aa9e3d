"""What an executable starts with. It is copied into each one, and runs the project's entry as `python` would."""

import multiprocessing
import os
import sys
from types import ModuleType


def launch(entry: str) -> None:
    # A spawned worker is this executable again. It needs the entry's functions, but must not run the program.
    is_worker = sys.argv[1:2] == ["--multiprocessing-fork"]
    if not is_worker:
        multiprocessing.freeze_support()
    path = os.path.join(vars(sys)["_MEIPASS"], *entry.split("/"))
    sys.path.insert(0, os.path.dirname(path))
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__mp_main__" if is_worker else "__main__")
    main.__file__ = path
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(main))
    if is_worker:
        multiprocessing.freeze_support()
