"""What the security scan found in a version, and which of that is new since its baseline."""

from dataclasses import asdict, dataclass
from typing import Any

from memoryhub.bundles.security import Finding, scan
from skills.models import ON_ITS_WAY, Version


@dataclass(frozen=True)
class VersionFinding(Finding):
    # The baseline does not have it.
    new: bool
    accepted_by: str | None

    @property
    def is_open(self) -> bool:
        """Whether it waits for a reviewer."""
        return self.new and self.severity != "low" and self.accepted_by is None


def findings_of(version: Version, baseline: Version | None) -> list[VersionFinding]:
    known = {each["id"] for each in _scanned(baseline)} if baseline else set()
    return [
        VersionFinding(**each, new=each["id"] not in known, accepted_by=version.accepted_findings.get(each["id"]))
        for each in _scanned(version)
    ]


def baseline_of(version: Version) -> Version | None:
    """What a version's findings are new against: the live version while it waits, and afterwards its baseline."""
    is_settled = version.evaluation and version.state not in ON_ITS_WAY
    return version.gating_evaluation.baseline_for(version) if is_settled else version.skill.live


def _scanned(version: Version) -> list[dict[str, Any]]:
    if version.findings is None:
        version.findings = [asdict(each) for each in scan(bundle)] if (bundle := version.bundle()) else []
        Version.objects.filter(id=version.id, findings__isnull=True).update(findings=version.findings)
    return list(version.findings)
