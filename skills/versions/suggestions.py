"""What a machine may do about a guardrail: suggest a change, which a person adopts as their own draft or dismisses."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.bundles.bundle import Bundle, quoted
from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.placement import read_placement
from memoryhub.harness.components import file_as_json
from memoryhub.harness.kinds import GUARDRAIL_KINDS
from memoryhub.lib.errors import Conflict, Invalid, NotFound, TooLarge
from memoryhub.notices.inbox import notify
from memoryhub.notices.models import Kind as NoticeKind
from memoryhub.runs.browsing import readable_by
from memoryhub.runs.models import Run
from memoryhub.runs.storing import id_hash
from skills.models import Fate, Suggestion, Version, named
from skills.versions import submissions

MOST_OPEN = 100


@transaction.atomic
def suggest(
    bundle: Bundle, *, actor: Actor, reason: str, name: str | None = None, runs: Collection[Run] = ()
) -> Suggestion:
    """Store a guardrail for a person to adopt or dismiss. It changes no skill. MemoryHub itself may be the actor."""
    if not actor.is_system:
        actor.require(Right.SUBMIT)
    project, manifest = actor.project, read_manifest(bundle)
    name, kind = submissions.name_for(bundle, manifest, name), read_placement(bundle, manifest).kind
    if kind not in GUARDRAIL_KINDS:
        raise Invalid(f"Suggestions are for the kinds {', '.join(sorted(GUARDRAIL_KINDS))}. Submit this as a draft.")
    if not reason.strip():
        raise Invalid("Give a reason. A person decides by it.")
    if skill := project.skills.filter(named(name)).first():
        submissions.check_kind(skill, kind)
        if twin := skill.versions.filter(digest=bundle.digest).first():
            raise Conflict(f"This bundle is identical to {twin}, which is in state “{twin.state}”.", code="identical")
    if project.suggestions.filter(status=Fate.OPEN).count() >= MOST_OPEN:
        raise TooLarge(f"{MOST_OPEN} suggestions are open, which is the limit. Adopt or dismiss some first.")
    lock_against_erasure(project.id)
    supporting = project.runs.filter(id__in=[run.id for run in runs]).select_for_update(no_key=True)
    if len(kept := list(supporting.order_by("id").only("id"))) < len(set(runs)):
        raise Conflict("One of its runs was erased or has expired. Make the suggestion again without it.")
    suggestion, is_new = project.suggestions.get_or_create(
        name=name,
        digest=bundle.digest,
        defaults={
            "kind": kind.value,
            "files": {path: file_as_json(content) for path, content in bundle.files.items()},
            "executable": sorted(bundle.executable),
            "reason": reason.strip(),
            "suggested_by": actor.user,
        },
    )
    if not is_new:
        raise Conflict(f"This bundle was suggested before, and is {suggestion.status}.", code="identical")
    suggestion.runs.set(kept)
    path = reverse("suggestion", args=[project.slug, suggestion.id])
    notify(project, NoticeKind.REVIEW_WANTED, f"{actor.name} suggests a change to {name}.", path=path)
    chain.record(actor, "suggestion.make", suggestion, to_state=Fate.OPEN, details={"digest": bundle.digest})
    return suggestion


def runs_named(external_ids: Collection[str], *, actor: Actor) -> list[Run]:
    """Runs, by the ids that their agent gave them."""
    actor.require(Right.SUBMIT)
    hashes = {id_hash(actor.project, external_id): external_id for external_id in external_ids}
    runs = list(actor.project.runs.filter(id_hash__in=hashes, environment="").only("id_hash", "project"))
    if unknown := sorted(hashes[key] for key in hashes.keys() - {run.id_hash for run in runs}):
        raise Invalid(f"There is no run {quoted(unknown[0])}. Send it first, or leave it out.")
    return runs


def project_suggestions(actor: Actor) -> QuerySet[Suggestion]:
    actor.require(Right.INSPECT)
    related = actor.project.suggestions.select_related("suggested_by", "decided_by", "version__skill")
    return related.defer("files", "version__instructions")


def find_suggestion(suggestion_id: UUID, *, actor: Actor) -> Suggestion:
    if suggestion := project_suggestions(actor).filter(id=suggestion_id).first():
        return suggestion
    raise NotFound("There is no such suggestion.")


def companions_of(suggestion: Suggestion) -> QuerySet[Suggestion]:
    """The other open suggestions that were tested together with it."""
    others = Suggestion.objects.filter(status=Fate.OPEN, group=suggestion.group).exclude(id=suggestion.id)
    return others.defer("files") if suggestion.group else others.none()


def supporting_runs(suggestion: Suggestion, *, actor: Actor) -> QuerySet[Run]:
    """The runs behind a suggestion that the actor may read."""
    runs = suggestion.runs.filter(readable_by(actor)).defer("messages", "parts")
    return runs if actor.can(Right.READ_CASES) else runs.none()


@transaction.atomic
def adopt(suggestion: Suggestion, *, actor: Actor) -> Version:
    """Submit a suggestion as the actor's own draft, which they then cannot approve. Its reason becomes the note."""
    suggestion = _locked_open(suggestion, actor)
    version = submissions.submit(suggestion.bundle(), name=suggestion.name, actor=actor, note=suggestion.reason)
    if suggestion.suggested_by and not suggestion.suggested_by.is_machine:
        version.coauthors.add(suggestion.suggested_by)
    suggestion.version, suggestion.reason = version, ""
    _close(suggestion, Fate.ADOPTED, actor)
    chain.record(actor, "suggestion.adopt", suggestion, from_state=Fate.OPEN, to_state=Fate.ADOPTED)
    return version


@transaction.atomic
def dismiss(suggestion: Suggestion, *, actor: Actor, reason: str = "") -> Suggestion:
    """Close a suggestion and delete its files. Its digest stays, so that it is not suggested again."""
    suggestion = _locked_open(suggestion, actor)
    _close(suggestion, Fate.DISMISSED, actor)
    chain.record(actor, "suggestion.dismiss", suggestion, from_state=Fate.OPEN, to_state=Fate.DISMISSED, reason=reason)
    return suggestion


def _locked_open(suggestion: Suggestion, actor: Actor) -> Suggestion:
    actor.require(Right.AUTHOR)
    submissions.require_person_for(suggestion.kind, actor)
    lock_against_erasure(actor.project_id)
    found = actor.project.suggestions.select_for_update(no_key=True).filter(id=suggestion.id).first()
    if found is None:
        raise NotFound("There is no such suggestion.")
    if found.status != Fate.OPEN:
        raise Conflict(f"{found.decided_by} has {found.status} this suggestion already.")
    return found


def _close(suggestion: Suggestion, status: Fate, actor: Actor) -> None:
    suggestion.status, suggestion.decided_by, suggestion.files, suggestion.executable = status, actor.account, {}, []
    suggestion.save()
