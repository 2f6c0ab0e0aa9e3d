"""`nola run`, and what `record`, `console` and `route` share with it."""

from pathlib import Path

from nola_cli.running.override import project_config


def search_folders(entry: Path) -> tuple[Path, Path]:
    """Where the search for a config starts."""
    return entry.resolve().parent, Path.cwd()


def project_folder(entry: Path) -> Path:
    """The config's folder, or the entry's if there is no config."""
    config = project_config(*search_folders(entry))
    return (config or entry.resolve()).parent
