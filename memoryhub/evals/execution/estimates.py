"""How many calls and tokens some trials should take, before any is made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from django.db.models import Avg, QuerySet

from memoryhub.evals.checks.check_types import is_vote_only, rubrics
from memoryhub.evals.confirming import USUAL_LATER_TRIALS
from memoryhub.evals.execution import experiments, planning
from memoryhub.evals.judges.questions import DEFAULT_INSTRUCTIONS
from memoryhub.evals.models import Arm, Case, Experiment, JudgeVersion, Trial
from memoryhub.evals.results.totals import price_of
from memoryhub.evals.specs import Role
from memoryhub.evals.trials.trial_input import TrialInput
from memoryhub.harness.architecture import architecture_in
from memoryhub.harness.components import Component
from memoryhub.lib.files.structured import as_text
from memoryhub.lib.text.terms import estimate_tokens
from memoryhub.llm.models import Endpoint

LIKELY_REPLY_TOKENS = 150
_TURNS_WITH_TOOLS = 4
# Of each role, so many cases stand for the rest, and so many earlier replies show what is usual.
_SAMPLE = 100
_VERDICT_TOKENS = 10


@dataclass(frozen=True)
class Cost:
    calls: int
    input_tokens: int
    output_tokens: int
    # In the currency of the endpoints' prices. None unless they all have some.
    money: float | None

    def __add__(self, other: "Cost") -> "Cost":
        money = None if self.money is None or other.money is None else self.money + other.money
        tokens = (self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)
        return Cost(self.calls + other.calls, *tokens, money)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


NOTHING = Cost(0, 0, 0, 0)


@dataclass(frozen=True)
class Estimator:
    """Estimates the calls, tokens and money that trials will take on one endpoint."""

    endpoint: Endpoint
    harnesses: Mapping[Arm, Sequence[Component]]
    reached: Mapping[str, Component]
    panel: Sequence[JudgeVersion]
    # Those whose replies on this endpoint show how long the next will be.
    earlier: QuerySet[Experiment]
    together: frozenset[str] = frozenset()

    def first_look(self, cases: Sequence[Case], repeats: int) -> Cost:
        """The cost of the first trials of these cases on both arms, judge calls included."""

        def counts(case: Case) -> Mapping[Arm, float]:
            checks = case.spec.checks
            vote_only = is_vote_only(checks) and not (self.panel and rubrics(checks))
            return planning.first_trial_counts(case, repeats, confirms_losses=True, vote_only=vote_only)

        return self._of(cases, counts)

    def later_looks(self, cases: Sequence[Case]) -> Cost:
        """The cost of the trials that confirm losses, if the model's answers vary and the candidate is no worse."""
        graded = [case for case in cases if case.role in USUAL_LATER_TRIALS]
        if not self.panel:
            graded = [case for case in graded if not is_vote_only(case.spec.checks)]
        return self._of(graded, lambda case: dict.fromkeys(Arm, USUAL_LATER_TRIALS[Role(case.role)] / len(Arm)))

    def practice(self, train: Sequence[Case], *, tested: Sequence[Case]) -> Cost:
        """The cost of the trials on train cases from which each arm that has a memory learns."""
        learners = [arm for arm, harness in self.harnesses.items() if architecture_in(harness)]
        lessons = experiments.learning_cases_among(train, tested=tested) if learners and tested else ()
        return self._of([case for case in lessons if not case.expected], lambda _: dict.fromkeys(learners, 1))

    def _of(self, cases: Sequence[Case], counts: Callable[[Case], Mapping[Arm, float]]) -> Cost:
        solving, judging = np.zeros(3), np.zeros(3)
        for role in Role:
            alike = [case for case in cases if case.role == role]
            sample = alike[:: ceil(len(alike) / _SAMPLE) or 1]
            for case in sample:
                for arm, count in counts(case).items():
                    trial, judge_calls = self._one_trial(case, arm)
                    solving += np.multiply(trial, count * len(alike) / len(sample))
                    judging += np.multiply(judge_calls, count * len(alike) / len(sample))
        judges = (_priced(judging, judge_version.endpoint) for judge_version in self.panel if judging.any())
        return sum(judges, _priced(solving, self.endpoint))

    def _one_trial(self, case: Case, arm: Arm) -> tuple[Sequence[float], Sequence[float]]:
        """The calls, input and output of a trial, and those that one judge takes to grade it."""
        harness = [*self.harnesses[arm], *filter(None, [self.reached.get(case.suite.name)])]
        spec, calls_tools = case.spec, self.endpoint.calls_tools
        turns, sent = request_size(TrialInput(spec, harness, case.suite.name, calls_tools, together=self.together))
        recalled = architecture.retrieve.budget // 2 if (architecture := architecture_in(harness)) else 0
        usual_input, usual_output = self._usual
        written = usual_output or turns * min(self.endpoint.max_tokens or LIKELY_REPLY_TOKENS, LIKELY_REPLY_TOKENS)
        # A runner's agent adds a prompt and turns of its own, which only its earlier trials show.
        calls, read = (1, usual_input or sent) if self.endpoint.is_runner else (turns, turns * (sent + recalled))
        questions = 0 if case.role == Role.TRAIN else len(rubrics(spec.checks))
        asked = estimate_tokens(DEFAULT_INSTRUCTIONS + case.text) + written
        return (calls, read, written), (questions, questions * asked, questions * _VERDICT_TOKENS)

    @cached_property
    def _usual(self) -> tuple[float | None, float | None]:
        trials = Trial.objects.filter(experiment__in=self.earlier.filter(endpoint=self.endpoint))
        latest = trials.exclude(output_tokens=None).order_by("-id")[:_SAMPLE]
        means = latest.aggregate(read=Avg("input_tokens"), written=Avg("output_tokens"))
        return means["read"], means["written"]


def request_size(trial_input: TrialInput) -> tuple[int, int]:
    """Estimate the turns that a trial will take, and the tokens sent in each."""
    tools = [tool.as_offered() for tool in trial_input.tools]
    loadable = [each.instructions for each in trial_input.on_offer]
    return _TURNS_WITH_TOOLS if tools else 1, estimate_tokens(as_text([trial_input.messages(), tools, loadable]))


def _priced(amounts: np.ndarray, endpoint: Endpoint | None) -> Cost:
    calls, read, written = map(round, amounts.tolist())
    return Cost(calls, read, written, price_of(read, written, endpoint) if endpoint else None) if calls else NOTHING
