"""With ten times the runs, trials and audit entries, a page makes the same queries, and slows no more than allowed."""

import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from statistics import median

import httpx2

from benchmarks.site import PROBED, Site, running_site
from benchmarks.stage import staged

SMALL, LARGE = 10_000, 100_000
CASES, RUNS = 100, 100
ROUNDS = 15
# Each page's address, and how many times as long it may take.
PAGES = {
    "Queue": ("", 2),
    "Decide": ("skills/support/versions/2/", 2),
    "Skills": ("skills/", 10),
    "Evaluations": ("evaluations/", 10),
    "Runs": ("runs/", 10),
    "Audit log": ("audit/", 10),
    "Metrics": ("metrics/", 10),
}


@dataclass(frozen=True)
class Visit:
    seconds: float
    queries: int


def main() -> int:
    missed = False
    with ExitStack() as stack:
        sites = {size: stack.enter_context(running_site(**PROBED, BENCHMARK_PAGES="1")) for size in (SMALL, LARGE)}
        browsers = [stack.enter_context(closing(_filled(site, size))) for size, site in sites.items()]
        print(f"| Page | Queries at {SMALL:,} | At {LARGE:,} | ms at {SMALL:,} | At {LARGE:,} | Ratio | At most |")
        print("|---|---|---|---|---|---|---|")
        for name, (address, most) in PAGES.items():
            # In pairs, so that both sizes meet the same noise. The first few warm each process up.
            pairs = [[_visit(browser, address) for browser in browsers] for _ in range(4 + ROUNDS)][4:]
            ratio = median(large.seconds / small.seconds for small, large in pairs)
            queries = [max(visit.queries for visit in visits) for visits in zip(*pairs, strict=True)]
            times = [round(1000 * median(visit.seconds for visit in visits)) for visits in zip(*pairs, strict=True)]
            print("|", " | ".join(map(str, [name, *queries, *times, f"{ratio:.1f}", most])), "|", flush=True)
            missed |= ratio > most or len(set(queries)) > 1
    print(f"\n{'Missed' if missed else 'Met'}: the same queries, and each ratio within its limit.")
    return int(missed)


def _filled(site: Site, size: int) -> httpx2.Client:
    """Returns the browser of an admin who has one version to decide on."""
    with staged(site) as stage, site.api("agent") as agent:
        for name in ("support", "earlier"):
            stage.go_live(name, cases=CASES)
            stage.evaluate_better(name)
        stage.lock_review("support")
        stage.approve("earlier")
        stage.admin.post("skills/earlier/versions/2/publish/", json={"reason": "For a benchmark."})
        runs = [
            {
                "id": f"run-{n}",
                "subject": f"customer-{n}",
                "exposure": agent.get("skills/support/resolve/", params={"subject": f"customer-{n}"}).json()[
                    "exposure"
                ],
                "messages": [
                    {"role": "user", "content": f"Order {n}?"},
                    {"role": "assistant", "content": "On its way."},
                ],
                "success": (True, True, False, None)[n % 4],
            }
            for n in range(RUNS)
        ]
        agent.post("trajectories/", json={"trajectories": runs})
    site.copy("skill", "earlier", size // (2 * CASES) - 2)
    site.copy("runs", "run-", size // RUNS - 1)
    site.copy("audit_entries", "version.submit", size)
    return site.browser("admin")


def _visit(browser: httpx2.Client, address: str) -> Visit:
    started = time.perf_counter()
    reply = browser.get(address)
    return Visit(time.perf_counter() - started, int(reply.headers["X-Queries"]))


if __name__ == "__main__":
    sys.exit(main())
