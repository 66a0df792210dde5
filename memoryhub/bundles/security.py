"""Scan a bundle for signs that it is malicious. It runs nothing and calls nobody, and finding nothing is no proof."""

import binascii
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import count, islice
from typing import Any

import re2

from memoryhub.bundles.bundle import Bundle, is_served, text_of_file
from memoryhub.bundles.security_rules import NO_WARNING, RULES, WARNING, Rule
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.text.scripts import is_script

MOST_FINDINGS = 100
# Places that one scan looks at closely. Real skills have a few thousand at most.
MOST_SIGNS = 100_000
_CLOSE_BYTES, _LINE_BYTES, _WIDE_BYTES = 60, 400, 500
_PROSE = (".md", ".mdx", ".txt", ".rst")

# Full-width letters and marks, as a Chinese keyboard types them.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    0x3000: 32,
    0xA0: 32,
    0x2019: 39,
    9: 32,
    13: None,
    0x1E: 32,
}
_PROGRAMS = (b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_MEDIA = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".ttf", ".otf", ".woff", ".woff2"),
    *(".mp3", ".mp4", ".wav", ".pdf", ".docx", ".xlsx", ".pptx"),
)
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_JOINT = "\x1e"
_BLANKS = re.compile("  +")
# A command that goes on in the next line, and in a document also a sentence that does.
_CONTINUED = re.compile(r" ?\\ ?\n ?|(?<=\s\|) ?\n (?=\w)")
_WRAPPED = re.compile(rf"{_CONTINUED.pattern}|(?<=[a-z,]) ?\n ?(?=[a-z]{{2}})")
_UNSEEN = "[\u00ad\u200b-\u200d\u2060-\u2064\ufeff]"
# Tag characters and runs of zero-width ones can spell text, and overrides can reorder it. A flag emoji has a few tags.
_INVISIBLE = (
    r"[\x{e0020}-\x{e007e}]{7}|[\x{e0100}-\x{e01ef}]{2}|[\x{202d}\x{202e}]"
    rf"|{_UNSEEN}{{4}}|(?:[a-z]{_UNSEEN}){{3}}"
)
_ENCODED = r"(?:(?:\\x|%|\\u00)[0-9a-fA-F]{2}){16,}|(?:\d{2,3}, ?){16,}|(?:&#\d{2,5};){16,}|[A-Za-z0-9+/]{28,}"
_SENTENCE = re.compile(r"(?:[A-Za-z']{2,}[,.:;]? ){3}|[\u4e00-\u9fff]{6}")


@dataclass(frozen=True)
class Finding:
    """A place that a person should read. It quotes nothing, so it is safe to store and to show."""

    rule: str
    # `low` is for files that agents never receive, and needs no reviewer.
    severity: str
    path: str
    line: int
    message: str
    # The same in every version in which this passage of a document, or this whole script, is the same.
    id: str


def scan(bundle: Bundle) -> list[Finding]:
    """What a reviewer should read in the bundle's files, by file and line."""
    signs = count()

    def has_room() -> bool:
        return next(signs) < MOST_SIGNS

    # What agents receive comes first, so that it is not crowded out.
    paths = sorted(bundle.files, key=lambda path: not is_served(path))
    found = list(islice((each for path in paths for each in _in_file(path, bundle, has_room)), MOST_FINDINGS))
    if not has_room() or (len(found) == MOST_FINDINGS and is_served(found[-1].path)):
        message = "There is too much here for the scan to list. Read all that changed."
        found.append(_finding("unreadable", "high", "SKILL.md", 1, message, bundle.digest.encode()))
    return sorted(found, key=lambda each: (each.path, each.line))


def _in_file(path: str, bundle: Bundle, has_room: Callable[[], bool]) -> Iterator[Finding]:
    data = bundle.files[path]
    text, as_bytes = text_of_file(data), data.decode(errors="ignore")
    if text is not None:
        yield from _hidden_in(path, text.encode(), has_room)
    elif data.startswith(_PROGRAMS) or not path.lower().endswith(_MEDIA):
        yield _finding("unreadable", "medium", path, 1, "It may be a program or an archive, and cannot be read.", data)
    is_code, is_prose = is_script(path, data, is_executable=path in bundle.executable), path.lower().endswith(_PROSE)
    found: dict[tuple[int, str], tuple[Rule, set[str]]] = {}
    # A shell reads the bytes of a file that passes for UTF-16.
    for reading in (text or "", as_bytes) if text is None or data.startswith(_UTF_16) else (text,):
        plain = _plain(reading, is_prose=is_prose)
        for rule in (each for each in RULES if is_code or not each.scripts_only):
            for line, passage in _places(rule, plain, has_room, is_prose=is_prose):
                found.setdefault((line, rule.name), (rule, set()))[1].add(sha256(passage).hexdigest())
    # What a line of a script does depends on the others, so any change to it makes its findings new.
    script = sha256(data).hexdigest() if is_code else ""
    for (line, _), (rule, passages) in sorted(found.items()):
        yield _finding(
            rule.name, rule.severity, path, line, rule.message, " ".join([script, *sorted(passages)]).encode()
        )


