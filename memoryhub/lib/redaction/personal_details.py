"""Replace the names, street addresses and birth dates that are known of a run's people, wherever they recur.

Each is known by a key that its spellings share. Text is only ever asked whether a key is known, so keyed hashes
can stand in for what an earlier send of the run revealed.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

from memoryhub.lib import limits
from memoryhub.lib.budgets import check_time
from memoryhub.lib.errors import TooLarge
from memoryhub.lib.text.dates import DATE, readings

NAME, ADDRESS, BIRTH_DATE = "[name]", "[address]", "[birthdate]"
HAN = "\u3040-\u9fff"

_MOST_WORDS = 40
_START = "…"
_MARKERS = "email|phone|card|account|id|secret|redacted|name|address|birthdate"
MARKER = re.compile(rf"(\[(?:{_MARKERS})\])")
# Chinese has no spaces, so there each character is a word, also as a JSON escape. Markers are no words.
_LETTER, _MARK = rf"[^\W_{HAN}]", "[\u0300-\u036f\u0900-\u0963\u0980-\u0e4e]"
_LONGEST_WORD = 100
_SPACED = bytes(byte if chr(byte).isalnum() else ord(" ") for byte in range(256))
_WORD = re.compile(
    rf"({_LETTER}{{1,{_LONGEST_WORD}}}(?:{_MARK}{_LETTER}{{0,100}}){{0,20}}|[{HAN}]|\\u[4-9][0-9a-f]{{3}})"
    rf"|\[(?:{_MARKERS})\]|\\[nrt](?![a-z])"
)
_NAME_BEFORE, _NAME_AFTER = re.compile(r"\[name\][ _./-]\Z"), re.compile(r"[ _./-]\[name\]")
_NUMBER_BESIDE = re.compile(r"\d(?:st|nd|rd|th)?(?: of)?[ -]\0|\0\.?[ -](?:the )?\d")
# After 19, after 20, or alone after a separator. With one class first, a search skips quickly to the next start.
_YEAR_END = re.compile(r"[-/.12](?:(?<=1)9|(?<=2)0|(?<=\D)(?=\d\d(?!\d)))(\d\d)")
_DIGITS = re.compile(r"\d+")
_PHONE = re.compile(r"[+(]?\d(?:[ ().-]{0,2}\d){6,40}")
_EMAIL = re.compile(r"@[\w-]{1,63}(?:\.[A-Za-z\d-]{1,63}){1,8}")

_TITLES = frozenset({"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "jr", "sr", "ii", "iii", "and", "the", "of"})
_MONTHS = frozenset({"jan", "mar", "march", "april", "may", "jun", "june", "august"})
# Names that are also everyday words. In lower case and on their own, they are taken for the word.
_EVERYDAY = _MONTHS.union(
    re.findall(
        r"\w+",
        """an art bank banks best bill black book brown can case cash chance chase cook da day de del der di do du
        early field fine ford frank free gay gift gold good grace grant gray green guy hall he high hill home hope joy
        key king la lane law le little long love low ma man mark max me miles min my new no page park pay per price
        read rich rose sale short small so son song soon summer sun to ton van von ward way week weeks west white will
        win wood you young""",
    )
)
_SHORT_FORMS = {
    **{"street": "st", "avenue": "ave", "road": "rd", "drive": "dr", "boulevard": "blvd", "lane": "ln"},
    **{"court": "ct", "place": "pl", "suite": "ste", "apartment": "apt", "highway": "hwy"},
}

Span = tuple[int, int, str]


class PersonalDetails:
    """The names, addresses and birth dates in one run. `knew` answers for earlier sends, `is_alias` for contacts."""

    def __init__(
        self, knew: Callable[[str], bool] | None = None, is_alias: Callable[[str], bool] | None = None
    ) -> None:
        # As they were written, each with its marker.
        self.values: set[tuple[str, str]] = set()
        self.keys: set[str] = set()
        # The `links` of all that was replaced, by which a search for the original text can still find the run.
        self.links: set[str] = set()
        self._knew, self._is_alias = knew, is_alias

    def __bool__(self) -> bool:
        return bool(self.keys or self._knew or self._is_alias)

    def add(self, marker: str, value: str) -> None:
        """Learn a name, an address or a birth date, as `marker` says, so that it is hidden wherever it recurs."""
        self._require_few()
        words = words_in(value)
        if marker == BIRTH_DATE:
            days = {day for found in DATE.finditer(value) for day in readings(found[0])}
            # With the last two digits of its year, without which a text need not be searched for dates.
            self.keys |= {BIRTH_DATE + part for day in days for part in (day, day[2:4])}
        elif marker == ADDRESS:
            if 1 < len(words) <= _MOST_WORDS:
                self._add_phrase(ADDRESS, words)
        else:
            for whole in re.findall(f"[{HAN}]{{2,8}}", value):
                self._add_phrase(NAME, words_in(whole))
            for word in set(words) - _TITLES:
                if len(word) > 1:
                    self._add_phrase(NAME, [word])

    def may_be_in(self, signs: frozenset[str]) -> bool:
        """Whether a text may hold a known detail: a quick test, given the `signs_in` that text."""
        if self._is_alias or not self.keys.isdisjoint(signs):
            return True
        return self._knew is not None and any(map(self._knew, signs))

    def hide(self, text: str) -> str:
        """Replace each known detail in a text with its marker, and note the replaced words in `links`."""
        pieces, position = [], 0
        for start, end, marker in self.spans(text):
            # With the word on each side.
            before, after = words_in(text[max(start - 40, 0) : start]), words_in(text[end : end + 40])
            own = words_in(text[start:end])
            self.links |= {*own, *links([*before[-1:], *own, *after[:1]])}
            self._require_few()
            pieces += [text[position:start], marker]
            position = end
        return "".join([*pieces, text[position:]])

    def spans(self, text: str) -> Iterator[Span]:
        """Yield the start, end and marker of each known detail in a text, in order and without overlap."""
        position = 0
        found = [*self._phrases(text), *self._dates(text), *self._aliases(text)]
        for start, end, marker in sorted(found, key=lambda span: (span[0], -span[1])):
            check_time()
            if start >= position:
                position = end
                yield start, end, marker

    def _require_few(self) -> None:
        if len(self.keys) + len(self.links) > limits.RUN_MENTIONS:
            raise TooLarge(
                f"A run has more than {limits.RUN_MENTIONS:,} different mentions of names, addresses and "
                "birth dates. Split it."
            )

    def _add_phrase(self, marker: str, words: list[str]) -> None:
        # With its first word and its first two, so that a search can give up early.
        self.keys |= {_phrase_key(marker, words), _phrase_key(_START, words[:1]), _phrase_key(_START, words[:2])}

    def _knows(self, key: str) -> bool:
        return key in self.keys or (self._knew is not None and self._knew(key))

    def _phrases(self, text: str) -> Iterator[Span]:
        check_time()
        openers = {word for word in _distinct_words(text) if self._knows(_start_key(word))}
        doubtful, sure = [], set[int]()
        for opener in _WORD.finditer(text) if openers else ():
            if opener[1] in openers and (span := self._longest_phrase(text, opener.start())):
                if span[1] == opener.end() and _may_be_no_name(text, opener):
                    doubtful.append(span)
                else:
                    yield span
                if span[2] == NAME:
                    sure |= {span[0] - 1, span[1] + 1}
        # Beside another name, as in MIA LI and will_smith_7, it is one.
        for start, end, marker in doubtful:
            follows = start in sure and text[start - 1] in " _./-"
            leads = end in sure and text[end] in " _./-"
            if follows or leads or _NAME_BEFORE.search(text, max(start - 7, 0), start) or _NAME_AFTER.match(text, end):
                yield start, end, marker

    def _longest_phrase(self, text: str, start: int) -> Span | None:
        check_time()
        longest, words = None, list[str]()
        for word in _WORD.finditer(text, start):
            if not word[1]:
                break
            words.append(_plain(word[1]))
            if len(words) > 1 and not self._knows(_phrase_key(_START, words[:2])):
                break
            for marker in (NAME, ADDRESS):
                if self._knows(_phrase_key(marker, words)):
                    longest = start, word.end(), marker
            if len(words) == _MOST_WORDS:
                break
        return longest

    def _dates(self, text: str) -> Iterator[Span]:
        has_a_year = any(self._knows(BIRTH_DATE + year) for year in set(_YEAR_END.findall(text)))
        for found in DATE.finditer(text) if has_a_year else ():
            if any(self._knows(BIRTH_DATE + day) for day in readings(found[0])):
                yield *found.span(), BIRTH_DATE

    def _aliases(self, text: str) -> Iterator[Span]:
        """Those that no pattern can tell from other text: a bare number, or Chinese before an `@`."""
        if not self._is_alias:
            return
        for number in _PHONE.finditer(text):
            check_time()
            # Another number may stand right beside it.
            groups = list(_DIGITS.finditer(text, *number.span()))
            for place, first in enumerate(groups):
                for last in groups[place : place + 6]:
                    if self._is_alias(text[first.start() : last.end()]):
                        yield first.start() if place else number.start(), last.end(), "[phone]"
        for domain in _EMAIL.finditer(text):
            check_time()
            for start in range(max(domain.start() - 64, 0), domain.start()):
                if not text[start].isspace() and self._is_alias(text[start : domain.end()]):
                    yield start, domain.end(), "[email]"


def signs_in(text: str) -> frozenset[str]:
    """Lookup keys of the text's words and years. It can hold a known personal detail only if one key is known."""
    return frozenset([*map(_start_key, _distinct_words(text)), *map(BIRTH_DATE.__add__, _YEAR_END.findall(text))])


