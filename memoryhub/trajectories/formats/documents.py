"""Walk the JSON values of a file: one, or one a line.

`text.structured` is for files that a person can correct: it refuses a NUL, and its messages quote keys.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from memoryhub import limits
from memoryhub.errors import Invalid, TooLarge
from memoryhub.text.decoding import decode, unfenced

_DECODER = json.JSONDecoder()
# DOS programs end a file with Ctrl-Z, and joining files leaves byte-order marks between them.
_VALUE_START = re.compile(r"[^\s\ufeff\x1a]")


def documents(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each value with the line it starts on, parsed only when it is asked for."""
    text = unfenced(decode(data))
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            origin = f" The value starts on line {line}." if error.lineno != line else ""
            raise Invalid(f"Line {error.lineno}, column {error.colno} is not valid JSON: {cause}.{origin}") from None
        except RecursionError:
            raise TooLarge(f"Line {line}: Values are nested more than {limits.NESTING} deep. Flatten them.") from None
        except ValueError:
            raise TooLarge(f"Line {line}: A number has too many digits. Put it in quotes.") from None
        yield line, value
