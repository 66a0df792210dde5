"""Whether a success rate changed by more than noise, and how to say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from memoryhub.lib import stats

# With fewer on either side, the error cannot itself be estimated.
LEAST_SUBJECTS = 20

# By subject, whether each of their outcomes was a success.
Outcomes = Mapping[str, Sequence[bool]]


class Finding(StrEnum):
    """In the order in which they deserve the headline."""

    WORSE = "Worse"
    BETTER = "Better"
    UNCLEAR = "No clear change"
    TOO_FEW = "Too few outcomes"

    @property
    def tone(self) -> str:
        return {Finding.WORSE: "bad", Finding.BETTER: "good"}.get(self, "")


@dataclass(frozen=True)
class Side:
    """The outcomes on one side of a change."""

    successes: int
    outcomes: int
    subjects: int

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Side":
        return cls(sum(map(sum, outcomes.values())), sum(map(len, outcomes.values())), len(outcomes))

    @property
    def rate(self) -> float | None:
        return self.successes / self.outcomes if self.outcomes else None


@dataclass(frozen=True)
class Change:
    before: Side
    after: Side
    # The rate after less the rate before. Both are None when the subjects are too few.
    difference: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def finding(self) -> Finding:
        """Judged in the whole points that are shown, so that no change is claimed beside an interval that says 0."""
        if self.difference is None:
            return Finding.TOO_FEW
        low, high = map(points, self.interval or (0, 0))
        return Finding.BETTER if low > 0 else Finding.WORSE if high < 0 else Finding.UNCLEAR


def observe(pairs: Sequence[tuple[Outcomes, Outcomes]]) -> list[Change]:
    """The change in each pair of before and after. The intervals hold together with 95% confidence, by Bonferroni."""
    judged = sum(min(map(len, pair)) >= LEAST_SUBJECTS for pair in pairs)
    changes = []
    for before, after in pairs:
        old, new = Side.of(before), Side.of(after)
        if min(old.subjects, new.subjects) < LEAST_SUBJECTS:
            changes.append(Change(old, new))
        else:
            difference = new.successes / new.outcomes - old.successes / old.outcomes
            changes.append(Change(old, new, difference, stats.change_interval(before, after, 1 - 0.05 / judged)))
    return changes


def points(difference: float) -> int:
    return round(difference * 100)
