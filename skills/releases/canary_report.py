"""What a canary has shown so far, in figures and in words."""

from dataclasses import dataclass

from django.template.defaultfilters import pluralize

from memoryhub.lib import stats
from memoryhub.lib.errors import NotFound
from skills.canary_monitor import BEGUN, Gain
from skills.models import Canary, Verdict, Version

# With this many on the canary, a reader starts to wonder why it is not yet safe.
_MANY_SUBJECTS = 500


@dataclass(frozen=True)
class ArmReading:
    subjects: int
    failures: int

    @property
    def failure_rate(self) -> float | None:
        return self.failures / self.subjects if self.subjects else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return stats.rate_interval(self.failures, self.subjects) if self.subjects else None


@dataclass(frozen=True)
class CanaryReading:
    canary: Canary
    new: ArmReading
    control: ArmReading
    # None until the canary is shown to be better.
    gain: Gain | None
    known: str
    unknown: str
    warning: str


def last_canary(version: Version) -> Canary:
    if version.canary is None:
        raise NotFound(f"{version} has had no canary.")
    return version.canary


def read_canary(canary: Canary) -> CanaryReading:
    """Each arm's failures so far, and in words what they do and do not show."""
    monitor = canary.monitor
    tallies = monitor.reported
    new = ArmReading(sum(each.canary for each in tallies), sum(each.canary_failures for each in tallies))
    control = ArmReading(sum(each.control for each in tallies), sum(each.control_failures for each in tallies))
    gain = monitor.gain if canary.verdict == Verdict.SAFE else None
    known, unknown = _in_words(canary, new.subjects + control.subjects, gain)
    return CanaryReading(canary, new, control, gain, known, unknown, _warning(canary, new))


def _warning(canary: Canary, new: ArmReading) -> str:
    """What is holding a verdict back, when it is something other than too few subjects."""
    monitor = canary.monitor
    if monitor.is_uneven:
        return (
            f"{new.subjects:,} outcomes came from the canary, where its share would give about "
            f"{monitor.expected_on_canary:,.0f}. One arm may be behind or failing to report, so safety cannot be shown."
        )
    if canary.ended_at or canary.verdict != Verdict.COLLECTING:
        return ""
    if waiting := sum(tally.canary for tally in monitor.waiting):
        return (
            f"{waiting:,} of the canary’s subjects {pluralize(waiting, 'has,have')} a run with no outcome yet. "
            "The default outcome is failure, so such runs count against safety until they have one."
        )
    if new.failures < BEGUN and new.subjects >= _MANY_SUBJECTS:
        return (
            f"The canary has reported fewer than {BEGUN} failures. More may be on their way, so for now only its "
            "share of the successes can show safety, which takes far more subjects."
        )
    return ""


def _in_words(canary: Canary, subjects: int, gain: Gain | None) -> tuple[str, str]:
    new, old, margin = canary.version.whole.label, canary.control_label, f"{canary.margin * 100:g} points"
    if canary.verdict == Verdict.HARMFUL:
        return f"{new} did harm, and was quarantined.", "The rates cannot say why. The failed runs may."
    if gain:
        estimate, low, high = (f"{each * 100:.1f}" for each in gain)
        return (
            f"{new} is better than {old}: its failure rate is {estimate} points lower (95% interval: {low} to {high}).",
            "That holds however often you look. It does not rule out a rare harm that outcomes do not report.",
        )
    if canary.verdict == Verdict.SAFE:
        return (
            f"{new} does not fail more often than {old} by {margin} or more.",
            "This does not show that it is better, or rule out a smaller or a rarer harm.",
        )
    if not subjects:
        return (
            "It ended with no outcome." if canary.ended_at else "Nothing is known yet: no outcome has arrived.",
            "Silence is not safety. Agents must report outcomes.",
        )
    so_far = "" if canary.ended_at else " so far"
    return (
        f"No harm has been shown{so_far}, over {subjects:,} {pluralize(subjects, 'subject,subjects')}.",
        f"Nor has safety: {new} could still be worse than {old} by over {margin}. That can take thousands of subjects.",
    )
