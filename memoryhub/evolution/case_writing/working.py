"""Do a writing of cases: draft them step by step, screen and propose them, then try them.

Each step can be repeated, since a case that is there already is left out. So work resumes at the step that broke off.
"""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Scope
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit.models import Channel
from memoryhub.db import leases
from memoryhub.evals.cases import suites
from memoryhub.evals.checks.check_types import is_vote_only
from memoryhub.evals.execution import experiments, token_limit
from memoryhub.evals.models import ACTIVE, Arm, Experiment, Status, TrialStatus
from memoryhub.evolution.case_writing.screening import LeftOut, Screen
from memoryhub.evolution.case_writing.sources import Draft, Sources
from memoryhub.evolution.material import ProposerInput
from memoryhub.evolution.model_calls import USUAL_REPLY_TOKENS, Asker, OverBudget
from memoryhub.evolution.models import CaseWriting
from memoryhub.harness.kinds import RUNNABLE
from memoryhub.lib.errors import OUR_FAULT, Invalid, NotFound, Refusal
from memoryhub.llm import health
from memoryhub.llm.chat import CallFailed
from memoryhub.llm.endpoints import chosen_endpoint
from skills.evaluations.starting import usual_endpoint
from skills.evaluations.tasks import enqueue
from skills.gating.arms import Production

logger = logging.getLogger(__name__)

SPENT = "Its token budget is spent. Resume it with a larger one, or keep what there is."


def waiting() -> list[UUID]:
    """The ids of the writings that need a worker."""
    return leases.abandoned(CaseWriting.objects.filter(status__in=ACTIVE))


def work(writing_id: UUID) -> None:
    """Take a writing as far as it goes without waiting for trials, or record why it stops. It is safe to call twice."""
    with leases.holding(CaseWriting, writing_id) as ours:
        active = ours.filter(status__in=ACTIVE)
        if (writing := active.select_related("skill__project", "skill__suite", "asked_by").first()) is None:
            return
        try:
            _Shift(writing, active).work()
        except (Refusal, CallFailed) as failure:
            active.update(status=Status.INCOMPLETE, message=str(failure))
        except (InterfaceError, OperationalError):
            raise  # The sweep comes back to it.
        except Exception:
            logger.exception("The writing of cases %s failed", writing_id)
            active.update(status=Status.INCOMPLETE, message=OUR_FAULT)


