"""Create an experiment, change its status and erase from it. `worker` makes its calls."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import TypeVar
from uuid import UUID

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from memoryhub.accounts.models import Project, User
from memoryhub.accounts.subjects import ERASED
from memoryhub.db import leases
from memoryhub.db.bulk import insert_new
from memoryhub.evals import concurrency
from memoryhub.evals.checks.check_types import MANUAL, RUBRIC, is_vote_only, rubrics
from memoryhub.evals.execution import planning
from memoryhub.evals.judges import judge_calls
from memoryhub.evals.models import (
    ACTIVE,
    TRIGGER_CASES,
    Answer,
    Arm,
    ArmModel,
    Artifact,
    Case,
    CaseContent,
    Experiment,
    FrozenCase,
    FrozenComponent,
    JudgeCall,
    JudgeVersion,
    Outcome,
    Status,
    Suite,
    Trial,
    TrialStatus,
)
from memoryhub.evals.specs import Role
from memoryhub.harness.architecture import architecture_in
from memoryhub.harness.components import Component
from memoryhub.harness.model import model_in
from memoryhub.lib.errors import Conflict
from memoryhub.llm.models import Endpoint

CaseT = TypeVar("CaseT", bound=CaseContent)

MOST_LEARNING_CASES = 1000
_NO_TEXT = {"context": "", "experience": "", "request": "", "output": "", "steps": []}


def create_experiment(
    suite: Suite,
    cases: Iterable[Case | FrozenCase],
    *,
    harnesses: Mapping[Arm, Sequence[Component]],
    endpoint: Endpoint | None,
    repeats: int,
    started_by: User | None,
    reuse: Sequence[Experiment] = (),
    panel: Sequence[JudgeVersion] = (),
    advisers: Sequence[JudgeVersion] = (),
    lead: Experiment | None = None,
    afresh: Collection[Arm] = (),
    recalled: Mapping[tuple[str, Arm], str] | None = None,
    learning: Iterable[Case | FrozenCase] | None = None,
    reached: Sequence[Component] = (),
    together: Collection[str] = (),
    confirms_losses: bool = False,
    follows_model: bool = False,
    keeps_to_endpoint: bool = False,
) -> Experiment:
    """Freeze harnesses, cases and judges, and list the trials of each arm that has a harness.

    One that `reuse` has answered is not asked again, but on the arms named in `afresh`. `recalled` is what memory
    gives each case, by its key and the arm. An arm with a memory architecture learns from `learning`, in order, but
    from no case under test. By default those are the lead's learning cases, or the suite's train cases. `reached`
    are the skills of the cases from other suites and those that trigger cases offer, unless both harnesses have them
    anyway. `together` names the components under test, if there are several. If there is no `panel`, `advisers` grade
    in its place, and the results are advice that must not gate. With `follows_model`, an arm whose harness names a
    model is run on that, by another endpoint that has it unless `keeps_to_endpoint`.
    """
    experiment = Experiment(
        suite=suite,
        started_by=started_by,
        repeats=repeats,
        lead=lead,
        afresh=list(afresh),
        confirms_losses=confirms_losses,
        leased_until=timezone.now() + leases.LEASE,  # The sweep leaves time for its message to arrive.
    )
    if endpoint:
        experiment.endpoint, experiment.endpoint_name = endpoint, endpoint.name
        experiment.behaviour, experiment.calls_tools = endpoint.behaviour, endpoint.calls_tools
        experiment.input_price, experiment.output_price = endpoint.input_price, endpoint.output_price
    if endpoint and follows_model and not endpoint.is_runner:
        for arm, settings in ((arm, model_in(harness)) for arm, harness in harnesses.items()):
            if settings:
                serving = endpoint_serving(settings["model"], endpoint, or_another=not keeps_to_endpoint)
                experiment.arm_models[arm.value] = asdict(ArmModel.on(serving, settings))
                experiment.calls_tools &= serving.calls_tools
    frozen = [_freeze(case, experiment, has_panel=bool(panel or advisers)) for case in cases]
    lessons = []
    if endpoint and frozen and repeats and any(map(architecture_in, harnesses.values())):
        default = lead.learning_cases if lead else suite.cases.filter(role=Role.TRAIN)
        lessons = _freeze_learning(default if learning is None else learning, experiment, tested=frozen)
    is_judged = any(case.judged for case in frozen)
    experiment.has_unlisted_calls = is_judged or (confirms_losses and bool(frozen))
    experiment.is_advice = is_judged and not panel
    experiment.save()
    experiment.panel.set((panel or advisers) if is_judged else ())
    experiment.reuses.set(reuse)
    FrozenComponent.objects.bulk_create(_freeze_harnesses(harnesses, reached, together, experiment))
    insert_new(FrozenCase, [*lessons, *frozen])
    learners = [arm for arm in experiment.architectures if arm in harnesses]
    practised = [case for case in lessons if not case.expected]
    trials = [Trial(experiment=experiment, case=case, arm=arm, repeat=0) for case in practised for arm in learners]
    trials += [trial for case in frozen for trial in planning.first_trials(case, experiment) if trial.arm in harnesses]
    for trial in trials:
        trial.context = (recalled or {}).get((trial.case.key, Arm(trial.arm)), "")
    planning.store(trials, experiment)
    return experiment


def endpoint_serving(model: str, chosen: Endpoint, *, or_another: bool = True) -> Endpoint:
    """The endpoint that reaches a model: one that has it, or else the chosen one, whose provider may have it too."""
    if chosen.model == model:
        return chosen
    if or_another and (other := chosen.project.endpoints.filter(model=model, is_runner=False).first()):
        return other
    if chosen.is_builtin:
        raise Conflict(f"No endpoint has the model “{model}”. An admin can add one in Settings.", code="no_endpoint")
    return chosen


def learning_cases_among(cases: Iterable[CaseT], *, tested: Iterable[CaseContent]) -> Iterator[CaseT]:
    """The train cases that a memory can learn from: not under test, and with a reference answer or a code check."""
    under_test = {case.fingerprint for case in tested}
    allowed = (case for case in cases if case.role == Role.TRAIN and case.fingerprint not in under_test)
    gradable = (case for case in allowed if case.expected or not is_vote_only(case.spec.checks))
    return islice(gradable, MOST_LEARNING_CASES)


def cancel(experiment: Experiment) -> None:
    """Cancel an unfinished experiment, and those that repeat it on other models."""
    _change(experiment, (*ACTIVE, Status.INCOMPLETE), "cancelled", status=Status.CANCELLED, finished_at=Now())
    unfinished = experiment.companions.filter(status__in=(*ACTIVE, Status.INCOMPLETE))
    unfinished.update(status=Status.CANCELLED, message="", finished_at=Now())
    _drop_recalled_memory(experiment)


def resume(experiment: Experiment) -> None:
    """Mark an incomplete experiment as queued again. The caller sends its task."""
    _change(experiment, (Status.INCOMPLETE,), "resumed", status=Status.QUEUED, leased_until=Now() + leases.LEASE)


def pause(experiment: Experiment) -> None:
    """Mark an active experiment as incomplete, so that work on it stops until it is resumed."""
    _change(experiment, ACTIVE, "paused", status=Status.INCOMPLETE)


def finish(experiment: Experiment) -> None:
    """Mark an active experiment as done, and drop the memory that was recalled for its cases."""
    _change(experiment, ACTIVE, "finished", status=Status.DONE, finished_at=Now())
    _drop_recalled_memory(experiment)


def is_ready_to_finish(experiment: Experiment) -> bool:
    return experiment.is_active and not experiment.has_unlisted_calls and not has_pending_calls(experiment)


def has_pending_calls(experiment: Experiment) -> bool:
    return (
        experiment.trials.filter(status=TrialStatus.PENDING).exists()
        or experiment.judge_calls.filter(answer=Answer.PENDING).exists()
    )


def claim_abandoned() -> list[UUID]:
    """The ids of the unfinished experiments that need a worker. The next sweep leaves them time to get one."""
    return concurrency.claim_abandoned(Experiment.objects.all())


def copies_of(project: Project, name: str, version: int) -> QuerySet[FrozenComponent]:
    """The copies of one skill version that the project's experiments froze."""
    return FrozenComponent.objects.filter(experiment__suite__project=project, name=name, version=version)


