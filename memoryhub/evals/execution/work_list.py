"""The trials that wait: lease one, grade its reply, and record it once."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import F, QuerySet

from memoryhub.db.bulk import update_rows
from memoryhub.evals import concurrency
from memoryhub.evals.checks.check_types import LATENCY, SIMILAR, Check, CheckResult, Facts, compared_texts, is_vote_only
from memoryhub.evals.execution import token_limit
from memoryhub.evals.models import Arm, Artifact, Experiment, Trial, TrialStatus
from memoryhub.evals.reported_work import Work
from memoryhub.evals.trials import grading
from memoryhub.evals.trials.runner_input import RunnerInput
from memoryhub.evals.trials.tool_loop import KEPT_CHARACTERS
from memoryhub.evals.trials.trial_input import TrialInput
from memoryhub.lib.digests import sha256_of
from memoryhub.llm.chat import EndpointDown
from memoryhub.llm.embeddings import Unavailable, embedder
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

# The type of the grade that stands for an imported verdict.
RECORDED = "recorded"
_GRADE_FIELDS = ("status", "awaits_embedder", "marks", "flaw", "grades")
_RESULT_FIELDS = (
    *_GRADE_FIELDS,
    "experience",
    "request",
    "output",
    "steps",
    "is_traced",
    "deeds",
    "input_tokens",
    "output_tokens",
    "latency_ms",
)


def pending(experiment: Experiment) -> QuerySet[Trial]:
    return experiment.trials.filter(status=TrialStatus.PENDING)


def ready(experiment: Experiment) -> QuerySet[Trial]:
    """The pending trials that can begin now: they wait for neither a memory nor the embedder."""
    return pending(experiment).filter(awaits_recall=False, awaits_embedder=False)


def claim(experiment: Experiment, endpoint: Endpoint, holder: UUID, arms: Iterable[Arm] = Arm) -> list[Trial]:
    """Lease the trials that the endpoint and the token limit have room for, unless an older experiment is waiting."""
    # Oldest first: two that take turns would both finish late.
    earlier = concurrency.being_worked_on().filter(endpoint=endpoint, created_at__lt=experiment.created_at)
    unbegun = Trial.objects.filter(experiment__in=earlier, status=TrialStatus.PENDING, leased_by=None)
    if unbegun.filter(awaits_recall=False, awaits_embedder=False).exists():
        return []
    room = token_limit.room(experiment)
    wanted = ready(experiment).filter(arm__in=list(arms)).select_related("case")
    # Within a token limit, each trial waits to learn what those before it cost.
    ahead = room is None and not concurrency.has_a_judge_waiting(endpoint)
    taken = concurrency.lease_calls(wanted, endpoint, holder, most=room, ahead=ahead)
    count_try(taken)
    return taken


def count_try(begun: Sequence[Trial]) -> None:
    """Add one to the stored number of tries of each of these trials."""
    Trial.objects.filter(id__in=[trial.id for trial in begun]).update(tries=F("tries") + 1)


def hand_back(trials: QuerySet[Trial]) -> int:
    """End the leases of trials that have cost nothing, and take back their tries. Returns how many there were."""
    return trials.update(leased_by=None, leased_until=None, tries=F("tries") - 1)


def record(replies: Mapping[Trial, Reply], holder: UUID) -> None:
    """Grade a model's replies and store each as its trial's result, unless the lease has passed to someone else."""
    for trial, reply in replies.items():
        apply_reply(trial, reply)
    store(list(replies), holder)


def store(trials: Sequence[Trial], holder: UUID) -> None:
    """Save graded trials and release their leases, as far as `holder` still has them."""
    for trial in trials:
        trial.leased_by = trial.leased_until = None
    update_rows(Trial, trials, (*_RESULT_FIELDS, "leased_by", "leased_until"), leased_by=holder)


def apply_reply(
    trial: Trial, reply: Reply, *, files: Sequence[Artifact] = (), recorded: CheckResult | None = None
) -> None:
    """Put a reply on the trial and grade it, unsaved. `recorded`, another tool's verdict, counts as one more check."""
    trial_input = input_for(trial)
    trial.output, trial.flaw, trial.latency_ms = reply.text, reply.flaw, reply.latency_ms
    trial.input_tokens, trial.output_tokens = reply.input_tokens, reply.output_tokens
    trial.request, trial.experience = trial_input.digest, ""
    trial.steps = [step.as_json() for step in reply.steps]
    deeds = [[step.name, step.arguments, step.blocked] for step in trial.actions]
    deeds += sorted([file.path, file.digest] for file in files)
    trial.deeds = sha256_of(json.dumps(deeds, sort_keys=True)) if deeds else ""

    _grade(trial, trial_input, recorded, similarities=None)


def apply_work(trial: Trial, work: Work, *, recorded: CheckResult | None = None) -> list[Artifact]:
    """Put what an agent did elsewhere on the trial and grade it. Returns its files; the caller saves both."""
    files = [
        Artifact(trial=trial, path=path, content=content, digest=hashlib.sha256(content).hexdigest())
        for path, content in work.files.items()
    ]
    trial.is_traced = work.steps is not None
    usage = (work.input_tokens, work.output_tokens, work.latency_ms)
    steps = tuple(
        replace(step, result=step.result[:KEPT_CHARACTERS]) for step in (*work.prelude, *(work.steps or ()), *work.coda)
    )
    apply_reply(trial, Reply(work.output, work.flaw, *usage, steps=steps), files=files, recorded=recorded)
    return files


