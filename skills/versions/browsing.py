"""Look up skills, versions and evaluations, and what was live at a past moment."""

from uuid import UUID

from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.lib.errors import NotFound
from skills.models import Evaluation, Release, Skill, Version, named, prefetch_live


def project_skills(actor: Actor) -> QuerySet[Skill]:
    actor.require(Right.READ)
    return actor.project.skills.select_related("suite").prefetch_related(prefetch_live())


def find_skill(name: str, *, actor: Actor) -> Skill:
    if skill := project_skills(actor).filter(named(name)).first():
        return skill
    raise NotFound(f"This project has no skill named “{name}”.")


def project_versions(actor: Actor) -> QuerySet[Version]:
    actor.require(Right.READ)
    versions = Version.objects.filter(skill__project=actor.project).select_related("skill__suite", "skill__project")
    return _for_lists(versions).prefetch_related(prefetch_live("skill__"))


def skill_versions(skill: Skill) -> QuerySet[Version]:
    return _for_lists(skill.versions.all())


def find_version(skill: Skill, number: int) -> Version:
    if version := skill_versions(skill).defer(None).filter(number=number).first():
        return version
    raise NotFound(f"{skill} has no version {number}.")


def project_releases(actor: Actor) -> QuerySet[Release]:
    actor.require(Right.INSPECT)
    return actor.project.releases.select_related("created_by")


def find_release(number: int, *, actor: Actor) -> Release:
    if release := project_releases(actor).filter(number=number).first():
        return release
    raise NotFound(f"This project has no release {number}.")


def project_evaluations(actor: Actor) -> QuerySet[Evaluation]:
    actor.require(Right.READ)
    evaluations = Evaluation.objects.filter(version__skill__project=actor.project)
    return evaluations.select_related("experiment__started_by", "version__skill", "baseline", "release")


def find_evaluation(evaluation_id: UUID, *, actor: Actor) -> Evaluation:
    if evaluation := project_evaluations(actor).filter(pk=evaluation_id).first():
        return evaluation
    raise NotFound("This project has no such evaluation.")


def _for_lists(versions: QuerySet[Version]) -> QuerySet[Version]:
    related = versions.select_related(
        "submitted_by__added_by",
        "retry_of",
        "answers",
        "release",
        "canary",
        "evaluation__baseline__skill",
        "evaluation__experiment__endpoint",
    )
    return related.defer(
        "instructions", "retry_of__instructions", "answers__instructions", "evaluation__baseline__instructions"
    )
