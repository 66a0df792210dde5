"""How one subject's recall slows as the store around it grows.

python -m benchmarks.recall_scale [--sizes 20000 200000]
"""

import argparse
import json
import random
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import httpx2
import numpy as np

from benchmarks.locomo import Conversation, conversations
from benchmarks.site import running_site

BATCH = 1_000
ENTRIES_A_SUBJECT = 100
ROUNDS = 3
TARGET = 1.5


class RandomVectors(BaseHTTPRequestHandler):
    """Vectors of the built-in model's size, at no cost: the model's own time would hide a slow store."""

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        rows = [np.random.default_rng(zlib.crc32(text.encode())).integers(-9, 10, 384).tolist() for text in texts]
        body = json.dumps({"data": [{"embedding": row} for row in rows]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def embedder() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), RandomVectors) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def fill(api: httpx2.Client, probe: Conversation, size: int) -> None:
    """The subject's entries lie scattered among the others', which are in the same project and use the same words."""
    words, chance = [word for turn in probe.turns for word in turn.text.split()], random.Random(0)
    entries = [
        {"subject": f"other-{number // ENTRIES_A_SUBJECT}", "content": " ".join(chance.choices(words, k=12))}
        for number in range(size - len(probe.turns))
    ]
    for number, turn in enumerate(probe.turns):
        entries.insert(number * size // len(probe.turns), {"subject": probe.name, "content": turn.text})
    for start in range(0, size, BATCH):
        batch = [
            each | {"type": "assertion", "source": "user", "scope": "user"} for each in entries[start : start + BATCH]
        ]
        api.post("memories/", json={"memories": batch})


def time_recall(api: httpx2.Client, subject: str, query: str) -> float:
    started = time.perf_counter()
    reply = api.post("memories/recall/", json={"subject": subject, "query": query}).json()
    assert reply["embeddings"]["state"] == "used", reply["embeddings"]
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[20_000, 200_000])
    sizes, probe = parser.parse_args().sizes, conversations()[0]
    with ExitStack() as stack:
        settings = {"MEMORYHUB_EMBEDDER": stack.enter_context(embedder()), "MEMORYHUB_EMBEDDER_MODEL": "random"}
        # Two installations that are asked in turn, so that a busy moment of the machine slows them alike.
        apis = [stack.enter_context(running_site(**settings)).api("agent") for _ in sizes]
        for api, size in zip(apis, sizes, strict=True):
            started = time.perf_counter()
            fill(api, probe, size)
            print(f"Wrote {size:,} entries in {time.perf_counter() - started:.0f} s.", flush=True)
        times = [[time_recall(api, probe.name, each.text) for api in apis] for each in probe.questions * ROUNDS]
    small, large = (1000 * median(column) for column in zip(*times, strict=True))
    print(f"A subject with {len(probe.turns)} entries, median of {len(times)} recalls:")
    print(f"{small:.1f} ms among {sizes[0]:,}; {large:.1f} ms among {sizes[1]:,}; ratio {large / small:.2f}")
    if large / small > TARGET:
        sys.exit(f"The ratio is over {TARGET}.")


if __name__ == "__main__":
    main()
