"""LoCoMo's conversations and questions (Maharana et al. 2024, CC BY-NC 4.0), read from the sample data."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from benchmarks.site import corpus

TurnId = tuple[int, int]


@dataclass(frozen=True)
class Turn:
    id: TurnId
    text: str
    session: str
    at: datetime


@dataclass(frozen=True)
class Question:
    text: str
    evidence: frozenset[TurnId]


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: list[Turn]
    questions: list[Question]


def conversations() -> list[Conversation]:
    return [_conversation(sample) for sample in json.loads((corpus("memory") / "locomo-five.json").read_bytes())]


def _conversation(sample: dict[str, Any]) -> Conversation:
    sessions, turns = sample["conversation"], []
    for name in filter(re.compile(r"session_\d+").fullmatch, sessions):
        at = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        turns += [
            Turn(_ids([turn["dia_id"]]).pop(), f"{turn['speaker']}: {turn['text']}", name, at)
            for turn in sessions[name]
        ]
    known = {turn.id for turn in turns}
    # The fifth category has no answer in the conversation.
    questions = [
        Question(each["question"], frozenset(evidence))
        for each in sample["qa"]
        if each["category"] < 5 and (evidence := _ids(each["evidence"]) & known)
    ]
    return Conversation(sample["sample_id"], turns, questions)


def _ids(texts: Iterable[str]) -> set[TurnId]:
    return {(int(session), int(turn)) for text in texts for session, turn in re.findall(r"D:?(\d+):(\d+)", text)}
