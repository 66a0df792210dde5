"""Find runs."""

from uuid import UUID

from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.errors import NotFound
from memoryhub.trajectories.models import Source, Trajectory
from memoryhub.trajectories.rules import rules_of


def visible_runs(actor: Actor) -> QuerySet[Trajectory]:
    """Without their messages, which can be large, and are read on first use."""
    actor.require(Right.READ_CASES)
    return actor.project.trajectories.defer("messages", "parts")


def find_run(run_id: UUID, *, actor: Actor) -> Trajectory:
    if run := visible_runs(actor).filter(id=run_id).first():
        return run
    raise NotFound("There is no such run. It may have passed the retention period.")


def to_mark(actor: Actor) -> QuerySet[Trajectory]:
    """A steady sample of the runs whose outcome is unknown or only assumed."""
    # Ids are random, so the lowest part of their range is a fair sample.
    highest = UUID(int=(2**128 - 1) * rules_of(actor.project).sample_percent // 100)
    return visible_runs(actor).filter(source__in=("", Source.DEFAULT), id__lte=highest)
