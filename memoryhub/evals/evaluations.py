"""Set an evaluation up, and change its status. `running` does the work in between."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Now

from memoryhub.accounts.erasures import ERASED
from memoryhub.accounts.models import User
from memoryhub.errors import Conflict
from memoryhub.evals import leases
from memoryhub.evals.checks import is_vote_only, rubrics
from memoryhub.evals.judges import rulings
from memoryhub.evals.models import (
    ACTIVE,
    GRADED,
    Answer,
    Arm,
    Case,
    Edition,
    Evaluation,
    FrozenCase,
    Outcome,
    Ruling,
    Status,
    Suite,
    Trial,
    TrialStatus,
)
from memoryhub.evals.specs import Role
from memoryhub.evals.trials import apply_reply, reply_of
from memoryhub.llm.models import Endpoint

PROBE_RUNS = 3


def create_evaluation(
    suite: Suite,
    cases: Iterable[Case],
    *,
    prompts: Mapping[Arm, str],
    endpoint: Endpoint | None,
    repeats: int,
    started_by: User | None,
    reuse: Sequence[Evaluation] = (),
    panel: Sequence[Edition] = (),
) -> Evaluation:
    """Freeze the cases and judges, and list the trials. One that `reuse` has answered already is not asked again."""
    evaluation = Evaluation(
        suite=suite,
        started_by=started_by,
        baseline_prompt=prompts[Arm.BASELINE],
        candidate_prompt=prompts[Arm.CANDIDATE],
        repeats=repeats,
    )
    if endpoint:
        evaluation.endpoint, evaluation.endpoint_name = endpoint, endpoint.name
        evaluation.behaviour = endpoint.behaviour
        evaluation.input_price, evaluation.output_price = endpoint.input_price, endpoint.output_price
    frozen = [_freeze(case, evaluation, has_panel=bool(panel)) for case in cases]
    evaluation.has_unlisted_rulings = any(case.judged for case in frozen)
    evaluation.save()
    if evaluation.has_unlisted_rulings:
        evaluation.panel.set(panel)
    FrozenCase.objects.bulk_create(frozen, batch_size=500)
    answered = _answered_before(evaluation, reuse)
    trials = [trial for case in frozen for trial in _trials_for(case, evaluation)]
    for trial in trials:
        if earlier := answered.get(_request_of(trial)):
            apply_reply(trial, reply_of(earlier))
    Trial.objects.bulk_create(trials, batch_size=2000)
    return evaluation


def cancel(evaluation: Evaluation) -> None:
    _change(evaluation, (*ACTIVE, Status.INCOMPLETE), "cancelled", status=Status.CANCELLED, finished_at=Now())


def resume(evaluation: Evaluation) -> None:
    _change(evaluation, (Status.INCOMPLETE,), "resumed", status=Status.QUEUED, heartbeat_at=Now())


def finish(evaluation: Evaluation) -> None:
    _change(evaluation, ACTIVE, "finished", status=Status.DONE, finished_at=Now())


def is_ready_to_finish(evaluation: Evaluation) -> bool:
    return (
        evaluation.is_active
        and not evaluation.has_unlisted_rulings
        and not evaluation.trials.filter(status=TrialStatus.PENDING).exists()
        and not evaluation.rulings.filter(answer=Answer.PENDING).exists()
    )


def claim_stranded() -> list[UUID]:
    return leases.claim_stranded(Evaluation.objects.all())


def forget_prompt(evaluation: Evaluation, arm: Arm) -> None:
    """Delete one arm's prompt, and its outputs, which may repeat it."""
    Evaluation.objects.filter(id=evaluation.id).update(**{f"{arm}_prompt": ""})
    evaluation.trials.filter(arm=arm).update(output="", flaw="The output was purged with its version.")
    rulings.withdraw(Ruling.objects.filter(case__evaluation=evaluation))


def erase_cases(cases: QuerySet[FrozenCase]) -> None:
    """Delete their text and their outputs. Results that are in stand; the others are unscored."""
    trials = Trial.objects.filter(case__in=cases)
    # With its lease gone, a call that is under way has nowhere to put its reply.
    trials.filter(status=TrialStatus.PENDING).update(status=TrialStatus.UNSCORED, leased_by=None, leased_until=None)
    trials.update(output="", grades=[], flaw="The case was erased with its subject.")
    rulings.withdraw(Ruling.objects.filter(case__in=cases))
    blanks = dict.fromkeys(("expected", "fingerprint", "digest", "run_hash", "subject_hash"), "")
    cases.update(key=ERASED, input=ERASED, checks=[], **blanks)


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


def progress(evaluation: Evaluation) -> Progress:
    """Its trials, and the questions to its judges once those are listed."""
    run = evaluation.trials.aggregate(total=Count("id"), done=Count("id", filter=~Q(status=TrialStatus.PENDING)))
    ruled = evaluation.rulings.aggregate(total=Count("id"), done=Count("id", filter=~Q(answer=Answer.PENDING)))
    return Progress(run["done"] + ruled["done"], run["total"] + ruled["total"])


def _change(evaluation: Evaluation, allowed: Sequence[Status], verb: str, **values: object) -> None:
    changed = Evaluation.objects.filter(id=evaluation.id, status__in=allowed).update(message="", **values)
    evaluation.refresh_from_db(fields=["status", "message", "finished_at"])
    if not changed:
        raise Conflict(f"This evaluation is {evaluation.status}, so it cannot be {verb}.")


def _freeze(case: Case, evaluation: Evaluation, *, has_panel: bool) -> FrozenCase:
    checks = case.spec.checks
    is_judged = has_panel and bool(rubrics(checks))
    return FrozenCase(
        evaluation=evaluation,
        key=case.key,
        role=case.role,
        input=case.input,
        expected=case.expected,
        checks=case.checks,
        fingerprint=case.fingerprint,
        digest=case.digest,
        run_hash=case.run_hash,
        subject_hash=case.subject_hash,
        vote_only=is_vote_only(checks) and not is_judged,
        judged=Outcome.UNSCORED if is_judged else "",
    )


def _trials_for(case: FrozenCase, evaluation: Evaluation) -> Iterator[Trial]:
    """The arms take turns, so that a provider's bad minute falls on both."""
    runs = max(evaluation.repeats, PROBE_RUNS) if case.role == Role.PROBE else evaluation.repeats
    for repeat in range(1 if case.vote_only else runs):
        for arm in Arm:
            yield Trial(evaluation=evaluation, case=case, arm=arm, repeat=repeat)


def _answered_before(evaluation: Evaluation, earlier: Sequence[Evaluation]) -> dict[tuple[object, ...], Trial]:
    return {
        _request_of(trial): trial
        for other in earlier
        if other.behaviour == evaluation.behaviour
        for arm in Arm
        if other.prompt(arm) == evaluation.prompt(arm)
        for trial in other.trials.filter(arm=arm, status__in=GRADED, flaw="").select_related("case")
    }


def _request_of(trial: Trial) -> tuple[object, ...]:
    # Not the checks: editing one must regrade the same output, not buy a new one.
    return trial.case.text, trial.arm, trial.repeat
