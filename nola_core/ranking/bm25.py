"""A BM25F index. All weights are worked out when it is built, so a query only adds them up."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from nola_core.ranking.words import terms

_K1, _B = 1.2, 0.75


class Index:
    """Ranks documents for a query. It never changes, so threads may share one.

    A document is a text, or a tuple of texts (its fields) with one of `weights` for each.
    """

    def __init__(self, documents: Sequence[str | tuple[str, ...]], weights: Sequence[float] = (1.0,)) -> None:
        self._size = len(documents)
        rows = [(document,) if isinstance(document, str) else document for document in documents]
        frequencies: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for field, weight in enumerate(weights):
            texts = [terms(row[field]) for row in rows]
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
        """One score for each document, in their order. It is 0 if no word is shared, and otherwise positive."""
        scores = [0.0] * self._size
        for term in dict.fromkeys(terms(query)):  # In a fixed order, so that rounding is the same on every run.
            for position, weight in self._postings.get(term, ()):
                scores[position] += weight
        return scores


def top(scores: Sequence[float], count: int) -> list[int]:
    """The positions of the highest scores, best first. Of equal scores, the earlier one comes first."""
    return heapq.nlargest(count, range(len(scores)), key=scores.__getitem__)
