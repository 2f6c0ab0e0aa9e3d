from typing import Annotated

import typer


def command(stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:
    """Start the language server for .pyn files, on standard input and output. An editor runs this for you."""
    from nola_cli.lsp.requests import make_server
    from nola_cli.lsp.server import serve

    serve(make_server())
