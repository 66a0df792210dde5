"""Evidence recall@10 and latency on LoCoMo, through the API, beside mem0.

python -m benchmarks.recall [--mem0 PYTHON] [--embedder off] [--only conv-41]
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, quantiles
from typing import Any, Protocol

import httpx2

from benchmarks.locomo import Conversation, TurnId, conversations
from benchmarks.site import running_site

TOP = 10
TARGET_SECONDS = 0.12
TARGET_WITH_CONTEXT, TARGET_TEXT_ONLY = 0.85, 0.65
# The ranking's weights were chosen on these. The others were held out.
TUNED_ON = {"conv-26", "conv-41", "conv-43"}


@dataclass(frozen=True)
class Result:
    conversation: str
    share: float
    seconds: float


class Store(Protocol):
    name: str

    def write(self, conversation: Conversation) -> list[str]:
        """The id of each turn's entry."""

    def search(self, subject: str, query: str) -> tuple[list[str], float]:
        """Ids, best first, and the seconds that it took."""


class MemoryHub:
    def __init__(self, api: httpx2.Client, *, with_context: bool) -> None:
        self.api, self.with_context, self.notes = api, with_context, Counter[str]()
        self.name = f"MemoryHub, {'with thread and time' if with_context else 'text only'}"

    def write(self, conversation: Conversation) -> list[str]:
        entries = [
            {"content": turn.text, "type": "assertion", "source": "user", "scope": "user", "subject": conversation.name}
            | ({"thread": turn.session, "occurred_at": turn.at.isoformat()} if self.with_context else {})
            for turn in conversation.turns
        ]
        written = self.api.post("memories/", json={"memories": entries}).json()["memories"]
        # The sweep would embed the rest, and slow the recalls that are timed.
        self.search(conversation.name, "Ready?")
        self.notes.update(f"entries {entry['status']}" for entry in written)
        return [entry["id"] for entry in written]

    def search(self, subject: str, query: str) -> tuple[list[str], float]:
        started = time.perf_counter()
        reply = self.api.post("memories/recall/", json={"subject": subject, "query": query, "limit": TOP}).json()
        seconds = time.perf_counter() - started
        self.notes[f"embeddings {reply['embeddings']['state']}"] += 1
        return [entry["id"] for entry in reply["memories"]], seconds


class Mem0:
    """It runs in its own environment, and times itself: no HTTP, token or log is counted against it."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.name = self._call("describe")

    def write(self, conversation: Conversation) -> list[str]:
        return list(self._call("write", conversation.name, [turn.text for turn in conversation.turns]))

    def search(self, subject: str, query: str) -> tuple[list[str], float]:
        ids, seconds = self._call("search", subject, query, TOP)
        return ids, seconds

    def _call(self, *arguments: Any) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps(arguments), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def wait_for_models(api: httpx2.Client) -> None:
    """Use each built-in model until it is ready. The first time on a machine, they are downloaded."""
    said = {"type": "assertion", "source": "user", "scope": "user", "subject": "warm-up"}
    api.post("memories/", json={"memories": [said | {"content": f"My rent is {sum}."} for sum in (500, 600)]})
    for _ in range(1800):
        reply = api.post("memories/recall/", json={"subject": "warm-up", "query": "My rent?"}).json()
        if reply["embeddings"]["state"] == "used" and not reply["lacking"]:
            return
        time.sleep(1)
    sys.exit(f"The built-in models are not ready: {reply['embeddings']['detail']} {reply['lacking']}")


@contextmanager
def running_mem0(python: str) -> Iterator[Mem0]:
    # -P, or this folder's `site.py` would be on the import path.
    command = [python, "-P", str(Path(__file__).with_name("recall_mem0.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Mem0(process)


def measure(stores: list[Store], samples: list[Conversation]) -> dict[str, list[Result]]:
    results = defaultdict(list)
    turns: dict[str, set[TurnId]] = defaultdict(set)
    for store in reversed(stores):
        for sample in samples:
            for entry, turn in zip(store.write(sample), sample.turns, strict=True):
                turns[entry].add(turn.id)
    for sample in samples:
        # The stores take turns, so that a busy moment of the machine slows them alike.
        for start in range(0, len(sample.questions), 20):
            for store in stores:
                for question in sample.questions[start : start + 20]:
                    ids, seconds = store.search(sample.name, question.text)
                    found = question.evidence & {turn for entry in ids for turn in turns[entry]}
                    results[store.name].append(Result(sample.name, len(found) / len(question.evidence), seconds))
    return results


def report(results: dict[str, list[Result]]) -> None:
    print("| Store | Questions | Recall@10 | Tuned on | Held out | Median | 95th percentile |\n" + "|---" * 7 + "|")
    for name, rows in results.items():
        tuned = [row for row in rows if row.conversation in TUNED_ON]
        held_out = [row for row in rows if row.conversation not in TUNED_ON]
        shares = " | ".join(
            f"{mean(row.share for row in part):.3f}" if part else "" for part in (rows, tuned, held_out)
        )
        times = [1000 * row.seconds for row in rows]
        print(f"| {name} | {len(rows)} | {shares} | {median(times):.1f} ms | {quantiles(times, n=20)[-1]:.1f} ms |")


def misses(results: dict[str, list[Result]]) -> Iterator[str]:
    with_context, text_only, *_ = results.values()
    for rows, target in ((with_context, TARGET_WITH_CONTEXT), (text_only, TARGET_TEXT_ONLY)):
        if mean(row.share for row in rows) < target:
            yield f"Recall@10 is under {target}."
        if median(row.seconds for row in rows) > TARGET_SECONDS:
            yield f"The median recall takes over {TARGET_SECONDS} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mem0", metavar="PYTHON", help="the Python of an environment with mem0ai, fastembed and spaCy"
    )
    parser.add_argument("--embedder", choices=["built-in", "off"], default="built-in")
    parser.add_argument("--only", metavar="NAME", help="store and ask one conversation alone")
    options = parser.parse_args()
    with ExitStack() as stack:
        site = stack.enter_context(running_site(MEMORYHUB_EMBEDDER=options.embedder))
        ours = [
            MemoryHub(site.api("agent"), with_context=True),
            MemoryHub(site.api("agent", project="plain"), with_context=False),
        ]
        if options.embedder == "built-in":
            wait_for_models(ours[0].api)
        theirs = [stack.enter_context(running_mem0(options.mem0))] if options.mem0 else []
        results = measure([*ours, *theirs], [each for each in conversations() if options.only in (None, each.name)])
    report(results)
    for store in ours:
        print(f"{store.name}: {dict(store.notes)}")
    # The targets are for all of the data, with the embedder.
    if options.embedder == "built-in" and not options.only:
        sys.exit(" ".join(dict.fromkeys(misses(results))) or None)


if __name__ == "__main__":
    main()
