"""Whether a success rate changed by more than noise, and how to say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from memoryhub.lib import stats

# With fewer on either side, the error cannot itself be estimated.
LEAST_SUBJECTS = 20

# How many subjects had each record: their successes and outcomes before a change, and then after it.
Subjects = Mapping[tuple[int, int, int, int], int]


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


def sides_of(subjects: Subjects) -> tuple[Side, Side]:
    """Before, and after."""

    def side(records: list[tuple[int, int, int]]) -> Side:
        return Side(
            successes=sum(successes * count for successes, _, count in records),
            outcomes=sum(outcomes * count for _, outcomes, count in records),
            subjects=sum(count for _, outcomes, count in records if outcomes),
        )

    before = side([(*record[:2], count) for record, count in subjects.items()])
    return before, side([(*record[2:], count) for record, count in subjects.items()])


def observe(releases: Sequence[Subjects]) -> list[Change]:
    """The change that came with each release. The intervals hold together with 95% confidence, by Bonferroni."""
    sides = [sides_of(subjects) for subjects in releases]
    judged = sum(min(old.subjects, new.subjects) >= LEAST_SUBJECTS for old, new in sides)
    changes = []
    for subjects, (old, new) in zip(releases, sides, strict=True):
        if min(old.subjects, new.subjects) < LEAST_SUBJECTS:
            changes.append(Change(old, new))
        else:
            difference = new.successes / new.outcomes - old.successes / old.outcomes
            changes.append(Change(old, new, difference, stats.change_interval(subjects, 1 - 0.05 / judged)))
    return changes


def points(difference: float) -> int:
    return round(difference * 100)
