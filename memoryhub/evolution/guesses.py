"""Tell text that calls itself a guess. An agent would follow it as a rule, so it is never a lesson or a rubric."""

import re

_HEDGE = re.compile(
    r"(?i)(?:\b(?:is|are|was)|['’]s) (?:(?:just|only|merely) )?(?:an?|my|our) (?:\w+ )?(?:guess|hunch)\b"
    r"|\b(?:my|our) (?:best )?guess\b|\b(?:I|we)(?:['’]d| would)? (?:guess|suspect)\b|\(\s*(?:a )?guess\b|\bguess\s*:"
    r"|\bI(?: am|['’]m) (?:not sure|unsure|guessing)\b|\b(?:maybe|perhaps|probably|presumably)\b"
    r"|我猜|我不确定|[只仅]是猜测|也许|或许|大概是"
)
# "Say so if the date is a guess" and "Never say maybe" are no guesses, nor is what stands in quotes.
_NOT_ITS_OWN = re.compile(
    r"(?i)(?:\b(?:if|when|unless|whether|never|avoid|do not|don['’]t)\b|如果|不要)[^,.;!?，。；！？\n]*"
    r'|"[^"\n]{1,200}"|“[^”\n]{1,200}”'
)


def is_guess(text: str) -> bool:
    """Whether English or Chinese text says that it is unsure. A guess that is worded as a fact is not found."""
    return bool(_HEDGE.search(_NOT_ITS_OWN.sub(" ", text)))
