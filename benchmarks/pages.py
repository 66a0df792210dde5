"""With ten times the runs, skills, trials and audit entries, a page makes the same queries and slows little."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple
from uuid import uuid4

import httpx2

from benchmarks.figures import Figure, report
from benchmarks.site import PROBED, Site, running_site
from benchmarks.stage import Json, staged

SMALL, LARGE = 100_000, 1_000_000
CASES = 100
# The skills that agents use. Each had a release halfway through the four weeks of runs.
BUSY = ("returns", "delivery", "billing", "accounts", "orders")
HALF = timedelta(days=14)
# How many runs on either side of the releases are sent, and then copied.
SENT = 100
WARM_UP, ROUNDS = 4, 15


class Page(NamedTuple):
    address: str
    # How many times as long it may take as on the small site, and as the Queue on the large one.
    growth: float
    of_queue: float | None = None


PAGES = {
    "Queue": Page("queue/", 2),
    "Overview": Page("", 1.5, 3),
    "Metrics": Page("metrics/", 1.5, 3),
    "Metrics, its Cost tab": Page("metrics/?tab=cost", 1.5, 3),
    "Metrics of a skill": Page(f"skills/{BUSY[0]}/metrics/", 1.5, 3),
    "Decide": Page("skills/support/versions/2/", 2),
    "Skills": Page("skills/", 10),
    "Evaluations": Page("evaluations/", 10),
    "Runs": Page("runs/", 10),
    "Audit log": Page("audit/", 10),
}


class Visit(NamedTuple):
    seconds: float
    queries: int


@dataclass(frozen=True)
class Installation:
    """The browser of an admin who has one version to decide on, and an agent that goes on reporting."""

    browser: httpx2.Client
    agent: httpx2.Client

    def visit(self, page: Page) -> Visit:
        if page.of_queue:
            # So that the page finds a total out of date, as it would in production.
            self.agent.post("trajectories/", json={"trajectories": [_run(self.agent, uuid4().hex, 0)]})
        started = time.perf_counter()
        reply = self.browser.get(page.address)
        return Visit(time.perf_counter() - started, int(reply.headers["X-Queries"]))


def measure() -> Iterator[Figure]:
    with ExitStack() as stack:
        sites = [stack.enter_context(running_site(**PROBED, BENCHMARK_PAGES="1")) for _ in (SMALL, LARGE)]
        with ThreadPoolExecutor() as pool:
            small, large = pool.map(fill, sites, (SMALL, LARGE))
        yield from compare(small, large)


def compare(*installations: Installation) -> Iterator[Figure]:
    # Each round visits every page at both sizes, so that all meet the same noise.
    rounds = [
        {name: [each.visit(page) for each in installations] for name, page in PAGES.items()}
        for _ in range(WARM_UP + ROUNDS)
    ][WARM_UP:]
    for name, page in PAGES.items():
        small, large = zip(*(visits[name] for visits in rounds), strict=True)
        growth = median(big.seconds / little.seconds for little, big in zip(small, large, strict=True))
        times = " to ".join(f"{1000 * median(visit.seconds for visit in side):,.0f}" for side in (small, large))
        queries = dict.fromkeys(max(visit.queries for visit in side) for side in (small, large))
        result = f"{growth:.1f} times slower ({times} ms, {' to '.join(map(str, queries))} queries)"
        target, is_met = f"at most {page.growth}, with the same queries", growth <= page.growth and len(queries) == 1
        if page.of_queue:
            of_queue = median(visits[name][-1].seconds / visits["Queue"][-1].seconds for visits in rounds)
            result += f"; {of_queue:.1f} times the Queue"
            target, is_met = f"{target}; at most {page.of_queue}", is_met and of_queue <= page.of_queue
        yield Figure(f"{name}, from {SMALL:,} to {LARGE:,} runs", result, target, is_met)


def fill(site: Site, runs: int) -> Installation:
    """It has a tenth as many trials, and audit entries, as runs."""
    agent = site.api("agent")
    with staged(site) as stage:
        for name in ("support", "earlier", *BUSY):
            stage.go_live(name, cases=20 if name in BUSY else CASES)
        before = [_run(agent, "run-before", number, ago=HALF) for number in range(SENT)]
        for name in ("support", "earlier", *BUSY):
            stage.evaluate_better(name)
        stage.lock_review("support")
        for name in ("earlier", *BUSY):
            stage.approve(name)
            stage.admin.post(f"skills/{name}/versions/2/publish/", json={"reason": "For a benchmark."})
        after = [_run(agent, "run-after", number) for number in range(SENT)]
        agent.post("trajectories/", json={"trajectories": before + after})
    site.copy("skill", "earlier", runs // 10 // (2 * CASES) - 2)
    site.copy("audit_entries", "version.submit", runs // 10)
    site.copy("history", "run-", runs // (2 * SENT) - 1)
    return Installation(site.browser("admin"), agent)


def _run(agent: httpx2.Client, prefix: str, number: int, *, ago: timedelta = timedelta()) -> Json:
    subject, skill = f"customer-{number}", BUSY[number % len(BUSY)]
    return {
        "id": f"{prefix}-{number}",
        "subject": subject,
        "exposure": agent.get(f"skills/{skill}/resolve/", params={"subject": subject}).json()["exposure"],
        "started_at": (datetime.now(UTC) - ago).isoformat(),
        "messages": [{"role": "user", "content": f"Order {number}?"}, {"role": "assistant", "content": "On its way."}],
        "success": (True, True, False, None)[number % 4],
        "usage": {"input_tokens": 500, "output_tokens": 50},
        "cost": 0.002,
        "latency_ms": 900,
    }


if __name__ == "__main__":
    sys.exit(report(measure()))
