"""What waits for one person, and why."""

from dataclasses import dataclass
from functools import cached_property

from django.db import models

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.execution.experiments import Progress, progress
from memoryhub.evals.models import Status
from reviews.decisions import Standing, standings
from reviews.ownership import is_barred_from, is_own
from skills.gating.arms import Production
from skills.gating.staleness import why_stale
from skills.models import AWAITS_CHANGES, ON_ITS_WAY, State, Version
from skills.releases.publishing import is_undecided_canary
from skills.versions import browsing


class Step(models.TextChoices):
    EVALUATE = "evaluate"
    RESUME = "resume"
    COMPARE = "compare"
    DECIDE = "decide"
    PUBLISH = "publish"
    REVISE = "revise"
    WAIT = "wait"


@dataclass(frozen=True)
class Item:
    version: Version
    step: Step
    why: str

    @cached_property
    def progress(self) -> Progress | None:
        experiment = self.version.evaluation.experiment if self.version.evaluation else None
        return progress(experiment) if experiment and experiment.is_active else None


def queue(actor: Actor, where: models.Q | None = None) -> list[Item]:
    """Every version on its way, oldest first, with the actor's next step. It tells nothing of results."""
    actor.require(Right.INSPECT)
    waiting = browsing.project_versions(actor).filter(models.Q(state__in=ON_ITS_WAY) | AWAITS_CHANGES)
    chosen = waiting.filter(where or models.Q(), skill__is_retired=False)
    versions = chosen.order_by("state_since").prefetch_related("coauthors")
    standing, production = standings(versions, actor), Production(actor.project)
    return [Item(version, *next_step(version, actor, standing[version.id], production)) for version in versions]


def once_each(items: list[Item]) -> list[Item]:
    """The items with one for each release, whose versions all have the same next step."""
    firsts = {item.version.whole: item for item in reversed(items)}
    return [item for item in items if firsts[item.version.whole] is item]


def next_step(version: Version, actor: Actor, standing: Standing, production: Production) -> tuple[Step, str]:
    """What the actor can do next for a version that is in the queue, and why."""
    reviews_it = actor.can(Right.REVIEW)
    runs_it = reviews_it or (actor.can(Right.AUTHOR) and is_own(version, actor))
    if version.state == State.RETURNED:
        # A machine cannot read comments, so its draft is any author's to mend.
        if actor.can(Right.AUTHOR) and (version.submitted_by.is_machine or is_own(version, actor)):
            return Step.REVISE, "A reviewer requested changes. Read the comments, and edit it as a new draft."
        return Step.WAIT, "A reviewer requested changes, so it waits for its author."
    if version.state == State.DRAFT:
        return Step.EVALUATE if runs_it else Step.WAIT, "It has not been evaluated."
    if version.state == State.EVALUATING:
        if (experiment := version.gating_evaluation.experiment).status == Status.INCOMPLETE:
            return Step.RESUME if runs_it else Step.WAIT, f"Its evaluation stopped. {experiment.message}"
        return Step.WAIT, "It is being evaluated."
    if version.state == State.CANARY:
        if is_undecided_canary(version):
            return Step.WAIT, "Its canary is collecting outcomes."
        return Step.PUBLISH if reviews_it else Step.WAIT, "Its canary has shown that it is safe."
    if stale := why_stale(version, production):
        return Step.EVALUATE if runs_it else Step.WAIT, stale
    if version.state == State.APPROVED:
        return Step.PUBLISH if reviews_it else Step.WAIT, "It is approved, and not yet live."
    if not reviews_it:
        return Step.WAIT, "It waits for a reviewer."
    if is_barred_from(version, actor):
        return Step.WAIT, "You submitted or wrote it, so it waits for another reviewer."
    if standing.has_approved:
        return Step.WAIT, "You approved it, and the policy asks for another approver."
    if standing.has_locked:
        return Step.DECIDE, "Your votes are locked. Read its gates, and decide."
    return Step.COMPARE, "No gate failed. Compare its outputs blind."
