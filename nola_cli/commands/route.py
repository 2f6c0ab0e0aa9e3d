"""`nola route`: a query in plain words becomes a tool call."""

import contextlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nola_cli.files import file_error
from nola_cli.output import note, paint
from nola_cli.parameters import ModelOption
from nola_cli.running import override, project_folder, search_folders
from nola_core import NolaError, discovery, install, jsontext
from nola_core.compiler.sources import decode_source
from nola_core.diagnostic import printable

if TYPE_CHECKING:
    from nola_router import Router

_BAR = 20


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
            entries = _load(tools, execute)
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
        result = router.handle(query).as_data()
    print(_json(result) if as_json else printable(_report(result)))
    if not result["calls"] or any(call["error"] for call in result["calls"]):
        raise typer.Exit(1)


def _load(path: Path, execute: bool) -> Any:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise file_error("read", path, error) from None
    if path.suffix.lower() in (".py", ".pyn"):
        decode_source(content, str(path))  # Python's own complaint about UTF-16 names neither the file nor the cause.
        return _import(path)
    if execute:
        raise typer.BadParameter("--execute needs a .py or .pyn file: tools in JSON have no code to run")
    from nola_router.toolsfile import tools_from_json

    return tools_from_json(content, str(path))


def _import(path: Path) -> Any:
    """The file's `tools` or `TOOLS`, else what it would offer as a group and the Tools that it names."""
    from importlib.machinery import SourceFileLoader

    from nola_cli.running.failures import report
    from nola_core import Tool, members
    from nola_core.compiler.importer import PynLoader

    install()
    path = path.resolve()
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules and "." not in path.stem else "nola_tools"
    loader = (PynLoader if path.suffix.lower() == ".pyn" else SourceFileLoader)(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        report(error)
        raise typer.Exit(1) from None
    names = vars(module)
    for listed in (names.get("tools"), names.get("TOOLS")):
        if isinstance(listed, list | tuple | dict):
            return listed
    given = [tool for key, tool in names.items() if isinstance(tool, Tool) and not key.startswith("_")]
    if "__all__" in names or not given:
        return module
    try:
        functions = members(module)
    except NolaError:  # It defines no public function.
        functions = []
    return [*given, *(function for function in functions if all(tool.execute is not function for tool in given))]


def _serve(router: "Router", port: int, examples: list[str]) -> None:
    from nola_router.playground import serve

    def announce(url: str) -> None:
        print(f"The playground is at {paint(url, 'cyan')}", flush=True)
        runs = "Calls really run." if router.execute else "Nothing runs without --execute."
        note(f"Keep that address private: its token lets anyone on this machine in. {runs} Ctrl-C stops it.")

    with contextlib.suppress(KeyboardInterrupt):
        serve(router, announce, port=port, examples=examples)


def _json(result: dict[str, Any]) -> str:
    """With JSON's own escapes for what a terminal would obey, and for what is not UTF-8 in a pipe on Windows."""
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    return "".join(
        char if char.isprintable() and (is_utf8 or char.isascii()) else json.dumps(char)[1:-1]
        for char in jsontext.dumps(result)
    )


def _report(result: dict[str, Any]) -> str:
    lines = []
    if ranked := result["ranked"]:
        width = max(len(tool["name"]) for tool in ranked)
        lines.append(f"Shortlist, ranked by {result['ranked_by']}:")
        for tool in ranked:
            lines.append(f"  {tool['name']:{width}}  {tool['score']:.2f}  {'#' * round(tool['score'] * _BAR)}".rstrip())
        lines.append("")
    if result["calls"]:
        lines.append(f"Filled by {result['filled_by']}:")
    for call in result["calls"]:
        arguments = ", ".join(f"{name}={jsontext.dumps(value)}" for name, value in call["args"].items())
        if call["error"]:
            outcome = f"error: {call['error']}"
        else:
            outcome = f"-> {jsontext.dumps(call['result'])}" if call["ran"] else "not run; --execute runs it"
        lines += [f"  {call['name']}({arguments})", f"    {outcome}"]
    if result["message"]:
        lines.append(result["message"] if result["calls"] else f"No call: {result['message']}")
    lines += [f"note: {result[key]}" for key in ("jev_error", "embed_error", "needle_error") if result[key]]
    lines += [f"note: turned away {rejected}" for rejected in result["rejected"]]
    return "\n".join(lines)
