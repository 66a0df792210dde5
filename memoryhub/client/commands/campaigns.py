"""Commands that plan and steer campaigns."""

import time
from argparse import Namespace

from memoryhub.client.client import POLL_SECONDS, Client
from memoryhub.client.commands.terminal import Commands, Exit, say, show
from memoryhub.client.errors import MemoryHubError

_SETTINGS: dict[str, type] = {
    **dict.fromkeys(("solver", "proposer", "learning_skill"), str),
    **dict.fromkeys(("rounds", "batch", "candidates", "finalists", "extra", "repeats"), int),
    "creativity": float,
    **dict.fromkeys(("selection_percent", "seed", "token_budget", "minutes"), int),
}


def plan(client: Client, args: Namespace) -> Exit:
    """Plan a campaign, and print its estimated cost."""
    planned = client.plan_campaign(args.name, args.method, **{name: getattr(args, name) for name in _SETTINGS})
    estimate = planned.estimate
    if not args.json:
        cost = "" if estimate["cost"] is None else f", which cost about {estimate['cost']:.2f}"
        say(f"Estimate: {estimate['trials']:,} trials, {estimate['questions']:,} questions to the proposer")
        say(f"          {estimate['tokens']:,} tokens{cost}. The budget is {planned.token_budget:,}.")
    if not args.start:
        return show(args, planned, f"Start it with: mhub campaign {planned.id} start")
    return campaign(client, Namespace(id=planned.id, action="start", wait=args.wait, json=args.json))


def campaign(client: Client, args: Namespace) -> Exit:
    """Show or steer a campaign. With --wait, exits with 0 if it found a change, 1 if not, 3 if it stopped short."""
    seen = client.campaign(args.id, args.action)
    while args.wait and seen.status == "running":
        time.sleep(POLL_SECONDS)
        try:
            seen = client.campaign(args.id)
        except MemoryHubError as error:
            if not error.is_outage:
                raise
    standing = f"{seen.id} {seen.method} on {seen.skill}: {seen.status}, round {seen.round} of {seen.rounds}"
    show(args, seen, standing, seen.message, f"Its winner is {seen.target} v{seen.version}." if seen.version else "")
    endings = {"found": Exit.OK, "nothing_found": Exit.REJECTED}
    return endings.get(seen.status, Exit.INCOMPLETE) if args.wait else Exit.OK


def declare(commands: Commands) -> None:
    command = commands.add(plan)
    command.add_argument("name")
    command.add_argument("method", help="lessons, reflective, harness2, meta_harness, mce, she, recuris or memevolve")
    for name, kind in _SETTINGS.items():
        command.add_argument(f"--{name.replace('_', '-')}", type=kind)
    command.add_argument("--start", action="store_true", help="start it at once")
    command.add_argument("--wait", action="store_true", help="with --start, wait for its end")

    command = commands.add(campaign)
    command.add_argument("id")
    command.add_argument("action", nargs="?", choices=("start", "pause", "resume", "conclude", "cancel", "send"))
    command.add_argument("--wait", action="store_true", help="wait for its end")
