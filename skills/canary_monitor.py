"""A canary's sequential test. It may be read at any time, also while some outcomes have yet to arrive.

Each question is a bet on the subjects' first outcomes. Someone who is wrong cannot expect to gain, so the chance that
they ever multiply their stake by 20 is at most 5%. Late outcomes can mislead one bet, so a verdict needs several.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

STAKES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7)
THRESHOLD = 20
# Outcomes of one kind have begun to arrive when this many are in.
BEGUN = 10
# A fair split strays this many standard deviations about one time in a thousand.
_UNLIKELY_SPLIT = 3.3

# How many subjects had one kind of outcome, and what each of them pays on a stake of 1.
Bets = Iterator[tuple[int, float]]


class Tally(NamedTuple):
    """The first outcomes of subjects who had the same chance, `share`, of getting the canary."""

    share: float
    canary_successes: int = 0
    canary_failures: int = 0
    control_successes: int = 0
    control_failures: int = 0

    @classmethod
    def of_one(cls, *, share: float, on_canary: bool, failed: bool) -> "Tally":
        counts = (int(not failed), int(failed))
        return cls(share, *counts) if on_canary else cls(share, 0, 0, *counts)

    @property
    def canary(self) -> int:
        return self.canary_successes + self.canary_failures

    @property
    def control(self) -> int:
        return self.control_successes + self.control_failures

    @property
    def subjects(self) -> int:
        return self.canary + self.control

    @property
    def mirrored(self) -> "Tally":
        """The same with the arms exchanged."""
        return Tally(1 - self.share, *self[3:], *self[1:3])


class Gain(NamedTuple):
    """How far the canary's failure rate is below the control's, with a 95% interval that holds at every reading."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Monitor:
    """A sequential test of whether a canary fails more often than its control, or is no worse within `margin`."""

    margin: float
    reported: Sequence[Tally] = ()
    # These two leave out what the canary reported before the control's outcomes, or its own failures, began to
    # arrive. That head start would flatter it by about as much as is still to come.
    since_control_began: Sequence[Tally] = ()
    since_failures_began: Sequence[Tally] = ()
    # The canary's subjects who will count as failures unless an outcome comes in time.
    waiting: Sequence[Tally] = ()

    def after(self, batch: Iterable[Tally], waiting: Iterable[Tally] = ()) -> "Monitor":
        """The monitor with the outcomes of one request added. Their order within it does not matter."""
        whole = _by_share(batch)
        control = [tally._replace(canary_successes=0, canary_failures=0) for tally in whole]
        reported = _by_share(self.reported, whole)
        control_began = sum(tally.control for tally in reported) >= BEGUN
        failures_began = sum(tally.canary_failures for tally in reported) >= BEGUN
        return replace(
            self,
            reported=reported,
            since_control_began=_by_share(self.since_control_began, whole if control_began else control),
            since_failures_began=_by_share(self.since_failures_began, whole if failures_began else control),
            waiting=_by_share(waiting),
        )

    @property
    def evidence_of_harm(self) -> float:
        """How strongly the outcomes show that the canary is worse. At `THRESHOLD` it is shown.

        It must have more than its share of the failures, and a higher rate among what has been reported. The first is
        fooled by an arm that is ahead in reporting, and the second by one whose successes are late. Until a success
        arrives there are no rates to compare.
        """
        has_rates = any(tally.canary_successes or tally.control_successes for tally in self.reported)
        by_rates = _evidence(_higher_rate, self.reported) if has_rates else math.inf
        return min(_evidence(_more_failures, self.reported), by_rates)

    @property
    def evidence_of_safety(self) -> float:
        """How strongly the rates are shown to be within the margin. Successes or failures must bear that out too."""
        close_rates = partial(_close_rates, self.margin)
        by_successes = _evidence(partial(_enough_successes, self.margin), self.since_control_began)
        by_failures = min(
            _evidence(_under_twice_the_failures, self.reported),
            _evidence(close_rates, _by_share(self.since_failures_began, self.waiting)),
        )
        return min(_evidence(close_rates, self.reported), max(by_successes, by_failures))

    @property
    def expected_on_canary(self) -> float:
        return sum(tally.share * tally.subjects for tally in self.reported)

    @property
    def is_uneven(self) -> bool:
        """Whether one arm has reported far less than its share, as when it is behind or crashes its agent."""
        variance = sum(tally.share * (1 - tally.share) * tally.subjects for tally in self.reported)
        surplus = sum(tally.canary for tally in self.reported) - self.expected_on_canary
        # Without the 1, a small share's very first subject could look like too many.
        return abs(surplus) > _UNLIKELY_SPLIT * math.sqrt(variance + 1)

    @property
    def shows_harm(self) -> bool:
        return self.evidence_of_harm >= THRESHOLD

    @property
    def shows_safety(self) -> bool:
        return self.evidence_of_safety >= THRESHOLD and not self.is_uneven

    @property
    def gain(self) -> Gain | None:
        """The gain, once the canary is shown to be safe, and the control to be worse by the test for harm."""
        both = [tally for tally in self.reported if tally.canary and tally.control]
        mirrored = [tally.mirrored for tally in both]
        if not (self.shows_safety and Monitor(self.margin, mirrored).shows_harm):
            return None
        gaps = (count * gap for tally in both for count, gap in _gaps(tally))
        gain = Gain(-sum(gaps) / sum(tally.subjects for tally in both), -_widest_gap(both), _widest_gap(mirrored))
        return gain if gain.low > 0 else None


