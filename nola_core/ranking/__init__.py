"""Finding the texts that are most like a query, by the words that they share. It imports nothing else of Nola."""

from nola_core.ranking.bm25 import Index, top
from nola_core.ranking.words import words

__all__ = ["Index", "top", "words"]
