"""Environments beside production, and the versions that each serves in place of the live ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Token
from memoryhub.accounts.tokens import PRODUCTION
from memoryhub.audit import chain
from memoryhub.bundles.manifest import is_valid_name
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from skills.models import IN_EFFECT, PASSED, Environment, Skill, State, Version
from skills.serving import harness
from skills.versions.lifecycle import lock_skills, require_in_service

MOST_ENVIRONMENTS = 20
STAGEABLE = (*PASSED, State.DEPRECATED)


def project_environments(actor: Actor) -> list[Environment]:
    """Production, which has no row, and then the others."""
    actor.require(Right.INSPECT)
    return [Environment(project=actor.project, name=PRODUCTION), *actor.project.environments.all()]


def find_environment(name: str, *, actor: Actor) -> Environment:
    if found := next((each for each in project_environments(actor) if each.name == name), None):
        return found
    raise NotFound(f"This project has no environment “{name}”.")


@transaction.atomic
def add_environment(name: str, *, actor: Actor) -> Environment:
    actor.require(Right.GOVERN)
    if not is_valid_name(name):
        raise Invalid(
            f"“{name}” cannot name an environment. Use up to 64 lower-case letters, digits and single hyphens."
        )
    if actor.project.environments.count() >= MOST_ENVIRONMENTS:
        raise Conflict(f"A project can have {MOST_ENVIRONMENTS} environments beside production. Remove one first.")
    if name == PRODUCTION or not (made := actor.project.environments.get_or_create(name=name))[1]:
        raise Conflict(f"There is an environment “{name}” already.")
    chain.record(actor, "environment.add", made[0])
    return made[0]


@transaction.atomic
def remove_environment(environment: Environment, *, actor: Actor) -> None:
    """Remove an environment that no token belongs to any more. Its runs stay until they expire."""
    actor.require(Right.GOVERN)
    _lock(environment, actor.project.skills.all())
    tokens = Token.objects.filter(project=actor.project, environment=environment.name)
    if count := sum(token.status == "active" for token in tokens):
        raise Conflict(f"First revoke the tokens of {environment}. {count} to go.")
    _unstage(staged_in(environment), environment.name, actor=actor, reason=f"{environment} was removed.")
    chain.record(actor, "environment.remove", environment)
    environment.delete()


@transaction.atomic
def serve(environment: Environment, versions: Sequence[Version], *, actor: Actor, reason: str = "") -> None:
    """Have an environment serve these versions, each with the rest of its release. Other skills stay as they are."""
    actor.require(Right.AUTHOR)
    _lock(environment, [each.skill for each in versions])
    asked = Version.objects.filter(id__in=[each.id for each in versions])
    chosen = list(dict.fromkeys(member for each in asked for member in each.together))
    for skill, count in Counter(each.skill for each in chosen).items():
        require_in_service(skill)
        if count > 1:
            raise Invalid(f"An environment serves one version of {skill}, and these have {count}.")
    for each in chosen:
        if each.state not in (*STAGEABLE, *IN_EFFECT):
            raise Conflict(
                f"{each} is in state “{each.state}”. Only a candidate or better can be served in {environment}."
            )
        if why := harness.why_second_of_its_kind(each):
            raise Conflict(why)
    replaced = staged_in(environment).filter(skill__in=[each.skill for each in chosen])
    _unstage([each for each in replaced if each not in chosen], environment.name, actor=actor, reason=reason)
    # The live version is served there anyway, and must go when production rolls it back.
    for each in Version.objects.filter(id__in=[each.id for each in chosen], state__in=STAGEABLE):
        if environment.name not in each.staged_in:
            _write(each, [*each.staged_in, environment.name], "version.stage", environment.name, actor, reason)


@transaction.atomic
def reset(environment: Environment, skills: Collection[Skill] = (), *, actor: Actor, reason: str = "") -> None:
    """Have an environment serve what production does again: for these skills and their releases, or for all."""
    actor.require(Right.AUTHOR)
    _lock(environment, skills := skills or actor.project.skills.all())
    _unstage(staged_in(environment).filter(skill__in=skills), environment.name, actor=actor, reason=reason)


def reset_everywhere(skill: Skill, *, actor: Actor, reason: str) -> None:
    """Take a skill's versions, and their releases, out of every environment. Hold the skill's lock."""
    for environment in skill.project.environments.all():
        _unstage(staged_in(environment).filter(skill=skill), environment.name, actor=actor, reason=reason)


def staged_in(environment: Environment) -> QuerySet[Version]:
    versions = Version.objects.filter(skill__project=environment.project_id, staged_in__contains=[environment.name])
    return versions.select_related("skill", "release").order_by("skill__name")


@dataclass(frozen=True)
class Row:
    """What each of some environments serves of one skill. None where that is nothing."""

    skill: Skill
    live: Version | None
    served: list[Version | None]

    @property
    def differs(self) -> bool:
        return any(each != self.live for each in self.served)


def side_by_side(environments: Sequence[Environment], *, actor: Actor) -> list[Row]:
    """What these environments serve, skill by skill, with the skills in which they differ from production first."""
    live = {each.skill: each for each in harness.live_versions(actor.project).defer("instructions")}
    own = [{each.skill: each for each in staged_in(environment)} for environment in environments]
    rows = []
    for skill in {*live, *(skill for staged in own for skill in staged)}:
        served = [staged.get(skill, live.get(skill)) for staged in own]
        rows.append(Row(skill, live.get(skill), [None if each and each.is_removal else each for each in served]))
    return sorted(rows, key=lambda row: (not row.differs, row.skill.name))


def _lock(environment: Environment, skills: Iterable[Skill]) -> None:
    if environment.name == PRODUCTION:
        raise Conflict("Production serves only what was approved and published, and cannot be changed here.")
    lock_skills(each.id for each in skills)
    if not Environment.objects.filter(id=environment.id).exists():
        raise NotFound(f"{environment} was removed a moment ago.")


def _unstage(versions: Iterable[Version], name: str, *, actor: Actor, reason: str) -> None:
    for each in dict.fromkeys(member for version in list(versions) for member in version.together):
        if name in each.staged_in:
            _write(each, [other for other in each.staged_in if other != name], "version.unstage", name, actor, reason)


def _write(version: Version, names: list[str], action: str, name: str, actor: Actor, reason: str) -> None:
    version.staged_in = names
    version.save(update_fields=["staged_in"])
    chain.record(actor, action, version, reason=reason.strip(), details={"environment": name})
