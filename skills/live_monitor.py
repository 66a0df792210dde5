"""Tell whether a live version's latest outcomes are worse than its record.

It compares the latest outcomes, at several lengths, with all that came before them. It keeps nothing between calls, so
outcomes that arrive late or in one batch give the same answer as prompt ones.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

MOST_OUTCOMES = 3000
# Of the log-likelihood ratio. `benchmarks/live_failures.py` measures the false notices and the delay that it gives.
THRESHOLD = 11
# With thousands of outcomes even a slight drift is significant, and nobody wants to hear of that.
LEAST_ODDS_RATIO = 2
LEAST_FAILURES = 5
# This many failures and nothing else need no record to be compared with.
HOPELESS = 20
RETRIES_WITHIN = timedelta(days=1)
# With fewer, a subject is likelier a tenant or a test account than a person, and failing one is failing many.
LEAST_SUBJECTS = 10
_LENGTHS = (10, 20, 30, 45, 70, 100, 140, 200, 300, 450, 700, 1000, 1500, 2200)


class Outcome(NamedTuple):
    at: datetime
    subject: str
    success: bool


class Rate(NamedTuple):
    failures: int
    outcomes: int

    @property
    def successes(self) -> int:
        return self.outcomes - self.failures

    @property
    def log_likelihood(self) -> float:
        return sum(count * math.log(count / self.outcomes) for count in (self.failures, self.successes) if count)


@dataclass(frozen=True)
class Rise:
    """Two stretches of outcomes, of which the `higher` may have failed more often."""

    higher: Rate
    lower: Rate

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of two failure rates to one, or 0 if the rise is too small to matter."""
        high, low = self.higher, self.lower
        if not _are_far_apart(*high, *low):
            return 0
        pooled = Rate(high.failures + low.failures, high.outcomes + low.outcomes)
        return high.log_likelihood + low.log_likelihood - pooled.log_likelihood

    def survives(self, *, waiting_now: int, waiting_before: int) -> bool:
        """Whether it stands even if each run with no outcome yet succeeded, as when only failures come promptly."""
        higher = self.higher._replace(outcomes=self.higher.outcomes + waiting_now)
        lower = self.lower._replace(outcomes=self.lower.outcomes + waiting_before)
        return Rise(higher, lower).evidence >= THRESHOLD if self.lower.outcomes else higher.failures > waiting_now


def without_retries(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Outcomes, newest first, in which a subject's run of failures counts once a day."""
    if len({each.subject or number for number, each in enumerate(outcomes)}) < LEAST_SUBJECTS:
        return list(outcomes)
    counted, failing_since = [], dict[str, datetime]()
    for each in reversed(outcomes):
        if each.success or not each.subject:
            failing_since.pop(each.subject, None)
        elif each.subject in failing_since and each.at - failing_since[each.subject] < RETRIES_WITHIN:
            continue
        else:
            failing_since[each.subject] = each.at
        counted.append(each)
    return counted[::-1]


def find_rise(failed: bytes, *, own: int, is_first_look: bool) -> Rise | None:
    """The clearest rise in failures, if there is one. `failed` has a 1 for each failure, newest first.

    Only the first `own` are the version's, and the rest its predecessor's. After a notice, pass only what came since,
    and no longer `is_first_look`: the new rate is then the record, so one episode gives one notice.
    """
    if is_first_look and own >= HOPELESS and all(failed):
        return Rise(Rate(own, own), Rate(0, 0))
    changes = list(_changes(failed, own))
    # What came before a recovery would hide a relapse.
    if fall := _clearest(Rise(before, latest) for latest, before in changes):
        changes = list(_changes(failed[: fall.lower.outcomes], own))
    return _clearest(Rise(latest, before) for latest, before in changes)


def _changes(failed: bytes, own: int) -> Iterator[tuple[Rate, Rate]]:
    """The latest outcomes and those before them, at each length at which their odds of failing are far apart."""
    total, failures, latest, counted = len(failed), failed.count(1), 0, 0
    for length in sorted({*_LENGTHS, own}):
        if length > own or length >= total:
            return
        latest, counted = latest + failed.count(1, counted, length), length
        before, rest = failures - latest, total - length
        if _are_far_apart(latest, length, before, rest) or _are_far_apart(before, rest, latest, length):
            yield Rate(latest, length), Rate(before, rest)


def _are_far_apart(more: int, of: int, fewer: int, of_others: int) -> bool:
    return more >= LEAST_FAILURES and more * (of_others - fewer) >= LEAST_ODDS_RATIO * fewer * (of - more)


def _clearest(rises: Iterable[Rise]) -> Rise | None:
    return max((rise for rise in rises if rise.evidence >= THRESHOLD), key=lambda rise: rise.evidence, default=None)
