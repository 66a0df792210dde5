"""How near an evaluation comes to the ideal rate, on an endpoint that takes 500 ms."""

import sys
from collections.abc import Iterator
from datetime import datetime

from benchmarks.figures import Figure, report
from benchmarks.site import running_site
from benchmarks.stage import ENDPOINT, staged

SECONDS, ROUNDS = 0.5, 60
# By concurrency.
LEAST_SHARES = {32: 0.95, 128: 0.85}
# A holdout case has two trials, and the one safety case has these.
SAFETY_TRIALS = 7


def measure() -> Iterator[Figure]:
    with running_site() as site, staged(site, seconds=SECONDS) as stage:
        for concurrency, least in LEAST_SHARES.items():
            name, holdout = f"support-{concurrency}", (ROUNDS * concurrency - SAFETY_TRIALS) // 2
            stage.admin.patch(f"endpoints/{ENDPOINT}/", json={"concurrency": concurrency})
            stage.go_live(name, cases=holdout + 1)
            evaluation = stage.evaluate_better(name)
            if evaluation["holdout"]["wins"] != holdout:
                sys.exit(f"Every holdout case should have been a win: {evaluation['holdout']}")
            started, finished = (datetime.fromisoformat(evaluation[key]) for key in ("created_at", "finished_at"))
            trials = 2 * holdout + SAFETY_TRIALS
            rate = trials / (finished - started).total_seconds()
            share = rate / (concurrency / SECONDS)
            yield Figure(
                f"An evaluation on a 500 ms endpoint, at concurrency {concurrency}",
                f"{share:.1%} of ideal: {trials:,} trials at {rate:.1f} a second",
                f"{least:.0%}",
                share >= least,
            )


if __name__ == "__main__":
    sys.exit(report(measure()))
