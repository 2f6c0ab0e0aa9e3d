"""Text to search terms, the same way for a query and a tool."""

import re
import unicodedata
from functools import lru_cache

from snowballstemmer.english_stemmer import EnglishStemmer

_STOP = """a about all also am an and any are as at be been being but by can could did do does for from had has have he
her him his how i if in into is it its just me my of on or our please s she should so some than that the their them then
there these they this those to us was we were what when where which who whom why will with would you your"""
_STOP_WORDS = frozenset(_STOP.split())
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2,}")
_WORD = re.compile(r"[^\W_]+")
_PREFIX = 5
_LONGEST_STEMMED = 40


def words(text: str) -> list[str]:
    """Split prose, snake_case and camelCase into lower-case words, without accents or stop words."""
    if not text.isascii():
        text = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
        text = _UNSPACED.sub(_pairs, text)
    return [word for word in _WORD.findall(_CAMEL_HUMP.sub(" ", text).casefold()) if word not in _STOP_WORDS]


def _pairs(run: re.Match[str]) -> str:
    """Chinese, Japanese and Thai put no space between words, so each pair of characters counts as one."""
    return " " + " ".join(map(str.__add__, run[0], run[0][1:])) + " "


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in _forms(word)]


@lru_cache(maxsize=1 << 16)
def _forms(word: str) -> tuple[str, ...]:
    """A word, its stem and its first letters: the closer two words are, the more of these they share."""
    if len(word) > _LONGEST_STEMMED:
        return (word,)
    stem = "~" + EnglishStemmer().stemWord(word)  # A stemmer holds state, so threads cannot share one.
    return (word, stem, "^" + word[:_PREFIX]) if word.isalpha() else (word, stem)
