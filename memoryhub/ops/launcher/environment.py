"""Settings read only the environment. This fills in what the user left unset."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memoryhub.ops.launcher import postgres
from memoryhub.ops.launcher.home import Home


def fill_in(home: Home) -> None:
    """Set the environment variables that the user left unset, and make those that name folders absolute."""
    # Absolute, because child processes start in another folder.
    os.environ["MEMORYHUB_HOME"] = str(home.path)
    for name in ("MEMORYHUB_LEDGER", "MEMORYHUB_MODEL_CACHE", "MEMORYHUB_MODEL_SOURCE"):
        if folder := os.environ.get(name):
            os.environ[name] = str(Path(folder).expanduser().absolute())
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryhub.settings")
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    # Celery says this in ten lines at every start. Its worry is pickled messages, and ours are JSON.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:You're running the worker with superuser privileges")
    # `migrate` has run Django's checks, which import every view.
    os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
    # The queue's library logs every poll through loguru, if some other package has installed that.
    os.environ.setdefault("LOGURU_LEVEL", "WARNING")
    # The built-in model and the demo's agent are on this machine, where a proxy cannot follow.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if direct != "*" and "127.0.0.1" not in direct.split(","):
        os.environ["no_proxy"] = f"{direct},127.0.0.1,localhost".lstrip(",")
    if not os.environ.get("MEMORYHUB_SECRET_KEY"):
        os.environ["MEMORYHUB_SECRET_KEY"] = home.secret_key()


def reset_request_counts(home: Home, port: int) -> None:
    """Give one web server's processes an empty folder in which to pool their request counts."""
    folder = home.run / f"metrics-{port}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)


@contextmanager
def database(home: Home) -> Iterator[postgres.Server | None]:
    """Make DATABASE_URL good for the length of the block. Yields the embedded server, if that is used."""
    if os.environ.get("DATABASE_URL"):
        yield None
        return
    with postgres.running(home) as server:
        os.environ["DATABASE_URL"] = server.url
        yield server