def rename(suite: Suite, name: str) -> None:
    """Rename a suite, and the frozen copies of its skill, which are matched with their cases by that name."""
    copies = FrozenComponent.objects.filter(experiment__suite__project=suite.project_id, name=suite.name)
    if copies.filter(experiment__status__in=ACTIVE).exists():
        raise Conflict(f"An evaluation or a campaign that uses {suite} is running. Wait for it, or cancel it.")
    for copy in copies.iterator(20):
        copy.name, copy.content["name"] = name, name
        copy.save(update_fields=["name", "content"])
    suite.name = name
    suite.save(update_fields=["name"])


def forget_components(copies: QuerySet[FrozenComponent]) -> None:
    """Delete frozen copies of a version, and the outputs of the arms that had them, which may repeat their text."""
    for copy in copies.defer("content"):
        cases = FrozenCase.objects.filter(experiment=copy.experiment_id)
        cases = cases.filter(Q(suite__name=copy.name) | TRIGGER_CASES) if copy.is_for_its_own_cases else cases
        trials = Trial.objects.filter(case__in=cases, arm__in=[copy.arm] if copy.arm else Arm.values)
        trials.update(**_NO_TEXT, flaw="The output was purged with a version that may have shaped it.")
        Artifact.objects.filter(trial__in=trials).delete()
        judge_calls.withdraw(JudgeCall.objects.filter(case__in=cases))
    copies.delete()