def _distinct_words(text: str) -> set[str]:
    """All that `_WORD` finds, and perhaps the insides of markers. Plain text is split, which is much quicker."""
    if text.isascii() and "\\" not in text:
        words = set(text.encode().translate(_SPACED).decode().split())
        if len(text) <= _LONGEST_WORD or max(map(len, words), default=0) <= _LONGEST_WORD:
            return words
    return set(_WORD.findall(text))


def words_in(text: str) -> list[str]:
    """Split text into words, without differences of case, width and accents. Redaction markers are left out."""
    return [_plain(word) for word in _WORD.findall(text) if word]


def links(words: list[str]) -> set[str]:
    """Each pair of neighbouring words, joined by a space, or else the only word."""
    return set(map(" ".join, pairwise(words))) or set(words)


def _phrase_key(marker: str, words: list[str]) -> str:
    return marker + " ".join(words if marker == NAME else (_SHORT_FORMS.get(word, word) for word in words))


@lru_cache(maxsize=16_384)
def _start_key(word: str) -> str:
    return _phrase_key(_START, [_plain(word)])


def _plain(word: str) -> str:
    if word.startswith("\\u"):
        return chr(int(word[2:], 16))
    return word.lower() if word.isascii() else _without_accents(word)


@lru_cache(maxsize=8192)
def _without_accents(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(char))


def _may_be_no_name(text: str, word: re.Match[str]) -> bool:
    """Mia flies from MIA, Will says "I will", and May leaves on May 20."""
    written, (start, end) = word[0], word.span()
    around = f"{text[max(start - 8, 0) : start]}\0{text[end : end + 8]}"
    if written.lower() in _MONTHS and _NUMBER_BESIDE.search(around):
        return True
    return written in _EVERYDAY or (len(written) <= 3 and written.isupper())
