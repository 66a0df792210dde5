"""The `mhub` command."""

import traceback
from argparse import ArgumentParser
from collections.abc import Sequence

from memoryhub.client.client import Client
from memoryhub.client.commands import agent, campaigns, checking, evaluating, folders, runs, steps
from memoryhub.client.commands.terminal import Commands, Exit, warn
from memoryhub.client.errors import MemoryHubError
from memoryhub.client.runner import claiming


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        if not args.needs_server:
            return int(args.run(None, args))
        with Client(args.url, project=args.project, cache_file=args.cache_file, timeout=args.http_timeout) as client:
            return int(args.run(client, args))
    except TimeoutError as error:
        warn(str(error))
        return Exit.TIMED_OUT
    except (MemoryHubError, OSError, ValueError) as error:
        warn(str(error))
    except Exception:
        # Left to Python it would exit with 1, which CI reads as a rejection.
        warn(traceback.format_exc())
    return Exit.ERROR


def _parser() -> ArgumentParser:
    # The token has no option: other users of a machine can read a command line.
    parser = ArgumentParser(prog="mhub", description="Work with a MemoryHub server, as the holder of MEMORYHUB_TOKEN.")
    parser.set_defaults(cache_file=None)
    commands = Commands(parser)
    for group in (folders, checking, evaluating, steps, runs, campaigns, agent):
        group.declare(commands)
    claiming.add_arguments(commands.add(claiming.run, name="runner", has_json=False))
    return parser
