"""What each arm of an evaluation is given."""

from memoryhub.evals.models import Arm
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind
from memoryhub.harness.working_state import skills_named
from skills.harness import standing_versions
from skills.models import Skill, State, Version


def harnesses(skill: Skill, *, baseline: Component | None, candidate: Component | None) -> dict[Arm, list[Component]]:
    """Each beside the project's always-on components, as in production, and the skills that a working state loads."""
    tested = {Arm.BASELINE: baseline, Arm.CANDIDATE: candidate}
    standing = [each.component(with_files=True) for each in standing_versions(skill.project, without=skill)]
    states = [each for each in (*standing, *tested.values()) if each and each.kind == Kind.WORKING_STATE]
    names = {name for each in states for name in skills_named(each.config)} - {each.name for each in standing}
    invoked = Version.objects.filter(skill__project=skill.project, skill__name__in=names, state=State.PUBLISHED)
    shared = standing + [
        each.component(with_files=True) for each in invoked.exclude(skill=skill).order_by("skill__name")
    ]
    return {arm: [*shared, *filter(None, [component])] for arm, component in tested.items()}


def component_of(version: Version | None) -> Component | None:
    return version.component(with_files=True) if version else None
