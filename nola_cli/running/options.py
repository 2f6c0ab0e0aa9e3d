"""The command line of `nola run`, read without Typer, whose import alone would add a third to a short run."""

from nola_core.errors import NolaError


class RunOptions:
    def __init__(
        self, *words: str, module: bool = False, model: str | None = None, dry_run: bool = False, watch: bool = False
    ) -> None:
        """`words` are the entry and the program's own arguments. With `module`, the entry is a module's name."""
        self.words = words
        self.module = module
        self.model = model
        self.dry_run = dry_run
        self.watch = watch


def parse(arguments: list[str]) -> RunOptions | None:
    """Read a well-formed line. None leaves the rest, which is help and misuse, to Typer."""
    options, rest = RunOptions(), list(arguments)
    while rest and rest[0].startswith("-") and (flag := rest.pop(0)) != "--":
        if flag == "--watch":
            options.watch = True
        elif flag == "-m":
            options.module = True
        elif flag == "--dry-run":
            options.dry_run = True
        elif flag.startswith("--model=") or (flag == "--model" and rest):
            from nola_cli.vendors import split_model

            options.model = rest.pop(0) if flag == "--model" else flag.partition("=")[2]
            try:
                split_model(options.model)
            except NolaError:
                return None
        else:
            return None
    options.words = tuple(rest)
    return options
