"""Spell out the characters that a model reads and a reviewer cannot see."""

import re

_INVISIBLE = re.compile(
    r"""
      [\x00-\x08\x0b-\x1f\x7f-\x9f]                            # controls, except tab and newline
    | [\xa0\u1680\u2000-\u200a\u202f\u205f\u2800]              # blanks that pass for a space
    | [\u061c\u200e\u200f\u2028-\u202e]                        # direction marks, line separators
    | [\xad\u034f\u200b-\u200d\u2060-\u206f\ufeff]             # zero width, direction isolates
    | [\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\uffa0]      # fillers
    | [\ufff0-\ufffc\U0001bca0-\U0001bca3\U0001d173-\U0001d17a]  # layout controls
    | [\ufe00-\ufe0e\U000e0000-\U000e0fff]                     # selectors and tags, which can spell text
    | (?<![\u203c-\u3299\U0001f000-\U0001faff])\ufe0f          # the emoji selector, away from an emoji
    """,
    re.VERBOSE,
)


def reveal(text: str) -> str:
    """The text with each invisible character spelt out as, say, `⟨U+202E⟩`."""
    return _INVISIBLE.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)
