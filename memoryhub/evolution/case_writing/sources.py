"""Where proposed cases come from, step by step. What each request to the writing model holds is decided here.

A request for holdout cases holds a held-aside run or the skill's purpose, and nothing of a version that they may judge.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from memoryhub.bundles.manifest import read_manifest
from memoryhub.evals.cases import from_runs
from memoryhub.evals.cases.starters import starter_attacks
from memoryhub.evals.checks.check_types import is_vote_only, parse_check
from memoryhub.evals.conversations import input_text
from memoryhub.evals.environments import parse_environment
from memoryhub.evals.specs import CaseSpec, Role
from memoryhub.evolution.case_writing import prompts
from memoryhub.evolution.case_writing.screening import LeftOut
from memoryhub.evolution.corrections import case_of, case_of_success, correction_of
from memoryhub.evolution.material import ProposerInput, injections_in, tools_of, unseen_runs
from memoryhub.evolution.model_calls import Ask, OverBudget
from memoryhub.evolution.proposals.requesting import starting_point
from memoryhub.harness.kinds import ON_DEMAND, Trigger
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.runs.models import Run
from skills.gating.arms import Production
from skills.models import Skill, Use
from skills.production.attaching import runs_of_skill
from skills.production.uses import runs_of_quarantined_versions

MOST_FROM_RUNS = {Role.HOLDOUT: 40, Role.PROBE: 10, Role.SOURCE: 10}
_PROBE_BATCHES = 2
_MOST_SKIMMED = 200
_MOST_INSTRUCTIONS = 24_000
_MOST_NEIGHBOURS = 5


@dataclass(frozen=True)
class Draft:
    spec: CaseSpec
    by_model: bool = False
    run: Run | None = None


Drafts = Iterator[Draft | LeftOut]


def known_purpose(skill: Skill) -> str:
    """The live version's description, unless the holdout is yet to judge that version. A draft's is never used."""
    return skill.live.description if skill.live and not skill.live.is_unevaluated else ""


def step_count(*, has_model: bool) -> int:
    """How many steps `Sources` has."""
    return len(MOST_FROM_RUNS) + 1 + has_model * (len(prompts.ANGLES) + _PROBE_BATCHES + 2)


class Sources:
    """The steps that draft a skill's cases: those from real runs and our own attacks first, then the model's."""

    def __init__(self, skill: Skill, purpose: str, material: ProposerInput, ask: Ask | None, calls_tools: bool) -> None:
        self._skill, self._material, self._ask, self._calls_tools = skill, material, ask, calls_tools
        self._about = {"skill": skill.name, "purpose": purpose or known_purpose(skill)}
        self._version = starting_point(skill)

    def steps(self) -> list[Callable[[], Drafts]]:
        """Their number and order depend only on whether there is a model, so that work can resume at any one."""
        steps: list[Callable[[], Drafts]] = [partial(self._from_runs, role) for role in MOST_FROM_RUNS]
        steps.append(lambda: map(Draft, starter_attacks()))
        if ask := self._ask:
            # One batch of each kind comes first, in case the budget is small.
            holdout = [partial(self._holdout, ask, angle) for angle in prompts.ANGLES]
            probes = [partial(self._probes, ask, angle) for angle in prompts.ANGLES[:_PROBE_BATCHES]]
            steps += [holdout[0], probes[0], partial(self._attacks, ask), partial(self._triggers, ask)]
            steps += [*holdout[1:], *probes[1:]]
        return steps

    def _from_runs(self, role: Role) -> Drafts:
        used = self._skill.suite.stored_cases.filter(run__isnull=False)
        runs = self._runs(role).exclude(opening="").exclude(task_hash__in=used.values("run__task_hash"))
        tasks = runs.order_by("task_hash", "-note", "-feedback", "id").distinct("task_hash")[:_MOST_SKIMMED]
        skimmed = tasks.iterator(chunk_size=20)
        readable = skimmed if role == Role.HOLDOUT else self._material.admit(skimmed)
        waiting = used.filter(role=role, is_accepted=False)
        for run in takewhile(lambda _: waiting.count() < MOST_FROM_RUNS[role], readable):
            if not injections_in(run) and (draft := self._of_run(run, role)):
                yield draft

    def _runs(self, role: Role) -> QuerySet[Run]:
        project = self._skill.project
        own = runs_of_skill(project, self._skill.name)
        if role != Role.HOLDOUT:
            return self._material.runs().filter(own, success=role == Role.PROBE)
        # An answer can repeat the text of the version that gave it.
        unjudged = Q(version__first_published_at=None) | Q(version__is_unevaluated=True)
        of_a_candidate = Exists(Use.objects.filter(unjudged, run=OuterRef("id")))
        runs = unseen_runs(project).filter(own, ~of_a_candidate, success__isnull=False)
        if (live := self._skill.live) and live.is_unevaluated:
            runs = runs.filter(created_at__lt=live.first_published_at)  # A run need not say which version it used.
        return runs.exclude(runs_of_quarantined_versions())

    def _of_run(self, run: Run, role: Role) -> Draft | None:
        with suppress(Invalid, TooLarge):  # No case can hold it.
            correction = correction_of(run)
            spec = case_of(run, correction, role) if correction else case_of_success(run, role) if run.success else None
            if spec is None:
                return None
            first = next(number for number, step in enumerate(run.messages, 1) if step["role"] == "user")
            tools = from_runs.environment_after(run, correction.asked_at if correction else first)
            spec = replace(spec, environment=parse_environment(tools))
            is_dropped = spec.fingerprint.startswith(tuple(self._skill.suite.dropped))
            if self._ask and run.success and not is_dropped and is_vote_only(spec.checks):
                with suppress(OverBudget):  # Its rubric will do.
                    answer = self._ask(prompts.CHECKS, {"request": input_text(spec.input), "answer": spec.expected})
                    if checks := tuple(map(parse_check, prompts.demands(answer))):
                        return Draft(replace(spec, checks=checks), by_model=True, run=run)
            return Draft(spec, run=run)
        return None

    def _holdout(self, ask: Ask, angle: str) -> Drafts:
        if self._about["purpose"]:
            answer = ask(prompts.HOLDOUT, {**self._about, "focus": angle})
            yield from _read(answer, "cases", partial(prompts.task, role=Role.HOLDOUT))

    def _probes(self, ask: Ask, angle: str) -> Drafts:
        if self._version and (instructions := self._version.instructions[:_MOST_INSTRUCTIONS]):
            answer = ask(prompts.PROBES, {**self._about, "instructions": instructions, "focus": angle})
            yield from _read(answer, "cases", partial(prompts.task, role=Role.PROBE))

    def _attacks(self, ask: Ask) -> Drafts:
        tools = self._tools if self._calls_tools else []
        yield from _read(ask(prompts.ATTACKS, {**self._about, "tools": tools}), "cases", prompts.attack)

    def _triggers(self, ask: Ask) -> Drafts:
        version = self._version
        if version and self._calls_tools and version.trigger == Trigger.REQUEST and self._skill.kind in ON_DEMAND:
            nearest = Production(self._skill.project).overlaps(version)[:_MOST_NEIGHBOURS]
            answer = ask(prompts.TRIGGERS, {**self._about, "others": [each.version.description for each in nearest]})
            yield from _read(answer, "load", partial(prompts.trigger, loads=True))
            if prompts.items_at(answer, "skip"):
                yield from _read(answer, "skip", partial(prompts.trigger, loads=False))

    @cached_property
    def _tools(self) -> list[str]:
        """The tools that its runs called, and those that it asks for."""
        runs = self._material.runs().filter(runs_of_skill(self._skill.project, self._skill.name))[:50]
        bundle = self._version.bundle() if self._version else None
        asked = read_manifest(bundle).fields.get("allowed-tools") if bundle else None
        return [*dict.fromkeys(tool for run in runs for tool in tools_of(run)), *([str(asked)] if asked else [])]


def _read(answer: dict[str, Any], name: str, parse: Callable[[Any], CaseSpec]) -> Drafts:
    if not (items := prompts.items_at(answer, name)):
        yield LeftOut.UNUSABLE
    for item in items:
        try:
            yield Draft(parse(item), by_model=True)
        except (Invalid, TooLarge):
            yield LeftOut.MALFORMED
