"""What every `mhub` command shares: how it is declared, what it prints, and how it exits."""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from enum import IntEnum
from typing import Any

# Controls other than tab and newline, and the marks that reorder text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Exit(IntEnum):
    OK = 0
    REJECTED = 1
    ERROR = 2  # As argparse has it.
    INCOMPLETE = 3
    TIMED_OUT = 4


class Commands:
    """The commands of a parser. A function's name and docstring are its command's name and help."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        self,
        run: Callable[[Any, Namespace], int],
        *,
        name: str = "",
        about: str = "",
        http_timeout: float = 120,
        has_json: bool = True,
        needs_server: bool = True,
    ) -> ArgumentParser:
        name = name or run.__name__.rstrip("_").replace("_", "-")
        about = about or str(run.__doc__)
        command = self._commands.add_parser(name, help=about, description=about)
        command.set_defaults(run=run, http_timeout=http_timeout, needs_server=needs_server)
        if needs_server:
            command.add_argument("--url", help="default: MEMORYHUB_URL")
            command.add_argument("--project", help="default: MEMORYHUB_PROJECT, or 'default'")
        if has_json:
            command.add_argument("--json", action="store_true", help="print one JSON value, with every field")
        return command


def version_number(text: str) -> int:
    """Parse "3" or "v3"."""
    return int(text.removeprefix("v"))


def show(args: Namespace, value: Any, *lines: str) -> Exit:
    """Print the value if `--json` was given, or else the lines that put it in words."""
    for line in [json.dumps(value, default=asdict)] if args.json else filter(None, lines):
        say(line)
    return Exit.OK


def say(text: str) -> None:
    print(_CONTROLS.sub("", text), flush=True)


def warn(text: str) -> None:
    print("mhub:", _CONTROLS.sub("", text), file=sys.stderr)
