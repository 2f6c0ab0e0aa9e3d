"""Run a program in this process, so that its signals, input, exit code and debugger work as under `python`."""

import os
import sys
from pathlib import Path
from typing import Any

from nola_cli.running import project_folder, search_folders
from nola_cli.running.entry import ENTRY_VARIABLE, Program, become_main, prepare, run_module
from nola_cli.running.override import DRY_RUN_VARIABLE, start_dry_run, use_model
from nola_core import install, runs
from nola_core.config import discovery


def run(program: Program, model: str | None = None, dry_run: bool = False) -> int:
    entry = program.entry
    install()
    runs.new_run()
    folders = search_folders(entry)
    discovery.search_from(*folders)
    discovery.load_env(project_folder(entry))
    if model:
        use_model(model, *folders)
    if dry_run or os.environ.get(DRY_RUN_VARIABLE):  # What a dry run starts is a dry run too.
        start_dry_run(*folders)
    if not discovery.find_config(folders[0]) and (config := discovery.find_config()):
        os.environ["NOLA_CONFIG"] = str(config)  # A child would not look in the working directory.

    namespace = become_main(entry, program.arguments)
    try:
        if program.is_module:
            run_module(str(entry))
        else:
            exec(prepare(os.path.abspath(entry), namespace), namespace)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        failure = error
    else:
        if dry_run:
            from nola_cli.running.dry_run import note_if_nothing_was_asked

            note_if_nothing_was_asked()
        return 0
    from nola_cli.running.failures import report

    if stop_debugger := getattr(sys.modules.get("debugpy"), "trigger_exception_handler", None):
        stop_debugger(failure)  # The error is caught above, so the debugger would not stop where it was raised.
    report(failure)
    return 1


def resume(namespace: dict[str, Any]) -> None:
    """In a child process, run the parent's entry in `namespace`, so that what it defines can be unpickled."""
    path = sys.argv[0] = os.environ[ENTRY_VARIABLE]
    install()
    discovery.search_from(*search_folders(Path(path)))
    exec(prepare(path, namespace), namespace)
