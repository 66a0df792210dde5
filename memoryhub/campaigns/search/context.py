"""What a method works with.

A method is a plain function of a `CampaignContext`, and is called from the top on every shift. Each step has a key,
and a step that was taken before returns what it stored. So a method holds no state of its own, and resumes after a
crash by being called again. It must decide only by what the context returns, and draw its chance from `random` there.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from random import Random
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import F

from memoryhub.campaigns import attempts, states
from memoryhub.campaigns.attempts import Proposed
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Stage, Status, Verdict
from memoryhub.campaigns.search import batches, budgets
from memoryhub.campaigns.search.budgets import OutOfBudget
from memoryhub.evals.execution import experiments, token_limit, worker
from memoryhub.evals.models import FrozenCase
from memoryhub.evals.models import Status as BatchStatus
from memoryhub.evolution.material import ProposerInput
from memoryhub.evolution.model_calls import Asker
from memoryhub.lib.errors import Refusal
from memoryhub.lib.files.decoding import require_storable
from memoryhub.llm import health
from memoryhub.llm.chat import CallFailed, EndpointDown
from memoryhub.llm.models import Endpoint
from skills.models import Version

T = TypeVar("T")


class Waiting(Exception):
    """Nothing can be done for now. The sweep comes back to it, unless it was paused or ended."""


class ShiftOver(Exception):
    """There is more to do, in a new task."""


class CampaignContext:
    """The steps that a method can take. Each is stored under a key, and returns the same when taken again."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign, self.round = campaign, campaign.round if campaign.is_closing else 0
        self._attempts = {each.key: each for each in campaign.attempts.select_related("origin__skill")}
        self._batches = {each.key: each for each in campaign.batches.select_related("experiment")}
        self._memos = {each.key: each for each in campaign.memos.defer("request")}
        self._shift_ends = time.monotonic() + worker.SHIFT_SECONDS
        self.base = self._attempts["base"]
        cases, kept_back = campaign.frozen_setup.cases.order_by("key"), set(campaign.selection_keys)
        self.learning = [case for case in cases if case.key not in kept_back]
        # No proposer is shown these, or their trials.
        self.selection = [case for case in cases if case.key in kept_back]

    @cached_property
    def material(self) -> ProposerInput:
        return ProposerInput(self.campaign.skill.project)

    @property
    def has_proposer(self) -> bool:
        return bool(self.campaign.proposer_model)

    def rounds(self) -> Iterator[int]:
        """Yield each round's number, from 1, and record the progress. Keys need only be unique in a round."""
        for self.round in range(1, self.campaign.rounds + 1):  # noqa: B020
            if self.round > self.campaign.round:
                self._set(round=self.round)
            yield self.round

    def random(self, key: str) -> Random:
        """A source of chance that is the same each time for this seed, round and key."""
        return Random(f"{self.campaign.seed}/{self._key(key)}")

    def cases(self) -> list[FrozenCase]:
        """This round's learning cases. Each has its turn before any has a second."""
        order = Random(self.campaign.seed).sample(self.learning, len(self.learning))
        size = min(self.campaign.batch, len(order))
        return [order[(max(self.round - 1, 0) * size + step) % len(order)] for step in range(size)]

    def attempt(
        self, key: str, parent: Attempt, propose: Callable[[], Proposed], *, focus: str = "", of: Version | None = None
    ) -> Attempt:
        """Store what `propose` returns as an attempt. If it or its edit is refused, the attempt is dropped."""
        if (key := self._key(key)) not in self._attempts:
            origin = of or parent.origin
            try:
                fields = attempts.admitted(self.campaign, propose(), parent, origin, self.material)
            except Refusal as refusal:
                fields = attempts.dropped(refusal)
            with self.writing():
                fields |= {"round": self.round, "parent": parent, "origin": origin, "focus": focus[:200]}
                self._attempts[key] = attempts.add(self.campaign, key, **fields)
        return self._attempts[key]

    def await_attempt(self, number: int) -> Attempt:
        """The attempt of this number from an outside proposer. Raises `Waiting` until it has been sent."""
        if found := next((each for each in self._attempts.values() if each.number == number), None):
            return found
        budgets.require_time(self.campaign)
        raise Waiting(f"It waits for an outside proposer to send attempt {number}.")

    def run(
        self,
        stage: Stage,
        attempt: Attempt | None,
        cases: Sequence[FrozenCase],
        *,
        key: str = "",
        repeats: int = 1,
        afresh: bool = False,
    ) -> Batch:
        """Try an attempt on cases; return the finished batch. Give a `key` to repeat a stage in one round."""
        key = self._key(f"{stage}/{attempt.number if attempt else 'none'}/{key}".rstrip("/"))
        if (batch := self._batches.get(key)) is None:
            self._before_spending()
            with self.writing():
                experiment = batches.experiment_for(
                    self.campaign,
                    attempt,
                    cases,
                    learning=self.learning,
                    solver=self._solver(),
                    repeats=repeats,
                    afresh=afresh,
                )
                batch = self._batches[key] = self.campaign.batches.create(
                    key=key, attempt=attempt, experiment=experiment, stage=stage, round=self.round
                )
        if batch.results is None:
            self._finish(batch)
        return batch

    def probe(self, attempt: Attempt, before: Batch, cases: Sequence[FrozenCase], *, repeats: int = 1) -> bool:
        """Try an attempt on the cases of `before`, give it its verdict, and return whether it helped."""
        if not attempt.is_dropped:
            self.compare(attempt, before, self.run(Stage.PROBE, attempt, cases, repeats=repeats))
        return attempt.verdict == Verdict.HELPED

    def compare(self, attempt: Attempt, before: Batch, after: Batch) -> None:
        """Give an attempt the verdict that follows from the batches before and after its edit."""
        tally = batches.compare(before, after)
        self.set_verdict(attempt, batches.verdict_of(tally), batches.in_words(tally))

    def set_verdict(self, attempt: Attempt, verdict: Verdict, reason: str) -> None:
        """Give an attempt a verdict, unless it has one already."""
        if not attempt.verdict:
            self.update(attempt, verdict=verdict, reason=reason)

    def update(self, row: Attempt | Batch, **values: object) -> None:
        if any(getattr(row, name) != value for name, value in values.items()):
            type(row).objects.filter(id=row.id).update(**values)
            vars(row).update(values)

    def set_best(self, attempt: Attempt) -> Attempt:
        """Make an attempt the one that is compared with the base at the end, should the search stop now."""
        if (key := self._key(f"best/{attempt.number}")) not in self._memos:
            with self.writing():
                self._memos[key] = self.campaign.memos.create(key=key, round=self.round, value={})
                self._set(best=attempt)
        return attempt

    def note(self, key: str, work_out: Callable[[], T]) -> T:
        """Work a diagnosis out once, and keep it as JSON. The campaign's page shows its `summary`, if any."""
        if (key := self._key(key)) not in self._memos:
            value = work_out()
            with self.writing():
                self._memos[key] = self.campaign.memos.create(key=key, round=self.round, value=value)
        return self._memos[key].value  # type: ignore[return-value]

    def ask(self, key: str, task: str, data: dict[str, Any] | Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Ask the proposer once, screening all that is sent. The answer is empty if it could not be read."""
        memo = self._memos.get(key := self._key(f"ask/{key}"))
        if memo and memo.value is not None:
            return dict(memo.value)
        self._before_spending()
        task, sent = self.material.screened(task), self.material.screened(data() if callable(data) else data)
        used: list[int] = []
        asker = Asker(self._proposer(), self.material, budget=None, spend=used.append)
        if (reserved := asker.most_tokens(task, sent)) > budgets.tokens_left(self.campaign):
            raise OutOfBudget("token")
        row = self.campaign.memos.filter(key=key)
        # Charged first, so that a call which is lost still counts.
        with self.writing():
            memo, _ = self.campaign.memos.get_or_create(key=key, defaults={"round": self.round})
            row.update(request={"task": task, "data": sent}, tokens=F("tokens") + reserved)
        try:
            answer = self._usable(asker.ask(task, sent))
        except CallFailed as failure:
            raise CallFailed(f"The proposer could not be asked. {failure}") from failure
        row.update(value=answer, tokens=F("tokens") - reserved + sum(used))
        memo.value, self._memos[key] = answer, memo
        return answer

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the campaign for a write. Raises `Waiting` if it was stopped, deleted or taken by another worker."""
        with transaction.atomic():
            current = states.lock(self.campaign)
            as_we_have_it = (Status.RUNNING, self.campaign.is_closing, self.campaign.leased_by)
            if not current or (current.status, current.is_closing, current.leased_by) != as_we_have_it:
                raise Waiting
            if current.message and not current.is_closing:
                self._set(message="")
            yield

    def _usable(self, answer: dict[str, Any]) -> dict[str, Any]:
        try:
            require_storable(answer)
        except Refusal:
            return {}
        return dict(self.material.screened(answer))

    def _key(self, key: str) -> str:
        return f"{'end' if self.campaign.is_closing else self.round}/{key}"

    def _before_spending(self) -> None:
        budgets.require_time(self.campaign)
        if time.monotonic() > self._shift_ends:
            raise ShiftOver

    def _finish(self, batch: Batch) -> None:
        experiment = batch.experiment
        # A runner may have finished it since the last shift, and what is paid for is kept.
        if not experiments.is_ready_to_finish(experiment):
            budgets.require_time(self.campaign)
            worker.run_experiment(experiment.id, hand_over=lambda: None)
        with self.writing():
            experiment.refresh_from_db()
            if experiments.is_ready_to_finish(experiment):
                batches.record_results(batch)
                return
        if experiment.status == BatchStatus.INCOMPLETE:
            raise OutOfBudget("token") if experiment.message == token_limit.SPENT else EndpointDown(experiment.message)
        raise Waiting(experiment.message) if experiment.is_on_a_runner else ShiftOver

    def _solver(self) -> Endpoint:
        frozen_setup = self.campaign.frozen_setup
        # Read afresh, since it may be changed or removed during a shift.
        solver = Endpoint.objects.filter(id=frozen_setup.endpoint_id).first() if frozen_setup.endpoint_id else None
        if solver and solver.behaviour == frozen_setup.behaviour:
            return solver
        raise EndpointDown(f"The endpoint “{frozen_setup.endpoint_name}” was changed or removed. Undo that, or cancel.")

    def _proposer(self) -> Endpoint:
        if (proposer := self.campaign.proposer) is None or proposer.model != self.campaign.proposer_model:
            raise EndpointDown("The proposer's endpoint was changed or removed. Undo that, or cancel.")
        if busy_with := health.builtin_model_progress(proposer):
            raise Waiting(busy_with)
        return proposer

    def _set(self, **values: object) -> None:
        Campaign.objects.filter(id=self.campaign.id).update(**values)
        for name, value in values.items():
            setattr(self.campaign, name, value)