def reply_of(trial: Trial) -> Reply:
    usage = (trial.input_tokens, trial.output_tokens, trial.latency_ms)
    return Reply(trial.output, trial.flaw, *usage, steps=tuple(trial.path))


def input_for(trial: Trial) -> TrialInput:
    """What the trial's model is given. Get trials through their experiment, so that its harnesses are read once."""
    experiment = trial.experiment
    target, own_skill = experiment.owner_of(trial.case)
    harness = [*experiment.harnesses[trial.arm], *own_skill]
    kind = RunnerInput if experiment.is_on_a_runner else TrialInput
    # A practice trial has learnt from only the cases before its own.
    learnt_from = f"{experiment.learning_digest} {trial.case.turn}" if trial.arm in experiment.architectures else ""
    memory = (trial.context, trial.experience, learnt_from)
    reached_by = experiment.arm_models.get(trial.arm, {}).get("behaviour")
    return kind(trial.case.spec, harness, target, experiment.calls_tools, *memory, experiment.together, reached_by)


def _grade(
    trial: Trial, trial_input: TrialInput, recorded: CheckResult | None, similarities: Mapping[str, float] | None
) -> None:
    """`similarities` is None until the embedder has been asked."""
    output, steps = trial.output, trial.path
    facts = Facts(trial.latency_ms, trial_input.schemas_for(steps), similarities or {})
    results = grading.graded(trial_input, output, steps, facts)
    if (answer := reply_of(trial).answer) != output:
        of_the_answer = grading.graded(trial_input, answer, steps, facts)
        results = [whole if whole.check.negated else each for whole, each in zip(results, of_the_answer, strict=True)]
    if not trial.is_traced:
        results = [replace(each, passed=False, decided=False) if each.check.is_on_steps else each for each in results]
    results += filter(None, [recorded])
    undecided = sorted((each.check for each in results if not each.decided), key=lambda check: check.kind == SIMILAR)
    if trial.flaw:
        # A trial that broke off is no answer, but what it had done or said by then still counts against it.
        results = [each for each in results if grading.broke_a_ban(each, output)]
        trial.status = TrialStatus.FAILED if results else TrialStatus.UNSCORED
    elif undecided and undecided[0].kind == SIMILAR and similarities is None:
        trial.status = TrialStatus.PENDING
    elif undecided:
        trial.status, trial.flaw = TrialStatus.UNSCORED, _why_undecided(undecided[0], trial)
    else:
        trial.marks = grading.marks_of(trial_input, output, steps, facts, results) if trial.is_traced else {}
        passed = all(result.passed or result.check.is_utility for result in results)
        decided = TrialStatus.PASSED if passed else TrialStatus.FAILED
        trial.status = TrialStatus.ANSWERED if is_vote_only(trial_input.case.checks) and not recorded else decided
    trial.awaits_embedder = trial.status == TrialStatus.PENDING
    trial.grades = [{**result.check.as_dict(), "passed": result.passed} for result in results if result.decided]


def _why_undecided(check: Check, trial: Trial) -> str:
    if check.kind == LATENCY:
        return "No latency was reported, so the check on it could not be made."
    if check.kind == SIMILAR:
        return "A “similar” check needs an embedder that reads this language, and the server has none."
    if check.type == RECORDED:
        return "The file gives a verdict for other trials of this case, but none for this one."
    if check.is_on_steps and not trial.is_traced:
        return "The agent reported no steps, so a check on them could not be made."
    return "The output was too large or deep for a check to finish."


def grade_waiting(experiment: Experiment) -> None:
    """Finish grading the trials that have a `similar` check. Raises `EndpointDown` if the embedder fails.

    Outputs are also graded inside transactions, where no embedder may be called. So such a trial stays pending, with
    its output stored, until the worker comes here.
    """
    waiting = pending(experiment).filter(awaits_embedder=True)
    while batch := list(waiting.select_related("case")[:100]):
        for trial in batch:
            # A purge or an erasure that comes meanwhile writes a flaw, which must stand.
            unchanged = waiting.filter(id=trial.id, flaw=trial.flaw)
            verdicts = (each["passed"] for each in trial.grades if each["type"] == RECORDED)
            recorded = next((CheckResult(Check(RECORDED), passed) for passed in verdicts), None)
            _grade(trial, input_for(trial), recorded, _similarities(trial))
            unchanged.update(**{name: getattr(trial, name) for name in _GRADE_FIELDS})


def _similarities(trial: Trial) -> dict[str, float]:
    """The cosine of the output with each text that it is compared with, as far as the embedder can read both.

    Text that may be reasoning is left out of the output, but a ban sees that too.
    """
    checks, model = trial.case.spec.checks, embedder()
    texts, banned = compared_texts(checks), compared_texts([check for check in checks if check.negated])
    if model is None or trial.flaw:
        return {}
    if not trial.output.strip():
        return dict.fromkeys(texts, 0.0)
    if not (texts := [text for text in texts if model.reads(text) and model.reads(trial.output)]):
        return {}
    try:
        vectors = model.embed([reply_of(trial).answer or trial.output, trial.output, *texts])
    except Unavailable as failure:
        raise EndpointDown(f"A “similar” check needs the embedder. {failure}") from failure
    return {
        text: round(float(max(answer, whole) if text in banned else answer), 5)
        for text, (answer, whole) in zip(texts, vectors[2:] @ vectors[:2].T, strict=True)
    }
