"""Experience cards: write, merge, archive and recall them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from rapidfuzz import fuzz

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.db.records import validate
from memoryhub.evolution.clusters import assigning, grouping
from memoryhub.evolution.guesses import is_guess
from memoryhub.evolution.models import Card, Contrast, Maker
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.lib.text.terms import estimate_tokens, key_terms
from memoryhub.runs.browsing import require_runs
from skills.models import SERVABLE, Skill

UNUSED_FOR = timedelta(days=90)
DEFAULT_BUDGET = 500
# How alike two wordings of one lesson are, of 100, if they have the same terms.
_SAME_WORDING = 80
# Common words, which a search passes over, but which turn a lesson round.
_NEGATION = re.compile(r"\b(?:not?|never|without)\b|n['’]t|[不别勿没]")
_TURNING = re.compile(r"\b(?:before|after|and|or|all|some|more|most|from|to|if)\b")
_UNUSED = f"Unused for {UNUSED_FOR.days} days."


@dataclass(frozen=True)
class Lesson:
    """A card, as an agent gets it."""

    id: UUID
    skill: str
    lesson: str


def visible_cards(actor: Actor) -> QuerySet[Card]:
    actor.require(Right.READ_CASES)
    return actor.project.cards.select_related("skill")


def find_card(card_id: UUID, *, actor: Actor) -> Card:
    if card := visible_cards(actor).filter(id=card_id).first():
        return card
    raise NotFound("There is no such card. It may have been erased with a subject.")


@transaction.atomic
def write_card(
    contrast: Contrast,
    *,
    actor: Actor,
    cue: str,
    lesson: str,
    skill: Skill | None = None,
    stands_alone: bool = False,
    made_by: Maker = Maker.PERSON,
) -> tuple[Card, bool]:
    """Store a lesson as a card, or add the contrast to one that says the same. Returns (card, is_new)."""
    actor.require(Right.AUTHOR)
    card = Card(
        project=actor.project, skill=skill, stands_alone=stands_alone, made_by=made_by, last_used_at=timezone.now()
    )
    _word(card, {"cue": cue, "lesson": lesson})
    validate(contrast, only=["difference"])
    _lock_cards(actor.project)
    require_runs(*filter(None, (contrast.failed_id, contrast.successful_id)))
    alike = actor.project.cards.filter(skill=skill, gist=card.gist)
    twin = next((other for other in alike if _say_the_same(card, other)), None)
    contrast.card = twin or card
    if twin is None:
        card.save()
    if not contrast.card.contrasts.filter(failed=contrast.failed, successful=contrast.successful, case=contrast.case):
        contrast.save()
        chain.record(actor, "card.merge" if twin else "card.write", contrast.card, details={"by": made_by})
        if twin and twin.archived == _UNUSED:
            twin.last_used_at = card.last_used_at
            _set_archived(twin, "", actor)
    return contrast.card, twin is None


@transaction.atomic
def reword(card: Card, changes: Mapping[str, str], *, actor: Actor) -> Card:
    """Change a card's cue or lesson. Refused once a version includes the card."""
    actor.require(Right.AUTHOR)
    card = _locked(card, actor)
    if card.edits.exists():
        raise Conflict("A version carries this card, so its words are fixed. Archive it, and write another.")
    _word(card, changes)
    card.made_by = Maker.PERSON
    card.save()
    chain.record(actor, "card.edit", card)
    return card


@transaction.atomic
def archive(card: Card, *, actor: Actor, reason: str) -> Card:
    """Retire a card, so that no proposer uses it and no agent recalls it. It stays on show, with the reason."""
    if not actor.is_system:
        actor.require(Right.AUTHOR)
    if not reason.strip():
        raise Invalid("Give a reason. It is shown on the card.")
    return _set_archived(_locked(card, actor), reason.strip(), actor)


@transaction.atomic
def restore(card: Card, *, actor: Actor) -> Card:
    """Make an archived card active again. Refused if its evidence has been deleted."""
    # A published card reaches agents again at once.
    actor.require(Right.REVIEW if card.edits.filter(proposal__version__state__in=SERVABLE) else Right.AUTHOR)
    card = _locked(card, actor)
    if not card.contrasts.exclude(failed=None, case=None).exists():
        raise Conflict("The runs that taught this card have been deleted. No contrast, no card.")
    card.last_used_at = timezone.now()
    return _set_archived(card, "", actor)


