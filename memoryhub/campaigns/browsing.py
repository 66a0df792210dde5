"""Find campaigns, their attempts and their traces. They are made from train cases, so authors may read them."""

from uuid import UUID

import django_filters
from django.db.models import Exists, OuterRef, Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.bundles.diff import diff_bundles
from memoryhub.bundles.permissions import permission_changes, placement_changes
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Method, Status
from memoryhub.evals.cases import selection_sets
from memoryhub.evals.models import FrozenCase, TrialStatus
from memoryhub.lib.errors import Conflict, NotFound
from reviews.blinding import Reader
from reviews.version_files import Changes
from skills.models import Version
from skills.versions.submissions import component_of


class CampaignFilter(django_filters.FilterSet):
    skill = django_filters.CharFilter(label="Skill", field_name="skill__name", lookup_expr="icontains")
    method = django_filters.ChoiceFilter(label="Method", choices=Method.choices, empty_label="Any")
    status = django_filters.ChoiceFilter(label="Status", choices=Status.choices, empty_label="Any")


class TraceFilter(django_filters.FilterSet):
    case = django_filters.CharFilter(label="Case", field_name="case__key", lookup_expr="icontains")
    status = django_filters.ChoiceFilter(label="Result", choices=TrialStatus.choices, empty_label="Any")


def visible_campaigns(actor: Actor) -> QuerySet[Campaign]:
    actor.require(Right.READ_CASES)
    versions = ("base", "best__origin__skill", "version__skill", "suggestion__version")
    campaigns = Campaign.objects.filter(skill__project=actor.project)
    related = campaigns.select_related("skill__project", "frozen_setup", "planned_by", "started_by", *versions)
    return related.defer("best__changes", "suggestion__files")


def find_campaign(campaign_id: UUID, *, actor: Actor) -> Campaign:
    if campaign := visible_campaigns(actor).filter(id=campaign_id).first():
        return campaign
    raise NotFound("There is no such campaign.")


def maker_of(version: Version) -> Campaign | None:
    """The campaign that produced this version, as its winner, its suggestion or its learning skill, if any."""
    together = version.together
    made = Q(version__in=together) | Q(learning_draft=version) | Q(suggestion__version__in=together)
    return Campaign.objects.filter(made).first()


def hidden_for(campaign: Campaign, reader: Reader) -> Version | None:
    """The campaign's winning or base version, if the reader's blind review of it hides the campaign's results."""
    adopted = campaign.suggestion.version if campaign.suggestion else None
    return next(filter(reader.is_blind_to, filter(None, (campaign.version, adopted, campaign.base))), None)


def uses_hidden_selection_set(campaign: Campaign, actor: Actor) -> bool:
    """Whether a campaign learns from a selection set that is kept from the actor. Its attempts could quote it."""
    kept = campaign.frozen_setup.cases.filter(selection_sets.is_kept_from(actor))
    return kept.exclude(key__in=campaign.selection_keys).exists()


def require_nothing_kept(campaign: Campaign, actor: Actor) -> None:
    """Refuse if the campaign learns from another one's selection set that is kept from the actor."""
    if uses_hidden_selection_set(campaign, actor):
        raise Conflict(
            "This campaign learns from cases that another one keeps from its outside proposer. "
            "Wait until that one has ended, or ask a reviewer to do this in the browser."
        )


def require_sight(campaign: Campaign, reader: Reader) -> None:
    """Refuse a reader from whom blind review, or another campaign's selection set, hides this campaign."""
    require_nothing_kept(campaign, reader.actor)
    if version := hidden_for(campaign, reader):
        reader.require_sight_of(version)


def attempts_of(campaign: Campaign, reader: Reader) -> QuerySet[Attempt]:
    require_sight(campaign, reader)
    return campaign.attempts.select_related("parent", "origin__skill", "proposed_by")


def find_attempt(campaign: Campaign, number: int, reader: Reader) -> Attempt:
    if attempt := attempts_of(campaign, reader).filter(number=number).first():
        return attempt
    raise NotFound(f"This campaign has no attempt {number}.")


def batches_of(campaign: Campaign, reader: Reader) -> QuerySet[Batch]:
    require_sight(campaign, reader)
    kept = FrozenCase.objects.filter(selection_sets.is_kept_from(reader.actor), experiment=OuterRef("experiment"))
    return campaign.batches.exclude(Exists(kept)).select_related("attempt", "experiment")


def find_batch(campaign: Campaign, batch_id: UUID, reader: Reader) -> Batch:
    if batch := batches_of(campaign, reader).filter(id=batch_id).first():
        return batch
    raise NotFound("This campaign has no such batch.")


def changes_in(attempt: Attempt) -> Changes:
    """An attempt's diff against what its parent has of the same component."""
    before, after = (attempt.parent or attempt).bundle_of(attempt.origin), attempt.bundle
    placed = placement_changes(*(component_of(bundle, attempt.origin) for bundle in (before, after)))
    return Changes(None, None, diff_bundles(before, after), [*placed, *permission_changes(before, after)])
