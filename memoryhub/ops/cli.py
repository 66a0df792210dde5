"""The `memoryhub` command."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import NoReturn

from memoryhub.audit import proofs
from memoryhub.lib import ledger
from memoryhub.lib.errors import Refusal
from memoryhub.ops.launcher import environment, programs
from memoryhub.ops.launcher.home import Home
from memoryhub.ops.launcher.manage import manage
from memoryhub.ops.launcher.serve import HOST, serve

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        match arguments:
            # Ahead of argparse, which would take Django's options for its own.
            case ["manage", *rest]:
                _exit_on(signal.SIGTERM, signal.SIGHUP)
                manage(Home.from_environment(), rest)
            case _:
                _run(_parser().parse_args(arguments))
    except Refusal as refusal:
        sys.exit(refusal.message)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memoryhub",
        description="Review, approve and roll back what AI agents learn.",
        epilog="MEMORYHUB_HOME names the data folder.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('memoryhub-server')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, *, port: int | None = None, host: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        if host:
            command.add_argument("--host", default=HOST, help="default: %(default)s")
        if port:
            command.add_argument("--port", type=_port, default=port, help="default: %(default)s")
        return command

    add("serve", "run everything on this machine", port=8000)
    add("demo", "serve, and load the demo project", port=8000)
    add("manage", "run a Django command on the same data")
    web = add("web", "run only the web server", port=8000, host=True)
    web.add_argument("--processes", type=int, default=programs.WEB_PROCESSES, help="default: %(default)s")
    add("worker", "run only a Celery worker")
    add("beat", "run only the scheduler")
    add("model", "run only the built-in model", port=8001, host=True)

    summary = "check an exported audit log against signed checkpoints, with no server or database"
    command = commands.add_parser("verify-log", help=summary, description=summary)
    command.add_argument("log", type=Path, help="from `manage export_audit`")
    command.add_argument("checkpoints", type=Path)
    command.add_argument("--key", required=True, help="the server's public key, as you noted it")
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 to 65535")
    return int(text)


def _run(options: argparse.Namespace) -> None:
    if options.command == "verify-log":
        _verify_log(options.log, options.checkpoints, options.key)
        return
    home = Home.from_environment()
    match options.command:
        case "serve":
            _serve(home, options.port, when_ready="welcome")
        case "demo":
            _serve(home, options.port, when_ready="load_demo", needs_model=True)
        case "web":
            environment.reset_request_counts(home, options.port)
            _become(home, programs.web(options.host, options.port, options.processes))
        case "worker":
            _become(home, programs.worker())
        case "beat":
            _become(home, programs.beat())
        case "model":
            _become(home, programs.model(options.host, options.port), needs_database=False)


def _verify_log(log: Path, checkpoints: Path, key: str) -> None:
    if not (signed := [proofs.Checkpoint.read(row) for row in ledger.read(checkpoints)]):
        raise Refusal(f"{checkpoints} holds no checkpoint.")
    verification = proofs.verify(map(proofs.exported_link, ledger.read(log)), signed, key)
    if not verification.holds:
        raise Refusal(verification.summary)
    print(verification.summary)


def _serve(home: Home, port: int, *, when_ready: str, needs_model: bool = False) -> None:
    logging.basicConfig(format="%(message)s", stream=sys.stdout)
    logging.getLogger("memoryhub").setLevel(logging.INFO)
    _exit_on(*STOP_SIGNALS)
    with suppress(SystemExit):
        serve(home, port, when_ready=when_ready, needs_model=needs_model)
    logger.info("MemoryHub has stopped.")


def _become(home: Home, command: list[str], *, needs_database: bool = True) -> NoReturn:
    """Replace this process, so that whoever started it signals the real one."""
    if needs_database and not os.environ.get("DATABASE_URL"):
        raise Refusal("A process that runs alone needs DATABASE_URL. Set it, or run `memoryhub serve`.")
    environment.fill_in(home)
    os.environ.setdefault("MEMORYHUB_LOG_FORMAT", "json")
    os.chdir(home.run)
    os.execv(command[0], command)


def _exit_on(*signals: signal.Signals) -> None:
    """Leave by way of every `finally`, which is where processes are stopped."""

    def leave(number: int, frame: FrameType | None) -> NoReturn:
        # An impatient second Ctrl-C must not cut the clearing up short.
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for each in signals:
        under_nohup = each == signal.SIGHUP and signal.getsignal(each) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(each, leave)