def _widest_gap(tallies: Sequence[Tally]) -> float:
    """The most by which the canary's failure rate may exceed the control's: bets rule out more, at 2.5%."""

    def narrower_than(limit: float, tally: Tally) -> Bets:
        gaps = _gaps(tally)
        worst = max(gap for _, gap in gaps) - limit
        return ((count, (limit - gap) / worst) for count, gap in gaps)

    low, high = -1.0, 1.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        is_ruled_out = _evidence(partial(narrower_than, middle), tallies) >= 2 * THRESHOLD
        low, high = (low, middle) if is_ruled_out else (middle, high)
    return high


def _more_failures(tally: Tally) -> Bets:
    """That the canary has more than its share of the failures."""
    yield tally.canary_failures, (1 - tally.share) / tally.share
    yield tally.control_failures, -1


def _higher_rate(tally: Tally) -> Bets:
    """That the canary's failure rate is above the control's."""
    gaps = _gaps(tally)
    worst = -min(gap for _, gap in gaps)
    return ((count, gap / worst) for count, gap in gaps)


def _close_rates(margin: float, tally: Tally) -> Bets:
    """That the canary's failure rate is less than `margin` above the control's."""
    gaps = _gaps(tally)
    worst = max(gap for _, gap in gaps)
    return ((count, (margin - gap) / worst) for count, gap in gaps)


def _gaps(tally: Tally) -> list[tuple[int, float]]:
    """A score for each kind of outcome. Their mean is the gap between the rates, however many each arm has reported."""
    share = tally.canary / tally.subjects
    rate = (tally.canary_failures + tally.control_failures) / tally.subjects
    return [
        (tally.canary_successes, -rate / share),
        (tally.canary_failures, (1 - rate) / share),
        (tally.control_successes, rate / (1 - share)),
        (tally.control_failures, (rate - 1) / (1 - share)),
    ]


def _enough_successes(margin: float, tally: Tally) -> Bets:
    """That the canary is short of its share of the successes by less than `margin`. A late failure is one short."""
    yield tally.canary_successes, 1 - tally.share
    yield tally.control_successes, -tally.share * (1 - margin)


def _under_twice_the_failures(tally: Tally) -> Bets:
    """That the canary does not double failures. Successes pay nothing, so it cannot matter that they come first."""
    yield tally.canary_failures, -1
    yield tally.control_failures, 2 * tally.share / (1 - tally.share)


def _evidence(bets_on: Callable[[Tally], Bets], tallies: Sequence[Tally]) -> float:
    """The gambler's wealth, averaged over the stakes. One arm alone is no comparison, and is not bet on."""
    bets = [bet for tally in tallies if tally.canary and tally.control for bet in bets_on(tally)]
    logarithms = (sum(count * math.log1p(stake * payoff) for count, payoff in bets) for stake in STAKES)
    return sum(math.exp(min(logarithm, 700)) for logarithm in logarithms) / len(STAKES)


def _by_share(*groups: Iterable[Tally]) -> list[Tally]:
    """One tally for each share. Arms are compared within a share, since failure rates drift between its changes."""
    rows = defaultdict(list)
    for group in groups:
        for share, *counts in group:
            rows[share].append(counts)
    return [Tally(share, *map(sum, zip(*counts, strict=True))) for share, counts in sorted(rows.items())]
