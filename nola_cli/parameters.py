"""Arguments and options that several commands take."""

from typing import Annotated

import typer

from nola_cli.vendors import SUGGESTED, split_model
from nola_core.diagnostic import printable
from nola_core.errors import NolaError

PASS_THROUGH = {"allow_interspersed_args": False}
"""The CONTEXT_SETTINGS of a command that hands everything after ENTRY to the program."""


def check_model(spec: str | None) -> str | None:
    if spec is not None:
        try:
            split_model(spec)
        except NolaError as error:
            raise typer.BadParameter(printable(f"{error.message}\nhelp: {error.hint}")) from None
    return spec


ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="VENDOR:NAME",
        callback=check_model,
        help=f"Send every ask to this model; no config is needed. Vendors: {', '.join(SUGGESTED)}.",
    ),
]
ModuleOption = Annotated[bool, typer.Option("-m", help="ENTRY is a module or a package, as for `python -m`.")]
Program = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ENTRY [ARGS]",
        show_default=False,
        help="A file, or a folder with main.pyn or main.py in it or in src/ (by default, this one). "
        "What follows goes to the program.",
    ),
]
