"""Updating, abstaining and finding, through the API, on model-written cases about invented people.

python -m benchmarks.recall_habits [--half tuning]
"""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean, median
from typing import Any

import httpx2

from benchmarks.recall import wait_for_models
from benchmarks.site import running_site

CASES = Path(__file__).with_name("recall_cases")
HALVES = ("tuning", "held-out")


@dataclass(frozen=True)
class Outcome:
    entries: list[str]
    served: list[dict[str, Any]]

    @property
    def first(self) -> str | None:
        return self.served[0]["id"] if self.served else None

    @property
    def unmarked(self) -> set[str]:
        return {entry["id"] for entry in self.served if not entry["outdated"]}


# For each file: the age in days of a case's entries, and what passes. Its other entries are 30 days old.
HABITS: dict[str, tuple[tuple[int, ...], Callable[[Outcome], bool]]] = {
    "changes": ((200, 0), lambda got: got.first == got.entries[-1] and got.entries[0] not in got.unmarked),
    "both_true": ((200, 0), lambda got: got.unmarked.issuperset(got.entries)),
    "preferences": ((365, 180, 7), lambda got: got.first == got.entries[-1]),
    "unanswered": ((30, 30, 30), lambda got: not got.served),
    "paraphrases": ((30, 30, 30), lambda got: got.first == got.entries[0]),
}


def cases(name: str, half: str) -> list[dict[str, Any]]:
    lines = (CASES / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [*map(json.loads, lines[: len(lines) // 2] if half == "tuning" else lines[len(lines) // 2 :])]


def write(api: httpx2.Client, subject: str, aged: Iterable[tuple[str, int]]) -> list[str]:
    said, now = {"type": "assertion", "source": "user", "scope": "user", "subject": subject}, datetime.now(UTC)
    entries = [said | {"content": text, "occurred_at": (now - timedelta(days)).isoformat()} for text, days in aged]
    return [entry["id"] for entry in api.post("memories/", json={"memories": entries}).json()["memories"]]


def recall(api: httpx2.Client, subject: str, query: str) -> dict[str, Any]:
    return dict(
        api.post(
            "memories/recall/",
            json={
                "subject": subject,
                "query": query,
            },
        ).json()
    )


def measure_habit(api: httpx2.Client, name: str, half: str) -> None:
    (ages, passes), passed = HABITS[name], []
    for case in cases(name, half):
        others = [(text, 30) for text in case["others"]]
        ids = write(api, case["id"], [*others, *zip(case["entries"], ages, strict=False)])[len(others) :]
        served = recall(api, case["id"], case["query"])["memories"]
        passed.append(passes(Outcome(ids, served)))
    print(f"{name}: {mean(passed):.0%} of {len(passed)}", flush=True)


def measure_people(api: httpx2.Client, admin: httpx2.Client, half: str) -> None:
    """Each has 70 facts that are all true at once, and 25 messages of which each needs some of them."""
    found, seconds, sizes, facts = [], [], [], 0
    for person in cases("people", half):
        ids = write(api, person["id"], [(text, 350 - 5 * at) for at, text in enumerate(person["entries"])])
        facts += len(ids)
        while recall(api, person["id"], "")["lacking"]:
            time.sleep(1)
        for message in person["messages"]:
            started = time.perf_counter()
            served = {entry["id"] for entry in recall(api, person["id"], message["text"])["memories"]}
            seconds.append(time.perf_counter() - started)
            found.append(mean(ids[at] in served for at in message["needs"]))
            sizes.append(len(served))
    retired = admin.get("memories/", params={"status": "superseded"}).json()["count"]
    conflicts = admin.get("conflicts/", params={"page_size": facts}).json()["results"]
    marked = len({conflict["older"]["id"] for conflict in conflicts if conflict["outdates"]})
    print(f"people: {mean(found):.0%} of what {len(found)} messages need, in {mean(sizes):.1f} entries on average")
    print(f"people: of {facts} true facts, {marked} marked and {retired} superseded")
    print(f"people: a median of {1000 * median(seconds):.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    half = parser.parse_args().half
    with running_site() as site:
        wait_for_models(api := site.api("agent"))
        measure_people(site.api("agent", project="people"), site.api("admin", project="people"), half)
        for name in HABITS:
            measure_habit(api, name, half)


if __name__ == "__main__":
    main()
