"""Open a version's files, and compare two versions."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet, prefetch_related_objects

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.bundles.bundle import Bundle, is_served
from memoryhub.bundles.diff import FileDiff, diff_bundles
from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.permissions import PermissionChange, permission_changes, placement_changes
from memoryhub.bundles.placement import read_placement
from memoryhub.evals.cases import selection_sets
from memoryhub.harness.components import Component
from memoryhub.lib.errors import NotFound
from reviews.blinding import Reader
from reviews.models import Reading
from skills.models import SERVABLE, UNDECIDED, File, State, Suggestion, Version, bundle_of, named
from skills.serving.harness import kinds_kept_from, live_versions


def open_bundle(version: Version, *, actor: Actor) -> Bundle:
    """The version's files that the actor may read. A reviewer who opens them before voting is recorded."""
    return bundle_of(_readable_files(version, Reader(actor)))


def open_file(version: Version, path: str, *, actor: Actor) -> bytes:
    if (file := _readable_files(version, Reader(actor)).filter(path=path).first()) is None:
        raise NotFound(f"{version} has no file “{path}”.")
    return bytes(file.content)


@dataclass(frozen=True)
class Changes:
    old: Version | None
    # None for a suggestion.
    new: Version | None
    files: list[FileDiff]
    permissions: list[PermissionChange]

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)


def changes(reader: Reader, old: Version | None, new: Version) -> Changes:
    """How two versions differ in files and permissions. Refused while the reader is blind to either."""
    reader.actor.require(Right.INSPECT)
    for version in (both := [each for each in (old, new) if each]):
        reader.require_sight_of(version)
    prefetch_related_objects(both, "files")
    before = bundle_of(_readable_files(old, reader)) if old else None
    after = None if new.is_removal else bundle_of(_readable_files(new, reader))
    placed = placement_changes(old.component() if old else None, new.component())
    return Changes(old, new, diff_bundles(before, after), [*placed, *permission_changes(before, after)])


def suggested_changes(suggestion: Suggestion, *, actor: Actor) -> Changes:
    """How an open suggestion differs from what is live now, which may be newer than what it was made from."""
    actor.require(Right.INSPECT)
    old = live_versions(actor.project).filter(named(suggestion.name, "skill__")).first()
    before, after = old.bundle() if old else None, suggestion.bundle()
    placement = read_placement(after, read_manifest(after))
    new = Component(suggestion.name, placement.kind, placement.trigger, placement.paths, config=placement.config)
    placed = placement_changes(old.component() if old else None, new)
    return Changes(old, None, diff_bundles(before, after), [*placed, *permission_changes(before, after)])


def default_base(version: Version) -> Version | None:
    """What to compare a version with when nobody says: what it was evaluated against, or what is live."""
    base = version.evaluation.baseline_for(version) if version.evaluation else version.skill.live
    return base if base and base != version and not base.is_purged else None


def _readable_files(version: Version, reader: Reader) -> QuerySet[File]:
    """An agent gets only what may be served."""
    actor = reader.actor
    actor.require(Right.READ)
    if version.is_purged:
        raise NotFound(f"The files of {version} were purged.")
    if version.is_removal:
        raise NotFound(f"{version} is a removal, so it has no files.")
    if actor.can(Right.INSPECT):
        _record_reading(version, reader)
        # Its `evals/` may be where a selection set came from.
        if not selection_sets.kept_from(actor).filter(experiment__suite=version.skill.suite_id).exists():
            return version.files.all()
    elif not _is_served(version, actor) or version.skill.kind in kinds_kept_from(actor):
        raise NotFound(f"{version} is not being served.")
    return version.files.filter(path__in=list(filter(is_served, version.files.values_list("path", flat=True))))


def _is_served(version: Version, actor: Actor) -> bool:
    is_on_offer = version.state in (*SERVABLE, State.CANARY) or actor.environment in version.staged_in
    return is_on_offer and not version.skill.is_retired


def _record_reading(version: Version, reader: Reader) -> None:
    """Reading the text does not unblind a reviewer, but whoever weighs their votes should know of it."""
    if version.state not in UNDECIDED or not reader.actor.role_allows(Right.REVIEW):
        return
    if version.evaluation_id and not reader.is_blind_to(version):
        return
    with transaction.atomic():
        _, is_first = Reading.objects.get_or_create(version=version, reader=reader.actor.account)
        if is_first:
            chain.record(reader.actor, "review.read", version)
