"""From a poor memory architecture, MemEvolve must find one that gains 30 points on the holdout, at p < 0.01."""

import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import httpx2

from benchmarks.site import corpus, running_site

LEAST_GAIN, MOST_P = 0.30, 0.01
SOLVER = "built-in"
OPTIONS = {"rounds": 2, "candidates": 2, "batch": 12, "finalists": 1, "extra": 12, "selection_percent": 10}
POLL_SECONDS = 10

NAME = "experience"
POOR = f"""\
---
name: {NAME}
description: How the agent remembers its tasks.
kind: memory_architecture
config:
  baseline: last-five
---

The memory that the agent has today.
"""
QUESTION = "{}\n\nWhat is the diagnosis? Reply with its name only."

Json = dict[str, Any]


def main() -> int:
    cases = _read()
    with running_site() as site, site.api("author") as author, site.api("reviewer", scope="review") as reviewer:
        author.post(f"skills/{NAME}/versions/", json={"files": {"SKILL.md": POOR}})
        reviewer.post("adoptions/", json={"versions": [{"skill": NAME, "number": 1}], "reason": "It is in use."})
        reviewer.post(f"skills/{NAME}/cases/", json={"cases": [each | {"role": "holdout"} for each in cases["test"]]})
        caught = _add_train_cases(author, cases["train"] + cases["val"])
        campaign = _search(author)
        if campaign["status"] != "found":
            sys.exit("Missed: the campaign found nothing.")
        holdout = _review(author, campaign)
    gain = (holdout["wins"] - holdout["losses"]) / len(cases["test"])
    is_met = gain >= LEAST_GAIN and holdout["p"] < MOST_P and len(caught) == 1
    print(f"\nGain: {100 * gain:.1f} points of {len(cases['test'])} cases, at p = {holdout['p']:.2g}.")
    print(f"{'Met' if is_met else 'Missed'}: {100 * LEAST_GAIN:.0f} points at p < {MOST_P}, and one twin caught.")
    return int(not is_met)


def _read() -> dict[str, list[Json]]:
    """An answer passes if it names the right diagnosis, and none of the others."""
    folder = corpus("tasks/symptom2disease")
    rows = {
        split: [json.loads(line) for line in (folder / f"{split}.jsonl").read_text().splitlines()]
        for split in ("train", "val", "test")
    }
    labels = sorted({row["answer"] for row in rows["train"]})

    def case(key: str, row: Json) -> Json:
        others = [label for label in labels if label != row["answer"]]
        checks = [{"type": "icontains", "value": row["answer"]}, {"type": "not-icontains-any", "value": others}]
        return {"key": key, "input": QUESTION.format(row["question"]), "expected": row["answer"], "checks": checks}

    return {split: [case(f"{split}-{n}", row) for n, row in enumerate(rows[split], start=1)] for split in rows}


def _add_train_cases(author: httpx2.Client, cases: list[Json]) -> list[str]:
    """The keys of those that the server refused, for having a holdout case's input."""
    caught: list[str] = []
    while True:
        try:
            kept = [each | {"role": "train"} for each in cases if each["key"] not in caught]
            author.post(f"skills/{NAME}/cases/", json={"cases": kept})
            return caught
        except RuntimeError as refusal:
            if not (named := re.search(r"“(.+?)” has the same input as a holdout case", str(refusal))):
                raise
            caught.append(named[1])
            print(f"Caught: {named[0]}.", flush=True)


def _search(author: httpx2.Client) -> Json:
    planned = author.post("campaigns/", json={"skill": NAME, "method": "memevolve", "solver": SOLVER, **OPTIONS}).json()
    print(f"Estimate: {planned['estimate']}", flush=True)
    address = f"campaigns/{planned['id']}/"
    author.post(f"{address}start/")
    campaign = _wait(author, address, lambda each: f"Round {each['round']}{', closing' * each['is_closing']}")
    report = author.get(f"{address}report/").json()
    for diagnosis in report["diagnoses"]:
        print(f"Round {diagnosis['round']}: {diagnosis['summary']}")
    for attempt in author.get(f"{address}attempts/").json()["results"][1:]:
        print(f"Attempt {attempt['number']}: {attempt['hypothesis']} {attempt['reason']}")
    for rival in report["ablation"]:
        print(f"Selection set, {rival['name']}: {rival['passed']} of {rival['total']}")
    print(f"{campaign['message']}\nCampaign: {report['tokens_spent']:,} tokens, {report['minutes_used']:.1f} minutes.")
    return campaign


def _review(author: httpx2.Client, campaign: Json) -> Json:
    started = time.monotonic()
    sent = author.post(f"campaigns/{campaign['id']}/send/").json()
    version = f"skills/{NAME}/versions/{sent['version']}/"
    print(author.get(f"{version}files/SKILL.md").text, flush=True)
    address = f"evaluations/{author.get(version).json()['evaluation']}/"
    evaluation = _wait(author, address, lambda each: f"{each['progress']['done'] // 50 * 50} trials")
    for part in ("gates", "holdout", "baseline_usage", "candidate_usage"):
        print(f"{part}: {json.dumps(evaluation[part], ensure_ascii=False)}")
    print(f"Review: {(time.monotonic() - started) / 60:.1f} minutes. State: {author.get(version).json()['state']}.")
    if evaluation["status"] != "done":
        sys.exit("Missed: the evaluation did not finish.")
    return dict(evaluation["holdout"])


def _wait(api: httpx2.Client, address: str, describe: Callable[[Json], str]) -> Json:
    last = ""
    while (job := api.get(address).json())["status"] in ("queued", "running"):
        if (line := describe(job)) != last:
            print(f"  {time.strftime('%H:%M')} {(last := line)}", flush=True)
        time.sleep(POLL_SECONDS)
    return dict(job)


if __name__ == "__main__":
    sys.exit(main())
