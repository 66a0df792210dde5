import re

_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


def sentences(text: str) -> list[str]:
    """By full stops and line breaks, in English and Chinese."""
    return [sentence.strip() for sentence in _END.split(text) if sentence.strip()]
