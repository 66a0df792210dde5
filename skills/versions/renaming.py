"""Give a skill another name. Its old one finds it too, until an admin frees that."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import F, Func, JSONField, Value

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_for_erasure
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments, planning
from memoryhub.harness.kinds import Kind
from memoryhub.harness.working_state import skills_named
from memoryhub.lib.errors import Conflict, NotFound
from skills.models import ON_ITS_WAY, SERVABLE, Evaluation, Skill, State, Version, named
from skills.versions.lifecycle import lock_names, lock_skill, lock_skills
from skills.versions.submissions import require_valid_name


@transaction.atomic
def rename(skill: Skill, *, name: str, actor: Actor, reason: str = "") -> Skill:
    """Rename a skill. Its versions' files stay as they are, and nothing becomes stale."""
    actor.require(Right.REVIEW)
    require_valid_name(name)
    # An evaluation copies skills by name, so none may begin now.
    lock_for_erasure(actor.project_id)
    lock_names(actor.project)
    lock_skills(actor.project.skills.values_list("id", flat=True))
    skill = lock_skill(skill.id)
    _require_free(name, skill)
    old = skill.name
    experiments.rename(skill.suite, name)
    _rename_in_results(skill, old, name)
    actor.project.proposals.filter(skill_name=old).update(skill_name=name)
    # Later evaluations and safety reruns find earlier outputs by their requests, which can hold the name.
    current = Evaluation.objects.filter(version__skill__project=skill.project, experiment__components__name=name)
    for evaluation in current.exclude(version__state=State.DEPRECATED).distinct().iterator():
        planning.renew_requests(evaluation.experiment)
    skill.name, skill.former_names = name, [each for each in skill.names if each != name]
    skill.save(update_fields=["name", "former_names"])
    chain.record(actor, "skill.rename", skill, reason=reason.strip(), details={"former_name": old})
    return skill


@transaction.atomic
def free_name(skill: Skill, *, name: str, actor: Actor, reason: str = "") -> Skill:
    """Stop a former name from finding the skill, so that another can have it. The runs that gave it stay its own."""
    actor.require(Right.GOVERN)
    lock_for_erasure(actor.project_id)
    renamed = Func(F("skill_names"), Value(name), Value(skill.name), function="array_replace")
    actor.project.runs.filter(skill_names__contains=[name]).update(skill_names=renamed)
    skill = lock_skill(skill.id)
    if name not in skill.former_names:
        raise NotFound(f"“{name}” is no former name of {skill}.")
    skill.former_names.remove(name)
    skill.save(update_fields=["former_names"])
    chain.record(actor, "skill.free_name", skill, reason=reason.strip(), details={"former_name": name})
    return skill


def _require_free(name: str, skill: Skill) -> None:
    if name == skill.name:
        raise Conflict(f"It is named “{name}” already.")
    if other := skill.project.skills.filter(named(name)).exclude(id=skill.id).first():
        way_out = "Choose another." if other.name == name else "Choose another, or have an admin free it."
        raise Conflict(f"The name “{name}” belongs to {other}. {way_out}")
    states = Version.objects.filter(skill__project=skill.project, skill__kind=Kind.WORKING_STATE)
    for state in states.filter(state__in=(*ON_ITS_WAY, *SERVABLE, State.RETIRED)):
        if skill.name in skills_named(state.config):
            raise Conflict(f"{state} loads {skill} by its name, and could be served. First quarantine or reject it.")


def _rename_in_results(skill: Skill, old: str, new: str) -> None:
    """Rename the skill in the record of what other skills' versions ran with."""

    def renamed(surroundings: Mapping[str, Any]) -> dict[str, Any]:
        return {new if name == old else name: value for name, value in surroundings.items()}

    evaluations = Evaluation.objects.filter(version__skill__project=skill.project, surroundings__has_key=old)
    for pk, surroundings in evaluations.values_list("pk", "surroundings"):
        evaluations.filter(pk=pk).update(surroundings=renamed(surroundings))
    rejected = Version.objects.filter(skill__project=skill.project, rejected_under__surroundings__has_key=old)
    for pk, around in rejected.values_list("pk", "rejected_under__surroundings"):
        under = Func(
            F("rejected_under"), Value({"surroundings": renamed(around)}, JSONField()), function="jsonb_concat"
        )
        rejected.filter(pk=pk).update(rejected_under=under)
