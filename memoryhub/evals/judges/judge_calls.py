"""A judge's work list: list its questions, lease them, and record each answer once."""

import json
from collections.abc import Iterable, Iterator
from uuid import UUID

from django.db.models import Q, QuerySet

from memoryhub.accounts.subjects import ERASED
from memoryhub.evals import concurrency
from memoryhub.evals.checks.check_types import RUBRIC, Check, rubrics
from memoryhub.evals.judges import questions
from memoryhub.evals.judges.agreement import Verdict
from memoryhub.evals.judges.questions import Comparison
from memoryhub.evals.models import (
    Answer,
    Arm,
    Experiment,
    FrozenCase,
    JudgeCall,
    JudgeVersion,
    LabelledPair,
    Outcome,
    Trial,
    TrialStatus,
)
from memoryhub.evals.specs import Side
from memoryhub.lib.digests import sha256_of
from memoryhub.llm.chat import Messages
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

WITHDRAWN = "The text was erased or purged before it was judged."
UNREADABLE = "The judge's reply held no verdict."

_SIDES = {"a": Side.FIRST, "b": Side.SECOND, "tie": Side.TIE}
_NO_LEASE = {"leased_by": None, "leased_until": None}


def list_for(experiment: Experiment) -> None:
    """Store the judge calls that an experiment's panel has yet to make on the outputs that are in."""
    for judge_version in experiment.panel.all():
        JudgeCall.objects.bulk_create(_judge_calls_for(experiment, judge_version), batch_size=2000)


def pending(judge_version: JudgeVersion, experiment: Experiment | None) -> QuerySet[JudgeCall]:
    """A judge version's unanswered calls for this experiment or, with None, for its calibration."""
    return JudgeCall.objects.filter(judge_version=judge_version, experiment=experiment, answer=Answer.PENDING)


def claim(
    judge_version: JudgeVersion, experiment: Experiment | None, endpoint: Endpoint, holder: UUID
) -> list[JudgeCall]:
    """Lease a judge's pending calls. With no experiment they are for calibration, which gives way to evaluations."""
    if experiment is None and _is_awaited(endpoint):
        return []
    wanted = pending(judge_version, experiment).select_related("judge_version")
    return concurrency.lease_calls(wanted, endpoint, holder)


def messages_for(judge_call: JudgeCall) -> Messages | None:
    """The prompt for a judge call, made from the rows as they stand now. None if its text was erased or purged."""
    instructions = judge_call.judge_version.instructions
    if instructions == ERASED:
        return None
    if (trial := judge_call.trial) and (case := judge_call.case):
        if trial.flaw or (check := _rubric_of(judge_call)) is None:
            return None
        return questions.whether_it_holds(
            instructions, input=case.text, expected=case.expected, rubric=check.value, output=trial.account
        )
    if (pair := _pair_of(judge_call)) is None:
        return None
    return questions.which_is_better(instructions, pair.swapped() if judge_call.is_swapped else pair)


def record(judge_call: JudgeCall, reply: Reply, holder: UUID) -> None:
    """Store the verdict in a judge's reply, unless the lease has passed to someone else or was withdrawn."""
    answer = None if reply.flaw else _read(judge_call, reply.answer)
    mine = JudgeCall.objects.filter(id=judge_call.id, leased_by=holder)
    if answer and judge_call.request:
        # Equal outputs get equal grades, or a judge's own noise could make a loss of them.
        twins = JudgeCall.objects.filter(judge_version=judge_call.judge_version_id, experiment=judge_call.experiment_id)
        mine = twins.filter(request__in=mine.values("request"))
    mine.update(answer=answer or Answer.UNSCORED, flaw="" if answer else reply.flaw or UNREADABLE, **_NO_LEASE)


def withdraw(judge_calls: QuerySet[JudgeCall]) -> None:
    """Leave pending calls on deleted text unscored, those under way too. Answers that are in stand."""
    judge_calls.filter(answer=Answer.PENDING).update(answer=Answer.UNSCORED, flaw=WITHDRAWN, **_NO_LEASE)
    judge_calls.update(request="")


def comparison_of(subject: FrozenCase | LabelledPair) -> Comparison | None:
    """The input and the two outputs that a judge compares. None when an output was erased or purged."""
    if isinstance(subject, LabelledPair):
        return Comparison(subject.input, subject.first, subject.second, subject.expected, subject.rubric)
    shown = {trial.arm: trial for trial in subject.trials.all() if trial.repeat == subject.shown_repeat}
    if any(trial.flaw for trial in shown.values()):
        return None
    rubric = "\n".join(rubrics(subject.spec.checks))
    return Comparison(subject.text, shown[Arm.BASELINE].account, shown[Arm.CANDIDATE].account, subject.expected, rubric)


