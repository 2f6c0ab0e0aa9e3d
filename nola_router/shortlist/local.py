"""The ranker that needs no key: BM25, fused with MiniLM when the `embed` extra is installed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from nola_core.ranking import Index

if TYPE_CHECKING:
    from nola_core import Tool
    from nola_router.shortlist.minilm import Meanings

_EMBED_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub", "numpy")
_FIELD_WEIGHTS = (2.0, 1.0, 1.0)


class Document(NamedTuple):
    """The text of a tool that is searched."""

    name: str
    description: str
    parameters: str


class LocalRanker:
    def __init__(self, documents: tuple[Document, ...], embed: bool) -> None:
        self._words = Index(documents, _FIELD_WEIGHTS)
        self._meanings: Meanings | None = None
        self.embed_error: str | None = None
        if embed and documents:
            try:
                from nola_router.shortlist import minilm

                self._meanings = minilm.Meanings([(d.name, d.description) for d in documents])
            except Exception as error:  # A download, a native library or a damaged file: words alone still rank.
                self.embed_error = f"MiniLM could not load: {type(error).__name__}: {error}"

    def scores(self, query: str) -> list[float]:
        """One for each tool, in order. No score is negative, and all are 0 if nothing matches."""
        scores = self._words.scores(query)
        return self._meanings.fuse(query, scores) if self._meanings else scores


_indexed = lru_cache(maxsize=8)(LocalRanker)


def local_ranker(tools: Sequence[Tool]) -> LocalRanker:
    """The last few catalogues keep their index, so a new Router over the same tools costs little."""
    documents = tuple(Document(tool.name, tool.description, " ".join(_prose(tool.parameters))) for tool in tools)
    embed = os.environ.get("NOLA_EMBED") != "0" and all(map(find_spec, _EMBED_EXTRA))
    return _indexed(documents, embed)


def _prose(schema: Any) -> Iterator[str]:
    """The names, descriptions and allowed values in a schema, at any depth."""
    if isinstance(schema, list):
        for member in schema:
            yield from _prose(member)
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        if keyword in ("description", "const"):
            yield str(value)
        elif keyword == "enum" and isinstance(value, list):
            yield from map(str, value)
        elif keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            for name, member in value.items():
                yield name
                yield from _prose(member)
        elif keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"):
            yield from _prose(value)
