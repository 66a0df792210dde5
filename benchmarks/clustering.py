"""Runs must cluster by what was asked (CLINC150) and by how they ended (tau-bench), 30,000 of them in under 2 GB."""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from math import comb
from typing import Any

import httpx2
import psutil

from benchmarks.figures import Figure, report
from benchmarks.site import corpus, running_site
from memoryhub.lib.limits import BATCH_ITEMS

LEAST_RAND, MOST_BYTES = 0.55, 2 * 10**9
MANY = 30_000
# Of tau-bench's runs, in one cluster.
MOST_SHARE = 0.25
# Each makes another task of a request, as a greeting or a sign-off would.
_FRAMES = (
    "hi, {}",
    "hello, {}",
    "{} please",
    "{}, thanks",
    "quick one: {}",
    "hey, {}",
    "{} if you can",
    "ok so {}",
    "{}!",
)


def measure() -> Iterator[Figure]:
    with running_site() as site:
        with site.api("admin", project="airline") as api:
            yield by_ending(api)
        with site.api("admin") as api:
            yield from by_request(api)


def by_ending(api: httpx2.Client) -> Figure:
    """One agent's runs, which all ask about flights. It prints their clusters, to be read."""
    with (corpus("trajectories/tau-bench") / "gpt-4o-airline.json").open("rb") as file:
        runs = api.post("trajectories/", files={"file": file}).json()["created"]
    _wait_for(api, runs)
    clusters = list(_all(api, "clusters/"))
    for each in clusters:
        print(f"{each['failures']:3} of {each['size']:3} failed | {each['ending']} | {each['label'][:80]!r}")
    largest = max(each["size"] for each in clusters)
    return Figure(
        f"Clustering {runs} runs of tau-bench",
        f"{len(clusters)} clusters, the largest of {largest} runs",
        f"none over {MOST_SHARE:.0%} of the runs",
        largest <= MOST_SHARE * runs,
    )


def by_request(api: httpx2.Client) -> Iterator[Figure]:
    rows = [json.loads(line) for line in (corpus("tasks/clinc150") / "val.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(rows)
    texts = [row["text"] for row in rows]
    _cluster(api, texts, first=0)
    found = {
        int(run["external_id"]): cluster["id"]
        for cluster in _all(api, "clusters/")
        for run in _all(api, f"clusters/{cluster['id']}/runs/")
    }
    rand = adjusted_rand([found[number] for number in range(len(rows))], [row["intent"] for row in rows])
    yield Figure(
        f"Clustering {len(rows):,} requests of CLINC150",
        f"{len(set(found.values()))} clusters, adjusted Rand index {rand:.3f}",
        f"at least {LEAST_RAND}",
        rand >= LEAST_RAND,
    )
    more = [frame.format(text) for frame in _FRAMES for text in texts][: MANY - len(texts)]
    peak = _cluster(api, more, first=len(texts))
    yield Figure(
        f"Clustering {MANY:,} runs",
        f"one process held at most {peak / 10**6:,.0f} MB",
        f"under {MOST_BYTES / 10**9:g} GB",
        peak < MOST_BYTES,
    )


def adjusted_rand(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    def pairs(labels: Iterable[Hashable]) -> int:
        return sum(comb(count, 2) for count in Counter(labels).values())

    by_chance = pairs(first) * pairs(second) / comb(len(first), 2)
    return (pairs(zip(first, second, strict=True)) - by_chance) / ((pairs(first) + pairs(second)) / 2 - by_chance)


def _cluster(api: httpx2.Client, texts: Sequence[str], *, first: int) -> int:
    """Send a run for each text, and wait until all are placed. Returns the most memory that any process held."""
    runs = [
        {"id": str(number), "messages": [{"role": "user", "content": text}]} for number, text in enumerate(texts, first)
    ]
    for start in range(0, len(runs), BATCH_ITEMS):
        api.post("trajectories/", json={"trajectories": runs[start : start + BATCH_ITEMS]})
    return _wait_for(api, first + len(texts))


def _wait_for(api: httpx2.Client, runs: int) -> int:
    peak = 0
    while sum(cluster["size"] for cluster in _all(api, "clusters/")) < runs:
        for _ in range(25):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
            time.sleep(0.2)
    return peak


def _all(api: httpx2.Client, path: str) -> Iterator[dict[str, Any]]:
    address = f"{path}?page_size={BATCH_ITEMS}"
    while address:
        page = api.get(address).json()
        yield from page["results"]
        address = page["next"]


if __name__ == "__main__":
    sys.exit(report(measure()))
