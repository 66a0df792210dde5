"""Make drafts of everything that a repository gives its agents."""

from dataclasses import dataclass

from memoryhub.accounts.access import Actor, Right
from memoryhub.errors import Conflict, Refusal
from skills import submissions
from skills.bundles.bundle import quoted
from skills.bundles.manifest import read_manifest
from skills.bundles.repositories import read_repository
from skills.models import Version


@dataclass(frozen=True)
class Imported:
    """What became of one file or folder."""

    source: str
    version: Version | None = None
    skipped: str = ""


def import_repository(filename: str, data: bytes, *, actor: Actor, note: str = "") -> list[Imported]:
    """Each part has its own transaction, and content that is not new is skipped, so it can be run again."""
    actor.require(Right.SUBMIT)
    results, sources = [], dict[str, str]()
    for part in read_repository(filename, data):
        if part.bundle is None:
            results.append(Imported(part.source, skipped=part.skipped))
            continue
        try:
            name = submissions.name_for(part.bundle, read_manifest(part.bundle), None)
            if name in sources:
                raise Conflict(f"{quoted(sources[name])} has the name “{name}” already. Rename one if they differ.")
            sources[name] = part.source
            results.append(Imported(part.source, submissions.submit(part.bundle, actor=actor, note=note)))
        except Refusal as refusal:
            results.append(Imported(part.source, skipped=refusal.message))
    return results
