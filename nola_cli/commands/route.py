"""`nola route`: a query in plain words becomes a tool call."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nola_cli.output import note, paint
from nola_cli.parameters import ModelOption
from nola_cli.route.loading import load_tools
from nola_cli.route.report import json_report, text_report
from nola_cli.running import override, project_folder, search_folders
from nola_core import NolaError
from nola_core.concurrency.io import BLOCKING, drive
from nola_core.config import discovery
from nola_core.diagnostic import printable

if TYPE_CHECKING:
    from nola_router import Router, RouteResult


def command(
    query: Annotated[str | None, typer.Argument(metavar="[QUERY]", help="The request, in plain words.")] = None,
    tools: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .py, .pyn or JSON file of tools. Without one, a sample shop."),
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the call. Without this, nothing runs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    top_k: Annotated[int, typer.Option(min=1, metavar="N", help="How many tools to shortlist.")] = 5,
    system: Annotated[str | None, typer.Option(metavar="FACTS", help="Facts for the model, such as the date.")] = None,
    model: ModelOption = None,
    serve: Annotated[bool, typer.Option("--serve", help="Open a playground for queries, on this machine.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="For --serve; by default, any free.")
    ] = 0,
) -> None:
    """Turn a query in plain words into a tool call. Exits 1 if there is no call, or it fails."""
    if serve and (query is not None or as_json):
        raise typer.BadParameter("--serve takes its queries from the page, so leave out QUERY and --json")
    if not serve and not (query or "").strip():
        raise typer.BadParameter('give a query, as in: nola route "cancel my last order" --tools shop.py')
    from nola_router import Router

    anchor = tools or Path("tools")
    discovery.search_from(*search_folders(anchor))
    discovery.load_env(project_folder(anchor))
    if model:
        override.use_model(model, *search_folders(anchor))
    # What the user's code prints must not land in the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        examples = []
        if tools:
            entries = load_tools(tools, execute)
        else:
            from nola_router.fixtures import ecommerce

            note("No --tools, so these are the sample shop's.")
            entries, system = ecommerce.TOOLS, system or ecommerce.SYSTEM
            examples = [sample.query for sample in ecommerce.SAMPLE_QUERIES[2::8]]
        router = Router(entries, top_k=top_k, system=system, execute=execute)
        if not router.tools:
            raise NolaError("NOLA3038", "the file holds no tools", hint="add one", path=str(tools))
        if query is None:
            return _serve(router, port, examples)
        routed, failure = _handle(router, query)
    result = routed.as_data()
    if failure is None or result["calls"]:
        print(json_report(result) if as_json else printable(text_report(result)))
    if failure is not None:
        raise failure
    if not result["calls"] or any(call["error"] for call in result["calls"]):
        raise typer.Exit(1)


def _handle(router: "Router", query: str) -> tuple["RouteResult", BaseException | None]:
    """The result so far, and what ended the query early. The calls that had run by then must still be shown."""
    from nola_router import RouteResult
    from nola_router.models import reword_for_route

    result = RouteResult(query)
    try:
        drive(router.complete(result, BLOCKING))
    except NolaError as error:
        return result, reword_for_route(error)
    except SystemExit as error:  # From a tool, it is that call's error.
        return result, None if any(call.error is error for call in result.calls) else error
    except (Exception, KeyboardInterrupt) as error:
        return result, error
    return result, None


def _serve(router: "Router", port: int, examples: list[str]) -> None:
    from nola_router.playground import serve

    def announce(url: str) -> None:
        print(f"The playground is at {paint(url, 'cyan')}", flush=True)
        runs = "Calls really run." if router.execute else "Nothing runs without --execute."
        note(f"Keep that address private: its token lets anyone on this machine in. {runs} Ctrl-C stops it.")

    with contextlib.suppress(KeyboardInterrupt):
        serve(router, announce, port=port, examples=examples)