def archive_unused() -> None:
    """Archive the cards that were not used for `UNUSED_FOR`. One that a live version includes is in use."""
    idle = Card.objects.filter(archived="", last_used_at__lt=timezone.now() - UNUSED_FOR).select_related("project")
    for card in idle:
        if not _live_words(card):
            archive(card, actor=Actor.system(card.project), reason=_UNUSED)


def recall(query: str, *, actor: Actor, skill: Skill | None = None, budget: int = DEFAULT_BUDGET) -> list[Lesson]:
    """The lessons in live versions whose card's cue matches the query, best first, within a token budget."""
    actor.require(Right.READ)
    published = actor.project.cards.filter(archived="", edits__proposal__version__state__in=SERVABLE).distinct()
    cards = list(published.filter(Q(skill=skill) if skill else Q()).select_related("skill"))
    asked, *cues = grouping.term_vectors([query, *(card.cue for card in cards)])
    scores = {card: float(asked @ cue) for card, cue in zip(cards, cues, strict=True)}
    found: dict[str, Lesson] = {}
    for card in sorted(cards, key=lambda card: -scores[card]):
        words = _live_words(card) if scores[card] >= assigning.ALIKE_IN_TERMS else ""
        if words and words not in found and estimate_tokens(words) <= budget:
            found[words] = Lesson(card.id, str(card.skill), words)
            budget -= estimate_tokens(words)
    return list(found.values())


def runs_that_teach() -> Q:
    """A filter for the runs that are evidence for an active card. They are kept past retention."""
    active = Contrast.objects.filter(card__archived="")
    failed, successful = (active.exclude(Q((side, None))).values(side) for side in ("failed", "successful"))
    return Q(id__in=failed) | Q(id__in=successful)


def _live_words(card: Card) -> str:
    """What stands for it in the live version, if anything. A rollback or a later edit can take that out.

    Where a model reworded the lesson, it is the passage, since nobody approved the card's own words.
    """
    for edit in card.edits.filter(proposal__version__state__in=SERVABLE).select_related("proposal__version__skill"):
        live = edit.proposal.version and edit.proposal.version.skill.live
        if live and edit.text and edit.text in live.instructions:
            return card.lesson if card.lesson in edit.text else edit.text
    return ""


def _word(card: Card, changes: Mapping[str, str]) -> None:
    for name in {"cue", "lesson"}.intersection(changes):
        setattr(card, name, without_secrets(" ".join(changes[name].split())))
    validate(card, only=["cue", "lesson"])
    if is_guess(card.lesson):
        raise Invalid(
            "This lesson calls itself a guess, and an agent would follow it as a rule. Say only what is known."
        )
    lesson = fold(card.lesson)
    meaning = key_terms(lesson), len(_NEGATION.findall(lesson)), _TURNING.findall(lesson)
    card.gist = hashlib.sha256(repr(meaning).encode()).hexdigest()


def _say_the_same(card: Card, other: Card) -> bool:
    """Of two cards with one gist."""
    if fuzz.token_sort_ratio(fold(card.lesson), fold(other.lesson)) < _SAME_WORDING:
        return False
    cues = grouping.term_vectors([card.cue, other.cue])
    return card.stands_alone or card.cue == other.cue or bool(cues[0] @ cues[1] >= assigning.ALIKE_IN_TERMS)


def _set_archived(card: Card, reason: str, actor: Actor) -> Card:
    before = card.status
    if bool(reason) != bool(card.archived):
        card.archived = reason
        card.save()
        action = "card.archive" if reason else "card.restore"
        chain.record(actor, action, card, from_state=before, to_state=card.status, reason=reason)
    return card


def _lock_cards(project: Project) -> None:
    lock_against_erasure(project.id)
    Project.objects.select_for_update(no_key=True).get(id=project.id)


def _locked(card: Card, actor: Actor) -> Card:
    _lock_cards(actor.project)
    # The row too: a proposal holds only that while it puts the card's words into a draft.
    if current := actor.project.cards.select_for_update(no_key=True).filter(id=card.id).first():
        return current
    raise NotFound("The card was erased meanwhile.")
