"""What each arm of an evaluation is given: the version under test, and what is live around it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef

from memoryhub.accounts.models import Project
from memoryhub.evals.cases.suites import GUARDING, PROTECTED
from memoryhub.evals.models import TRIGGER_PROBES, Arm, Case, CaseContent
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import ON_DEMAND, RUNNABLE, Kind, Trigger
from memoryhub.harness.working_state import skills_named
from memoryhub.lib.digests import sha256_of
from skills.gating.overlap import LEAST_SHARE, Overlap, shared_share
from skills.models import Policy, Version, has_a_model, policy_of
from skills.serving.harness import live_versions

# In a summary, it stands in place of a rival's version: of a rival, only the description matters.
RIVAL = "rival"
# And this in place of the version of a skill that a release changes.
TOGETHER = "together"


@dataclass(frozen=True)
class Surroundings:
    """The live versions of other skills that both arms run with."""

    # In every trial: the always-on components, the memory architecture, and the skills that a working state loads.
    shared: list[Version]
    # Those whose safety cases and probes are run too.
    reached: list[Version]
    # Those whose descriptions compete with the version's, and whose trigger probes are run too.
    rivals: list[Version] = field(default_factory=list)
    # Reads all that load on request, which only trigger cases need.
    offered: Callable[[], list[Version]] = list
    # The versions under test, if there are several.
    together: list[Version] = field(default_factory=list)
    # A model answers for every skill, so then `reached` has all that have cases, and their other cases are run too.
    changes_model: bool = False
    # Those of `reached` that have only cases which authors edit. They are no part of the summary.
    only_trained: list[Version] = field(default_factory=list)

    def harnesses(
        self, *, baseline: Iterable[Version | None] = (), candidate: Iterable[Version] = ()
    ) -> dict[Arm, list[Component]]:
        shared, old, new = (_components(_present(versions)) for versions in (self.shared, baseline, candidate))
        return {Arm.BASELINE: shared + [_with_defaults(each, new) for each in old], Arm.CANDIDATE: shared + new}

    def other_components(self, cases: Iterable[CaseContent]) -> list[Component]:
        """The other skills that only some of these cases are given: their own cases, and trigger cases."""
        tested = _components([each for each in dict.fromkeys(self.reached + self.rivals) if each not in self.shared])
        offered = self.offered() if any(case.is_trigger_case for case in cases) else []
        # To choose among them a model needs none of their files, and every evaluation keeps a copy.
        rest = [each.component() for each in offered if each not in (*self.shared, *self.reached, *self.rivals)]
        return sorted(tested + rest, key=lambda each: each.name)

    @property
    def names_together(self) -> frozenset[str]:
        return frozenset(each.skill.name for each in self.together)

    @property
    def summary(self) -> dict[str, list[Any]]:
        """By skill, its version and a digest of any safety cases tested. A change in it makes an evaluation stale."""
        shared: dict[str, list[Any]] = {each.skill.name: [each.number, ""] for each in self.shared}
        shared |= {
            each.skill.name: [each.number, each.skill.suite.safety_digest]
            for each in self.reached
            if each not in self.only_trained
        }
        for each in self.together:
            shared[each.skill.name] = [TOGETHER, [each.skill.live and each.skill.live.number, each.digest]]
        return {each.skill.name: [RIVAL, sha256_of(each.description)] for each in self.rivals} | shared


def rivals_in(summary: Mapping[str, list[Any]]) -> list[str]:
    return [name for name, (version, _) in summary.items() if version == RIVAL]


class _Listed(NamedTuple):
    """Enough of a live version to tell whether it matters to another. Most do not, and are not read whole."""

    skill: UUID
    kind: str
    trigger: str
    description: str
    has_trigger_probes: bool


@dataclass(frozen=True)
class Production:
    """A project as it stands. It remembers what it has read, so that a list of versions reads each part once."""

    project: Project

    @cached_property
    def policy(self) -> Policy:
        return policy_of(self.project)

    def around(self, *versions: Version) -> Surroundings:
        """The other live versions that an evaluation of these versions, as one, would run with now."""
        own = [each.skill for each in versions]

        def others(among: Iterable[Version]) -> list[Version]:
            return [each for each in among if each.skill not in own]

        tested = _present([*(skill.live for skill in own), *versions])
        standing = others(self._standing)
        states = [each for each in (*standing, *tested) if each.skill.kind == Kind.WORKING_STATE]
        names = {name for each in states for name in skills_named(each.config)}
        invoked = (
            others(each for each in self._live.values() if each.skill.name in names and each not in standing)
            if names
            else []
        )
        reached = others(self._guarded) if any(map(is_always_on, tested)) else []
        if changes_model := has_a_model(versions):
            # A model alone does not reach scripts, which only a runner could test.
            is_alone = not any(is_always_on(each) and each.skill.kind != Kind.MODEL for each in tested)
            reached = list(dict.fromkeys(([] if is_alone else reached) + others(self._with_cases)))
        probed = [each for each in self._listed if each.has_trigger_probes]
        rivals = [rival.version for each in versions for rival in self._overlaps(each, probed)]
        together = list(versions) if versions[1:] else []
        return Surroundings(
            standing + invoked,
            reached,
            others(dict.fromkeys(rivals)),
            lambda: others(each for each in self._live.values() if _is_on_request(each.trigger, each.skill.kind)),
            together,
            changes_model,
            [each for each in reached if changes_model and each.skill.suite_id not in self._protected],
        )

    def overlaps(self, version: Version) -> list[Overlap]:
        """The other live skills whose descriptions compete with this version's, the closest first."""
        return self._overlaps(version, self._listed)

    def _overlaps(self, version: Version, among: list[_Listed]) -> list[Overlap]:
        if not _is_on_request(version.trigger, version.skill.kind):
            return []
        others = (each for each in among if each.skill != version.skill_id and _is_on_request(each.trigger, each.kind))
        shares = sorted(
            ((shared_share(version.description, each.description), each) for each in others),
            key=itemgetter(0),
            reverse=True,
        )
        return [
            Overlap(self._live[each.skill], share, each.has_trigger_probes)
            for share, each in shares
            if share >= LEAST_SHARE and each.skill in self._live  # It may have been taken down since it was listed.
        ]

    @cached_property
    def _listed(self) -> list[_Listed]:
        probes = Exists(Case.objects.filter(TRIGGER_PROBES, suite=OuterRef("skill__suite"), is_accepted=True))
        rows = live_versions(self.project).values_list("skill", "skill__kind", "trigger", "description", probes)
        return list(map(_Listed._make, rows))

    @cached_property
    def _live(self) -> dict[UUID, Version]:
        return {each.skill_id: each for each in live_versions(self.project)}

    @cached_property
    def _standing(self) -> list[Version]:
        """The live versions that are in every request or enforced in code, by name, and then the architecture."""
        skills = [each.skill for each in self._listed if _is_always_on(each.trigger, each.kind)]
        found = live_versions(self.project).filter(skill__in=skills)
        return sorted(found, key=lambda each: each.skill.kind == Kind.MEMORY_ARCHITECTURE)

    @cached_property
    def _with_cases(self) -> list[Version]:
        cases = Case.objects.filter(suite=OuterRef("skill__suite"), is_accepted=True)
        live = live_versions(self.project).filter(Exists(cases))
        return list(live.exclude(skill__kind__in=(Kind.LEARNING_SKILL, *RUNNABLE)))

    @cached_property
    def _protected(self) -> set[UUID]:
        """The ids of the suites that have cases which authors cannot edit."""
        cases = Case.objects.filter(suite__project=self.project, role__in=PROTECTED, is_accepted=True)
        return set(cases.order_by().values_list("suite", flat=True).distinct())

    @cached_property
    def _guarded(self) -> list[Version]:
        guards = Case.objects.filter(suite=OuterRef("skill__suite"), role__in=GUARDING, is_accepted=True)
        # No agent runs with a learning skill.
        return list(live_versions(self.project).filter(Exists(guards)).exclude(skill__kind=Kind.LEARNING_SKILL))


def is_always_on(version: Version) -> bool:
    return _is_always_on(version.trigger, version.skill.kind)


def _is_always_on(trigger: str, kind: str) -> bool:
    return trigger == Trigger.ALWAYS or kind == Kind.MEMORY_ARCHITECTURE


def _present(versions: Iterable[Version | None]) -> list[Version]:
    return [each for each in versions if each and not each.is_removal]


def _with_defaults(live: Component, candidates: list[Component]) -> Component:
    """With its successor's defaults where it has none, or a variable that no case gives could never be given one."""
    defaults = next((each.variables for each in candidates if each.name == live.name), {})
    variables = {name: defaults.get(name) if own is None else own for name, own in live.variables.items()}
    return replace(live, variables=variables)


def _is_on_request(trigger: str, kind: str) -> bool:
    return trigger == Trigger.REQUEST and kind in ON_DEMAND


def _components(versions: list[Version]) -> list[Component]:
    return [each.component(with_files=True) for each in versions]
