"""The `memoryhub` command."""

import sys
from collections.abc import Sequence

from memoryhub.errors import Refusal
from memoryhub.ops.home import Home
from memoryhub.ops.manage import manage


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        manage(Home.from_environment(), (arguments or sys.argv[1:])[1:])
    except Refusal as refusal:
        sys.exit(refusal.message)
