"""Commands that test a version: its cases, a dry run, and its evaluation."""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from memoryhub.client.client import Client, skill_path
from memoryhub.client.commands.terminal import Commands, Exit, show, version_number, warn
from memoryhub.client.transport import without_none


def cases(client: Client, args: Namespace) -> Exit:
    """List a skill's cases, or add those in a file."""
    path = f"{skill_path(args.name)}/cases/"
    if args.file is None:
        found = list(client.api.get_all(path, role=args.role, tag=args.tag))
        return show(args, found, *(f"{each['role']:<9}{each['key']}  {_opening(each)}" for each in found))
    options = without_none({"role": args.role, "preview": args.preview})
    added = client.api.post(path, files={"file": (args.file.name, args.file.read_bytes())}, data=options)
    counts = ", ".join(f"{added[name]} {name}" for name in ("created", "updated", "unchanged"))
    return show(args, added, counts + (" (a preview: nothing was stored)" if args.preview else ""), *added["warnings"])


def write_cases(client: Client, args: Namespace) -> Exit:
    """Have cases proposed for a skill, and wait for them. Exits with 3 if it stopped early, 4 if it timed out."""
    path, budget = f"{skill_path(args.name)}/case-writing/", {"token_budget": args.budget}
    if args.resume:
        writing = client.api.post(f"{path}resume/", json=without_none(budget))
    else:
        writing = client.api.post(
            path, json=without_none({"endpoint": args.endpoint, "purpose": args.purpose, **budget})
        )
    deadline = time.monotonic() + args.timeout
    while (is_active := writing["status"] in ("queued", "running")) and time.monotonic() < deadline:
        time.sleep(1)
        writing = client.api.get(f"{path}latest/")
    said = (
        f"{args.name}: writing {writing['status']}. {writing['proposed']} proposed, with {writing['tokens']:,} tokens."
    )
    show(
        args, writing, said, writing["message"], *(f"  left out, {why}: {n}" for why, n in writing["left_out"].items())
    )
    return Exit.TIMED_OUT if is_active else Exit.OK if writing["status"] == "done" else Exit.INCOMPLETE


def proposed(client: Client, args: Namespace) -> Exit:
    """List the cases that wait for a reviewer, after accepting or dropping those named by key."""
    path = f"{skill_path(args.name)}/proposed-cases/"
    if args.accept or args.drop:
        ids = {each["key"]: each["id"] for each in client.api.get_all(path)}
        if unknown := [key for key in (*args.accept, *args.drop) if key not in ids]:
            warn(f"{args.name} has no proposed case “{unknown[0]}”. Nothing was changed.")
            return Exit.ERROR
        client.api.post(
            f"{path}decide/", json={how: [ids[key] for key in vars(args)[how]] for how in ("accept", "drop")}
        )
    found = list(client.api.get_all(path))
    tried = {True: " (tells the live version from no skill)", False: " (the same with no skill)", None: ""}
    lines = [f"{each['role']:<9}{each['key']}  {_opening(each)}{tried[each['tells_apart']]}" for each in found]
    return show(args, found, *lines or ["No case waits for a reviewer."])


def _opening(case: dict[str, Any]) -> str:
    text = case["input"] if isinstance(case["input"], str) else case["input"][-1].get("content") or ""
    return " ".join(str(text).split())[:80]


def trial(client: Client, args: Namespace) -> Exit:
    """Make a dry run of a version on the train cases, and print each case's outcome. It changes nothing."""
    number = args.version or client.versions(args.name)[0].number
    run = client.wait(client.dry_run(args.name, number, endpoint=args.endpoint), timeout=args.timeout)
    reply = client.api.get(f"evaluations/{run.id}/")
    results = list(client.api.get_all(f"evaluations/{run.id}/cases/"))
    lines = [f"{args.name} v{number} on {run.endpoint}: dry run {run.status}", run.message]
    lines += [f"  {each['outcome']:<11}{each['key']}{' (advice)' * each['advice']}" for each in results]
    if train := reply["train"]:
        lines.append(f"Wins: {train['wins']}. Losses: {train['losses']}. Cases with a result: {train['n']}.")
    show(args, reply | {"cases": results}, *lines)
    return Exit.OK if run.status == "done" else Exit.INCOMPLETE


def evaluate(client: Client, args: Namespace) -> Exit:
    """Evaluate a version. Exits with 0 if no gate failed, 1 rejected, 2 error, 3 incomplete, 4 timed out."""
    versions = client.versions(args.name)
    number = versions[0].number if args.version is None else args.version
    if args.estimate or any(each.number == number and (each.state == "draft" or each.stale) for each in versions):
        estimate = client.estimate(args.name, number, endpoint=args.endpoint)
        cost = "" if estimate.cost is None else f", which cost about {estimate.cost:.2f}"
        said = f"Estimate: {estimate.calls:,} calls and {estimate.tokens:,} tokens{cost}. {estimate.what_it_can_show}"
        if args.estimate:
            return show(args, estimate, said)
        warn(said)
    evaluation = client.evaluate(args.name, number, endpoint=args.endpoint)
    if args.wait:
        evaluation = client.wait(evaluation, timeout=args.timeout)
    lines = [f"{args.name} v{number} {evaluation.version_state}: evaluation {evaluation.status}", evaluation.message]
    lines.append(evaluation.endpoint and f"Endpoint: {evaluation.endpoint}")
    if evaluation.gates is None:
        lines.append("Gates are hidden until you have locked your votes. An author's token shows them.")
    lines += [f"  {gate.result:<8}{gate.name:<12}{gate.detail}" for gate in evaluation.gates or ()]
    show(args, evaluation, *lines)
    if evaluation.rejected:
        return Exit.REJECTED
    return Exit.OK if evaluation.passed or evaluation.pending else Exit.INCOMPLETE


def declare(commands: Commands) -> None:
    def add_options(command: ArgumentParser) -> None:
        command.add_argument("name")
        command.add_argument("version", nargs="?", type=version_number, help="default: the newest")
        command.add_argument("--endpoint", help="default: the project's")
        command.add_argument("--timeout", type=float, default=3600, help="seconds to wait (default: 3600)")

    command = commands.add(cases)
    command.add_argument("name")
    command.add_argument("file", nargs="?", type=Path, help="CSV, XLSX, JSONL, evals.json or a promptfoo file")
    command.add_argument("--role", choices=("train", "source", "holdout", "probe", "safety"))
    command.add_argument("--tag", help="list only the cases that have it")
    command.add_argument("--preview", action="store_true", help="say what the file would do, and store nothing")

    command = commands.add(write_cases)
    command.add_argument("name")
    command.add_argument("--endpoint", help="the model that writes (default: only cases that need none)")
    command.add_argument("--purpose", help="what the skill is for (default: the live version's description)")
    command.add_argument("--budget", type=int, help="tokens for writing and trying together")
    command.add_argument("--resume", action="store_true", help="go on with the writing that stopped")
    command.add_argument("--timeout", type=float, default=3600, help="seconds to wait (default: 3600)")

    command = commands.add(proposed)
    command.add_argument("name")
    for how in ("--accept", "--drop"):
        command.add_argument(how, nargs="+", default=[], metavar="KEY")

    add_options(commands.add(trial))

    add_options(command := commands.add(evaluate))
    command.add_argument("--estimate", action="store_true", help="only print what it should cost")
    command.add_argument("--wait", action="store_true", help="wait for the verdict")
