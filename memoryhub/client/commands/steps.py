"""Commands that take one step with a version or a skill. Each is one request, and the server holds the rules."""

import re
from argparse import ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from memoryhub.client.client import Client, skill_path, version_path
from memoryhub.client.commands.terminal import Commands, Exit, show, version_number, warn
from memoryhub.client.results import Release
from memoryhub.client.transport import without_none

_OF_A_VERSION = {
    "withdraw": "Take your own version out of the queue.",
    "resubmit": "Make a new draft of an earlier version's files.",
    "approve": "Approve a version whose blind review you have locked.",
    "reject": "Reject a version.",
    "request-changes": "Return a version to its author, with your reason.",
    "stop": "End a version's canary.",
    "publish": "Serve an approved version to everyone.",
    "emergency": "Publish someone else's version now, as an admin. It is evaluated afterwards.",
    "quarantine": "Stop serving a version.",
    "reinstate": "Undo a rollback: publish a version again on its old approval.",
}
_OF_A_SKILL = {
    "rollback": "Quarantine the live version, and serve an earlier one.",
    "retire": "Serve a skill nowhere, until it is brought back.",
    "unretire": "Bring a retired skill back as it was.",
    "rename": "Give a skill another name. The old one still finds it.",
    "free-name": "Stop a former name from finding a skill.",
}
_FIELDS = ("reason", "note", "waive", "percent", "days", "to", "name")


def versions(client: Client, args: Namespace) -> Exit:
    """List a skill's versions, newest first."""
    found = list(client.api.get_all(f"{skill_path(args.skill)}/versions/"))
    return show(args, found, *map(_in_words, found))


def releases(client: Client, args: Namespace) -> Exit:
    """List the releases, newest first. A step on any version of one moves them all."""
    found = list(client.api.get_all("releases/"))
    return show(args, found, *(_release_in_words(Release.from_json(each)) for each in found))


def release(client: Client, args: Namespace) -> Exit:
    """Make a release, so that several versions and removals take each step as one."""
    made = client.make_release(dict(args.versions), remove=args.remove, note=args.note)
    return show(args, made, _release_in_words(made))


def was_live(client: Client, args: Namespace) -> Exit:
    """List the harness of a moment or a run. It can also export that, or roll the whole harness back to it."""
    point = {"run": args.when} if re.fullmatch(r"[-0-9a-f]{32,36}", args.when) else {"at": args.when}
    if args.roll_back:
        changes = client.api.post("harness/rollback/", json=point | {"reason": args.reason})["changes"]
        served = (
            f"{each['skill']}: {f'v{number}' if (number := each['new']) else 'nothing'} is live" for each in changes
        )
        return show(args, changes, *served)
    found = list(client.api.get_all("audit/live/", **point))
    if args.export:
        args.export.write_bytes(client.api.get_bytes("audit/live/export/", **point))
    return show(args, found, *(f"{each['skill']} v{each['version']}" for each in found))


