"""Delete campaigns whole. Any attempt, trace or answer may repeat what a purge or an erasure is to remove."""

from django.db.models import Q, QuerySet

from memoryhub.campaigns.models import Campaign
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Experiment
from skills.models import Version


def campaigns_using(version: Version) -> QuerySet[Campaign]:
    """The campaigns that tried a version, learnt by it or made it."""
    copies = experiments.copies_of(version.skill.project, version.skill.name, version.number)
    return Campaign.objects.filter(
        Q(frozen_setup__in=copies.values("experiment"))
        | Q(learning_skill=version)
        | Q(version__in=version.together)
        | Q(learning_draft=version)
        | Q(suggestion__version__in=version.together)
    )


def delete_campaigns(campaigns: QuerySet[Campaign]) -> None:
    """Delete campaigns with their attempts, batches and trials. Hold the lock that keeps writers out."""
    ids = list(campaigns.values_list("id", flat=True))
    Experiment.objects.filter(Q(batch__campaign__in=ids) | Q(campaign__in=ids)).only("id").delete()
