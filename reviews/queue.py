"""What waits for one person, and why."""

from dataclasses import dataclass
from functools import cached_property

from django.db import models

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.execution.experiments import Progress, progress
from memoryhub.evals.models import Status
from reviews.models import Approval, Review
from reviews.ownership import is_barred_from, is_own
from skills.gating.arms import Production
from skills.gating.staleness import why_stale
from skills.models import ON_ITS_WAY, State, Version
from skills.releases.publishing import is_undecided_canary
from skills.versions import browsing


class Step(models.TextChoices):
    EVALUATE = "evaluate"
    RESUME = "resume"
    COMPARE = "compare"
    DECIDE = "decide"
    PUBLISH = "publish"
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
    on_their_way = browsing.project_versions(actor).filter(state__in=ON_ITS_WAY, skill__is_retired=False)
    versions = on_their_way.filter(where or models.Q()).order_by("state_since").prefetch_related("coauthors")
    current = versions.values("evaluation")
    reviews = Review.objects.filter(reviewer=actor.user, evaluation__in=current)
    locked = set(reviews.exclude(locked_at=None).values_list("evaluation", flat=True))
    approvals = Approval.objects.filter(approver=actor.user, evaluation__in=current)
    approved = set(approvals.values_list("evaluation", flat=True))
    production = Production(actor.project)

    def next_step(version: Version) -> tuple[Step, str]:
        reviews_it = actor.can(Right.REVIEW)
        runs_it = reviews_it or (actor.can(Right.AUTHOR) and is_own(version, actor))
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
        if version.evaluation_id in approved:
            return Step.WAIT, "You approved it, and the policy asks for another approver."
        if version.evaluation_id in locked:
            return Step.DECIDE, "Your votes are locked. Read its gates, and decide."
        return Step.COMPARE, "No gate failed. Compare its outputs blind."

    return [Item(version, *next_step(version)) for version in versions]
