"""Commands that send, attach and export runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from memoryhub.client.client import Client
from memoryhub.client.commands.terminal import Commands, Exit, show, version_number
from memoryhub.client.transport import without_none


def report(client: Client, args: Namespace) -> Exit:
    """Send the runs in a file."""
    sent = client.report_file(args.file, skill=args.skill, version=args.version)
    return show(args, sent, f"{sent.created} created, {sent.extended} extended, {sent.duplicates} already stored")


def attach(client: Client, args: Namespace) -> Exit:
    """Attach stored runs to a skill, as observations that no canary counts."""
    target = without_none({"skill": args.skill, "version": args.version, "all": args.all})
    done = client.api.post("trajectories/attach/", params=dict(args.where), json=target)
    undo = f"To undo it: mhub detach {args.skill} --where batch={done['batch']}" if done["batch"] else ""
    return show(args, done, f"{done['attached']} attached, {done['unchanged']} unchanged", undo)


def detach(client: Client, args: Namespace) -> Exit:
    """Take back the attachment of runs to a skill."""
    done = client.api.post("trajectories/detach/", params=dict(args.where), json={"skill": args.skill, "all": args.all})
    return show(args, done, f"{done['detached']} detached")


def export(client: Client, args: Namespace) -> Exit:
    """Write runs to a JSONL file that `mhub report` reads again. Only a reviewer gets those that are held aside."""
    args.file.write_bytes(lines := client.api.get_bytes("trajectories/export/", **dict(args.where)))
    count = lines.count(b"\n")
    return show(args, {"runs": count}, f"{count} written to {args.file}. Only a reviewer gets held-aside runs.")


def name_and_value(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def declare(commands: Commands) -> None:
    def add_filters(command: ArgumentParser) -> ArgumentParser:
        about = "a filter of the list of runs, such as outcome=failure or has_skill=false"
        command.add_argument(
            "--where", type=name_and_value, action="append", default=[], metavar="NAME=VALUE", help=about
        )
        return command

    reporting, attaching = commands.add(report), add_filters(commands.add(attach))
    reporting.add_argument("file", type=Path, help="OpenAI messages, ATIF, a Claude Code or Codex log, or OTLP JSON")
    reporting.add_argument("--skill", help="attach the runs to this skill")
    for command in (attaching, add_filters(commands.add(detach))):
        command.add_argument("skill")
        command.add_argument("--all", action="store_true", help="every run of the project")
    for command in (reporting, attaching):
        command.add_argument("--version", type=version_number, help="default: the one that was live at each run's time")
    add_filters(commands.add(export)).add_argument("file", type=Path)
