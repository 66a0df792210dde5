"""Check the skills that a branch changed: lint each, push it, and make a dry run or its one evaluation.

Reviewers read a pull request before they vote. So a check tells only what they may know while blind: that no gate
failed, or else all about a version that is rejected, and so gets no votes. It never names a holdout case.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memoryhub.client.checking.linting import lint, place_of
from memoryhub.client.checking.outcomes import Checked, Note
from memoryhub.client.client import Client, version_path
from memoryhub.client.errors import APIError, MemoryHubError
from memoryhub.client.folders import files, git, sync
from memoryhub.client.results import Version

MOST_CASES_NAMED = 10


@dataclass(frozen=True)
class Options:
    # Only what changed since the branch left this commit is checked. With none, what differs from the server is.
    base: str = ""
    branch: str | None = None
    submit: bool = False
    endpoint: str | None = None
    timeout: float = 3600


def check(client: Client, root: Path, options: Options) -> Iterator[Checked]:
    """Check each skill in or beneath a folder. One that fails holds back no other."""
    branch = git.branch(root) if options.branch is None else options.branch
    unchanged = set()
    # A branch may have deleted the last one.
    for name, folder in (sync.skills_in(root, client) if options.base else sync.skills_to_push(root)).items():
        try:
            if options.base and not git.has_changed(folder, options.base):
                unchanged.add(name)
                yield Checked(name, "unchanged", "This branch does not change it.")
            else:
                yield _check_one(client, name, folder, replace(options, branch=branch))
        except TimeoutError:
            yield Checked(name, "timed out", "Its trials are still running. Run the check again to wait for them.")
        except MemoryHubError as error:
            yield Checked(name, "error", "It could not be checked.", (Note("error", "error", str(error)),))
    # Another job may check another folder of the repository. Two skills of one name there leave it unknown.
    with suppress(MemoryHubError):
        present = sync.skills_in(git.top(root), client) if branch else {}
        sync.withdraw_from(branch, client, lambda name, _: name in unchanged or name not in present)


def _check_one(client: Client, name: str, folder: Path, options: Options) -> Checked:
    if (linted := lint(name, folder)).result == "failed":
        return linted
    bundle = files.read(folder, files.list_paths(folder))
    version, _ = sync.push_one(client, name, folder, bundle, branch=options.branch, base=options.base)
    path = version_path(version.skill, version.number)
    page = client.api.url.replace("/api/v1/projects/", "/p/") + path + "/"
    if version.state in ("published", "retired"):
        return Checked(name, "unchanged", f"It is the {version.state} version.", (), version.number, page)
    found = client.api.get(f"{path}/")
    if version.state == "returned" or (version.state == "rejected" and not found["evaluation"]):
        return Checked(name, "failed", f"A reviewer {version.state} these files.", (), version.number, page)
    outcome = (
        _evaluated(client, version, options)
        if options.submit or version.state != "draft"
        else _tried(client, version, options)
    )
    notes = (*outcome.notes, *_findings(found, folder), *_unknown_authors(found))
    return replace(outcome, name=name, notes=notes, version=version.number, url=page)


def _tried(client: Client, version: Version, options: Options) -> Checked:
    """A dry run is free, so one bad answer in it is a warning, and no failure."""
    then = "The holdout is unspent: submit it for review when it is ready."
    try:
        run = client.dry_run(version.skill, version.number, endpoint=options.endpoint)
    except APIError as error:
        if error.code != "no_train_cases":
            raise
        return Checked(version.skill, "passed", f"It is a draft, and has no train cases to try. {then}")
    if (run := client.wait(run, timeout=options.timeout)).status != "done":
        return Checked(version.skill, "incomplete", "Its dry run stopped. Check the endpoint, and run this again.")
    notes = tuple(replace(each, level="warning") for each in _lost_cases(client, run.id))
    train = client.api.get(f"evaluations/{run.id}/")["train"]
    score = f"Its dry run won {train['wins']} and lost {train['losses']} of {train['n']} train cases." if train else ""
    return Checked(version.skill, "passed", f"It is a draft. {score} {then}", notes)


def _evaluated(client: Client, version: Version, options: Options) -> Checked:
    if version.stale and not options.submit:
        return Checked(version.skill, "passed", "Its evaluation is stale. Submit it for review again.")
    started = client.evaluate(version.skill, version.number, endpoint=options.endpoint)
    evaluation = client.wait(started, timeout=options.timeout)
    if evaluation.rejected:
        failed = [gate for gate in evaluation.gates or () if gate.result == "fail"]
        notes = (*(Note("error", gate.name, gate.detail) for gate in failed), *_lost_cases(client, evaluation.id))
        return Checked(version.skill, "failed", "It was rejected.", notes)
    if not evaluation.passed:
        return Checked(version.skill, "incomplete", "Its evaluation stopped. Check the endpoint, and run this again.")
    is_approved = evaluation.version_state != "candidate"
    return Checked(
        version.skill, "passed", f"No gate failed. It {'is approved' if is_approved else 'waits for a blind review'}."
    )


def _lost_cases(client: Client, evaluation_id: str) -> list[Note]:
    """The holdout is left out even for a token that could read it, since the report is public."""
    lost = client.api.get(f"evaluations/{evaluation_id}/cases/", outcome="loss")["results"]
    named = [case for case in lost if case["role"] != "holdout"][:MOST_CASES_NAMED]
    return [Note("error", "lost-case", f"It loses the {case['role']} case {case['key']}.") for case in named]


def _findings(version: dict[str, Any], folder: Path) -> Iterator[Note]:
    for each in version["findings"] or ():
        if each["new"] and each["severity"] != "low" and not each["accepted_by"]:
            yield Note("warning", each["rule"], each["message"], place_of(folder, each["path"]), each["line"])


def _unknown_authors(version: dict[str, Any]) -> Iterator[Note]:
    for address in version["strangers"]:
        yield Note("warning", "authors", f"No member has the address {address}, so its owner could approve this.")
