"""Replace secrets and personal data with markers, offline.

The built-in rules take linear time: each repetition is bounded, or cannot start inside an earlier attempt.
"""

import copy
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ahocorasick_rs import AhoCorasick

from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.budgets import check_time
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.files.structured import count_values
from memoryhub.lib.redaction.personal_details import MARKER, PersonalDetails, signs_in
from memoryhub.lib.redaction.secrets import LIKELY_SECRETS, SECRET_NAME, Rule, locate_secrets, rule
from memoryhub.lib.text.patterns import compile_pattern

_MOST_NAMES, _NAME_CHARACTERS = 20, 60
_MAX_PASSES = 8
# A search cannot be stopped. At worst it takes a step for each instruction and byte, and this many take some seconds.
_MAX_STEPS = 2_000_000_000


def _number_rule(marker: str, pattern: str, confirm: Callable[[str], object] = bool) -> Rule:
    # Digits inside a hash, a decimal, a UUID or a reference such as ORD-… are not a number of their own.
    return rule(marker, rf"(?<![A-Za-z\d])(?<!\d\.)(?<![A-Z\d]-)(?:{pattern})(?![A-Za-z\d]|[.-]\d)", confirm=confirm)


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _has_id_check_digit(number: str) -> bool:
    """ISO 7064 MOD 11-2, where X stands for ten."""
    digits = [10 if char in "Xx" else int(char) for char in reversed(number) if char.isalnum()]
    return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1


def _has_iban_check_digits(iban: str) -> bool:
    """ISO 7064 MOD 97-10, where A stands for ten."""
    plain = iban.replace(" ", "")
    return int("".join(str(int(char, 36)) for char in plain[4:] + plain[:4])) % 97 == 1


_LETTERS = r"A-Za-z\u00c0-\u052f"
_PHONE_WORDS = ("phone", "mobile", "tel", "call", "电话", "手机")

# A rule runs only on text that holds one of its hints. Of two that match at one place, the first wins.
_WORD_RULES = [
    *LIKELY_SECRETS,
    rule(
        "[email]",
        rf"(?<![{_LETTERS}\d_.+-])(?:[DOdo]')?[{_LETTERS}\d_.+-]++(?<![.+-])(?:@++|%40)"
        rf"(?!\dx\.)(?:[{_LETTERS}\d-]++\.)+[{_LETTERS}]{{2,}}",
        *("@", "%40"),
    ),
    # Ten bare digits could be an order or a timestamp, unless the words before them say otherwise.
    rule(
        "[phone]",
        rf"(?i)(?<![a-z])(?:{'|'.join(_PHONE_WORDS)})(?:[ _]?(?:number|me|at|on|is|号码?|是)){{0,2}}[ :=#\"']{{0,4}}"
        r"(\d{10,11}|0\d{1,4}[ -]\d{3,4}[ -]?\d{3,4})(?![a-z\d]|[.-]\d)",
        *_PHONE_WORDS,
    ),
    rule(
        "[account]",
        r"(?i)(?:bank[ _]?account|account[ _]?number|银行账[号户])(?:[ _]?(?:number|no\.?|is|是)){0,2}[ :=#\"']{0,4}"
        r"(\d(?:[ -]?\d){6,18})(?![a-z\d])",
        *("account", "银行"),
    ),
]
_HINTS = AhoCorasick(sorted({hint for rule in _WORD_RULES for hint in rule.hints}))

_IBAN = rule(
    "[account]", r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?\d{1,3}|[A-Z\d]{0,3})\b", confirm=_has_iban_check_digits
)
_ISSUER = r"(?=[3-6]|2[2-7])"
_LONG_NUMBER = re.compile(r"\d(?:[ ().-]{0,2}\d|(?!)){8,}+", re.ASCII)
_NUMBER_RULES = [
    _number_rule("[id]", r"[1-8]\d{5} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{3}[\dXx]", _has_id_check_digit),
    _number_rule("[card]", r"(?=62|4)(?:\d{19}|\d{4}(?:[ -]\d{4}){3}[ -]\d{3})", _passes_luhn),
    _number_rule("[card]", rf"{_ISSUER}\d{{4}}(?:[ .-]?\d{{4}}){{3}}", _passes_luhn),
    _number_rule("[card]", r"3\d{3}[ -]?\d{6}[ -]?\d{4,5}", _passes_luhn),
    # A plus sign also comes before a decimal, and before a date in a diff.
    _number_rule("[phone]", r"\+(?!\d+\.\d++(?!\.\d)|\d{4}-\d\d-\d\d)[1-9](?:[ ().-]{0,2}\d){8,14}"),
    _number_rule("[phone]", r"(?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[.-]\d{3}[.-]|[2-9]\d\d \d{3}[ -])\d{4}"),
    _number_rule("[phone]", r"(?:(?:00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}"),
]

