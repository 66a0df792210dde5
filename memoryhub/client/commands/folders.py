"""Commands that keep folders of skills in step with the server."""

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path

from memoryhub.client.client import Client
from memoryhub.client.commands.terminal import Commands, Exit, say, show, warn
from memoryhub.client.errors import MemoryHubError
from memoryhub.client.folders import mirror, sync
from memoryhub.client.results import Imported


def push(client: Client, args: Namespace) -> Exit:
    """Submit each changed skill in or beneath a folder as a draft."""
    pushed = []
    for version, is_new in sync.push(client, args.folder.resolve()):
        pushed.append(asdict(version) | {"pushed": is_new})
        # At once, since a later skill may be refused.
        if not args.json:
            say(f"{version.skill} v{version.number} {'pushed' if is_new else 'unchanged'} ({version.state})")
    return show(args, pushed)


def status(client: Client, args: Namespace) -> Exit:
    """Compare the skills in or beneath a folder with the server's."""
    standings = dict(sync.status(client, args.folder.resolve()))
    return show(args, standings, *(f"{name}: {standing}" for name, standing in standings.items()))


def pull(client: Client, args: Namespace) -> Exit:
    """Write a skill's live version to its folder, and keep the local evals/. With --all, the whole harness."""
    if args.all:
        return _pull_all(client, args)
    if args.name is None or args.clients:
        raise MemoryHubError("Name one skill, or pull the whole harness with --all, which --clients needs too.")
    version, folder = sync.pull(client, args.name, args.folder.resolve(), force=args.force)
    return show(args, asdict(version) | {"folder": str(folder)}, f"{version.skill} v{version.number} is in {folder}")


def _pull_all(client: Client, args: Namespace) -> Exit:
    if args.name and args.folder != Path():
        raise MemoryHubError("With --all, name only the folder.")
    pulled = []
    for each in mirror.pull_all(client, Path(args.name or ".").resolve(), for_clients=args.clients, force=args.force):
        pulled.append(each)
        if not args.json:
            (warn if each.is_refused else say)(f"{each.name}: {each.what}")
    show(args, [each._asdict() for each in pulled])
    return Exit.ERROR if any(each.is_refused for each in pulled) else Exit.OK


def import_(client: Client, args: Namespace) -> Exit:
    """Make drafts of a repository's AGENTS.md, CLAUDE.md, rules, subagents and skills."""
    choices = {"preview": args.preview, "rename": dict(args.rename), "skip": args.skip, "update": args.update}
    parts = sync.import_repository(client, args.folder.resolve(), **choices)
    return show(args, parts, *(f"{part.source}: {_fate_of(part)}" for part in parts))


def _fate_of(part: Imported) -> str:
    if part.version:
        return f"{part.version.skill} v{part.version.number} (draft)"
    if not part.skipped:
        return f"would be a draft of {part.name}"
    way_out = f" For example: --rename {shlex.join([part.source, part.suggested_name])}" if part.suggested_name else ""
    return f"skipped. {part.skipped}{way_out}"


def declare(commands: Commands) -> None:
    def add_folder(command: ArgumentParser, about: str = "one skill, or a folder of them") -> None:
        command.add_argument("folder", nargs="?", type=Path, default=Path(), help=about)

    add_folder(commands.add(push))
    add_folder(commands.add(status))

    add_folder(command := commands.add(import_), "the top of a repository")
    command.add_argument("--preview", action="store_true", help="say what each part would become, and store nothing")
    add_choice = partial(command.add_argument, action="append", default=[], metavar="SOURCE")
    add_choice("--rename", nargs=2, metavar=("SOURCE", "NAME"), help="import a part under another name")
    add_choice("--skip", help="leave a part out")
    add_choice("--update", help="make a part the next version of the skill with its name, however unlike they are")

    command = commands.add(pull)
    command.add_argument("name", nargs="?", help="left out with --all")
    add_folder(command)
    command.add_argument("--all", action="store_true", help="every live component; remove those that no longer are")
    command.add_argument("--clients", action="store_true", help="as AGENTS.md, .claude/ and .cursor/ files")
    command.add_argument("--force", action="store_true", help="overwrite changes that the server has never seen")
