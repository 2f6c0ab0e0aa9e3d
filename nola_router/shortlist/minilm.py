"""Ranking by meaning, with MiniLM. Only this module imports the `embed` extra."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from nola_core.config.settings import is_offline
from nola_core.ranking import words

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it on import.

import huggingface_hub
import numpy
import onnxruntime
import tokenizers

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 128
_WEIGHT = 3.0
_UNRELATED = 0.15
"""Under this cosine, two texts have nothing to do with each other."""


class Meanings:
    """A tool is embedded by its name and description. Its parameters would blur that, and BM25 has them anyway."""

    def __init__(self, tools: Sequence[tuple[str, str]]) -> None:
        self._vectors = numpy.array([_embed_tool(f"{' '.join(words(name))}: {about}") for name, about in tools])

    def fuse(self, query: str, by_words: list[float]) -> list[float]:
        """Add both kinds of score, each in standard deviations. All are 0 if neither kind finds anything."""
        by_meaning = self._vectors @ _embed(query)
        if by_meaning.max() < _UNRELATED:
            return by_words
        fused = _standard(numpy.array(by_words)) + _WEIGHT * _standard(by_meaning)
        # A lone tool has no spread to measure by.
        scores: list[float] = (fused - fused.min() if fused.any() else by_meaning).tolist()
        return scores


def _standard(scores: Any) -> Any:
    return (scores - scores.mean()) / (scores.std() or 1)


def _embed(text: str) -> Any:
    # One text a run: the int8 model scales by the whole batch, so a batch would make a vector depend on its neighbours.
    tokenizer, session = _load()
    ids = numpy.array([tokenizer.encode(text.encode("utf-8", "replace").decode("utf-8")).ids], dtype=numpy.int64)
    inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    return vector / numpy.linalg.norm(vector)


_embed_tool = lru_cache(maxsize=1 << 14)(_embed)


@cache
def _load() -> tuple[Any, Any]:
    tokenizer = tokenizers.Tokenizer.from_file(_fetch("tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # One short text gains little from a pool, whose idle threads spin.
    return tokenizer.compile(), onnxruntime.InferenceSession(_fetch("onnx/model_quantized.onnx"), options)


def _fetch(name: str) -> str:
    """The hub is asked only for a file that is not in its cache."""
    cached = huggingface_hub.try_to_load_from_cache(_REPOSITORY, name)
    if isinstance(cached, str):
        return cached
    return str(huggingface_hub.hf_hub_download(_REPOSITORY, name, local_files_only=is_offline()))
