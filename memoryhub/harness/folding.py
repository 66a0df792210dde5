"""One spelling for texts that a reader would call the same."""

import re
import unicodedata

# Control characters other than white space, then Unicode's default-ignorable code points.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Normalising takes quadratic time in a run of combining marks. An invisible joiner ends the run.
_LONG_RUN = re.compile(r"(?:[^\w\s]|[\uff9e\uff9f]){64}")
_JOINER = "\u034f"


def plain(text: str) -> str:
    """Drop differences of width and invisible characters, and keep case and layout."""
    text = _LONG_RUN.sub(rf"\g<0>{_JOINER}", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text).replace(_JOINER, "")


def fold(text: str) -> str:
    """Drop differences of case, width, white space and invisible characters. For comparing, not showing."""
    text = _LONG_RUN.sub(rf"\g<0>{_JOINER}", _INVISIBLE.sub("", text))
    # Twice, because folding case can undo the normal form.
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(text.replace(_JOINER, "").split())
