"""What was learnt from a subject's runs, for an erasure to delete."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from memoryhub.accounts.erasures import ERASED
from memoryhub.accounts.models import Project
from memoryhub.evals.models import FrozenCase
from memoryhub.evolution.models import Card, Contrast
from memoryhub.trajectories.models import Trajectory
from skills.models import Version


def cards_taught_by(project: Project, hashes: Collection[str], cases: QuerySet[FrozenCase]) -> QuerySet[Card]:
    """A card goes whole, even with other evidence, since its words may be theirs."""
    contrasts = Contrast.objects.filter(Q(origins__overlap=list(hashes)) | Q(case__in=cases), card__project=project)
    return project.cards.filter(id__in=list(contrasts.values_list("card", flat=True)))


def versions_carrying(cards: QuerySet[Card]) -> QuerySet[Version]:
    return Version.objects.filter(id__in=Version.objects.filter(proposal__edits__cards__in=cards).values("id"))


def forget(project: Project, cards: QuerySet[Card], runs: QuerySet[Trajectory]) -> None:
    """Their clusters go too, since a mean is made of their vectors. The other runs are clustered again."""
    versions_carrying(cards).update(note=ERASED)
    cards.delete()
    project.clusters.filter(id__in=list(runs.exclude(member=None).values_list("member__cluster", flat=True))).delete()
