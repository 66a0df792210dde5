"""Delete a run, a skill that was never published, or a whole project. The audit log keeps their entries."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

import pgtrigger
from django.db import transaction
from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Role
from memoryhub.accounts.subjects import forget_replies, lock_for_erasure
from memoryhub.audit import chain
from memoryhub.audit.models import Note
from memoryhub.campaigns.deleting import campaigns_using, delete_campaigns
from memoryhub.campaigns.models import Campaign
from memoryhub.db.locks import retry_on_lock_wait
from memoryhub.evals.models import Case, Experiment, Suite
from memoryhub.evolution.models import Card, Proposal
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.runs.browsing import lock_run
from memoryhub.runs.models import Run
from reviews.models import Approval, Comment, Reading, Review
from skills.models import Canary, Evaluation, File, Skill, Suggestion, Use, Version, Watch
from skills.versions.lifecycle import lock_skill, lock_skills

_GUARDS = ("skills.Version:kept_for_good", "skills.File:deleted_only_by_purge")


@dataclass(frozen=True)
class Preview:
    """How many things of each kind a deletion takes with it, and how many that were made from it stay."""

    deleted: dict[str, int]
    kept: dict[str, int]


def preview_run(run: Run, *, actor: Actor) -> Preview:
    actor.require(Right.GOVERN)
    made_from_it = {
        "cases": Case.objects.filter(suite__project=run.project_id, run_hash=run.id_hash),
        "memories": run.project.memories.filter(run_hash=run.id_hash),
        "cards": run.project.cards.filter(contrasts__origins__contains=[run.id_hash]).distinct(),
    }
    return Preview({"runs": 1, **_counts({"outcomes": run.uses.all()})}, _counts(made_from_it))


@transaction.atomic
def delete_run(run: Run, *, actor: Actor, reason: str = "") -> None:
    """Delete a run and take its outcome out of the metrics. A canary that has counted it keeps the count."""
    actor.require(Right.GOVERN)
    lock_for_erasure(actor.project_id)
    run = lock_run(run.id, actor.project_id)
    run.uses.all().delete()
    # A topic's mean and its words are made of its runs. The others are clustered again.
    actor.project.topics.filter(clusters__members__run=run).delete()
    Run.objects.filter(id=run.id).only("id").delete()
    chain.record(actor, "trajectory.delete", run, reason=reason.strip())


def preview_skill(skill: Skill, *, actor: Actor) -> Preview:
    """Refused for a skill that agents were ever given, since their runs and the audit log must stay readable."""
    actor.require(Right.GOVERN)
    if skill.versions.filter(first_published_at__isnull=False).exists():
        raise Conflict(f"{skill} has been published, so its history is kept. Retire it instead.")
    if skill.versions.filter(release__isnull=False).exists():
        raise Conflict(f"{skill} is part of a release, whose history is kept. Retire it, or purge its versions.")
    return Preview(_counts(_parts_of(Skill.objects.filter(id=skill.id)) | {"campaigns": _campaigns_of(skill)}), {})


@transaction.atomic
def delete_skill(skill: Skill, *, actor: Actor, reason: str = "") -> None:
    """Delete a skill that was never published, with its versions, cases and results."""
    actor.require(Right.GOVERN)
    lock_for_erasure(actor.project_id)
    skill = lock_skill(skill.id)
    counts = preview_skill(skill, actor=actor).deleted
    delete_campaigns(_campaigns_of(skill))
    _delete_skills(Skill.objects.filter(id=skill.id))
    forget_replies(actor.project_id)
    chain.record(actor, "skill.delete", skill, reason=reason.strip(), details=counts)


def preview_project(*, actor: Actor) -> Preview:
    """Refused for the actor's only project, since only an admin of some project can start another."""
    actor.require(Right.GOVERN)
    project = actor.project
    if not actor.account.memberships.filter(role=Role.ADMIN).exclude(project=project).exists():
        raise Conflict("This is the only project of which you are an admin. Start another before you delete it.")
    others = {name: getattr(project, name).all() for name in ("runs", "memories", "webhooks", "memberships")}
    return Preview(_counts(_parts_of(project.skills.all()) | others), {})


def delete_project(*, actor: Actor, confirm: str, reason: str = "") -> None:
    """Delete the actor's project, once `confirm` repeats its address. People's accounts stay."""
    counts = preview_project(actor=actor).deleted
    if confirm.strip() != actor.project.slug:
        raise Invalid(f"To confirm, give the project's address, “{actor.project.slug}”.")
    retry_on_lock_wait(lambda: _delete_project(actor, reason.strip(), counts))


def _delete_project(actor: Actor, reason: str, counts: Mapping[str, int]) -> None:
    lock_for_erasure(actor.project_id)
    # No row can be added to it from here on.
    project = Project.objects.select_for_update().get(id=actor.project_id)
    lock_skills(project.skills.values_list("id", flat=True))
    delete_campaigns(Campaign.objects.filter(skill__project=project))
    _delete_skills(project.skills.all())
    for rows in (
        *(project.proposals, project.suggestions, project.cards, project.topics, project.runs),
        *(project.recalls, project.memories, project.subjects, project.erasures, project.tombstones),
    ):
        rows.only("pk").delete()
    Note.objects.filter(entry__project_id=project.id).delete()
    Project.objects.filter(id=project.id).delete()
    chain.record(actor, "project.delete", project, reason=reason, details=counts)


def _parts_of(skills: QuerySet[Skill]) -> dict[str, QuerySet]:
    return {
        "skills": skills,
        "versions": Version.objects.filter(skill__in=skills),
        "cases": Case.objects.filter(suite__skill__in=skills),
        "evaluations": Evaluation.objects.filter(version__skill__in=skills),
        "cards": Card.objects.filter(skill__in=skills),
    }


def _campaigns_of(skill: Skill) -> QuerySet[Campaign]:
    using = [each.id for version in skill.versions.all() for each in campaigns_using(version).only("id")]
    return Campaign.objects.filter(Q(skill=skill) | Q(id__in=using))


def _delete_skills(skills: QuerySet[Skill]) -> None:
    """Each row goes after those that protect it."""
    suites = list(skills.values_list("suite", flat=True))
    versions, experiments = Version.objects.filter(skill__in=skills), Experiment.objects.filter(suite__in=suites)
    versions.update(evaluation=None, canary=None, retry_of=None, answers=None)
    experiments.update(lead=None)
    with pgtrigger.ignore(*_GUARDS):
        for rows in (
            Proposal.objects.filter(Q(version__in=versions) | Q(base__in=versions)),
            Card.objects.filter(skill__in=skills),
            *(table.objects.filter(evaluation__version__in=versions) for table in (Review, Approval)),
            *(table.objects.filter(version__in=versions) for table in (Suggestion, Comment, Reading, Use)),
            *(table.objects.filter(version__in=versions) for table in (Canary, Evaluation, File)),
            Watch.objects.filter(about__in=[*_ids(experiments), *_ids(versions), *_ids(skills)]),
            experiments,
            versions,
            skills,
            Suite.objects.filter(id__in=suites),
        ):
            rows.only("pk").delete()


def _ids(rows: QuerySet) -> list[UUID]:
    return list(rows.values_list("pk", flat=True))


def _counts(rows: Mapping[str, QuerySet]) -> dict[str, int]:
    return {name: count for name, each in rows.items() if (count := each.count())}