def _plain(text: str, *, is_prose: bool) -> bytes:
    """In lower case, and with what only lays it out undone. A line that goes on keeps the number of its start."""
    text = _BLANKS.sub(" ", re.sub(_UNSEEN, "", text).translate(_PLAIN))
    # Every second part of a document is a block of code.
    parts = enumerate(text.split("```"))
    joined = "```".join((_WRAPPED if is_prose and n % 2 == 0 else _CONTINUED).sub(_JOINT, part) for n, part in parts)
    whole = re.sub(f"{_JOINT}.*", lambda rest: rest[0].replace(_JOINT, " ") + "\n" * rest[0].count(_JOINT), joined)
    return whole.lower().encode()


def _places(rule: Rule, text: bytes, has_room: Callable[[], bool], *, is_prose: bool) -> Iterator[tuple[int, bytes]]:
    """The lines at which the rule holds, each with the passage that it holds in."""
    number, counted = 1, 0
    for sign in _compiled(rule.sign).finditer(text):
        if not has_room():
            return
        start, end = sign.span()
        before = text[max(0, start - _LINE_BYTES) : start].rpartition(b"\n")[2]
        line = before + text[start:end] + text[end : end + _LINE_BYTES].partition(b"\n")[0]
        close_by = text[max(0, start - _CLOSE_BYTES) : end + _CLOSE_BYTES]
        around = text[max(0, start - _WIDE_BYTES) : end + _WIDE_BYTES] if rule.wide else line
        if all(_has(each, around) for each in rule.near) and not (rule.unless and _has(rule.unless, close_by)):
            is_warned_of = is_prose and _has(WARNING, before) and not _has(NO_WARNING, before)
            if not is_warned_of:
                number, counted = number + text.count(b"\n", counted, start + 1), start + 1
                yield number, around


def _hidden_in(path: str, text: bytes, has_room: Callable[[], bool]) -> Iterator[Finding]:
    for pattern, message in (
        (_INVISIBLE, "It holds invisible characters."),
        (_ENCODED, "It holds an encoded sentence."),
    ):
        told_up_to = -1
        for match in _compiled(pattern).finditer(text):
            if not has_room():
                return
            if match.start() > told_up_to and (pattern is _INVISIBLE or _SENTENCE.search(_decoded(match[0]))):
                rest_of_line = text[match.start() :].partition(b"\n")[0]
                told_up_to = match.start() + len(rest_of_line)
                yield _finding(
                    "hidden-text", "high", path, text.count(b"\n", 0, match.start()) + 1, message, rest_of_line
                )


def _decoded(blob: bytes) -> str:
    """What character codes, hex, escapes or Base64 spell, if that is text."""
    if re.fullmatch(rb"[&#;, \d]+", blob) and not blob.isdigit():
        return "".join(chr(int(code)) for code in re.findall(rb"\d+", blob[:4000]))
    digits = re.sub(rb"\\x|%|\\u00", b"", blob[:4000])
    for decode in (binascii.a2b_hex, lambda text: binascii.a2b_base64(text[: len(text) // 4 * 4])):
        with suppress(ValueError):
            return decode(digits).replace(b"\0", b"").decode()  # PowerShell encodes UTF-16.
    return ""


def _finding(rule: str, severity: str, path: str, line: int, message: str, passage: bytes) -> Finding:
    key = sha256_of(f"{rule} {path} {b' '.join(passage.split()).hex()}")[:16]
    return Finding(rule, severity if is_served(path) else "low", path, line, message, key)


def _has(pattern: str, text: bytes) -> bool:
    return _compiled(pattern).search(text) is not None


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(f"(?m){pattern}".encode())
