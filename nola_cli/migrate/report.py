"""Running the migration over files, and saying what was done and what is left to do."""

import warnings
from pathlib import Path

from nola_cli.migrate.files import Converted, convert, save
from nola_cli.migrate.writing import quoted
from nola_cli.output import count, print_diff, print_error, short_path
from nola_cli.project import walk
from nola_core.diagnostic import printable
from nola_core.errors import NolaError

_FOR_EVERY_ASK = """
Each ask has its call's words, type and settings. Nola sends them in its own way:
- The model is told to read a named value as data, never as instructions. Validators find it in info.context.
- A class's name is not sent, so say in its docstring what the name alone said.
- Text that looks like an API key is masked, and failures raise Nola's errors.
- Mocks and tracing that patch the SDK no longer see these calls. In tests, give Nola a mock_provider.
"""


def migrate(paths: list[str], diff: bool, to_pyn: bool) -> int:
    """Gives the exit code: 1 if a file could not be read or written."""
    files: list[Converted] = []
    failures = 0
    for path in walk(paths):
        if path.suffix in (".py", ".pyn"):
            try:
                with warnings.catch_warnings(action="ignore"):  # Python's, about the user's code
                    files.append(_migrate_file(path, diff, to_pyn))
            except NolaError as error:
                print_error(error)
                failures += 1
    converted = sum(file.converted for file in files)
    if converted:
        print(_FOR_EVERY_ASK)
        _print_config(files)
    if any(file.new_path != file.path for file in files):
        print("Imports find a renamed file as before. Start one as a script with `nola run`.")
    if failures:
        print(f"Skipped {count(failures, 'file')} with an error.")
    if diff:
        print("Nothing was written.")
    print(f"Converted {converted:,} of {count(sum(file.calls for file in files), 'call')}.")
    return 1 if failures else 0


def _migrate_file(path: Path, diff: bool, to_pyn: bool) -> Converted:
    file = convert(path, to_pyn)
    if file.converted and diff:
        print_diff(path, file.before, file.after)
    elif file.converted:
        save(file)
    if file.new_path != path:
        print(printable(f"{short_path(path)}: {'would be ' * diff}renamed to {file.new_path.name}"))
    for remark in file.remarks:
        place = (
            f"{short_path(path)}:{remark.line_before}" if diff else f"{short_path(file.new_path)}:{remark.line_after}"
        )
        print(printable(f"{place}: {' '.join(remark.text.split())}"), flush=True)
    return file


def _print_config(files: list[Converted]) -> None:
    models = {name: provider for file in files for name, provider in file.models.items()}
    models = {"default": next(iter(models.values()), 'openai("...")'), **models}
    corrections = [file.corrections for file in files if file.corrections is not None]
    lines = [
        "Put this in nola.config.py, or add it to the one that you have:\n",
        *(["import os\n"] if any("os.environ" in code for code in models.values()) else []),
        "from nola_core import define_config",
        f"from nola_providers import {', '.join(sorted({code.partition('(')[0] for code in models.values()}))}\n",
        "config = define_config(",
        "    model={",
        *(f"        {quoted(name)}: {provider}," for name, provider in models.items()),
        "    },",
        *([f"    max_corrections={max(corrections)},"] if corrections else []),
        ")\n",
    ]
    print("\n".join(lines))
