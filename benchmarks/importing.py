"""How long importing 100 MiB of runs takes, and how much memory.

With `MEMORYHUB_BEFORE`, the path of an earlier checkout, each file also goes to that, and the times are compared.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.figures import Figure, report
from benchmarks.intake import read_samples, with_new_ids
from benchmarks.site import corpus, running_site
from memoryhub.lib.limits import UPLOAD_BYTES

LEAST_RATIO = 3
MOST_BYTES = 500 * 10**6
# Room for the form around the file.
FILE_BYTES = UPLOAD_BYTES - 1024
# It is held whole until it ends, so it takes the most memory.
OTLP = "OTLP, JSON Lines"


class Imported(NamedTuple):
    runs: int
    seconds: float
    peak_bytes: int


def measure() -> Iterator[Figure]:
    before, peaks = os.environ.get("MEMORYHUB_BEFORE"), []
    for name, data in _files(corpus("trajectories")):
        now = _by_the_api(data)
        peaks.append(now.peak_bytes)
        work, result = f"Importing 100 MiB of runs: {name}", f"{now.runs:,} runs in {now.seconds:.1f} s"
        if before:
            then = _by_the_api(data, PYTHONPATH=str(Path(before).resolve()), PYTHONDONTWRITEBYTECODE="1")
            if then.runs != now.runs:
                sys.exit(f"{name}: the earlier checkout stored {then.runs} runs, and this one {now.runs}.")
            ratio = then.seconds / now.seconds
            result += f", {ratio:.1f} times as fast as {then.seconds:.1f} s"
            yield Figure(work, result, f"{LEAST_RATIO} times", ratio >= LEAST_RATIO)
        else:
            yield Figure(work, result, "None without `MEMORYHUB_BEFORE`", True)
        if name == OTLP:
            job = _in_the_browser(data)
            result = f"{job.runs:,} runs in {job.seconds:.1f} s, and {job.peak_bytes / 10**6:.0f} MB in the worker"
            target = f"a job, under {MOST_BYTES / 10**6:.0f} MB"
            yield Figure(
                "The same in the browser", result, target, job.runs == now.runs and job.peak_bytes < MOST_BYTES
            )
    result, target = f"{max(peaks) / 10**6:.0f} MB", f"under {MOST_BYTES / 10**6:.0f} MB"
    yield Figure("A web process's memory during an import", result, target, max(peaks) < MOST_BYTES)


def _by_the_api(data: bytes, **settings: str) -> Imported:
    # A server for each file, since a process keeps its peak.
    with running_site(**settings) as site, site.api("agent") as api:
        started = time.monotonic()
        created = api.post("trajectories/", files={"file": ("runs.json", data)}).json()["created"]
        return Imported(created, time.monotonic() - started, _peak_of("granian"))


def _in_the_browser(data: bytes) -> Imported:
    with running_site() as site, site.api("author") as api, closing(site.browser("author")) as browser:
        started, form = time.monotonic(), {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.event_hooks = {}
        job = browser.post("runs/upload/", data=form, files={"uploads": ("runs.json", data)}).headers["Location"]
        while "<progress" in browser.get(site.url + job).text:
            time.sleep(0.5)
        return Imported(api.get("trajectories/").json()["count"], time.monotonic() - started, _peak_of("worker"))


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    # Python keeps a text that has an emoji at four bytes a character, so each run gets one.
    trials = [
        {"id": str(n), "task": f"🙂 {n}"} | trial for n, trial in enumerate(read_samples(folder / "tau-bench")[0])
    ]
    yield "OpenAI messages, one JSON array", b"[%s]" % b",".join(_lines(trials))
    yield "Claude Code, JSON Lines", b"\n".join(_lines(read_samples(folder / "claude-code")))
    yield OTLP, b"\n".join(_lines(read_samples(folder / "otlp")))


def _lines(records: list[object]) -> Iterator[bytes]:
    text, size = "\n".join(json.dumps(record, ensure_ascii=False) for record in records), 2
    while True:
        for line in with_new_ids(text).encode().split(b"\n"):
            if (size := size + len(line) + 1) > FILE_BYTES:
                return
            yield line


def _peak_of(program: str) -> int:
    """Of the program's largest process: the kernel's own high-water mark, which no sampling can miss."""
    peaks = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if any(program in each.cmdline() for each in (process, process.parent()) if each):
                peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * max(map(int, peaks))


if __name__ == "__main__":
    sys.exit(report(measure()))
