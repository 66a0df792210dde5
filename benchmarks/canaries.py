"""Simulate canaries whose outcomes arrive out of step, and compare the monitor with that of release 0.1.0."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from statistics import mean, median

import numpy as np
from numpy.typing import NDArray

from skills.canary_monitor import STAKES, THRESHOLD, Gain, Monitor, Tally

CANARIES, MARGIN = 1000, 0.05
MOST_WRONG, MOST_DELAY = 0.05, 1.2
SHARES, RATES = (0.1, 0.5), (0.05, 0.1, 0.2)
SUBJECTS_AN_HOUR = 1500


@dataclass(frozen=True)
class Subjects:
    dice: np.random.Generator
    hour: NDArray[np.float64]
    on_canary: NDArray[np.bool_]
    failed: NDArray[np.bool_]

    def in_two_lumps(self, is_second: NDArray[np.bool_]) -> NDArray[np.float64]:
        return self.dice.random(len(self.hour)) + is_second

    def delayed_at_random(self, is_late: NDArray[np.bool_]) -> NDArray[np.float64]:
        return self.hour + is_late * self.dice.exponential(size=len(self.hour))


# When each subject's outcome arrives. Only the order counts.
ARRIVALS: dict[str, Callable[[Subjects], NDArray[np.float64]]] = {
    "prompt": lambda all_: all_.hour,
    "the canary first": lambda all_: all_.in_two_lumps(~all_.on_canary),
    "the control first": lambda all_: all_.in_two_lumps(all_.on_canary),
    "the control an hour late": lambda all_: all_.hour + ~all_.on_canary,
    "successes an hour late": lambda all_: all_.hour + ~all_.failed,
    "failures an hour late": lambda all_: all_.hour + all_.failed,
    "failures late at random": lambda all_: all_.delayed_at_random(all_.failed),
    "failures last": lambda all_: all_.in_two_lumps(all_.failed),
    "failures last, and the canary first": lambda all_: all_.in_two_lumps(~all_.on_canary) + 2 * all_.failed,
    "the canary's failures an hour late": lambda all_: all_.hour + (all_.failed & all_.on_canary),
    "the canary's failures last": lambda all_: all_.in_two_lumps(all_.failed & all_.on_canary),
    "the canary's failures late at random": lambda all_: all_.delayed_at_random(all_.failed & all_.on_canary),
    "the control's failures an hour late": lambda all_: all_.hour + (all_.failed & ~all_.on_canary),
}
# Counts cannot tell these from a canary that is really better, or really worse. They are measured, with no target.
BEYOND_IT = ("the canary's failures late at random", "the control's failures an hour late")


@dataclass(frozen=True)
class FirstMonitor:
    """The rule of release 0.1.0, up to its first `safe`."""

    margin: float
    reported: Tally | None = None

    def after(self, batch: list[Tally]) -> "FirstMonitor":
        [new] = batch
        old = self.reported or Tally(new.share)
        return replace(self, reported=Tally(new.share, *(a + b for a, b in zip(old[1:], new[1:], strict=True))))

    @property
    def shows_harm(self) -> bool:
        return self._wins(lambda excess, share: (1 - share) * excess)

    @property
    def shows_safety(self) -> bool:
        assert self.reported
        tally, expected = self.reported, self.reported.share * self.reported.subjects
        is_uneven = expected >= 10 and abs(tally.canary - expected) > 3.3 * math.sqrt(expected * (1 - tally.share))
        both_report = min(tally.canary, tally.control) >= 10 and not is_uneven
        return both_report and self._wins(lambda excess, share: (self.margin - excess) / (1 / share - self.margin))

    def _wins(self, payoff: Callable[[float, float], float]) -> bool:
        assert self.reported
        share, *counts = self.reported
        payoffs = [payoff(excess, share) for excess in (0, 1 / share, 0, -1 / (1 - share))]
        held = (sum(n * math.log1p(stake * x) for n, x in zip(counts, payoffs, strict=True)) for stake in STAKES)
        return sum(math.exp(min(each, 700)) for each in held) >= THRESHOLD * len(STAKES)


Rule = type[Monitor] | type[FirstMonitor]


@dataclass(frozen=True)
class Scenario:
    arrival: str
    share: float
    canary_fails: float
    control_fails: float
    subjects: int = 4000
    batch: int = 100
    canaries: int = CANARIES

    def harm_shown_after(self, rule: Rule) -> list[float]:
        """For each canary, how many outcomes it took. Infinity is never."""
        return [
            next((count for count, monitor in readings if monitor.shows_harm), math.inf)
            for readings in self._play(rule)
        ]

    def safety_shown_after(self, rule: Rule) -> list[float]:
        def first(readings: Iterator[tuple[int, Monitor | FirstMonitor]]) -> float:
            for count, monitor in readings:
                if monitor.shows_harm:
                    break
                if monitor.shows_safety:
                    return count
            return math.inf

        return [first(readings) for readings in self._play(rule)]

    def gains(self) -> list[list[Gain]]:
        """For each canary, the gain at each reading that called it better."""
        return [
            [gain for _, monitor in readings if isinstance(monitor, Monitor) and (gain := monitor.gain)]
            for readings in self._play(Monitor)
        ]

    def _play(self, rule: Rule) -> Iterator[Iterator[tuple[int, Monitor | FirstMonitor]]]:
        """Each canary is seeded by its number, so both rules meet the same subjects."""
        return (self._readings(rule(MARGIN), np.random.default_rng(seed)) for seed in range(self.canaries))

    def _readings(
        self, monitor: Monitor | FirstMonitor, dice: np.random.Generator
    ) -> Iterator[tuple[int, Monitor | FirstMonitor]]:
        on_canary = dice.random(self.subjects) < self.share
        failed = dice.random(self.subjects) < np.where(on_canary, self.canary_fails, self.control_fails)
        subjects = Subjects(dice, np.arange(self.subjects) / SUBJECTS_AN_HOUR, on_canary, failed)
        kinds = (2 * ~on_canary + failed)[np.argsort(ARRIVALS[self.arrival](subjects))]
        for number, counts in enumerate(np.eye(4, dtype=int)[kinds].reshape(-1, self.batch, 4).sum(axis=1), start=1):
            monitor = monitor.after([Tally(self.share, *counts.tolist())])
            yield number * self.batch, monitor


def how_often(counts: list[float]) -> float:
    return mean(map(math.isfinite, counts))


def wrong_verdicts(arrivals: list[str], worse: Callable[[float], float], shown_after: Callable) -> bool:
    """Print the worst rate, over shares and failure rates, for each arrival. True if one misses its target."""
    missed = False
    for arrival in arrivals:
        scenarios = [Scenario(arrival, share, worse(rate), rate) for share, rate in product(SHARES, RATES)]
        now, then = (max(how_often(shown_after(each, rule)) for each in scenarios) for rule in (Monitor, FirstMonitor))
        print(f"  {arrival}: {now:.1%}, against {then:.1%}", flush=True)
        missed |= now > MOST_WRONG and arrival not in BEYOND_IT
    return missed


def wrong_gains() -> bool:
    """Print how often equal arms are called better, and how often an interval misses. True if a target is missed."""
    missed = False
    print("Equal arms that are ever called better:")
    for arrival in (
        "prompt",
        "the canary first",
        "the control first",
        "successes an hour late",
        "failures an hour late",
    ):
        equal = (Scenario(arrival, share, rate, rate) for share, rate in product(SHARES, RATES))
        worst = max(mean(map(bool, each.gains())) for each in equal)
        print(f"  {arrival}: {worst:.1%}", flush=True)
        missed |= worst > MOST_WRONG
    print("Better canaries, with prompt outcomes:")
    for share, (new, old) in product(SHARES, [(0.029, 0.43), (0.1, 0.2)]):
        canaries = Scenario("prompt", share, new, old, subjects=2000).gains()
        wrong = mean(any(not gain.low <= old - new <= gain.high for gain in gains) for gains in canaries)
        called = mean(map(bool, canaries))
        print(
            f"  share {share:.0%}, {new:.1%} against {old:.0%}: {called:.1%} better; {wrong:.1%} ever outside",
            flush=True,
        )
        missed |= wrong > MOST_WRONG
    return missed


def main() -> int:
    names = list(ARRIVALS)
    print("False alarms on equal arms:")
    missed = wrong_verdicts([*names[:6], names[-1]], lambda rate: rate, Scenario.harm_shown_after)
    print("Ever called safe, with twice the failures:")
    missed |= wrong_verdicts([names[0], *names[5:-1]], lambda rate: 2 * rate, Scenario.safety_shown_after)
    print("Ever called safe, when worse by just the margin:")
    missed |= wrong_verdicts([names[0], names[5]], lambda rate: rate + MARGIN, Scenario.safety_shown_after)

    print("Subjects until twice the failures are caught, with prompt outcomes:")
    for share, rate in [(0.01, 0.2), *product((0.05, 0.1, 0.25, 0.5), (0.05, 0.2, 0.4))]:
        scenario = Scenario("prompt", share, 2 * rate, rate, subjects=30_000, batch=max(1, round(0.1 / share / rate)))
        scenario = replace(scenario, subjects=scenario.subjects // scenario.batch * scenario.batch)
        now, then = (median(scenario.harm_shown_after(rule)) for rule in (Monitor, FirstMonitor))
        print(f"  share {share:.0%}, from {rate:.0%}: a median of {now:,.0f}, against {then:,.0f} ({now / then:.2f})")
        missed |= now > MOST_DELAY * then

    print("Subjects until equal arms are safe, with prompt outcomes:")
    for share, rate in product(SHARES, (0, 0.02, 0.05, 0.2)):
        scenario = Scenario("prompt", share, rate, rate, subjects=60_000, batch=100, canaries=CANARIES // 5)
        now, then = (median(scenario.safety_shown_after(rule)) for rule in (Monitor, FirstMonitor))
        print(f"  share {share:.0%}, failing {rate:.0%}: a median of {now:,.0f}, against {then:,.0f}", flush=True)
    return missed | wrong_gains()


if __name__ == "__main__":
    sys.exit(main())
