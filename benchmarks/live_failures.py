"""Simulate months of a live skill's outcomes, and time one notice on a real server."""

import math
import random
import sys
import time
from collections.abc import Iterator
from statistics import mean, median

from benchmarks.site import running_site
from benchmarks.stage import staged
from skills.live_monitor import MOST_OUTCOMES, find_rise

MONTHS, A_DAY = 1000, 200
MOST_FALSE, LEAST_NOTICED, WITHIN, MOST_SECONDS = 0.05, 0.9, 150, 60


def notices(seed: int, record: tuple[int, float], *stretches: tuple[int, float]) -> Iterator[int]:
    """After how many outcomes each notice comes. A stretch is a count and a failure rate; `record` is not watched."""
    dice = random.Random(seed)
    past, failed = (
        bytes(dice.random() < rate for count, rate in part for _ in range(count)) for part in ([record], stretches)
    )
    seen, is_first_look = past, True
    for number, failure in enumerate(failed, start=1):
        seen = bytes([failure]) + seen[: MOST_OUTCOMES - 1]
        # As the sweep does, it looks again whenever there is a new failure.
        if failure and find_rise(seen, own=len(seen), is_first_look=is_first_look):
            seen, is_first_look = b"", False
            yield number


def false_notices(rate: float, *, months: int = MONTHS, record: int = MOST_OUTCOMES) -> float:
    return mean(any(notices(seed, (record, rate), (30 * A_DAY, rate))) for seed in range(months))


def delays(before: float, after: float, *, months: int = MONTHS, record: int = MOST_OUTCOMES) -> list[float]:
    return [next(notices(seed, (record, before), (5 * A_DAY, after)), math.inf) for seed in range(months)]


def time_a_notice() -> tuple[float, int]:
    """Seconds from 20 failures to their notice, and how many notices there are a minute after 20 more."""
    with running_site() as site, staged(site) as stage, site.api("agent") as agent:
        stage.go_live("orders", cases=1)

        def report(subjects: range, *, fails: bool) -> None:
            for subject in subjects:
                exposure = agent.get("skills/orders/resolve/", params={"subject": subject}).json()["exposure"]
                success = not fails and subject % 20 > 0
                agent.post("outcomes/", json={"outcomes": [{"exposure": exposure, "success": success}]})

        def count() -> int:
            return int(stage.admin.get("notices/", params={"kind": "live_failing"}).json()["count"])

        report(range(200), fails=False)
        report(range(200, 220), fails=True)
        began = time.monotonic()
        while not count() and time.monotonic() - began < 2 * MOST_SECONDS:
            time.sleep(0.25)
        seconds = time.monotonic() - began
        report(range(220, 240), fails=True)
        time.sleep(MOST_SECONDS)
        return seconds, count()


def main() -> int:
    missed = False
    print("Months with a false notice:")
    for rate, record in [(0.1, MOST_OUTCOMES), (0.1, 0), *((rate, MOST_OUTCOMES) for rate in (0.01, 0.3, 0.5))]:
        share = false_notices(rate, record=record)
        print(f"  failing {rate:.0%}, after {record:,} outcomes: {share:.1%}", flush=True)
        missed |= share > MOST_FALSE
    print(f"Rises that are noticed within {WITHIN} outcomes:")
    rises = [(0.1, 0.3, record) for record in (MOST_OUTCOMES, 1000, 200)]
    for before, after, record in [*rises, (0.01, 0.1, MOST_OUTCOMES), (0.3, 0.6, MOST_OUTCOMES)]:
        found = delays(before, after, record=record)
        share = mean(delay <= WITHIN for delay in found)
        print(
            f"  {before:.0%} to {after:.0%}, after {record:,}: {share:.1%}, a median of {median(found):g}", flush=True
        )
        missed |= share < LEAST_NOTICED and (before, after) == (0.1, 0.3) and record >= 1000
    seconds, count = time_a_notice()
    print(f"Twenty failures in a row: {count} notice, after {seconds:.0f} s")
    return missed or count != 1 or seconds > MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
