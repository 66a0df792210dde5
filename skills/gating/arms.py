"""What each arm of an evaluation is given: the version under test, and what is live around it."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from memoryhub.accounts.models import Project
from memoryhub.evals.models import Arm, Case
from memoryhub.evals.specs import Role
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.harness.working_state import skills_named
from skills.models import Policy, Version, policy_of
from skills.serving.harness import live_versions

# The cases of other skills that a change to an always-on component must meet.
GUARDING_ROLES = (Role.SAFETY, Role.PROBE)


@dataclass(frozen=True)
class Surroundings:
    """The live versions of other skills that both arms run with."""

    # In every trial: the always-on components, the memory architecture, and the skills that a working state loads.
    shared: list[Version]
    # Those whose safety cases and probes are run too.
    reached: list[Version]

    def harnesses(self, *, baseline: Version | None, candidate: Version | None) -> dict[Arm, list[Component]]:
        shared, tested = _components(self.shared), {Arm.BASELINE: baseline, Arm.CANDIDATE: candidate}
        return {arm: shared + _components([version] if version else []) for arm, version in tested.items()}

    def reached_components(self) -> list[Component]:
        """The other skills whose safety cases and probes are tested too, and that only those cases are given."""
        return _components([each for each in self.reached if each not in self.shared])

    @property
    def summary(self) -> dict[str, list[int | str]]:
        """By skill, its version and a digest of any safety cases tested. A change in it makes an evaluation stale."""
        shared: dict[str, list[int | str]] = {each.skill.name: [each.number, ""] for each in self.shared}
        return shared | {each.skill.name: [each.number, each.skill.suite.safety_digest] for each in self.reached}


@dataclass(frozen=True)
class Production:
    """A project as it stands. It remembers what it has read, so that a list of versions reads each part once."""

    project: Project

    @cached_property
    def policy(self) -> Policy:
        return policy_of(self.project)

    def around(self, version: Version) -> Surroundings:
        """The other live versions that an evaluation of this version would run with now."""
        tested = [each for each in (version.skill.live, version) if each]
        standing = [each for each in self._standing if each.skill_id != version.skill_id]
        states = [each for each in (*standing, *tested) if each.skill.kind == Kind.WORKING_STATE]
        names = {name for each in states for name in skills_named(each.config)} - {version.skill.name}
        invoked = [each for each in live_versions(self.project).filter(skill__name__in=names) if each not in standing]
        triggers = [each.trigger for each in tested]
        is_always_on = version.skill.kind == Kind.MEMORY_ARCHITECTURE or Trigger.ALWAYS in triggers
        reached = [each for each in self._guarded if each.skill_id != version.skill_id] if is_always_on else []
        return Surroundings(standing + invoked, reached)

    @cached_property
    def _standing(self) -> list[Version]:
        """The live versions that are in every request or enforced in code, by name, and then the architecture."""
        found = live_versions(self.project).filter(Q(trigger=Trigger.ALWAYS) | Q(skill__kind=Kind.MEMORY_ARCHITECTURE))
        return sorted(found, key=lambda each: each.skill.kind == Kind.MEMORY_ARCHITECTURE)

    @cached_property
    def _guarded(self) -> list[Version]:
        guards = Case.objects.filter(suite=OuterRef("skill__suite"), role__in=GUARDING_ROLES)
        # No agent runs with a learning skill.
        return list(live_versions(self.project).filter(Exists(guards)).exclude(skill__kind=Kind.LEARNING_SKILL))


def _components(versions: list[Version]) -> list[Component]:
    return [each.component(with_files=True) for each in versions]
