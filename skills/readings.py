"""What a canary has shown so far, in figures and in words."""

import math
from dataclasses import dataclass

from django.db.models import Count, F, Q, Sum
from django.template.defaultfilters import pluralize

from memoryhub import stats
from memoryhub.errors import NotFound
from skills.models import Rollout, Verdict, Version

# A fair split strays this many standard deviations about one time in a thousand.
_UNLIKELY_SPLIT = 3.3
# With fewer in an arm, the split cannot be judged.
_FEWEST_SUBJECTS = 10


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
    rollout: Rollout
    canary: ArmReading
    control: ArmReading
    known: str
    unknown: str
    warning: str

    @property
    def both_arms_report(self) -> bool:
        return min(self.canary.subjects, self.control.subjects) >= _FEWEST_SUBJECTS and not self.warning


def last_rollout(version: Version) -> Rollout:
    if version.rollout is None:
        raise NotFound(f"{version} has had no canary.")
    return version.rollout


def read_canary(rollout: Rollout) -> CanaryReading:
    totals = rollout.observations.aggregate(
        subjects=Count("id"),
        failures=Count("id", filter=Q(failed=True)),
        canary_subjects=Count("id", filter=Q(on_canary=True)),
        canary_failures=Count("id", filter=Q(on_canary=True, failed=True)),
        expected=Sum("share", default=0.0),
        variance=Sum(F("share") * (1 - F("share")), default=0.0),
    )
    canary = ArmReading(totals["canary_subjects"], totals["canary_failures"])
    control = ArmReading(totals["subjects"] - canary.subjects, totals["failures"] - canary.failures)
    warning = ""
    is_uneven = abs(canary.subjects - totals["expected"]) > _UNLIKELY_SPLIT * math.sqrt(totals["variance"])
    if is_uneven and totals["expected"] >= _FEWEST_SUBJECTS:
        warning = (
            f"{canary.subjects:,} outcomes came from the canary, where its share would give about "
            f"{totals['expected']:,.0f}. One arm may be failing to report, so safety cannot be shown."
        )
    return CanaryReading(rollout, canary, control, *_in_words(rollout, totals["subjects"]), warning)


def _in_words(rollout: Rollout, subjects: int) -> tuple[str, str]:
    new, old, margin = rollout.version.label, rollout.control.label, f"{rollout.margin * 100:g} points"
    if rollout.verdict == Verdict.HARMFUL:
        return f"{new} did harm, and was quarantined.", "The rates cannot say why. The failed runs may."
    if rollout.verdict == Verdict.SAFE:
        return (
            f"{new} does not fail more often than {old} by {margin} or more.",
            "This does not show that it is better, or rule out a smaller or a rarer harm.",
        )
    if not subjects:
        return (
            "It ended with no outcome." if rollout.ended_at else "Nothing is known yet: no outcome has arrived.",
            "Silence is not safety. Agents must report outcomes.",
        )
    so_far = "" if rollout.ended_at else " so far"
    return (
        f"No harm has been shown{so_far}, over {subjects:,} {pluralize(subjects, 'subject,subjects')}.",
        f"Nor has safety: {new} could still be worse than {old} by over {margin}. That can take thousands of subjects.",
    )
