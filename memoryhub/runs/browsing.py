"""Find runs, and check that they were not erased, and did not expire, since they were read."""

from uuid import UUID

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.lib.errors import Forbidden, NotFound
from memoryhub.runs.costs import known_cost
from memoryhub.runs.models import Run, Source
from memoryhub.runs.rules import rules_of


def visible_runs(actor: Actor, *, everywhere: bool = False) -> QuerySet[Run]:
    """Production's runs, less their large fields. Pass each that is shown through `without_text`.

    Only `reviews.staging` asks for those of `everywhere`, since they may show a candidate's outputs.
    """
    actor.require(Right.READ_CASES)
    runs = actor.project.runs.filter(Q() if everywhere else Q(environment="")).defer("messages", "parts", "metadata")
    return runs.annotate(known_cost=known_cost(actor.project))  # type: ignore[no-redef]


def readable_by(actor: Actor) -> Q:
    """A filter for the runs whose text the actor may read. Only here is that decided for held-aside runs."""
    return Q() if actor.can(Right.REVIEW) else Q(is_held_aside=False)


def without_text(run: Run, actor: Actor) -> Run:
    """Blank a held-aside run's text if the actor may not read it, so that a list can still count it."""
    if run.is_held_aside and readable_by(actor):
        run.title, run.task, run.opening, run.feedback = "Held aside for the holdout", "", "", ""
        run.note, run.session_id, run.tags, run.scores = "", "", [], {}
    return run


def find_run(run_id: UUID, *, actor: Actor, everywhere: bool = False) -> Run:
    found = visible_runs(actor, everywhere=everywhere).filter(id=run_id)
    if run := found.filter(readable_by(actor)).first():
        return run
    if found.exists():
        raise Forbidden("This run is held aside for the holdout. Reviewers can read it, with the review scope.")
    raise NotFound("There is no such run. It may have passed the retention period.")


def to_mark(actor: Actor) -> QuerySet[Run]:
    """The runs for a person to mark: a steady sample of those whose outcome is unknown or only assumed."""
    # Ids are random, so the lowest part of their range is a fair sample.
    highest = UUID(int=(2**128 - 1) * rules_of(actor.project).sample_percent // 100)
    return visible_runs(actor).filter(source__in=("", Source.DEFAULT), id__lte=highest)


_GONE = "The run was deleted meanwhile."


def require_runs(*run_ids: UUID) -> None:
    """Raise `NotFound` if any of these runs has been deleted."""
    if Run.objects.filter(id__in=run_ids).count() < len(set(run_ids)):
        raise NotFound(_GONE)


def lock_run(run_id: UUID, project_id: UUID) -> Run:
    if run := Run.objects.select_for_update(no_key=True).filter(id=run_id, project=project_id).first():
        return run
    raise NotFound(_GONE)
