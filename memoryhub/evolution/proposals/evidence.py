"""Why a drafted version says what it says, and what came of each fix that it claims."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db import models
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.models import FrozenCase, Outcome, Status, TrialStatus
from memoryhub.evolution.cards import library
from memoryhub.evolution.material import injections_in
from memoryhub.evolution.models import Card, Edit, Proposal
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.runs.models import Run
from reviews.blinding import Reader
from reviews.results import cases, current_evaluation
from skills.models import State, Version


class Effect(models.TextChoices):
    HELPED = "helped"
    HURT = "hurt"
    NO_EFFECT = "no_effect", "No effect"
    CONFOUNDED = "confounded"
    UNKNOWN = "unknown", "Not known yet"


@dataclass(frozen=True)
class Fix:
    """A card behind an edit, and the edit's effect on that card's source cases."""

    card: Card
    effect: Effect
    cases: list[FrozenCase]


@dataclass(frozen=True)
class Passage:
    text: str
    reads_like_an_order: bool
    fixes: list[Fix]
    replaces: str
    # Statements that are still in the draft.
    may_contradict: list[str]


@dataclass(frozen=True)
class Injection:
    run: Run
    text: str


@dataclass(frozen=True)
class Evidence:
    hypothesis: str
    passages: list[Passage]
    orders: list[Injection]


@dataclass(frozen=True)
class Warnings:
    """What a reviewer of a drafted version must know before deciding."""

    orders: list[Injection]
    # Each passage that may contradict the draft, with the statements in question.
    contradictions: list[tuple[str, list[str]]]


def proposal_of(version: Version) -> Proposal | None:
    return Proposal.objects.select_related("asked_by").filter(version=version).first()


def evidence_for(reader: Reader, proposal: Proposal | None) -> Evidence | None:
    """A draft's edits, the cards behind them and their effects. None while blind, or if runs may not be read."""
    if proposal is None or (version := proposal.version) is None or not _may_read(reader, version):
        return None
    evaluation = current_evaluation(version)
    results = cases(reader, evaluation).visible if evaluation else FrozenCase.objects.none()
    passages = [
        Passage(
            edit.text,
            looks_like_injection(edit.text),
            [_fix(card, results) for card in edit.cards.all()],
            edit.replaced,
            edit.contradicts,
        )
        for edit in proposal.edits.prefetch_related("cards")
    ]
    return Evidence(version.note, passages, _injections(version))


def warnings_for(reader: Reader, version: Version) -> Warnings | None:
    """Prompt injections in a drafted version's runs, and its contradictions. None if it has no evidence to read."""
    edits = Edit.objects.filter(proposal__version=version).select_related("proposal__version")
    if not (_may_read(reader, version) and edits):
        return None
    return Warnings(_injections(version), [(edit.text, edit.contradicts) for edit in edits if edit.doubts])


def _injections(version: Version) -> list[Injection]:
    taught = Card.objects.filter(edits__proposal__version=version)
    cited = models.Q(contrasts_as_failed__card__in=taught) | models.Q(contrasts_as_successful__card__in=taught)
    runs = Run.objects.filter(id__in=Run.objects.filter(cited).values("id")).defer("parts")
    return [Injection(run, text) for run in runs.iterator(20) for text in injections_in(run)]


def _may_read(reader: Reader, version: Version) -> bool:
    return not (version.is_purged or reader.is_blind_to(version)) and reader.actor.can(Right.READ_CASES)


def archive_refuted() -> None:
    """Archive the cards that hurt in a rejected version. Any earlier, that would tell a blind reviewer."""
    decided = Proposal.objects.filter(
        version__state=State.REJECTED, version__evaluation__experiment__status=Status.DONE, edits__cards__archived=""
    )
    for proposal in decided.distinct().select_related("project", "version__evaluation"):
        if (version := proposal.version) is None:
            continue
        # A card that was restored or used since has been vouched for.
        for card in Card.objects.filter(edits__proposal=proposal, archived="", last_used_at__lt=version.state_since):
            if _fix(card, version.gating_evaluation.experiment.cases.all()).effect == Effect.HURT:
                library.archive(card, actor=Actor.system(proposal.project), reason=f"Refuted: it hurt in {version}.")


def effect_of(outcomes: Iterable[str], *, is_unsteady: bool = False) -> Effect:
    """Sum cases' outcomes up as one effect: confounded if they point both ways, or an arm's repeats disagree."""
    seen = set(outcomes)
    if not seen or seen & {Outcome.UNSCORED, Outcome.UNVOTED, Outcome.UNCONFIRMED}:
        return Effect.UNKNOWN
    if is_unsteady or seen >= {Outcome.WIN, Outcome.LOSS}:
        return Effect.CONFOUNDED
    return Effect.HELPED if Outcome.WIN in seen else Effect.HURT if Outcome.LOSS in seen else Effect.NO_EFFECT


def _fix(card: Card, results: QuerySet[FrozenCase]) -> Fix:
    runs = [key for origins in card.contrasts.values_list("origins", flat=True) for key in origins]
    cases = list(results.filter(role="source", run_hash__in=runs).prefetch_related("trials"))
    grades = {(trial.case_id, trial.arm, trial.status) for case in cases for trial in case.trials.all()}
    is_unsteady = any(
        (case, arm, TrialStatus.FAILED) in grades for case, arm, status in grades if status == TrialStatus.PASSED
    )
    return Fix(card, effect_of((case.outcome for case in cases), is_unsteady=is_unsteady), cases)
