"""Experience cards: write, merge, archive and recall them."""

import re
from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from rapidfuzz import fuzz

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.erasures import keep_out_erasure
from memoryhub.accounts.models import Project
from memoryhub.audit import chain
from memoryhub.errors import Conflict, Invalid, NotFound
from memoryhub.evolution import clustering, grouping
from memoryhub.evolution.models import Card, Contrast, Maker
from memoryhub.text.folding import fold
from memoryhub.text.redaction import without_secrets
from memoryhub.text.terms import estimate_tokens, key_terms
from memoryhub.trajectories.models import Trajectory
from memoryhub.validation import validate
from skills.models import SERVABLE, Skill

UNUSED_FOR = timedelta(days=90)
DEFAULT_BUDGET = 500
# How alike two wordings of one lesson are, of 100, if they have the same terms.
_SAME_WORDING = 80
_NEGATION = re.compile(r"\b(?:not?|never|without)\b|n't|[不别勿没]")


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
    """The card, and whether it is new. A lesson that is known gains the contrast as more evidence."""
    actor.require(Right.AUTHOR)
    card = Card(
        project=actor.project, skill=skill, stands_alone=stands_alone, made_by=made_by, last_used_at=timezone.now()
    )
    _word(card, {"cue": cue, "lesson": lesson})
    validate(contrast, only=["difference"])
    _lock_cards(actor.project)
    runs = {run for run in (contrast.failed_id, contrast.successful_id) if run}
    if Trajectory.objects.filter(id__in=runs).count() < len(runs):
        raise NotFound("The run was deleted meanwhile.")
    twin = next((other for other in actor.project.cards.filter(skill=skill) if _say_the_same(card, other)), None)
    contrast.card = twin or card
    if twin is None:
        card.save()
    if not contrast.card.contrasts.filter(failed=contrast.failed, successful=contrast.successful, case=contrast.case):
        contrast.save()
        chain.record(actor, "card.merge" if twin else "card.write", contrast.card, details={"by": made_by})
    return contrast.card, twin is None


@transaction.atomic
def reword(card: Card, changes: Mapping[str, str], *, actor: Actor) -> Card:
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
    """It stays on show, with the reason. No proposer uses it, and no agent recalls it."""
    if not actor.is_system:
        actor.require(Right.AUTHOR)
    if not reason.strip():
        raise Invalid("Give a reason. It is shown on the card.")
    return _set_archived(_locked(card, actor), reason.strip(), actor)


@transaction.atomic
def restore(card: Card, *, actor: Actor) -> Card:
    # A published card reaches agents again at once.
    actor.require(Right.REVIEW if card.edits.filter(proposal__version__state__in=SERVABLE) else Right.AUTHOR)
    card = _locked(card, actor)
    if not card.contrasts.exclude(failed=None, case=None).exists():
        raise Conflict("The runs that taught this card have been deleted. No contrast, no card.")
    card.last_used_at = timezone.now()
    return _set_archived(card, "", actor)


def archive_unused() -> None:
    """A card that a live version carries is in use."""
    idle = Card.objects.filter(archived="", last_used_at__lt=timezone.now() - UNUSED_FOR).select_related("project")
    for card in idle:
        if not _is_live(card):
            archive(card, actor=Actor.system(card.project), reason=f"Unused for {UNUSED_FOR.days} days.")


def recall(query: str, *, actor: Actor, skill: Skill | None = None, budget: int = DEFAULT_BUDGET) -> list[Card]:
    """Cards whose cue matches, best first, as far as the budget goes. Only what the live version carries."""
    actor.require(Right.READ)
    published = actor.project.cards.filter(archived="", edits__proposal__version__state__in=SERVABLE).distinct()
    cards = list(published.filter(Q(skill=skill) if skill else Q()).select_related("skill"))
    asked, *cues = grouping.term_vectors([query, *(card.cue for card in cards)])
    scores = {card: float(asked @ cue) for card, cue in zip(cards, cues, strict=True)}
    found = []
    for card in sorted(cards, key=lambda card: -scores[card]):
        if scores[card] >= clustering.ALIKE_IN_TERMS and estimate_tokens(card.lesson) <= budget and _is_live(card):
            found.append(card)
            budget -= estimate_tokens(card.lesson)
    return found


def runs_that_teach() -> Q:
    """They are kept past retention."""
    active = Contrast.objects.filter(card__archived="")
    failed, successful = (active.exclude(Q((side, None))).values(side) for side in ("failed", "successful"))
    return Q(id__in=failed) | Q(id__in=successful)


def _is_live(card: Card) -> bool:
    """Whether its passage is in what agents are served. A rollback or a later edit can take it out."""
    edits = card.edits.filter(proposal__version__state__in=SERVABLE).select_related("proposal__version__skill")
    return any(
        edit.text and edit.text in live.instructions
        for edit in edits
        if edit.proposal.version and (live := edit.proposal.version.skill.live)
    )


def _word(card: Card, changes: Mapping[str, str]) -> None:
    for name in {"cue", "lesson"}.intersection(changes):
        setattr(card, name, without_secrets(" ".join(changes[name].split())))
    validate(card, only=["cue", "lesson"])


def _say_the_same(card: Card, other: Card) -> bool:
    lessons = fold(card.lesson), fold(other.lesson)
    if fuzz.token_sort_ratio(*lessons) < _SAME_WORDING:
        return False
    meanings = [(set(key_terms(lesson)), len(_NEGATION.findall(lesson))) for lesson in lessons]
    cues = grouping.term_vectors([card.cue, other.cue])
    is_for_the_same = card.stands_alone or card.cue == other.cue or cues[0] @ cues[1] >= clustering.ALIKE_IN_TERMS
    return meanings[0] == meanings[1] and bool(is_for_the_same)


def _set_archived(card: Card, reason: str, actor: Actor) -> Card:
    before = card.status
    if bool(reason) != bool(card.archived):
        card.archived = reason
        card.save()
        action = "card.archive" if reason else "card.restore"
        chain.record(actor, action, card, from_state=before, to_state=card.status, reason=reason)
    return card


def _lock_cards(project: Project) -> None:
    keep_out_erasure(project.id)
    Project.objects.select_for_update(no_key=True).get(id=project.id)


def _locked(card: Card, actor: Actor) -> Card:
    _lock_cards(actor.project)
    if current := actor.project.cards.filter(id=card.id).first():
        return current
    raise NotFound("The card was erased meanwhile.")
