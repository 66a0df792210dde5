"""Lease trials to a team's own runner, one at a time, and record what it reports.

A runner knows a trial only by its lease, which is random and new for each try. So it cannot tell the arm, and
only the holder can report.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.db import leases
from memoryhub.evals import concurrency
from memoryhub.evals.conversations import as_messages
from memoryhub.evals.execution import next_calls, token_limit, work_list
from memoryhub.evals.models import ACTIVE, Artifact, Experiment, Trial, TrialStatus
from memoryhub.evals.reported_work import Work, read_work
from memoryhub.evals.trials.runner_input import Assignment
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm.endpoints import chosen_endpoint
from memoryhub.llm.models import Endpoint

# Longer than a worker's, since it is renewed over a network.
LEASE = timedelta(seconds=30)
MOST_TRIES = 3
# How many trials one request may settle without an agent, before the runner must ask again.
_MOST_SETTLED = 100

# Called with an experiment whose listed trials are all in.
OnFinished = Callable[[UUID], None]


@dataclass(frozen=True)
class Claim:
    lease: UUID
    timeout: float
    task: dict[str, Any]
    lease_seconds: float


@dataclass(frozen=True)
class Offer:
    claim: Claim | None
    # The endpoint's unfinished trials, those that runners hold included. At least one while more may be listed.
    pending: int


def claim(endpoint_name: str, *, actor: Actor, finished: OnFinished) -> Offer:
    """Lease a runner one trial, from the oldest experiment that has one free, if its endpoint has room.

    The callback `finished` gets the id of any experiment that turns out to have no trial left to hand out.
    """
    actor.require(Right.RUN)
    endpoint = chosen_endpoint(actor.project, endpoint_name, runners=True)
    if not endpoint.is_runner:
        raise Invalid(f"“{endpoint}” is a model, which MemoryHub calls itself. Name a runner's endpoint.")
    waiting = Experiment.objects.filter(endpoint=endpoint, behaviour=endpoint.behaviour, status__in=ACTIVE)
    claims = (_claim_from(each, endpoint, finished) for each in waiting.select_related("suite").order_by("created_at"))
    found = next(filter(None, claims), None)
    may_grow = waiting.filter(confirms_losses=True, has_unlisted_calls=True).exists()
    pending = Trial.objects.filter(experiment__in=waiting, status=TrialStatus.PENDING).count()
    return Offer(found, max(pending, int(may_grow)))


def renew(lease: UUID, *, actor: Actor) -> None:
    """Extend a runner's lease on a trial. Refused if the trial is no longer that runner's."""
    if not leases.renew(_held(lease, actor), lease, LEASE):
        raise _lost()


def release(lease: UUID, *, actor: Actor) -> None:
    """Hand a trial back unfinished, at no cost to its tries."""
    if not work_list.hand_back(_held(lease, actor)):
        raise _lost()


def report(lease: UUID, raw: Mapping[str, Any], *, actor: Actor, finished: OnFinished) -> None:
    """Grade and store what a runner did for its leased trial. The runner is told nothing of the grade.

    The callback `finished` gets the experiment's id if this leaves it no trial that is ready to run.
    """
    held = _held(lease, actor)
    trial = held.select_related("case", "experiment__suite").first()
    work = read_work(raw, given=as_messages(trial.case.input) if trial else ())
    if not (work.flaw or work.output.strip() or work.files):
        work = replace(work, flaw="The agent gave no answer, and wrote no file.")
    if trial is None:
        raise _lost()
    files = work_list.apply_work(trial, Assignment(work_list.input_for(trial)).screened(work))
    with transaction.atomic():
        lock_against_erasure(actor.project_id)
        # Grading took a while, in which a twin of this report, another runner or an erasure may have come.
        if not held.select_for_update(of=["self"]).values_list("id"):
            raise _lost()
        # A trial that broke a ban before it crashed has failed, and another try must not wipe that out.
        if work.flaw and trial.status == TrialStatus.UNSCORED and trial.tries < MOST_TRIES:
            leases.release(held, lease)
            return
        work_list.store([trial], lease)
        Artifact.objects.bulk_create(files)
    _tell_if_finished(trial.experiment, finished)


def _claim_from(experiment: Experiment, endpoint: Endpoint, finished: OnFinished) -> Claim | None:
    # In the list the arms take turns, which would tell them apart.
    shuffled = work_list.ready(experiment).order_by("?")
    for _ in range(_MOST_SETTLED):
        lease = uuid4()
        if token_limit.room(experiment) == 0 or not (
            taken := concurrency.lease_calls(shuffled, endpoint, lease, most=1, duration=LEASE)
        ):
            break
        [trial] = taken
        assignment = Assignment(work_list.input_for(trial))
        abandoned = Work(flaw=f"It was tried {MOST_TRIES} times, and its last runner never reported.")
        if (ending := abandoned if trial.tries >= MOST_TRIES else assignment.refusal) is None:
            work_list.count_try(taken)
            return Claim(lease, endpoint.timeout, assignment.as_json(), LEASE.total_seconds())
        work_list.apply_work(trial, ending)
        work_list.store([trial], lease)
        _tell_if_finished(experiment, finished)
    return None


def _held(lease: UUID, actor: Actor) -> QuerySet[Trial]:
    """A lease that has lapsed still holds, until another runner takes its trial."""
    actor.require(Right.RUN)
    wanted = Experiment.objects.filter(suite__project=actor.project, status__in=ACTIVE, endpoint__is_runner=True)
    return Trial.objects.filter(leased_by=lease, status=TrialStatus.PENDING, experiment__in=wanted)


def _tell_if_finished(experiment: Experiment, finished: OnFinished) -> None:
    # Those that await recall are for a worker to make ready.
    if not work_list.ready(experiment).exists():
        # Here and now, so that the runner's next claim finds the next look's trials.
        next_calls.list_next_calls(experiment)
        finished(experiment.id)


def _lost() -> Conflict:
    return Conflict("This trial was reported, cancelled or given to another runner. Claim another.", code="lease_lost")
