import sys

import pytest

from nola_core.ranking import Index, top, words
from tests.support.cli import process


def test_plain_texts_are_ranked_and_ties_keep_their_order():
    index = Index(["Where is my card?", "I was charged twice", "My card was declined", ""])
    scores = index.scores("why did they decline the card")
    assert top(scores, 4) == [2, 0, 1, 3]
    assert scores[1] == scores[3] == 0
    assert Index([]).scores("card") == []


def test_a_field_counts_by_its_weight():
    documents = [("fee", "card"), ("card", "fee")]
    assert top(Index(documents, (2, 1)).scores("card"), 1) == [1]
    assert top(Index(documents, (1, 2)).scores("card"), 1) == [0]


@pytest.mark.parametrize("text", ["मेरा ऑर्डर रद्द करें", "ஆர்டரை ரத்து செய்", "অর্ডার বাতিল করুন", "주문 취소"])
def test_words_with_vowel_signs_stay_whole(text):
    assert words(f"{text}।") == text.split()


@pytest.mark.parametrize(("marked", "bare"), [("Café Ａ1", "cafe a1"), ("كِتَاب", "كتاب"), ("שָׁלוֹם", "שלום")])
def test_optional_marks_make_no_difference(marked, bare):
    assert words(marked) == bare.split()


def test_words_that_differ_only_in_their_vowels_do_not_match():
    assert [score > 0 for score in Index(["किताब", "कुतुब"]).scores("किताब")] == [True, False]


def test_the_stemmer_loads_on_first_use(tmp_path):
    program = "import sys, nola_core.ranking; print('snowballstemmer' in sys.modules)"
    assert process(sys.executable, "-c", program, cwd=tmp_path).out == "False\n"
