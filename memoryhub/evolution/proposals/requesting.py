"""Ask for a proposal, and find those that were asked for and the versions that they made."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.bundles.manifest import is_valid_name
from memoryhub.evolution.models import Cluster, Method, Proposal
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.llm.endpoints import find_endpoint
from skills.models import ON_ITS_WAY, Skill, Version, named
from skills.versions import submissions
from skills.versions.lifecycle import require_in_service


def visible_proposals(actor: Actor) -> QuerySet[Proposal]:
    actor.require(Right.READ_CASES)
    return actor.project.proposals.select_related("version__skill", "asked_by").defer("version__instructions")


def find_proposal(proposal_id: UUID, *, actor: Actor) -> Proposal:
    if proposal := visible_proposals(actor).filter(id=proposal_id).first():
        return proposal
    raise NotFound("There is no such proposal.")


@transaction.atomic
def start(
    *, actor: Actor, method: str, skill_name: str = "", cluster: Cluster | None = None, endpoint_name: str = ""
) -> Proposal:
    """Queue a proposal that learns from a skill's failures, or a cluster's. For a cluster, the skill may be new."""
    actor.require(Right.AUTHOR)
    skill = actor.project.skills.filter(named(skill_name)).first()
    if skill:
        require_in_service(skill)
        skill_name = skill.name
    if skill is None and cluster is None:
        raise Invalid("Name a skill of this project, or a cluster.")
    if (skill_name or method != Method.CARDS) and not is_valid_name(skill_name):
        raise Invalid("Name the skill to change or to make, in lower-case letters, digits and single hyphens.")
    if skill and method != Method.CARDS:
        submissions.require_person_for(skill.kind, actor, proposed=True)
    if method == Method.REFLECTIVE and not endpoint_name:
        raise Invalid("A reflective edit needs an endpoint.")
    proposal = Proposal.objects.create(
        project=actor.project,
        skill_name=skill_name,
        cluster=cluster,
        of_a_cluster=cluster is not None,
        method=method,
        endpoint=find_endpoint(actor.project, endpoint_name) if endpoint_name else None,
        asked_by=actor.account,
    )
    chain.record(actor, "proposal.start", proposal, details={"skill": skill_name, "method": method})
    return proposal


def starting_point(skill: Skill) -> Version | None:
    """The version that a proposer edits: the live one, or else the newest that is on its way."""
    return skill.live or skill.versions.filter(state__in=ON_ITS_WAY, is_removal=False).first()


def proposers_of(versions: QuerySet[Version]) -> dict[UUID, str]:
    """Who made each version, by its id: a method with its model, or else “People” or “Agents”."""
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
