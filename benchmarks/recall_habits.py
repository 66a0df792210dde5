"""Updating, preference drift and abstaining, through the API, on model-written cases about invented people.

python -m benchmarks.recall_habits [--half tuning] [--embedder off]
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.recall import wait_for_models
from benchmarks.site import running_site

CASES = Path(__file__).with_name("recall_cases")
HALVES = {"tuning": slice(0, 50), "held-out": slice(50, 100)}
FLOORS = (0.3, 0.5, 0.7)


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

    def above(self, floor: float) -> "Outcome":
        return Outcome(self.entries, [entry for entry in self.served if (entry["relevance"] or 0) >= floor])


# For each file: the age in days of a case's entries, and what passes. Its other entries are 30 days old.
HABITS: dict[str, tuple[tuple[int, ...], Callable[[Outcome], bool]]] = {
    "changes": ((200, 0), lambda got: got.first == got.entries[-1] and got.entries[0] not in got.unmarked),
    "both_true": ((200, 0), lambda got: got.unmarked.issuperset(got.entries)),
    "preferences": ((365, 180, 7), lambda got: got.first == got.entries[-1]),
    "unanswered": ((30, 30, 30), lambda got: not got.served),
    "paraphrases": ((30, 30, 30), lambda got: got.first == got.entries[0]),
}


def ask(api: httpx2.Client, case: dict[str, Any], ages: tuple[int, ...]) -> Outcome:
    said = {"type": "assertion", "source": "user", "scope": "user", "subject": case["id"]}
    dated = [*((text, 30) for text in case["others"]), *zip(case["entries"], ages, strict=False)]
    now = datetime.now(UTC)
    entries = [said | {"content": text, "occurred_at": (now - timedelta(days)).isoformat()} for text, days in dated]
    written = api.post("memories/", json={"memories": entries}).json()["memories"]
    reply = api.post("memories/recall/", json={"subject": case["id"], "query": case["query"]}).json()
    return Outcome([entry["id"] for entry in written[len(case["others"]) :]], reply["memories"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--embedder", choices=["built-in", "off"], default="built-in")
    options = parser.parse_args()
    with running_site(MEMORYHUB_EMBEDDER=options.embedder) as site:
        api = site.api("agent")
        if options.embedder == "built-in":
            wait_for_models(api)
        for habit, (ages, passes) in HABITS.items():
            lines = (CASES / f"{habit}.jsonl").read_text("utf-8").splitlines()[HALVES[options.half]]
            outcomes = [(case, ask(api, case, ages)) for case in map(json.loads, lines)]
            failed = [case["id"][-3:] + "zh" * (case["lang"] != "en") for case, got in outcomes if not passes(got)]
            floors = {floor: sum(passes(got.above(floor)) for _, got in outcomes) for floor in FLOORS}
            print(
                f"{habit}: {len(lines) - len(failed)} of {len(lines)}; by least relevance: {floors}; failed:",
                *failed,
                flush=True,
            )


if __name__ == "__main__":
    main()
