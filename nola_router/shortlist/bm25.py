"""BM25F over a tool's name, description and parameters. All weights are worked out when the index is built."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nola_router.shortlist.words import terms

_K1, _B = 1.2, 0.75
_FIELD_WEIGHTS = (2.0, 1.0, 1.0)


class Document(NamedTuple):
    name: str
    description: str
    parameters: str


class Bm25:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._size = len(documents)
        frequencies: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for field, weight in enumerate(_FIELD_WEIGHTS):
            texts = [terms(document[field]) for document in documents]
            average = sum(map(len, texts)) / max(self._size, 1) or 1
            for position, text in enumerate(texts):
                each = weight / (1 - _B + _B * len(text) / average)
                for term, count in Counter(text).items():
                    found = frequencies[term]
                    found[position] = found.get(position, 0) + each * count
        self._postings: dict[str, list[tuple[int, float]]] = {}
        for term, found in frequencies.items():
            rarity = math.log(1 + (self._size - len(found) + 0.5) / (len(found) + 0.5))
            self._postings[term] = [(position, rarity * count / (count + _K1)) for position, count in found.items()]

    def scores(self, query: str) -> list[float]:
        scores = [0.0] * self._size
        for term in dict.fromkeys(terms(query)):  # In a fixed order, so that rounding is the same on every run.
            for position, weight in self._postings.get(term, ()):
                scores[position] += weight
        return scores
