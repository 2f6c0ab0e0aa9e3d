"""The editor's requests. Each handler calls a feature, and gives its result in the protocol's types and units."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from nola_cli.check.findings import Edit
from nola_cli.lsp import assistance, colours, navigation, rename
from nola_cli.lsp.hover import hover
from nola_cli.lsp.server import Server
from nola_core.compiler.positions import Lines
from nola_core.errors import NolaError, NolaSyntaxError

T = TypeVar("T")


def make_server() -> Server:
    server = Server()
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected)
    fixes = types.CodeActionOptions([types.CodeActionKind.QuickFix])
    legend = types.SemanticTokensLegend(colours.TYPES, colours.MODIFIERS)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))(_completion)
    server.feature(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(["(", ","], [")"]))(_signature_help)
    server.feature(types.TEXT_DOCUMENT_INLAY_HINT)(_inlay_hints)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_REFERENCES)(_references)
    server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)(_outline)
    server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)(_prepare_rename)
    server.feature(types.TEXT_DOCUMENT_RENAME)(_rename)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, fixes)(_quick_fixes)
    server.feature(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, legend)(_semantic_tokens)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    return server


def _is_unexpected(record: logging.LogRecord) -> bool:
    """pygls would log a traceback for each refused rename."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


async def _run(ls: Server, params: Any, feature: Callable[..., T], *more: Any) -> T | None:
    """Call `feature(session, path, offset, *more)`, without the offset if the request has no position."""
    uri = params.text_document.uri
    if uri not in ls.opened:
        return None
    if hasattr(params, "position"):
        more = ls.units.offset(Lines(ls.text(uri)), params.position), *more
    return await ls.consult(uri, lambda session, path: feature(session, path, *more))


async def _run_quietly(ls: Server, params: Any, feature: Callable[..., T], *more: Any) -> T | None:
    """For requests that the editor makes by itself. A `.py` file has its own server for those."""
    try:
        return await _run(ls, params, feature, *more) if _is_pyn(ls, params) else None
    except NolaError:  # The diagnostics say what is wrong.
        return None


async def _run_command(ls: Server, params: Any, feature: Callable[..., T], *more: Any) -> T | None:
    """For requests that the user makes, who is told why one fails."""
    try:
        return await _run(ls, params, feature, *more)
    except (NolaError, rename.CannotRename) as error:
        raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed.value) from None


def _is_pyn(ls: Server, params: Any) -> bool:
    return params.text_document.uri in ls.opened and params.text_document.uri.endswith(".pyn")


def _lines(ls: Server, params: Any) -> Lines:
    """Call this before any `await`, as the text may change meanwhile."""
    return Lines(ls.text(params.text_document.uri) if params.text_document.uri in ls.opened else "")


def _uri(ls: Server, path: str) -> str:
    """An open file keeps the editor's own spelling."""
    return next((uri for uri, (opened, _) in ls.opened.items() if opened == path), Path(path).as_uri())


def _text_edits(ls: Server, lines: Lines, edits: Iterable[Edit]) -> list[types.TextEdit]:
    return [types.TextEdit(ls.units.range(lines, start, end), text) for start, end, text in edits]


def _locations(ls: Server, params: Any, places: list[navigation.Location] | None) -> list[types.Location]:
    """For a `.py` file, only those that its own server cannot find."""
    return [
        types.Location(_uri(ls, place.path), ls.units.range(place.lines, place.start, place.end))
        for place in places or ()
        if _is_pyn(ls, params) or place.path.endswith(".pyn")
    ]


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    text = await _run_quietly(ls, params, hover)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if text else None


async def _completion(ls: Server, params: types.CompletionParams) -> types.CompletionList:
    items = [
        types.CompletionItem(
            label=item["label"],
            kind=item.get("kind"),
            detail=item["detail"] or None,
            documentation=words.get("value") if isinstance(words := item.get("documentation"), dict) else words,
            sort_text=item.get("sortText"),
            insert_text=item.get("insertText"),
        )
        for item in await _run_quietly(ls, params, assistance.completions) or ()
    ]
    return types.CompletionList(is_incomplete=True, items=items)  # ty has filtered them by what is typed so far