def erase_cases(cases: QuerySet[FrozenCase]) -> None:
    """Blank the text and the outputs of frozen cases. Results that are in stand; the others become unscored."""
    _unlearn(cases.exclude(turn=None))
    trials = Trial.objects.filter(case__in=cases)
    # With its lease gone, a call that is under way has nowhere to put its reply.
    trials.filter(status=TrialStatus.PENDING).update(status=TrialStatus.UNSCORED, leased_by=None, leased_until=None)
    trials.update(**_NO_TEXT, grades=[], flaw="The case was erased with its subject.")
    Artifact.objects.filter(trial__in=trials).delete()
    judge_calls.withdraw(JudgeCall.objects.filter(case__in=cases))
    blanks = dict.fromkeys(("expected", "fingerprint", "digest", "run_hash", "subject_hash"), "")
    cases.update(key=ERASED, input=ERASED, checks=[], environment={}, tags=[], **blanks)


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


def progress(experiment: Experiment) -> Progress:
    """How many of the experiment's first trials, and of the judge calls listed for those, are done.

    Later looks are left out: how many there are would tell a blind reviewer how the candidate fared.
    """
    first = experiment.trials.filter(is_of_first_look=True)
    asked = experiment.judge_calls.exclude(trial__is_of_first_look=False)
    trials = first.aggregate(total=Count("id"), done=Count("id", filter=~Q(status=TrialStatus.PENDING)))
    calls = asked.aggregate(total=Count("id"), done=Count("id", filter=~Q(answer=Answer.PENDING)))
    return Progress(trials["done"] + calls["done"], trials["total"] + calls["total"])


