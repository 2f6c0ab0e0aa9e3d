"""Splitting text into search terms, in the same way for a query and a document."""

import re
import unicodedata
from functools import lru_cache

_STOP = """a about all also am an and any are as at be been being but by can could did do does for from had has have he
her him his how i if in into is it its just me my of on or our please s she should so some than that the their them then
there these they this those to us was we were what when where which who whom why will with would you your"""
_STOP_WORDS = frozenset(_STOP.split())
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
# Marks that writers often leave out: accents, Hebrew and Arabic vowel points, and invisible joiners and selectors.
_OPTIONAL_MARKS = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u00ad\u200c\u200d\ufe00-\ufe0f]"
)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2,}")
_PREFIX = 5
_LONGEST_STEMMED = 40


def words(text: str) -> list[str]:
    """Split prose, snake_case and camelCase into lower-case words, without accents or English stop words."""
    found = _ASCII_WORD.findall(_CAMEL_HUMP.sub(" ", text).lower()) if text.isascii() else _unicode_words(text)
    return [word for word in found if word not in _STOP_WORDS]


def _unicode_words(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    # A word is letters, numbers and marks. The `\w` of `re` leaves out marks, such as the vowel signs of Hindi.
    text = "".join(char if unicodedata.category(char)[0] in "LNM" else " " for char in text)
    return _CAMEL_HUMP.sub(" ", _UNSPACED.sub(_pairs, text)).casefold().split()


def _pairs(run: re.Match[str]) -> str:
    """In a script with no spaces between words, each pair of neighbouring characters counts as a word."""
    return " " + " ".join(map(str.__add__, run[0], run[0][1:])) + " "


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in _forms(word)]


@lru_cache(maxsize=1 << 16)
def _forms(word: str) -> tuple[str, ...]:
    """A word, its stem and its first letters: the closer two words are, the more of these they share."""
    from snowballstemmer.english_stemmer import EnglishStemmer  # Slow to import: it loads every language.

    if len(word) > _LONGEST_STEMMED:
        return (word,)
    stem = "~" + EnglishStemmer().stemWord(word)  # A stemmer holds state, so threads cannot share one.
    return (word, stem) if any(map(str.isdigit, word)) else (word, stem, "^" + word[:_PREFIX])
