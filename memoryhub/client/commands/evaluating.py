"""Commands that test a version: its cases, a dry run, and its evaluation."""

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

    add_options(commands.add(trial))

    add_options(command := commands.add(evaluate))
    command.add_argument("--estimate", action="store_true", help="only print what it should cost")
    command.add_argument("--wait", action="store_true", help="wait for the verdict")