def verdict_of(answers: Iterable[tuple[bool, str]]) -> Verdict:
    """A judge's verdict on a pair, from the `(is_swapped, answer)` of its call in each order."""
    sides = {is_swapped: Side(answer) for is_swapped, answer in answers if answer in _SIDES.values()}
    return Verdict(sides.get(False), sides.get(True))


def _judge_calls_for(experiment: Experiment, judge_version: JudgeVersion) -> Iterator[JudgeCall]:
    """What the judge has answered before, in any evaluation, is not asked again. But advice stays advice."""
    answered = judge_version.judge_calls.exclude(request="").exclude(answer__in=(Answer.PENDING, Answer.UNSCORED))
    if not experiment.is_advice:
        answered = answered.exclude(experiment__is_advice=True)
    earlier = dict(answered.values_list("request", "answer"))
    listed = set(experiment.judge_calls.filter(judge_version=judge_version).values_list("case", "trial"))
    for case in experiment.cases.exclude(judged="").order_by("id").prefetch_related("trials").iterator(chunk_size=200):
        for judge_call in _questions_on(case, judge_version):
            if (case.id, judge_call.trial_id) not in listed and (messages := messages_for(judge_call)):
                judge_call.experiment, judge_call.request = experiment, _digest(judge_call, messages)
                judge_call.answer = earlier.get(judge_call.request, Answer.PENDING)
                yield judge_call


def _questions_on(case: FrozenCase, judge_version: JudgeVersion) -> Iterator[JudgeCall]:
    """Outputs that failed a code check are graded too: a count of the others would show a blind reviewer grades."""
    for trial in case.trials.all():
        for rubric in range(len(rubrics(case.spec.checks))):
            yield JudgeCall(judge_version=judge_version, case=case, trial=trial, rubric=rubric)
    if case.checked == Outcome.UNVOTED and case.differs:
        for is_swapped in (False, True):
            yield JudgeCall(judge_version=judge_version, case=case, is_swapped=is_swapped)


def _digest(judge_call: JudgeCall, messages: Messages) -> str:
    """Of the request, and of all else that its answer's meaning rests on."""
    check = _rubric_of(judge_call) if judge_call.trial_id else None
    # Each later trial is graded afresh, or one slip on a reply that never varies would count as many failures.
    later_trial = [judge_call.trial.repeat] if judge_call.trial and judge_call.trial.repeat else []
    return sha256_of(json.dumps([messages, judge_call.is_swapped, check and check.negated, *later_trial]))


def _rubric_of(judge_call: JudgeCall) -> Check | None:
    checks = [check for check in judge_call.case.spec.checks if check.kind == RUBRIC] if judge_call.case else []
    return checks[judge_call.rubric] if checks else None


def _pair_of(judge_call: JudgeCall) -> Comparison | None:
    subject = judge_call.case or LabelledPair.objects.filter(judge_calls=judge_call).first()
    return comparison_of(subject) if subject else None


def _outputs_in(judge_call: JudgeCall) -> Iterator[str]:
    if judge_call.trial:
        yield judge_call.trial.account
    elif pair := _pair_of(judge_call):
        yield from (pair.first, pair.second)


def _read(judge_call: JudgeCall, reply: str) -> str | None:
    word = questions.verdict_in(reply, _outputs_in(judge_call))
    if judge_call.trial_id is None:
        side = _SIDES.get(word or "")
        return side.other if side and judge_call.is_swapped else side
    if word not in ("yes", "no") or (check := _rubric_of(judge_call)) is None:
        return None
    return Answer.PASSED if (word == "yes") != check.negated else Answer.FAILED


def _is_awaited(endpoint: Endpoint) -> bool:
    """Whether an evaluation is queueing for the endpoint. A calibration can wait."""
    free = Q(experiment__in=concurrency.being_worked_on(), leased_by=None)
    return (
        Trial.objects.filter(free, experiment__endpoint=endpoint, status=TrialStatus.PENDING).exists()
        or JudgeCall.objects.filter(free, judge_version__endpoint=endpoint, answer=Answer.PENDING).exists()
    )
