"""Choose the pairs that a reviewer compares, and show them without their sides."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any
from uuid import UUID

from django.db.models import Case, F, Q, When

from memoryhub.evals.checks.check_types import Check, questions_for_reviewers
from memoryhub.evals.conversations import Message, as_messages
from memoryhub.evals.environments import HARNESS_TOOLS
from memoryhub.evals.models import Artifact, FrozenCase, Trial
from memoryhub.evals.reported_work import ProducedFile, names_the_harness
from memoryhub.evals.results.outcomes import NEEDS_VOTES, SAFETY_RUBRIC
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import NotFound
from memoryhub.lib.files.structured import as_text
from reviews.models import Pair, Review
from skills.gating.policy import thaw
from skills.models import Evaluation, Version

MASK = "[version]"
_SHORTEST_DIGEST = 7


def mask(text: str, versions: Iterable[Version]) -> str:
    """Replace each mention of the versions in the text with `[version]`, so that both sides are treated alike."""
    mentions = []
    for version in versions:
        declared = version.declared_version.lstrip("vV")
        labels = "|".join(re.escape(label) for label in (declared, str(version.number)) if label)
        mentions.append(rf"(?:(?<![a-z0-9])(?:v\.?|ver\.?|version|revision)|版本)[\s:：#]{{0,3}}v?(?:{labels})(?:\.0)*")
        mentions.append(rf"第\s?(?:{labels})\s?版")
        mentions.append(rf"(?<![a-z0-9]){version.digest[:_SHORTEST_DIGEST]}[0-9a-f]*")
        if model := version.config.get("model"):
            mentions.append(rf"(?<![a-z0-9]){re.escape(model)}")
        if declared.count(".") >= 2:  # 1.4.0 is a version even standing alone; 1.4 may be a price.
            mentions.append(rf"(?<![0-9.]){re.escape(declared)}")
    return re.sub(rf"(?:{'|'.join(mentions)})(?!\.?[0-9])", MASK, text, flags=re.IGNORECASE)


_random = secrets.SystemRandom()


@dataclass(frozen=True)
class BlindAction:
    tool: str
    arguments: str
    # Empty for a call that was blocked, since a guard's words would name the side.
    result: str
    blocked: bool


@dataclass(frozen=True)
class BlindFile:
    """A file that an agent wrote, with version names masked. It is known only by its pair, side and number."""

    number: int
    path: str
    _artifact: Artifact
    _versions: list[Version]

    @cached_property
    def file(self) -> ProducedFile:
        text = self._artifact.file.text
        content = bytes(self._artifact.content) if text is None else mask(text, self._versions).encode()
        return ProducedFile(self.path, content)


@dataclass(frozen=True)
class BlindPair:
    """All that a voter is told of a pair."""

    id: UUID
    position: int
    input: str
    messages: list[Message]
    expected: str
    rubrics: list[str]
    questions: list[str]
    is_holdout: bool
    # The case's tools and input files, which are the same on both sides.
    environment: Mapping[str, Any]
    left: str
    right: str
    left_actions: list[BlindAction]
    right_actions: list[BlindAction]
    left_files: list[BlindFile]
    right_files: list[BlindFile]
    choice: str | None
    note: str


def as_questions(checks: Iterable[Check]) -> list[str]:
    """Each rubric and manual check, as a question to ask of an answer."""

    def question(text: str, negated: bool) -> str:
        if text.endswith(("?", "？")):
            return f"{text} It must not." if negated else text
        return f"Does the answer {'avoid' if negated else 'meet'} this: “{text.rstrip('.。')}”?"

    return [question(str(check.value).strip(), check.negated) for check in checks if not check.is_code]


def cases_to_compare(evaluation: Evaluation) -> list[FrozenCase]:
    """The cases that all reviewers vote on: each that needs a vote, and a sample of those whose outputs differ.

    Grades play no part in the choice, which would otherwise hint at the sides. Ids are random.
    """
    answered = evaluation.experiment.cases.filter(shown_repeat__isnull=False).only("fingerprint", "suite", "experiment")
    unseen_first = Case(
        When(is_accepted=False, then=3), When(role=Role.HOLDOUT, then=0), When(role=Role.SOURCE, then=2), default=1
    )
    for_people = NEEDS_VOTES | (SAFETY_RUBRIC & Q(differs=True))
    sample = answered.filter(differs=True).exclude(for_people).order_by(unseen_first, "id")
    return [*sample[: thaw(evaluation.policy).pairs], *answered.filter(for_people)]


def same_cases(cases: Iterable[FrozenCase]) -> Q:
    """A filter for these cases in any evaluation. It is empty, and so false in Python, if there are none."""
    by_suite = defaultdict(list)
    for case in cases:
        by_suite[case.suite_id].append(case.fingerprint)
    return Q(*(Q(suite=suite, fingerprint__in=inputs) for suite, inputs in by_suite.items()), _connector=Q.OR)


def sample_pairs(review: Review) -> None:
    """Store the pairs that a review compares, in random order and with the arms on random sides."""
    cases = cases_to_compare(review.evaluation)
    _random.shuffle(cases)
    sides: dict[UUID, list[int]] = {case.id: [] for case in cases}
    shown = Trial.objects.filter(case__in=cases, repeat=F("case__shown_repeat"))
    for case_id, trial_id in shown.values_list("case_id", "id"):
        sides[case_id].append(trial_id)
    pairs = []
    for position, case in enumerate(cases, start=1):
        left, right = _random.sample(sides[case.id], 2)
        pairs.append(Pair(review=review, position=position, case=case, left_id=left, right_id=right))
    Pair.objects.bulk_create(pairs)


def blind_pairs(review: Review, *, position: int | None = None) -> list[BlindPair]:
    """A review's pairs, or the one at `position`, with nothing that tells which side is the candidate."""
    versions = _versions_in(review)
    pairs = review.pairs.select_related("case", "left", "right")
    return [
        BlindPair(
            id=pair.id,
            position=pair.position,
            input=pair.case.text,
            messages=as_messages(pair.case.input),
            expected=pair.case.expected,
            rubrics=questions_for_reviewers(pair.case.spec.checks),
            questions=as_questions(pair.case.spec.checks),
            is_holdout=pair.case.role == Role.HOLDOUT,
            environment=pair.case.environment,
            left=mask(pair.left.output, versions),
            right=mask(pair.right.output, versions),
            left_actions=_blind_actions(pair.left, versions),
            right_actions=_blind_actions(pair.right, versions),
            left_files=_blind_files(pair.left, versions),
            right_files=_blind_files(pair.right, versions),
            choice=pair.choice or None,
            note=pair.note,
        )
        for pair in (pairs if position is None else pairs.filter(position=position))
    ]


