"""The command line of each process that makes up a running MemoryHub."""

import sys

# -P keeps the working folder off the import path, where a user's own `skills` would shadow ours.
PYTHON = [sys.executable, "-P", "-m"]
CELERY = [*PYTHON, "celery", "--quiet", "-A", "memoryhub.celery"]
WEB_PROCESSES = 2


def web(host: str, port: int, processes: int = WEB_PROCESSES) -> list[str]:
    """The command line that starts the web server."""
    return [
        *PYTHON,
        "granian",
        "--interface=wsgi",
        f"--host={host}",
        f"--port={port}",
        f"--workers={processes}",
        "--blocking-threads=16",
        "--no-ws",
        "--log-level=error",
        "memoryhub.wsgi:application",
    ]


def worker() -> list[str]:
    """The command line that starts the Celery worker."""
    # Threads, because tasks mostly wait. Those that wait for a model move to others: see `jobs.do_model_work`.
    return [
        *CELERY,
        "worker",
        "--pool=threads",
        "--concurrency=8",
        "--without-gossip",
        "--without-heartbeat",
        "--without-mingle",
    ]


def beat() -> list[str]:
    """The command line that starts Celery's scheduler."""
    return [*CELERY, "beat"]


def model(host: str, port: int, *, prepare: bool = False) -> list[str]:
    """The command line that starts the built-in model's server."""
    return [*PYTHON, "memoryhub.llm.builtin", "--host", host, "--port", str(port), *["--prepare"] * prepare]


def manage(*arguments: str) -> list[str]:
    """The command line that runs a management command with these arguments."""
    return [*PYTHON, "memoryhub.ops", "manage", *arguments]