_SECRET_KEY = re.compile(rf"(?:{SECRET_NAME}|(?i:authorization|cookie|credentials|cv[vc]))\Z")
_NUMBER_KEYS = {
    "[phone]": re.compile(r"(?i)phone|mobile|(?<![a-z])(?:tel|cell|fax)(?![a-z])|电话|手机"),
    "[id]": re.compile(r"(?i)id_?(?:card|number)|national_?id|(?<![a-z])ssn|身份证"),
    "[account]": re.compile(r"(?i)(?:bank_?account|(?:account|acct|routing)_?(?:number|no)|银行账[号户])\Z"),
    "[card]": re.compile(r"(?i)card|(?<![a-z])(?:pan|cc)(?![a-z])|卡号"),
}
# These say nothing themselves, as in {"card": {"number": …}}.
_PLAIN_KEYS = ("number", "value")
# What is about a phone or a card, and is not its number: `phone_verified_at`, `card_id`.
_DETAIL_KEY = re.compile(r"(?i:[_-](?:id|at)|date|time|price|amount)\Z|[a-z](?:Id|At)\Z")
_BARE_NUMBER = re.compile(r"[+(]?\d(?:[ ().-]{0,2}\d){6,18}[Xx]?", re.ASCII)

_PLAIN_FORMS = (
    {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
    | dict.fromkeys([0xA0, 0x2009, 0x202F, 0x3000], ord(" "))
    | dict.fromkeys(range(0x2010, 0x2014), ord("-"))
)
_WIDE = re.compile(f"[{''.join(map(chr, _PLAIN_FORMS))}]+")
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(?:[nrt]|u[0-9a-fA-F]{4})")
_OPENS_JSON = re.compile(r'\s*[\[{"]')


class Redactor:
    """Replaces secrets and personal data with markers, by built-in rules and a project's own patterns. Idempotent."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = []
        for number, pattern in enumerate(patterns, 1):
            with located(f"Pattern {number}"):
                compiled = compile_pattern(pattern)
                if any(not match.group() for probe in (b"", b"a 1") for match in compiled.finditer(probe)):
                    raise Invalid("It matches empty text. Make it match at least one character.")
            self._patterns.append(compiled)
        # Keys, small values and the system prompt repeat throughout a log.
        self._text = lru_cache(maxsize=16_384)(self._settled)
        self._marker_for = lru_cache(maxsize=16_384)(_marker_for)
        self._signs_in = lru_cache(maxsize=16_384)(signs_in)
        self._hide: Callable[[str], str] = str

    def hiding(self, details: PersonalDetails) -> "Redactor":
        """A redactor that also replaces these personal details, which must be complete. It shares this one's caches."""
        if not details:
            return self

        def hide(text: str) -> str:
            return details.hide(text) if details.may_be_in(self._signs_in(text)) else text

        redactor = copy.copy(self)
        # They go last, since a name can be part of an email address.
        redactor._hide, redactor._text = hide, lru_cache(maxsize=4096)(lambda text: hide(self._text(text)))
        return redactor

    def text(self, text: str) -> str:
        """Redact prose. For text that may be JSON and has to stay so, use `value`."""
        return self._text(text)

    def value(self, value: Any) -> Any:
        """Redact a JSON-like value: its keys, its values, and JSON that its strings hold."""
        return self._value(value, key="")

    def _value(self, value: Any, key: str) -> Any:
        expected = self._marker_for(key)
        if not expected and type(value) is str and value[:1].isalnum():
            return self._text(value)  # Most values, and so first.
        if value is None or isinstance(value, bool) or value == "":
            return value
        if expected == "[secret]":
            return expected
        if isinstance(value, dict):
            text, redact = self._text, self._value
            return _distinct(
                [(text(name), redact(item, key if name in _PLAIN_KEYS else name)) for name, item in value.items()]
            )
        if isinstance(value, (list, tuple)):
            return [self._value(item, key) for item in value]
        written = str(value).removesuffix(".0")
        if expected and _BARE_NUMBER.fullmatch(written) and (expected != "[card]" or len(written) >= 13):
            return expected
        if isinstance(value, str):
            return within_json(value, self.value, self._text)
        if self._own_patterns(written) != written:
            return "[redacted]"
        # A long number may be a phone's, or a birth date.
        return hidden if len(written) > 6 and (hidden := self._hide(written)) != written else value

    def _settled(self, text: str) -> str:
        # A marker can uncover what it was joined to. Only crafted text does so again and again.
        for _ in range(_MAX_PASSES):
            check_time()
            before, text = text, self._own_patterns(_built_in(text))
            if text == before:
                return text
        return "[redacted]"

    def _own_patterns(self, text: str) -> str:
        for pattern in self._patterns:
            pieces = MARKER.split(text)
            pieces[::2] = [_replace(pattern, piece) for piece in pieces[::2]]
            text = "".join(pieces)
        return text


def within_json(text: str, change: Callable[[Any], Any], otherwise: Callable[[str], str]) -> str:
    """Apply `change` to the JSON that a text holds, or `otherwise` to the text. Unchanged JSON keeps its spelling."""
    if not _OPENS_JSON.match(text):
        return otherwise(text)
    if len(text) > limits.RUN_VALUES:
        count_values(text, limits.RUN_VALUES)
    try:
        held = _DECODER.decode(text)
        changed = change(held)
        return text if changed == held else storable(_ENCODER.encode(changed))
    except (ValueError, RecursionError):
        return otherwise(text)


def without_secrets(text: str) -> str:
    """Redact only credentials, for text that is meant to be personal, such as what an agent remembers of someone."""
    return _built_in(text, only="[secret]")


def find_contacts(text: str) -> Iterator[str]:
    """The email addresses and phone numbers that redaction would replace."""
    return (text[start:end] for start, end, marker in _findings(_plain(text)) if marker in ("[email]", "[phone]"))


def _replace(pattern: Any, text: str) -> str:
    def marker(match: Any) -> bytes:
        # One search takes linear time, but each of many can run to the end of the text.
        check_time()
        return b"[redacted]" if match.group() else b""

    data = text.encode(errors="replace")
    check_time()
    if pattern.programsize * len(data) > _MAX_STEPS:
        most = _MAX_STEPS // pattern.programsize
        raise TooLarge(f"A redaction pattern is too large for a text of more than {most:,} bytes. Simplify it.")
    return str(pattern.sub(marker, data), errors="replace")


def _built_in(text: str, only: str = "") -> str:
    if not (findings := list(_findings(_plain(text)))):
        return text
    pieces, position = [], 0
    for start, end, marker in sorted(findings, key=lambda finding: finding[0]):
        if start >= position and only in ("", marker):
            pieces += [text[position:start], marker]
            position = end
    return "".join([*pieces, text[position:]])


def _plain(text: str) -> str:
    """The text with full-width forms and escapes out of the way. Every character keeps its position."""
    narrow = text if text.isascii() else _WIDE.sub(lambda wide: wide[0].translate(_PLAIN_FORMS), text)
    if "\\" not in narrow:
        return narrow
    return _ESCAPE.sub(lambda escape: ("@" if escape[0].endswith("u0040") else "\n") * len(escape[0]), narrow)


def _findings(text: str) -> Iterator[tuple[int, int, str]]:
    for secret in locate_secrets(text):
        yield secret.start, secret.end, "[secret]"
    hints = set(_HINTS.find_matches_as_strings(storable(text).lower(), overlapping=True))
    for each in _WORD_RULES if hints else ():
        if not hints.isdisjoint(each.hints):
            yield from each.find(text, 0, len(text))
    for number in _LONG_NUMBER.finditer(text):
        check_time()
        # Most of an IBAN is digits, so it is looked for only around those.
        yield from _IBAN.find(text, number.start() - 12, number.end() + 16)
        for each in _NUMBER_RULES:
            # With room for a leading + or (, a final X, and what follows it.
            yield from each.find(text, number.start() - 2, number.end() + 3)


def _marker_for(key: str) -> str | None:
    """What a key says that its value is."""
    key = MARKER.sub(" ", key)
    if _SECRET_KEY.search(key):
        return "[secret]"
    if _DETAIL_KEY.search(key) and not key.lower().startswith("national"):
        return None
    return next((marker for marker, names in _NUMBER_KEYS.items() if names.search(key)), None)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Number the keys that repeat, so that no value is lost or goes unseen."""
    if len(mapping := dict(pairs)) == len(pairs):
        return mapping
    mapping = {}
    for position, (key, value) in enumerate(pairs, 1):
        while key in mapping:
            key = f"#{position}: {key}"
        mapping[key] = value
    return mapping


_DECODER, _ENCODER = json.JSONDecoder(object_pairs_hook=_distinct), json.JSONEncoder(ensure_ascii=False)


def ignored_names(names: Iterable[str]) -> list[str]:
    """A few names of ignored fields, cut and redacted: a key may be anyone's text, and replies are kept and logged."""
    if not (chosen := sorted(set(names))[:_MOST_NAMES]):
        return []
    redactor = Redactor()
    return sorted({redactor.text(name)[:_NAME_CHARACTERS] for name in chosen})


# A number is known by its end, since it is written with and without country and trunk codes.
_PHONE_DIGITS = 9
_LEAST_DIGITS = 7


def as_contact(text: str) -> str | None:
    """An email address or a phone number in one standard spelling. None unless all of the text is one."""
    text = fold(text).removeprefix("mailto:").removeprefix("tel:").replace("%40", "@")
    if "@" in text:
        name, _, domain = text.rpartition("@")
        return text if name and "." in domain and " " not in text else None
    digits = text.translate(dict.fromkeys(map(ord, "+()-.‐‑‒– ")))
    return digits[-_PHONE_DIGITS:] if digits.isdecimal() and len(digits) >= _LEAST_DIGITS else None


def contacts_in(text: str) -> set[str]:
    """The email addresses and phone numbers in a text, each as `as_contact` spells it."""
    return {contact for found in find_contacts(text) if (contact := as_contact(found))}
