"""Turn bytes that people bring into text, and keep out what PostgreSQL cannot store."""

import codecs
import io
import math
import re
from collections.abc import Iterator, Mapping
from itertools import islice

import chardet

from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge

PART_BYTES = limits.MIB
# Those that editors and spreadsheets write. Given every encoding to choose from, chardet misreads short files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
# Text in some other encoding fits worse than this. Read as UTF-8, it is refused and not garbled.
_LEAST_CONFIDENCE = 0.004
_MIDDLE_OF_PLAIN_TEXT = re.compile(rb"(?<=[ -~]{8})[ -~]+(?=[ -~]{8})")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_FENCE = re.compile(r"```\w*(?=[\r\n])")
_FILLED_LINE = re.compile(r"(?<![^\r\n])[^\S\r\n]*+\S[^\r\n]*")


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, GBK or Windows-1252, without its byte-order mark. Line endings stay."""
    return "".join(decode_by_parts(data))


def decode_by_parts(data: bytes) -> Iterator[str]:
    """Yield a file's text as `decode` reads it, in pieces. Whole, one emoji would make it four bytes a character."""
    line = 1
    for number, text in enumerate(_parts(data, _encoding(data))):
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise Invalid(f"Line {line} holds a NUL character, which text cannot. Remove it and save as UTF-8.")
        line += text.count("\n")
        yield text if number else text.lstrip("\ufeff")


def unfenced(text: str) -> str:
    """Remove the Markdown fence around a file that was copied from a chat. Lines keep their numbers."""
    opening = _FENCE.match(text)
    if opening and (closed := text.rstrip()).endswith("\n```"):
        return closed[opening.end() :].removesuffix("```")
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number. Unlike `splitlines`, only CR and LF end a line."""
    number, position = 1, 0
    for line in _FILLED_LINE.finditer(text):
        gap = position, line.start()
        number += text.count("\n", *gap) + text.count("\r", *gap) - text.count("\r\n", *gap)
        position = line.end()
        yield number, line[0].rstrip()


def line_at(text: str, position: int) -> int:
    """The number of the line that holds `text[position]`."""
    return text.count("\n", 0, position) + 1


def storable(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD, in text that nobody can be asked to correct."""
    try:
        # Much quicker than a search for surrogates.
        _ = text.isascii() or text.encode()
    except UnicodeEncodeError:
        return _UNSTORABLE.sub("\ufffd", text)
    return text.replace("\0", "\ufffd")


def require_storable(value: object) -> None:
    """Refuse a JSON-like value that PostgreSQL would reject: a NUL, a lone surrogate, NaN or deep nesting."""
    _require_storable(value, path=())


def _require_storable(value: object, path: tuple[object, ...]) -> None:
    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            what = "a NUL character" if found[0] == "\0" else "half of a surrogate pair"
            raise Invalid(f"The text{_at(path)} holds {what} (U+{ord(found[0]):04X}). Remove it.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise Invalid(f"The number{_at(path)} is not finite. Write it as text, or leave it out.")
    elif isinstance(value, Mapping | list | tuple):
        if len(path) >= limits.NESTING:
            raise TooLarge(f"Values are nested more than {limits.NESTING} deep. Flatten them.")
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if isinstance(key, str):
                _require_storable(key, path)
            _require_storable(item, (*path, key))


def _at(path: tuple[object, ...]) -> str:
    return f" at {'.'.join(map(str, path))[:100]}" if path else ""


def _parts(data: bytes, encoding: str, errors: str = "strict") -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    for start in range(0, len(data), PART_BYTES):
        end = min(start + PART_BYTES, len(data))
        try:
            yield decoder.decode(data[start:end], final=end == len(data))
        except UnicodeDecodeError as error:
            before = data[: end - len(error.object) + error.start]
            line = 1 + sum(text.count("\n") for text in _parts(before, encoding, "replace"))
            problem = f"Line {line} holds bytes that are not {encoding}: binary data, or text in another encoding."
            raise Invalid(f"{problem} Save the file as UTF-8.") from None


def _encoding(data: bytes) -> str:
    guess = chardet.detect(_sample(data), include_encodings=_ENCODINGS, no_match_encoding="utf-8", prefer_superset=True)
    return ((guess["confidence"] > _LEAST_CONFIDENCE and guess["encoding"]) or "utf-8").upper()


def _sample(data: bytes) -> bytes:
    """The first bytes that tell encodings apart. Many lines of plain ASCII would drown out a few Chinese words."""
    if b"\0" in data:
        return data  # UTF-16 cannot be cut just anywhere.
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), 5)
    return _MIDDLE_OF_PLAIN_TEXT.sub(b"", b"".join(lines)[: limits.MIB])