async def _signature_help(ls: Server, params: types.SignatureHelpParams) -> dict[str, Any] | None:
    return await _run_quietly(ls, params, assistance.signatures)


async def _inlay_hints(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    lines = _lines(ls, params)
    first, last = ls.units.offset(lines, params.range.start), ls.units.offset(lines, params.range.end)
    return [
        types.InlayHint(ls.units.position(lines, offset), label, types.InlayHintKind(kind))
        for offset, label, kind in await _run_quietly(ls, params, assistance.inlay_hints) or ()
        if first <= offset <= last
    ]


async def _definition(ls: Server, params: types.DefinitionParams) -> list[types.Location]:
    try:
        return _locations(ls, params, await _run(ls, params, navigation.definitions))
    except NolaError:  # VS Code asks for this whenever Ctrl is held over a name.
        return []


async def _references(ls: Server, params: types.ReferenceParams) -> list[types.Location]:
    places = await _run_command(ls, params, navigation.references, params.context.include_declaration)
    return _locations(ls, params, places)


async def _outline(ls: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    lines = _lines(ls, params)

    def converted(symbol: navigation.Symbol) -> types.DocumentSymbol:
        whole, name = ls.units.range(lines, *symbol.span), ls.units.range(lines, *symbol.name_span)
        children = list(map(converted, symbol.children))
        return types.DocumentSymbol(symbol.name, types.SymbolKind(symbol.kind), whole, name, children=children)

    return list(map(converted, await _run_quietly(ls, params, navigation.outline) or ()))


async def _prepare_rename(ls: Server, params: types.PrepareRenameParams) -> types.Range | None:
    lines = _lines(ls, params)
    span = await _run_command(ls, params, rename.renameable)
    return ls.units.range(lines, *span) if span else None


async def _rename(ls: Server, params: types.RenameParams) -> types.WorkspaceEdit | None:
    texts = {uri: ls.text(uri) for uri in ls.opened}
    renaming = await _run_command(ls, params, rename.rename, params.new_name)
    if not renaming:
        return None
    if any(ls.text(uri) != text for uri, text in texts.items() if uri in ls.opened):
        raise JsonRpcException("A file changed during the rename. Try again.", types.LSPErrorCodes.RequestFailed.value)
    if renaming.warning:
        ls.warn(renaming.warning)
    return types.WorkspaceEdit({_uri(ls, path): _text_edits(ls, *edits) for path, edits in renaming.edits.items()})


async def _quick_fixes(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, lines, actions = params.text_document.uri, _lines(ls, params), list[types.CodeAction]()
    for found, fixes in await ls.findings(uri) if _is_pyn(ls, params) else ():
        diagnostic = ls.diagnostic(found, lines)
        if (
            diagnostic.range.start.line <= params.range.end.line
            and params.range.start.line <= diagnostic.range.end.line
        ):
            for title, edits, is_safe in fixes:
                edit = types.WorkspaceEdit({uri: _text_edits(ls, lines, edits)})
                actions.append(types.CodeAction(title, types.CodeActionKind.QuickFix, [diagnostic], is_safe, edit=edit))
    return actions


async def _semantic_tokens(ls: Server, params: types.SemanticTokensParams) -> types.SemanticTokens | None:
    lines = _lines(ls, params)
    found = await _run_quietly(ls, params, colours.colours, ls.has_grammar)
    data, previous = list[int](), types.Position(0, 0)
    for start, end, kind, modifiers in found or ():
        at = ls.units.position(lines, start)
        columns_right = at.character - (previous.character if at.line == previous.line else 0)
        length = ls.units.length(lines.text[start:end])
        data += at.line - previous.line, columns_right, length, colours.TYPES.index(kind), modifiers
        previous = at
    return None if found is None else types.SemanticTokens(data)


async def _formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    if not _is_pyn(ls, params):
        return None
    lines, path = _lines(ls, params), Path(ls.opened[params.text_document.uri][0])

    def work() -> str:
        from nola_cli.fmt import format_source

        return format_source(lines.text, path)

    try:
        formatted = await asyncio.to_thread(work)
    except NolaSyntaxError:  # The diagnostics show it.
        return None
    except NolaError as error:
        ls.warn(str(error))
        return None
    return [] if formatted == lines.text else _text_edits(ls, lines, [Edit(0, len(lines.text), formatted)])
