"""Simulate releases that change nothing, and count how often Metrics says that they did."""

import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from memoryhub.metrics.changes import Subjects, observe, sides_of

MOST_FALSE = 0.05
# By subject, whether each of their outcomes was a success.
Outcomes = Mapping[str, Sequence[bool]]
Pairs = Sequence[Subjects]


class History(NamedTuple):
    """Outcomes on each side of a release. With no `weights`, each comes from a new subject."""

    before: int
    after: int
    rate: float = 0.7
    # How often each subject comes, against the others. Each has a success rate of their own.
    weights: Sequence[float] = ()
    keeps_subjects: bool = True
    releases: int = 1


HISTORIES = {
    "30 subjects, once each": History(30, 30),
    "1,000 subjects, once each": History(1000, 1000),
    "Rare failures, and little traffic after": History(1000, 50, rate=0.98),
    "40 subjects who keep coming back": History(400, 400, weights=[1] * 40),
    "Other subjects after, a few of them heavy": History(
        400, 400, weights=[1 / rank for rank in range(1, 101)], keeps_subjects=False
    ),
    "One subject has half of the outcomes": History(400, 400, weights=[100, *[1] * 100], keeps_subjects=False),
    "Ten releases of skills with different rates": History(100, 100, releases=10),
}


def simulate(history: History, dice: random.Random, gain: float) -> Pairs:
    weights = list(accumulate(history.weights))

    def side(count: int, name: str, rate: float, own_rates: dict[str, float], added: float) -> Outcomes:
        if not weights:
            return {f"{name}{number}": [dice.random() < rate + added] for number in range(count)}
        outcomes = defaultdict(list)
        for number in dice.choices(range(len(weights)), cum_weights=weights, k=count):
            subject = f"{'' if history.keeps_subjects else name}{number}"
            if subject not in own_rates:
                own_rates[subject] = dice.betavariate(2 * rate, 2 * (1 - rate))
            # The gain comes out of their failures, so that no rate passes 1.
            outcomes[subject].append(dice.random() < own_rates[subject] or dice.random() < added / (1 - rate))
        return outcomes

    pairs = []
    for release in range(history.releases):
        rate, own_rates = history.rate - 0.04 * release, dict[str, float]()
        before, after = side(history.before, "b", rate, own_rates, 0), side(history.after, "a", rate, own_rates, gain)
        records = ((before.get(subject, ()), after.get(subject, ())) for subject in {*before, *after})
        pairs.append(Counter((sum(old), len(old), sum(new), len(new)) for old, new in records))
    return pairs


def metrics_test(pairs: Pairs) -> bool:
    return any(change.finding.tone for change in observe(pairs))


def plain_test(pairs: Pairs) -> bool:
    """A z-test of each release at 5%, which takes every outcome as independent."""
    for old, new in map(sides_of, pairs):
        pooled = (old.successes + new.successes) / (old.outcomes + new.outcomes)
        error = math.sqrt(pooled * (1 - pooled) * (1 / old.outcomes + 1 / new.outcomes))
        if abs(new.successes / new.outcomes - old.successes / old.outcomes) > 1.96 * error:
            return True
    return False


def claims(kind: str, *, histories: int, gain: float = 0, judge: Callable[[Pairs], bool] = metrics_test) -> float:
    """The share of seeded histories in which any release is called better or worse."""
    return sum(judge(simulate(HISTORIES[kind], random.Random(seed), gain)) for seed in range(histories)) / histories


if __name__ == "__main__":
    worst = 0.0
    print("History | False claims in 200 | In 2,000 | By a plain z-test | A gain of 10 points is found")
    for kind, history in HISTORIES.items():
        few, many = (claims(kind, histories=count) for count in (200, 2000))
        plain = claims(kind, histories=2000, judge=plain_test)
        found = f"{claims(kind, histories=2000, gain=0.1):.1%}" if history.rate <= 0.9 else ""
        print(f"{kind} | {few:.1%} | {many:.1%} | {plain:.1%} | {found}")
        worst = max(worst, few, many)
    sys.exit(worst > MOST_FALSE)
