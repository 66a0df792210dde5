"""Split text into sentences, search terms and tokens. PostgreSQL's own parser cannot split Chinese into words."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from py_rust_stemmers import SnowballStemmer

from memoryhub.harness.folding import fold

_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
LONGEST_WORD = 64

# Kana, Han and Hangul.
_CJK = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
# Python does not count the vowel signs of Indic scripts and Thai as parts of a word.
_LETTER = rf"(?:[^\W_{_CJK}]|[\u0900-\u0963\u0966-\u0eff])"
_WORDS = re.compile(rf"([{_CJK}]+)|({_LETTER}+(?:'{_LETTER}+)*)")
_CJK_CHARACTER = re.compile(f"[{_CJK}]")
_ACCENT = re.compile("[\u0300-\u036f]")
_CLITIC = re.compile(r"'(?:s|d|m|ll|re|ve)$")
_PLAIN = str.maketrans({"’": "'", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_COMMON_WORDS = """
    a about after again all also am an and any are aren't as at be because been before being both but by can can't
    could did didn't do does doesn't doing don't during each for from had has have having he her here hers herself
    him himself his how i if in into is isn't it its itself just me more most my myself no nor not of on or other our
    ours out please she should so some such than that the their theirs them themselves then there these they this
    those through to too up us very was wasn't we were what when where which while who whom whose why will with won't
    would you your yours
"""
_COMMON = frozenset(_COMMON_WORDS.split()) | frozenset("的了吗呢吧啊呀么什哪谁怎我你您他她它们是在有和与也都就这那个请")

_stem = SnowballStemmer("english").stem_word


def sentences(text: str) -> list[str]:
    """Split English or Chinese text into sentences, at their final punctuation and at line breaks."""
    return [sentence.strip() for sentence in _END.split(text) if sentence.strip()]


def terms(text: str) -> list[str]:
    """A text's search terms: English words as stems; Chinese, Japanese and Korean as characters and their pairs."""
    return [_stem(word) for word in _words(text)]


def key_terms(text: str) -> list[str]:
    """The distinct terms that are worth a search. Words such as “the” count only if there are no others."""
    words = list(_words(text))
    telling = [word for word in words if not _is_common(word)]
    return list(dict.fromkeys(map(_stem, telling or words)))


def telling_terms(text: str) -> set[str]:
    """The terms that say what a text is about: no word such as “the”, and no lone Chinese character."""
    return {_stem(word) for word in _words(text) if not (_is_common(word) or _CJK_CHARACTER.fullmatch(word))}


def estimate_tokens(text: str) -> int:
    """About how many tokens a text has: one for each CJK character, and one for four bytes of anything else."""
    rest, characters = _CJK_CHARACTER.subn("", text)
    return characters + (len(rest.encode()) + 3) // 4


def fewest_tokens(text: str) -> int:
    """A lower bound on a text's tokens: a little under one for each word, and one for three CJK characters."""
    rest, characters = _CJK_CHARACTER.subn("", text)
    return len(rest.split()) * 9 // 10 + characters // 3


def _words(text: str) -> Iterator[str]:
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", fold(text))).translate(_PLAIN)
    for cjk, word in _WORDS.findall(unicodedata.normalize("NFC", bare)):
        if word:
            yield _CLITIC.sub("", word)[:LONGEST_WORD]
        else:
            yield from cjk
            yield from map("".join, pairwise(cjk))


def _is_common(word: str) -> bool:
    return word in _COMMON or (_COMMON.issuperset(word) and _CJK_CHARACTER.match(word) is not None)
