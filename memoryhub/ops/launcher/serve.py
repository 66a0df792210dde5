"""`memoryhub serve`: the database, migrations and every process, from one command."""

import errno
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from filelock import FileLock, Timeout

from memoryhub.lib.errors import Refusal
from memoryhub.ops.launcher import environment, programs, watchdog
from memoryhub.ops.launcher.home import Home
from memoryhub.ops.launcher.supervisor import Supervisor

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
SLOW_START_SECONDS = 60


def serve(home: Home, port: int, *, when_ready: str, needs_model: bool = False) -> None:
    """Run all of MemoryHub until interrupted. `when_ready` names a management command to run once the site answers.

    If that command `needs_model`, the built-in model is prepared while the rest starts.
    """
    url = f"http://{HOST}:{port}"
    with ExitStack() as stack:
        stack.enter_context(_only_one(home))
        _check_free(port)
        logger.info("Starting MemoryHub with the data in %s", home.path)
        environment.fill_in(home)
        environment.reset_request_counts(home, port)
        home.site_url_file.write_text(os.environ.setdefault("MEMORYHUB_URL", url))
        report = stack.enter_context(watchdog.watching())
        database = stack.enter_context(environment.database(home))
        children = Supervisor(home.run, report)
        stack.callback(children.stop)

        def tend_until(done: Callable[[], bool]) -> None:
            while not done():
                time.sleep(0.25)
                children.tend()
                if database and database.process() is None:
                    logger.warning("PostgreSQL has stopped. Starting it again.")
                    database.ensure_running()

        if not os.environ.get("MEMORYHUB_BUILTIN_URL"):
            model_port = stack.enter_context(_builtin_address(home))
            children.keep("built-in model", programs.model(HOST, model_port, prepare=needs_model), quiet=True)
        if children.start(programs.manage("migrate", "--no-input", "--verbosity=0")).wait():
            raise Refusal("The database could not be brought up to date. The reason is above.")

        # Again, as time has passed: granian would quietly share the port with another granian.
        _check_free(port)
        children.keep("web server", programs.web(HOST, port))
        children.keep("worker", programs.worker(), quiet=True)
        children.keep("scheduler", programs.beat())

        slow_after = time.monotonic() + SLOW_START_SECONDS
        tend_until(lambda: _is_healthy(port) or time.monotonic() > slow_after)
        if not _is_healthy(port):
            logger.warning("Still waiting for %s/healthz. Press Ctrl-C to give up.", url)
            tend_until(lambda: _is_healthy(port))

        command = children.start(programs.manage(when_ready, "--url", url))
        tend_until(lambda: command.returncode is not None)
        if command.returncode:
            logger.warning("`%s` failed; the reason is above. The site is still up at %s", when_ready, url)
        tend_until(lambda: False)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _only_one(home: Home) -> Iterator[None]:
    try:
        held = FileLock(home.run / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise Refusal(
            f"MemoryHub is already running with the data in {home.path}. "
            "Stop it first, or set MEMORYHUB_HOME to another folder."
        ) from None
    with held:
        yield


@contextmanager
def _builtin_address(home: Home) -> Iterator[int]:
    """Choose the built-in model's port, and tell our children and any `manage` where it is."""
    port = free_port()
    os.environ["MEMORYHUB_BUILTIN_URL"] = url = f"http://{HOST}:{port}/v1"
    home.builtin_url_file.write_text(url)
    try:
        yield port
    finally:
        home.builtin_url_file.unlink(missing_ok=True)


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        problem = "is in use" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise Refusal(f"Port {port} {problem}. Choose another with --port.") from error


def _is_healthy(port: int) -> bool:
    # Not urllib, which would send this through any proxy that the environment names.
    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
