"""Who reads the notes that reviewers leave on pairs, and in what form."""

from dataclasses import dataclass

from django.db.models import QuerySet

from memoryhub.accounts.access import Right
from memoryhub.accounts.models import User
from memoryhub.evals.models import Arm, FrozenCase, Outcome
from memoryhub.evals.specs import Role
from reviews import results
from reviews.blinding import Reader
from reviews.models import Pair
from reviews.voting import outcome_of
from skills.models import MAY_GET_VOTES, UNDECIDED, Skill, Version, evaluations_of


@dataclass(frozen=True)
class Note:
    reviewer: User
    text: str
    # The version that was on each side, since a note speaks of "left" and "right".
    left: str
    right: str
    # What the vote on that pair says of the candidate.
    outcome: Outcome
    # None for a holdout case that the reader may not see.
    case: FrozenCase | None


def visible_notes(reader: Reader, version: Version) -> list[Note]:
    """The notes on the version's pairs: whole for reviewers, and for authors once it is decided, less the holdout."""
    actor, evaluation = reader.actor, version.evaluation
    actor.require(Right.INSPECT)
    reviews, is_decided = actor.can(Right.REVIEW), version.state not in UNDECIDED
    if evaluation is None or reader.is_blind_to(version) or not actor.can(Right.READ_CASES):
        return []
    pairs = _noted().filter(review__evaluation=evaluation)
    # Or an author could withdraw it, to read a review that is under way.
    if version.state in MAY_GET_VOTES:
        pairs = pairs.exclude(review__locked_at=None) if reviews or is_decided else pairs.none()
    if not pairs:
        return []
    seen = set(
        results.cases(reader, evaluation).visible.filter(id__in=pairs.values("case")).values_list("id", flat=True)
    )
    # From a reviewer a case is held back because of another blind review, whose sides its note could give away.
    gets_holdout_notes = not actor.role_allows(Right.REVIEW)
    return [
        _note(pair, pair.note if reviews else pair.shared_note, pair.case if pair.case_id in seen else None)
        for pair in pairs
        if pair.case_id in seen or (gets_holdout_notes and pair.case.role == Role.HOLDOUT)
    ]


def for_proposer(skill: Skill) -> list[str]:
    """The notes on source cases of the skill's decided versions, newest first. Other cases judge a proposer's work."""
    decided = skill.versions.filter(is_purged=False).exclude(state__in=UNDECIDED)
    noted = _noted().filter(review__evaluation__in=evaluations_of(decided), case__suite=skill.suite_id)
    pairs = noted.filter(case__role=Role.SOURCE).order_by("-created_at")
    sides = {Arm.CANDIDATE.value: "left", Arm.BASELINE.value: "right"}
    return [f"With the edited skill's answer on the {sides[pair.left.arm]}: {pair.shared_note}" for pair in pairs]


def _noted() -> QuerySet[Pair]:
    related = ("case", "left", "review__reviewer", "review__evaluation__version", "review__evaluation__baseline")
    return Pair.objects.exclude(note="").select_related(*related).order_by("review__created_at", "position")


def _note(pair: Pair, text: str, case: FrozenCase | None) -> Note:
    labels = [pair.review.evaluation.candidate_label, pair.review.evaluation.baseline_label]
    left, right = labels if pair.left.arm == Arm.CANDIDATE else reversed(labels)
    return Note(
        pair.review.reviewer, text, left, right, outcome_of(pair.choice, pair.left.arm, pair.case.differs), case
    )
