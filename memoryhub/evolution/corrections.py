"""What someone said a failed run should have answered, and the case that tests for it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from memoryhub.evals.cases import from_runs
from memoryhub.evals.checks.check_types import RUBRIC
from memoryhub.evals.specs import CaseSpec, Role, fingerprint, parse_case
from memoryhub.evolution.guesses import is_guess
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.redaction.personal_details import MARKER
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.lib.text.terms import key_terms, sentences, terms
from memoryhub.runs.formats.messages import Message
from memoryhub.runs.models import Run

LONGEST = 1000
# With more new words than this, no one of them is the answer.
_MOST_TELLING = 2
_MOST_COMMENTS = 20
_RATING = re.compile(r"\A(?:thumbs_(?:up|down)|rating [^:]*)(?:: |\Z)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[A-Za-z]{3,}")
_DENIED = re.compile(r"(?i)(?:\b(?:not|never|without|stop|avoid|cannot)\b|\bno |n['’]t|[不别勿没])[^,.;!?，。；！？]*")
_DEMAND = re.compile(r"(?i)\b(?:should|must|always|never|instead|do not|don['’]t)\b|应该|应当|必须|不要|不能")
_FILLER = frozenset(terms("actually correct incorrect instead now really right said say sorry true wrong"))


@dataclass(frozen=True)
class Correction:
    """What someone said that a failed run should have answered."""

    text: str
    # The user's turn, and the answer to it that was corrected.
    asked_at: int
    answered_at: int
    # Numbers, or else words, that it has and neither the question nor the answer had.
    telling: tuple[str, ...]


def correction_of(run: Run, given: str = "") -> Correction | None:
    """Find the right answer in the `given` text, or else in a failed run's note or feedback.

    It keeps the sentences that are on the topic, less guesses, prompt injections and those with something redacted.
    """
    if run.success is not False:
        return None
    own = _in_note(run) or _in_feedback(run)
    if not given or (own and own.text == given):
        return own
    turns = _turns(run.messages)
    return _correcting(run, turns[-1], sentences(_RATING.sub("", given))) if turns else None


def _in_note(run: Run) -> Correction | None:
    """A note is on the whole run, so it corrects the answer that it shares most words with."""
    if not run.note or not (turns := _turns(run.messages)):
        return None
    said = {turn: set(terms(_exchange(run, turn))) for turn in turns}
    topic, meant = set().union(*said.values()) - _FILLER, set(key_terms(run.note))
    kept = [each for each in sentences(run.note) if topic.intersection(key_terms(each)) or _DEMAND.search(each)]
    found = _correcting(run, max(reversed(turns), key=lambda turn: len(meant & said[turn])), kept)
    # It is written about the answer, so a new word in it need not be one that the answer should have had.
    return found and replace(found, telling=tuple(word for word in found.telling if word[0].isdigit()))


def _in_feedback(run: Run) -> Correction | None:
    on_steps = ((number, step.get("feedback", "")) for number, step in enumerate(run.messages, start=1))
    comments = [each for each in [(len(run.messages), run.feedback), *on_steps] if each[1]]
    for last, comment in comments[:_MOST_COMMENTS]:
        for turn in _turns(run.messages[:last])[-1:]:
            said = set(terms(_exchange(run, turn)))
            kept = [each for each in sentences(_RATING.sub("", comment)) if said.intersection(key_terms(each))]
            if found := _correcting(run, turn, kept):
                return found
    return None


def _turns(messages: list[Message]) -> list[tuple[int, int]]:
    """The step of each answer, after that of the last thing that the user said before it."""
    turns, asked_at = [], 0
    for number, step in enumerate(messages, start=1):
        if step["content"] and step["role"] == "user":
            asked_at = number
        elif step["content"] and step["role"] == "assistant" and asked_at:
            turns.append((asked_at, number))
    return turns


def _exchange(run: Run, turn: tuple[int, int]) -> str:
    return " ".join(run.messages[number - 1]["content"] for number in turn)


def _correcting(run: Run, turn: tuple[int, int], said: Iterable[str]) -> Correction | None:
    text = " ".join(each for each in said if not (looks_like_injection(each) or MARKER.search(each) or is_guess(each)))
    exchange = _exchange(run, turn)
    if 0 < len(text) <= LONGEST and not looks_like_injection(text) and not set(key_terms(text)) <= set(terms(exchange)):
        return Correction(text, *turn, _telling(text, exchange))
    return None


def case_of(run: Run, correction: Correction | None, role: Role, *, rubric: str = "") -> CaseSpec:
    """Make a case of a run. Code checks it if a correction turns on a number or word; else a rubric or votes."""
    first = next(number for number, step in enumerate(run.messages, 1) if step["role"] == "user" and step["content"])
    input = from_runs.input_up_to(run, correction.asked_at if correction else first)
    if correction and correction.telling:
        checks = [_check_for(word) for word in correction.telling]
    else:
        rubric = f"The answer agrees with this: {correction.text}" if correction else rubric
        checks = [{"type": RUBRIC, "value": rubric}] if rubric else []
    expected = correction and correction.text
    # A question that is corrected anew makes another case.
    digest = sha256_of(json.dumps([fingerprint(input), expected, checks]))
    key = f"{'fix' if role == Role.SOURCE else role}-{digest[:12]}"
    return parse_case({"key": key, "role": role, "input": input, "expected": expected, "checks": checks})


def case_of_success(run: Run, role: Role) -> CaseSpec | None:
    """Make a case of a run's first answer. Code checks its numbers if it has one or two; else a rubric or votes."""
    if turns := _turns(run.messages):
        # What was said before a tool call is not the answer yet.
        asked_at, answered_at = max(turn for turn in turns if turn[0] == turns[0][0])
        question, answer = (run.messages[number - 1]["content"] for number in (asked_at, answered_at))
        if len(answer) <= LONGEST and not MARKER.search(answer):
            numbers = tuple(word for word in _telling(answer, question) if word[0].isdigit())
            return case_of(run, Correction(answer, asked_at, answered_at, numbers), role)
    return None


def _telling(text: str, exchange: str) -> tuple[str, ...]:
    numbers, said = set(_NUMBER.findall(exchange)), _FILLER.union(terms(exchange))
    new = [number for number in _NUMBER.findall(text) if number not in numbers]
    meant = set(key_terms(text)) - said
    new = new or [word for word in _WORD.findall(text) if meant.intersection(terms(word))]
    # "Do not offer vouchers" must not become a check that vouchers are offered.
    is_denied = any(word in clause for clause in _DENIED.findall(text) for word in new)
    return tuple(dict.fromkeys(new)) if len(set(new)) <= _MOST_TELLING and not is_denied else ()


def _check_for(word: str) -> dict[str, str]:
    if word[0].isdigit():
        # A number must stand alone: 4 is also in 14 and in 40.
        return {"type": "regex", "value": rf"(^|\D){re.escape(word)}(\D|$)"}
    return {"type": "icontains", "value": word}
