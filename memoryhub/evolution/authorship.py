"""Who or what proposed a version."""

from uuid import UUID

from django.db.models import QuerySet

from skills.models import Version


def proposers_of(versions: QuerySet[Version]) -> dict[UUID, str]:
    """A method with its model, or else “People” or “Agents”."""
    related = versions.select_related("submitted_by", "proposal__endpoint", "campaign").defer("instructions")
    return {version.id: _proposer_of(version) for version in related}


def _proposer_of(version: Version) -> str:
    if campaign := getattr(version, "campaign", None):
        return _by(f"{campaign.get_method_display()} campaign", campaign.proposer_model)
    if proposal := getattr(version, "proposal", None):
        return _by(proposal.get_method_display(), proposal.endpoint.model if proposal.endpoint else "")
    return "Agents" if version.submitted_by.is_machine else "People"


def _by(method: str, model: str) -> str:
    return f"{method} by {model}" if model else method
