"""A project's live versions, taken together."""

from django.db.models import QuerySet

from memoryhub.accounts.models import Project
from memoryhub.harness.kinds import Trigger
from skills.models import Skill, State, Version


def live_versions(project: Project) -> QuerySet[Version]:
    live = Version.objects.filter(skill__project=project, state=State.PUBLISHED)
    return live.select_related("skill").order_by("skill__name")


def standing_versions(project: Project, *, without: Skill | None = None) -> list[Version]:
    """The live versions that are in every request or enforced in code, by name. An enforced kind is always on."""
    standing = live_versions(project).filter(trigger=Trigger.ALWAYS)
    return list(standing.exclude(skill=without) if without else standing)