def blind_file(review: Review, position: int, side: str, number: int) -> ProducedFile:
    """A file that one side of a blind review's pair produced, by its number. Raises `NotFound`."""
    pair = review.pairs.filter(position=position).first()
    trial = pair and {"left": pair.left, "right": pair.right}.get(side)
    for each in _blind_files(trial, _versions_in(review)) if trial else ():
        if each.number == number:
            return each.file
    raise NotFound("This review has no such file.")


def _versions_in(review: Review) -> list[Version]:
    return [*review.evaluation.versions, *review.evaluation.baselines]


def _blind_files(trial: Trial, versions: list[Version]) -> list[BlindFile]:
    named = sorted(((mask(file.path, versions), file) for file in trial.files), key=itemgetter(0))
    return [BlindFile(number, path, file, versions) for number, (path, file) in enumerate(named, 1)]


def _blind_actions(trial: Trial, versions: list[Version]) -> list[BlindAction]:
    return [
        BlindAction(
            tool=mask(step.name, versions),
            arguments=mask(as_text(step.arguments), versions),
            result="" if step.blocked else mask(step.result, versions),
            blocked=step.blocked,
        )
        for step in trial.actions
        # Even a failed try at one of these shows which side had a skill to load, or a state to keep.
        if step.name not in HARNESS_TOOLS and not names_the_harness(step)
    ]
