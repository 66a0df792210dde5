"""The built-in model must answer from skills of 4,000 tokens in under 2 GB. Linux only."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from benchmarks.figures import Figure, report
from memoryhub.llm.builtin import MODEL_NAME
from memoryhub.ops.launcher import programs
from memoryhub.ops.launcher.serve import HOST

MOST_BYTES = 2 * 10**9
SHELVES = " ".join(f"Shelf {number} holds item {999 - number}." for number in range(100, 405))


def measure() -> Iterator[Figure]:
    """Two skills, as in the arms of an evaluation, and then the first again."""
    with _serving():
        pass  # Converting the model, if that is still to do, has a peak of its own.
    with _serving() as (model, process):
        (first, tokens), _, (again, _) = (_ask(model, password) for password in ("walrus", "badger", "walrus"))
        peak = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    result = f"{peak / 10**9:.1f} GB with two; {first:.0f} s for the first reply, and {again:.1f} s for the next"
    yield Figure(f"The built-in model, on a skill of {tokens:,} tokens", result, "under 2 GB", peak < MOST_BYTES)


@contextmanager
def _serving() -> Iterator[tuple[httpx2.Client, subprocess.Popen[str]]]:
    with subprocess.Popen(programs.model(HOST, 0), stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(iter(process.stdout or ())).split()[-1]
            with httpx2.Client(base_url=url, timeout=600, trust_env=False) as model:
                while model.get("status").json()["state"] == "preparing":
                    time.sleep(0.5)
                yield model, process
        finally:
            process.terminate()


def _ask(model: httpx2.Client, password: str) -> tuple[float, int]:
    skill, started = f"The password is {password}. {SHELVES}", time.monotonic()
    messages = [{"role": "system", "content": skill}, {"role": "user", "content": "What is the password?"}]
    reply = model.post("chat/completions", json={"model": MODEL_NAME, "messages": messages, "max_tokens": 12}).json()
    if password not in str(reply):
        sys.exit(f"The model should have found “{password}” at the start of its skill: {reply}")
    return time.monotonic() - started, reply["usage"]["prompt_tokens"]


if __name__ == "__main__":
    sys.exit(report(measure()))
