"""Whether what a version was judged against still stands."""

from typing import Any

from skills import policy as policies
from skills.models import Assessment, Policy, Skill, State, Version


def why_stale(version: Version, policy: Policy | None = None) -> str:
    """What changed since its evaluation, or nothing. Pass the project's policy to save a query in a list."""
    assessment, skill = version.assessment, version.skill
    if assessment is None or version.state not in (State.CANDIDATE, State.APPROVED, State.CANARY):
        return ""
    if assessment.baseline != skill.live:
        now = skill.live.label if skill.live else "nothing"
        return f"{version.label} was compared with {assessment.baseline_label}, but {now} is live now."
    if policies.differs(assessment.policy, policy or policies.policy_of(skill.project)):
        return f"The gate policy changed after {version.label} was evaluated."
    if assessment.safety_digest != skill.suite.safety_digest:
        return f"The safety cases changed after {version.label} was evaluated."
    return ""


def circumstances_of(assessment: Assessment) -> dict[str, Any]:
    """What a verdict rests on that an author cannot change."""
    return _circumstances(assessment.baseline, assessment.policy, assessment.protected_digest)


def may_be_tried_again(rejected: Version) -> bool:
    then, now = rejected.rejected_under or {}, present_circumstances(rejected.skill)
    return (
        then["baseline"] != now["baseline"]
        or then["cases"] != now["cases"]
        or policies.differs(then["policy"], policies.thaw(now["policy"]))
    )


def present_circumstances(skill: Skill) -> dict[str, Any]:
    policy = policies.freeze(policies.policy_of(skill.project))
    return _circumstances(skill.live, policy, skill.suite.protected_digest)


def _circumstances(baseline: Version | None, policy: dict[str, Any], cases: str) -> dict[str, Any]:
    return {"baseline": baseline.number if baseline else None, "policy": policy, "cases": cases}
