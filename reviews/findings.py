"""Read and accept what the security scan found in a version."""

from collections.abc import Collection

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.lib.errors import Conflict, Invalid
from reviews.blinding import Reader
from reviews.ownership import check_not_barred
from skills.evaluations.verdicts import decide_gates
from skills.gating.findings import VersionFinding, baseline_of, findings_of
from skills.models import ON_ITS_WAY, State, Version
from skills.versions.lifecycle import locked


def visible_findings(reader: Reader, version: Version) -> list[VersionFinding] | None:
    """The version's findings. None while the reader is blind to it, since they say what it does."""
    return None if reader.is_blind_to(version) else findings_of(version, baseline_of(version))


def open_findings(version: Version) -> list[VersionFinding]:
    return [each for each in findings_of(version, baseline_of(version)) if each.is_open]


def accept(version: Version, *, ids: Collection[str], actor: Actor, reason: str) -> Version:
    """Record that a reviewer has read these findings and accepts them. With none left open, `security` passes."""
    with locked(version) as version:
        check_not_barred(version, actor)
        Reader(actor).require_sight_of(version)
        if version.state not in ON_ITS_WAY:
            raise Conflict(f"{version.label} is in state “{version.state}”, so its findings need no reviewer.")
        if not reason.strip():
            raise Invalid("Give a reason. It is kept with each finding that you accept.")
        by_id = {each.id: each for each in open_findings(version)}
        if not ids or not by_id.keys() >= set(ids):
            raise Invalid(f"Name findings of {version.label} that are new, and that nobody has accepted yet.")
        version.accepted_findings |= dict.fromkeys(ids, actor.name)
        version.save(update_fields=["accepted_findings"])
        if version.state == State.CANDIDATE:
            decide_gates(version.gating_evaluation, version)
        places = [f"{by_id[each].rule} in {by_id[each].path}, line {by_id[each].line}" for each in ids]
        chain.record(actor, "review.accept_findings", version, reason=reason.strip(), details={"findings": places})
    return version