def named_version(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition(":")
    if not name:
        raise ArgumentTypeError(f"Write the skill and the version with a colon, as in refunds:3, not “{text}”.")
    return name, version_number(number)


def _release_in_words(made: Release) -> str:
    parts = (f"{each.skill} v{each.number}{' (a removal)' * each.is_removal}" for each in made.versions)
    return f"release {made.number} {made.state}{', stale' * made.stale}: {', '.join(parts)}"


def canary(client: Client, args: Namespace) -> Exit:
    """Serve a version to a share of subjects. With no --percent, print what its canary has shown."""
    if args.percent is not None:
        return _take("canary", client, args)
    reading = client.api.get(f"{version_path(args.skill, args.version)}/canary/")
    heading = f"{args.skill} v{args.version} at {reading['percent']}%: {reading['verdict']}"
    return show(args, reading, heading, reading["known"], reading["unknown"], reading["warning"])


def delete(client: Client, args: Namespace) -> Exit:
    """Preview the deletion of a run, a skill that was never published, or the project. With --yes, delete it."""
    paths = {"run": f"trajectories/{quote(args.id, safe='')}/", "skill": f"{skill_path(args.id)}/", "project": ""}
    preview = client.api.get(f"{paths[args.what]}deletion/")
    if args.yes:
        client.api.delete(paths[args.what], reason=args.reason, confirm=args.id)
    else:
        warn("Nothing was deleted. Add --yes to go ahead.")
    headings = {"deleted": "Deleted" if args.yes else "Would delete", "kept": "Made from it, and kept"}
    counts = {part: ", ".join(f"{kind} {count:,}" for kind, count in preview[part].items()) for part in headings}
    return show(args, preview, *(f"{heading}: {counts[part]}" for part, heading in headings.items() if counts[part]))


def notices(client: Client, args: Namespace) -> Exit:
    """Print the latest notices in your inbox."""
    found = client.api.get("notices/")["results"]
    return show(args, found, *(f"{each['created_at'][:16]}  {each['text']}" for each in found))


def _take(step: str, client: Client, args: Namespace) -> Exit:
    path = version_path(args.skill, args.version) if "version" in args else skill_path(args.skill)
    reply = client.api.post(f"{path}/{step}/", json=without_none({name: vars(args).get(name) for name in _FIELDS}))
    return show(args, reply, _in_words(reply))


def _in_words(thing: dict[str, Any]) -> str:
    """One line on a version or a skill."""
    if "number" not in thing:
        serving = (
            "retired" if thing["is_retired"] else f"v{thing['live']} is live" if thing["live"] else "nothing is live"
        )
        return f"{thing['name']}: {serving}" + "".join(f", also answers to {name}" for name in thing["former_names"])
    marks = ", stale" * thing["stale"] + ", unevaluated" * thing["is_unevaluated"]
    marks += f", with release {thing['release']}" if thing["release"] else ""
    return f"{thing['skill']} v{thing['number']} {thing['state']}{marks}"


def declare(commands: Commands) -> None:
    commands.add(versions).add_argument("skill")
    steps = {
        step: commands.add(partial(_take, step), name=step, about=about)
        for step, about in (_OF_A_VERSION | _OF_A_SKILL).items()
    } | {"canary": commands.add(canary)}
    for step, command in steps.items():
        command.add_argument("skill")
        if step not in _OF_A_SKILL:
            command.add_argument("version", type=version_number)
        command.add_argument("--note" if step == "resubmit" else "--reason", help="why; it is kept")
    for step in ("approve", "publish"):
        steps[step].add_argument("--waive", nargs="+", metavar="GATE", help="the unknown gates that you accept")
    steps["canary"].add_argument("--percent", type=int, help="from 1 to 50")
    steps["canary"].add_argument("--days", type=int, help="until it stops by itself (default: 14)")
    steps["rollback"].add_argument("--to", type=version_number, help="default: the version that was live before")
    steps["rename"].add_argument("name", help="the new name")
    steps["free-name"].add_argument("name", help="the former name")

    commands.add(releases)
    command = commands.add(release)
    command.add_argument("versions", nargs="*", type=named_version, metavar="SKILL:VERSION")
    command.add_argument("--remove", nargs="+", default=[], metavar="SKILL", help="live skills to take out")
    command.add_argument("--note", default="", help="why these belong together")

    command = commands.add(was_live)
    command.add_argument("when", help="a moment, such as 2026-03-01T09:00Z, or the server's id for a run")
    command.add_argument("--export", type=Path, metavar="ZIP", help="also write its files here")
    command.add_argument("--roll-back", action="store_true", help="serve the harness of that moment again")
    command.add_argument("--reason", default="", help="why; it is kept")

    command = commands.add(delete)
    command.add_argument("what", choices=("run", "skill", "project"))
    command.add_argument("id", help="the run's id on the server, the skill's name, or the project's slug")
    command.add_argument("--reason", help="why; it is kept")
    command.add_argument("--yes", action="store_true", help="go ahead")

    commands.add(notices)
