"""On a fresh clone, `make demo` must reach its first blind vote in half of the time that an earlier checkout takes.

It must also install a third less than 669 MB. Run it twice, so that pip and Hugging Face have nothing to download.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, report
from benchmarks.site import NOT_INHERITED
from memoryhub.ops.launcher.serve import free_port

READY = "Sign in as demo-reviewer to compare it."
MOST_SHARE, MOST_MB = 0.5, 446


def measure() -> Iterator[Figure]:
    seconds, megabytes = _demo(Path(__file__).parent.parent)
    if before := os.environ.get("MEMORYHUB_BEFORE"):
        earlier, _ = _demo(Path(before))
        result = f"{seconds:.0f} s against {earlier:.0f}, or {seconds / earlier:.0%}"
        work = "`make demo`, to the first blind vote"
        yield Figure(work, result, f"{MOST_SHARE:.0%}", seconds <= MOST_SHARE * earlier)
    yield Figure("What `make demo` installs", f"{megabytes} MB", f"{MOST_MB} MB", megabytes <= MOST_MB)


def _demo(checkout: Path) -> tuple[float, int]:
    """The seconds until a candidate waits, and the size of `.venv` by then. The models are converted anew."""
    with TemporaryDirectory(prefix="memoryhub-") as folder:
        subprocess.run(["git", "clone", "--quiet", checkout, f"{folder}/clone"], check=True)
        dropped = (*NOT_INHERITED, "PYTHON")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        environment |= {"MEMORYHUB_HOME": f"{folder}/home", "MEMORYHUB_MODEL_CACHE": f"{folder}/models"}
        command, started = ["make", "-C", f"{folder}/clone", "demo", f"PORT={free_port()}"], time.monotonic()
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0) as demo:
            try:
                for line in demo.stdout or ():
                    print(f"{(seconds := time.monotonic() - started):4.0f} s  {line}", end="", flush=True)
                    if READY in line or "is ready" in line or "Start the demo again" in line:
                        break
            finally:
                os.killpg(demo.pid, signal.SIGINT)
                demo.communicate()
        if READY not in line:
            sys.exit("The demo made no candidate.")
        return seconds, int(subprocess.check_output(["du", "-sm", f"{folder}/clone/.venv"]).split()[0])


if __name__ == "__main__":
    sys.exit(report(measure()))
