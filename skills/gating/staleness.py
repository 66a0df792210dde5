"""Whether what a version was judged against still stands."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Exists, OuterRef

from memoryhub.evals.models import Case
from memoryhub.lib.digests import sha256_of
from skills.gating import policy as policies
from skills.gating.arms import RIVAL, TOGETHER, Production
from skills.models import FILES_ONLY, PASSED, Evaluation, State, Version


def why_stale(version: Version, production: Production | None = None) -> str:
    """What changed since a waiting version was evaluated, or nothing. Share one `production` to save queries."""
    is_waiting = version.evaluation and version.state in PASSED
    return what_changed(version, version.gating_evaluation, production) if is_waiting else ""


def what_changed(version: Version, evaluation: Evaluation, production: Production | None = None) -> str:
    """What changed since this evaluation of a version or its twin, such as the baseline or the policy, or nothing."""
    skill, together = version.skill, version.together
    production, since = production or Production(skill.project), f"after {version.whole.label} was evaluated"
    # For several versions, the surroundings have their baselines.
    if not together[1:] and evaluation.baseline != skill.live:
        then, now = evaluation.baseline.label if evaluation.baseline else "no skill", skill.live
        return f"{version.label} was compared with {then}, but {now.label if now else 'nothing'} is live now."
    if not policies.are_same(evaluation.policy, policies.freeze(production.policy)):
        return f"The gate policy changed {since}."
    if evaluation.safety_digest != safety_digest(together):
        return f"The safety cases changed {since}."
    if evaluation.purpose in FILES_ONLY:
        return ""  # Nothing was run.
    if endpoint := evaluation.experiment.changed_endpoint:
        return f"The model or the settings of the endpoint “{endpoint}” changed {since}."
    change = _change_around(evaluation.surroundings, production.around(*together).summary)
    return change and f"{change} {since}."


def safety_digest(versions: Sequence[Version]) -> str:
    """A digest of the safety cases of these versions' skills."""
    return _combined([each.skill.suite.safety_digest for each in versions])


def protected_digest(versions: Sequence[Version]) -> str:
    """A digest of those of their skills' cases that authors cannot edit."""
    return _combined([each.skill.suite.protected_digest for each in versions])


def _combined(digests: Sequence[str]) -> str:
    return sha256_of(" ".join(sorted(digests))) if digests[1:] else digests[0]


def has_corrected_cases(version: Version) -> bool:
    """Whether a case that judged a waiting version was edited or removed since.

    Its result stands all the same, or an author's edit could hold up a release. But it may be evaluated again.
    """
    if version.evaluation is None or version.state not in (State.CANDIDATE, State.APPROVED):
        return False
    same = Case.objects.filter(**{name: OuterRef(name) for name in ("suite", "key", "role", "digest")})
    return version.evaluation.experiment.cases.exclude(Exists(same)).exists()


def circumstances_of(evaluation: Evaluation) -> dict[str, Any]:
    """What an evaluation rested on that an author cannot change: baseline, policy, protected cases and harness."""
    baseline = None if evaluation.versions[1:] else evaluation.baseline
    return _circumstances(baseline, evaluation.policy, evaluation.protected_digest, evaluation.surroundings)


def present_circumstances(version: Version) -> dict[str, Any]:
    """The baseline, policy, protected cases and harness that an evaluation of the version would rest on now."""
    return circumstances_for(version.together)


def circumstances_for(versions: Sequence[Version]) -> dict[str, Any]:
    """What an evaluation of these versions as one would rest on now, whatever releases they are in."""
    skill, production = versions[0].skill, Production(versions[0].skill.project)
    policy, around = policies.freeze(production.policy), production.around(*versions).summary
    return _circumstances(None if versions[1:] else skill.live, policy, protected_digest(versions), around)


def is_same_test(then: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether two sets of circumstances (baseline, policy, protected cases and harness) make the same test.

    What an earlier release did not record counts as unchanged.
    """
    is_same_policy = policies.are_same(then["policy"], now["policy"])
    return is_same_policy and all(value == now[name] for name, value in then.items() if name != "policy")


def _circumstances(
    baseline: Version | None, policy: dict[str, Any], cases: str, surroundings: Mapping[str, Any]
) -> dict[str, Any]:
    number = baseline.number if baseline else None
    return {"baseline": number, "policy": policy, "cases": cases, "surroundings": surroundings}


def _change_around(then: Mapping[str, list[Any]], now: Mapping[str, list[Any]]) -> str:
    name = min((each for each in {*then, *now} if then.get(each) != now.get(each)), default=None)
    if name is None:
        return ""
    if TOGETHER in (then.get(name, [""])[0], now.get(name, [""])[0]):
        return f"The live version of {name} changed"
    if name in now and now[name][0] == RIVAL:
        return f"{name}, which competes for its requests, got a new description or its first trigger probe"
    if name in then and then[name][0] == RIVAL:
        return f"{name} ceased to compete for its requests"
    if name not in then:
        return f"{name} v{now[name][0]} became part of what it must be run with"
    if name not in now:
        return f"{name} v{then[name][0]} ceased to be part of what it must be run with"
    if then[name][0] != now[name][0]:
        return f"{name}, which both arms ran with, went from v{then[name][0]} to v{now[name][0]}"
    return f"The safety cases of {name} changed"