def _unlearn(lessons: QuerySet[FrozenCase]) -> None:
    """Take back what was retrieved of these learning cases, and delete the outputs that may repeat it."""
    for experiment_id in set(lessons.values_list("experiment", flat=True)):
        turns = set(lessons.filter(experiment=experiment_id).values_list("turn", flat=True))
        trials, told = Trial.objects.filter(experiment=experiment_id), []
        # Practice comes first and in order, so what one passed on to later ones is caught too.
        for trial_id, turn, log in trials.values_list("id", "case__turn", "retrieval"):
            if turns.intersection(each["turn"] for each in log.get("entries", ())):
                told.append(trial_id)
                turns.add(turn)
        trials = trials.filter(id__in=told)
        unanswered = trials.filter(status=TrialStatus.PENDING, awaits_embedder=False)
        unanswered.update(experience="", retrieval={}, awaits_recall=True, leased_by=None, leased_until=None)
        answered = trials.exclude(status=TrialStatus.PENDING, awaits_embedder=False)
        answered.update(**_NO_TEXT, flaw="The output was erased with a case that its memory had recalled.")
        Artifact.objects.filter(trial__in=answered).delete()
        judge_calls.withdraw(JudgeCall.objects.filter(case__in=answered.values("case")))


def _drop_recalled_memory(experiment: Experiment) -> None:
    experiment.trials.exclude(context="").update(context="")


def _change(experiment: Experiment, allowed: Sequence[Status], verb: str, **values: object) -> None:
    changed = Experiment.objects.filter(id=experiment.id, status__in=allowed).update(message="", **values)
    experiment.refresh_from_db(fields=["status", "message", "finished_at"])
    if not changed:
        raise Conflict(f"This evaluation is {experiment.status}, so it cannot be {verb}.")


def _freeze_harnesses(
    harnesses: Mapping[Arm, Sequence[Component]],
    reached: Sequence[Component],
    together: Collection[str],
    experiment: Experiment,
) -> Iterator[FrozenComponent]:
    """What both arms have is stored once, and comes first."""
    shared = [each for each in harnesses.get(Arm.BASELINE, ()) if each in harnesses.get(Arm.CANDIDATE, ())]
    own = [(arm, each) for arm in Arm for each in harnesses.get(arm, ()) if each not in shared]
    for_own_cases = {each.name for each in reached}
    for arm, each in [*(("", each) for each in (*shared, *reached)), *own]:
        yield FrozenComponent(
            experiment=experiment,
            arm=arm,
            is_for_its_own_cases=each.name in for_own_cases,
            is_tested_together=each.name in together,
            name=each.name,
            version=each.version,
            content=each.as_json(),
        )


def _freeze(case: Case | FrozenCase, experiment: Experiment, *, has_panel: bool) -> FrozenCase:
    checks = case.spec.checks
    is_judged = has_panel and bool(rubrics(checks))
    return FrozenCase(
        experiment=experiment,
        suite_id=case.suite_id,
        key=case.key,
        role=case.role,
        input=case.input,
        expected=case.expected,
        checks=case.checks,
        environment=case.environment,
        tags=case.tags,
        fingerprint=case.fingerprint,
        digest=case.digest,
        run_hash=case.run_hash,
        subject_hash=case.subject_hash,
        written_by=case.written_by,
        is_accepted=case.is_accepted,
        vote_only=is_vote_only(checks) and not is_judged,
        has_open_checks=any(check.kind == MANUAL or (check.kind == RUBRIC and not is_judged) for check in checks),
        judged=Outcome.UNSCORED if is_judged else "",
    )


def _freeze_learning(
    cases: Iterable[Case | FrozenCase], experiment: Experiment, *, tested: Sequence[FrozenCase]
) -> list[FrozenCase]:
    lessons = [_freeze(case, experiment, has_panel=False) for case in learning_cases_among(cases, tested=tested)]
    for turn, case in enumerate(lessons):
        case.turn = turn
    experiment.learning_digest = hashlib.sha256(" ".join(case.digest for case in lessons).encode()).hexdigest()
    return lessons
