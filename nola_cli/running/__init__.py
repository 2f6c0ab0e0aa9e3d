"""`nola run`: a program runs in this very process, so its signals, input, exit code and debugger are its own."""

import os
import sys
from pathlib import Path
from typing import Any

from nola_cli.running.entry import ENTRY_VARIABLE, become, find_entry, find_module, prepare, run_module
from nola_cli.running.options import RunOptions
from nola_cli.running.override import DRY_RUN, project_config, use_model
from nola_core import install, runs
from nola_core.config import discovery


def entry_of(options: RunOptions) -> Path:
    return (find_module if options.module else find_entry)(*options.words[:1])


def run(options: RunOptions) -> int:
    entry = entry_of(options)
    arguments = list(options.words[1:])
    if options.watch:
        from nola_cli.running.watching import watch

        return watch(entry, arguments, options)

    install()
    runs.new_run()
    folders = search_folders(entry)
    discovery.search_from(*folders)
    discovery.load_env(project_folder(entry))
    if options.model or options.dry_run:
        use_model(DRY_RUN if options.dry_run else str(options.model), *folders)
    elif not discovery.find_config(folders[0]) and (config := discovery.find_config()):
        os.environ["NOLA_CONFIG"] = str(config)  # A child would not look in the working directory.

    namespace = become(entry, arguments)
    try:
        if options.module:
            run_module(str(entry))
        else:
            exec(prepare(os.path.abspath(entry), namespace), namespace)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        failure = error
    else:
        if options.dry_run:
            from nola_cli.running.dry_run import note_if_nothing_was_asked

            note_if_nothing_was_asked()
        return 0
    from nola_cli.running.failures import report

    report(failure)
    return 1


def resume(namespace: dict[str, Any]) -> None:
    """In a child process, run the parent's entry in `namespace`, so that what it defines can be unpickled."""
    path = sys.argv[0] = os.environ[ENTRY_VARIABLE]
    install()
    discovery.search_from(*search_folders(Path(path)))
    exec(prepare(path, namespace), namespace)


def search_folders(entry: Path) -> tuple[Path, Path]:
    return entry.resolve().parent, Path.cwd()


def project_folder(entry: Path) -> Path:
    """Where the config is, or with none, the entry."""
    config = project_config(*search_folders(entry))
    return (config or entry.resolve()).parent