class _Shift:
    def __init__(self, writing: CaseWriting, active: QuerySet[CaseWriting]) -> None:
        self.writing, self.active, self.skill, project = writing, active, writing.skill, writing.skill.project
        self.actor = Actor.of(writing.asked_by, project.slug, Channel.WORKER, Scope.REVIEW)
        self.actor.require(Right.REVIEW)
        self.writer = chosen_endpoint(project, writing.endpoint) if writing.endpoint else None
        self.solver = chosen_endpoint(project, usual_endpoint(project), runners=True)

    def work(self) -> None:
        if self.writer and (busy_with := health.builtin_model_progress(self.writer)):
            self.active.update(message=busy_with)
        elif self.writing.status == Status.QUEUED and self.writing.experiment:
            with transaction.atomic():
                self._try_on(self.writing.experiment)
        elif self.writing.experiment:
            self._collect(self.writing.experiment)
        else:
            with suppress(OverBudget):
                self._draft()
            self._try()

    def _draft(self) -> None:
        """Do the steps that are left, with half of the tokens that are left: the other half is for trying the cases."""
        writing, material, ask = self.writing, ProposerInput(self.skill.project), None
        self.active.update(status=Status.RUNNING, message="")
        if self.writer:
            ask = Asker(
                self.writer, material, budget=(writing.token_budget - writing.tokens) // 2, spend=self._spend
            ).ask
        stored = self.skill.suite.stored_cases.only("suite", "input", "role", "bundles")
        screen = Screen(stored.iterator(), calls_tools=self.solver.calls_tools)
        left_out = Counter(writing.left_out)
        for step in Sources(self.skill, writing.purpose, material, ask, self.solver.calls_tools).steps()[
            writing.step :
        ]:
            for draft in step():
                if not self.active.exists():
                    return
                if fault := draft if isinstance(draft, LeftOut) else self._propose(draft, screen):
                    left_out[fault] += 1
            if not self.active.update(step=F("step") + 1, left_out=left_out):
                return

    def _propose(self, draft: Draft, screen: Screen) -> LeftOut | None:
        if fault := screen.fault_of(spec := draft.spec):
            return fault
        # Not the key that a proposer gives the same failure, or it could not claim that.
        spec = replace(spec, key=f"run-{spec.fingerprint[:12]}") if draft.run else spec
        model = self.writer.model if self.writer and draft.by_model else ""
        with suppress(Invalid, NotFound):  # Its input is on the other side of the holdout, or its run has gone.
            if suites.propose_case(self.skill.suite, spec, actor=self.actor, written_by=model, run=draft.run):
                screen.remember(spec)
                self.active.update(proposed=F("proposed") + 1)
                return None
        return LeftOut.DUPLICATE

    def _spend(self, tokens: int) -> None:
        self.writing.tokens += tokens
        CaseWriting.objects.filter(id=self.writing.id).update(tokens=F("tokens") + tokens)

    @transaction.atomic
    def _try(self) -> None:
        """Run the proposed cases that code can grade once with no skill, and once with the live version."""
        lock_against_erasure(self.skill.project_id)
        # Not a bundle's: their results with the live version would tell a blind reviewer which output is its.
        untried = self.skill.suite.proposed_cases.filter(bundles=[], passed_without=None, passed_live=None)
        cases, live = [case for case in untried if not is_vote_only(case.spec.checks)], self.skill.live
        if not (cases and live and (self.solver.is_runner or self.skill.kind not in RUNNABLE)):
            self._end()
            return
        around = replace(Production(self.skill.project).around(live), reached=[], rivals=[])
        experiment = experiments.create_experiment(
            self.skill.suite,
            cases,
            harnesses=around.harnesses(candidate=[live]),
            reached=around.other_components(cases),
            endpoint=self.solver,
            repeats=1,
            started_by=self.writing.asked_by,
        )
        self._try_on(experiment)

    def _try_on(self, experiment: Experiment) -> None:
        """Have the trials made, or go on with them, within what is left of the budget."""
        if not self.active.update(status=Status.RUNNING, experiment=experiment):
            transaction.set_rollback(True)
            return
        experiment.token_limit = max(self.writing.token_budget - self.writing.tokens, 0)
        experiment.trial_allowance = USUAL_REPLY_TOKENS
        experiment.save(update_fields=["token_limit", "trial_allowance"])
        if experiment.status == Status.INCOMPLETE:
            experiments.resume(experiment)
        enqueue(experiment.id)

    @transaction.atomic
    def _collect(self, experiment: Experiment) -> None:
        """Give each case the results that are in, and end the writing if all are."""
        lock_against_erasure(self.skill.project_id)
        graded = experiment.trials.filter(status__in=(TrialStatus.PASSED, TrialStatus.FAILED)).select_related("case")
        for trial in graded.defer("output", "steps"):
            # With no skill there is nothing to load, so that arm says nothing of a trigger case.
            if trial.arm == Arm.CANDIDATE or not trial.case.is_trigger_case:
                field = "passed_live" if trial.arm == Arm.CANDIDATE else "passed_without"
                same = self.skill.suite.proposed_cases.filter(digest=trial.case.digest)
                same.update(**{field: trial.status == TrialStatus.PASSED})
        unscored = experiment.trials.filter(status=TrialStatus.UNSCORED, arm=Arm.CANDIDATE).values("case__digest")
        self.skill.suite.proposed_cases.filter(digest__in=unscored).update(went_unscored=True)
        if not experiments.has_pending_calls(experiment):
            if self._end(tokens=F("tokens") + token_limit.spending(experiment).tokens):
                experiment.delete()
        elif experiment.status == Status.INCOMPLETE:
            is_spent = experiment.message == token_limit.SPENT
            self.active.update(status=Status.INCOMPLETE, message=SPENT if is_spent else experiment.message)

    def _end(self, **values: object) -> bool:
        """End it as done, or as one to resume if the budget left steps undone. False if it was stopped meanwhile."""
        is_done = self.active.filter(step=F("steps")).update(status=Status.DONE, purpose="", **values)
        return bool(is_done or self.active.update(status=Status.INCOMPLETE, message=SPENT, **values))
