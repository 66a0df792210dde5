"""On an endpoint that takes 500 ms, at concurrency 32, an evaluation must reach 80% of the ideal rate."""

import sys
from datetime import datetime

from benchmarks.site import running_site
from benchmarks.stage import staged

SECONDS, CONCURRENCY, CASES = 0.5, 32, 960
LEAST_SHARE = 0.8


def main() -> int:
    with running_site() as site, staged(site, seconds=SECONDS, concurrency=CONCURRENCY) as stage:
        stage.go_live("support", cases=CASES)
        evaluation = stage.evaluate_better("support")
    if evaluation["holdout"]["wins"] != CASES - 1:
        sys.exit(f"Every holdout case should have been a win: {evaluation['holdout']}")
    started, finished = (datetime.fromisoformat(evaluation[name]) for name in ("created_at", "finished_at"))
    rate, ideal = 2 * CASES / (finished - started).total_seconds(), CONCURRENCY / SECONDS
    print(f"{2 * CASES:,} trials at {rate:.1f} a second: {rate / ideal:.0%} of the ideal {ideal:.0f}.")
    is_met = rate / ideal >= LEAST_SHARE
    print(f"{'Met' if is_met else 'Missed'}: at least {LEAST_SHARE:.0%}.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
