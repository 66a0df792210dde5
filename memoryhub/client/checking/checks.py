"""Check the skills that a branch changed: lint each, push it, and make a dry run or its one evaluation.

A branch's several changes, or its deletion of a skill, become one release, and get one result.

Reviewers read a pull request before they vote. So a check tells only what they may know while blind: that no gate
failed, or else all about a version that is rejected, and so gets no votes. It never names a holdout case.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from memoryhub.client.checking.linting import lint, place_of
from memoryhub.client.checking.outcomes import Checked, Note
from memoryhub.client.client import Client, version_path
from memoryhub.client.errors import APIError, MemoryHubError
from memoryhub.client.folders import files, git, sync
from memoryhub.client.results import Release, Version

MOST_CASES_NAMED = 10
_OPEN = ("draft", "evaluating", "candidate", "approved")
_REFUSED = ("rejected", "returned")
_SENT_BACK = "A reviewer {} these files."

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    # Only what changed since the branch left this commit is checked. With none, what differs from the server is.
    base: str = ""
    branch: str | None = None
    submit: bool = False
    endpoint: str | None = None
    timeout: float = 3600
    separately: bool = False


@dataclass(frozen=True)
class Change:
    name: str
    folder: Path
    version: Version


def check(client: Client, root: Path, options: Options) -> Iterator[Checked]:
    """Check the skills in or beneath a folder. One that fails holds back only those of its release."""
    options = replace(options, branch=git.branch(root) if options.branch is None else options.branch)
    # A branch may have deleted the last one.
    folders = sync.skills_in(root, client) if options.base else sync.skills_to_push(root)
    unchanged = {name for name, folder in folders.items() if options.base and not git.has_changed(folder, options.base)}
    removed = _removed(client, root, options, unchanged)
    changes, is_whole = [], True
    for name, folder in folders.items():
        if name in unchanged:
            yield Checked(name, "unchanged", "This branch does not change it.")
        elif isinstance(pushed := _guarded([name], partial(_push, client, name, folder, options))[0], Change):
            changes.append(pushed)
        else:
            is_whole &= pushed.result == "unchanged"
            yield pushed
    # With no base, what differs from the server need not be one change.
    if options.separately or not options.base or not (removed or changes[1:] or not is_whole):
        for change in changes:
            yield from _guarded([change.name], partial(_check_alone, client, change, options))
    elif is_whole:
        names = [*(each.name for each in changes), *removed]
        yield from _guarded(names, partial(_check_together, client, root, changes, removed, options))
    else:
        held = "It was not tried, since it goes in one release with a change that did not pass."
        yield from (Checked(name, "incomplete", held) for name in (*(each.name for each in changes), *removed))


def _guarded(names: Sequence[str], work: Callable[[], list[Result]]) -> Sequence[Result | Checked]:
    try:
        return work()
    except TimeoutError:
        wait = "Its trials are still running. Run the check again to wait for them."
        return [Checked(name, "timed out", wait) for name in names]
    except MemoryHubError as error:
        return [
            Checked(name, "error", "It could not be checked.", (Note("error", "error", str(error)),)) for name in names
        ]


def _removed(client: Client, root: Path, options: Options, unchanged: Collection[str]) -> list[str]:
    """The live skills that the branch has deleted. The open versions that it no longer holds are withdrawn."""
    removed: list[str] = []
    # Another job may check another folder of the repository. Two skills of one name there leave it unknown.
    with suppress(MemoryHubError):
        present = sync.skills_in(git.top(root), client) if options.branch or options.base else {}
        if options.base and not options.separately:
            removed = [name for name in sync.live_but_deleted(root, options.base, client) if name not in present]
        held = {*present, *removed}.difference(unchanged)
        sync.withdraw_from(options.branch or "", client, lambda name, _: name not in held)
    return removed


def _push(client: Client, name: str, folder: Path, options: Options) -> list[Change | Checked]:
    if (linted := lint(name, folder)).result == "failed":
        return [linted]
    bundle = files.read(folder, files.list_paths(folder))
    version = sync.identical_on_server(client, name, bundle)
    # What became of its release may still stand, which is known once the other changes are.
    if not (version and version.release and version.state in _REFUSED):
        version, _ = sync.push_one(client, name, folder, bundle, branch=options.branch, base=options.base)
    found = Checked(
        name, "unchanged", f"It is the {version.state} version.", (), version.number, _page(client, version)
    )
    if version.state in ("published", "retired"):
        return [found]
    if version.state == "returned" and not version.release:
        return [replace(found, result="failed", summary=_SENT_BACK.format(version.state))]
    return [Change(name, folder, version)]


def _check_alone(client: Client, change: Change, options: Options) -> list[Checked]:
    version, is_split = change.version, bool(options.base) and change.version.branch == options.branch
    if version.release and (is_split or version.state in _REFUSED):
        _withdraw_releases(client, [version], options)
        bundle = files.read(change.folder, files.list_paths(change.folder))
        version, _ = sync.push_one(client, change.name, change.folder, bundle, branch=options.branch, base=options.base)
    return _checked(client, [version], {version.skill: change}, options)


def _check_together(
    client: Client, root: Path, changes: Sequence[Change], removed: Sequence[str], options: Options
) -> list[Checked]:
    numbers = {each.version.skill: each.version.number for each in changes}
    if (release := _standing_release(client, changes, removed)) is None:
        _withdraw_releases(client, [each.version for each in changes], options)
        sync.withdraw_from(options.branch or "", client, lambda name, _: name in removed)
    if release is None or release.state == "rejected":
        origin = {"note": git.provenance(root), "branch": options.branch, "authors": git.authors(root, options.base)}
        try:
            release = client.make_release(numbers, remove=removed, **origin)
        except APIError as error:
            # The server knows whether a rejection still stands.
            if release is None or error.code != "identical":
                raise
    checked = _checked(client, release.versions, {each.version.skill: each for each in changes}, options)
    return [replace(each, summary=f"In release {release.number}. {each.summary}") for each in checked]


def _standing_release(client: Client, changes: Sequence[Change], removed: Sequence[str]) -> Release | None:
    """The release that an earlier run made of these very changes, unless it was withdrawn."""
    latest = changes[0].version if changes else client.versions(removed[0])[0]
    if latest.release is None:
        return None
    release = client.release(latest.release)
    has = {(each.skill, None if each.is_removal else each.number) for each in release.versions}
    wanted = {*((each.version.skill, each.version.number) for each in changes), *((name, None) for name in removed)}
    return release if has == wanted and release.state in (*_OPEN, *_REFUSED, "canary") else None


def _withdraw_releases(client: Client, versions: Iterable[Version], options: Options) -> None:
    """Only this branch's: another's may be approved, and wait to be published."""
    for number in {each.release for each in versions if each.release and each.branch and each.branch == options.branch}:
        if client.release(number).state in _OPEN:
            client.api.post(f"releases/{number}/withdraw/", json={"reason": "Its branch holds other changes now."})


def _checked(
    client: Client, versions: Sequence[Version], changes: Mapping[str, Change], options: Options
) -> list[Checked]:
    """Try or evaluate a lone version, or those of a release. They share the result, and the first has its notes."""
    first, details = versions[0], [client.api.get(f"{version_path(each.skill, each.number)}/") for each in versions]
    if first.state == "returned" or (first.state == "rejected" and not details[0]["evaluation"]):
        outcome = Checked(first.skill, "failed", _SENT_BACK.format(first.state))
    else:
        outcome = (_evaluated if options.submit or first.state != "draft" else _tried)(client, first, options)
    checked = []
    for version, found in zip(versions, details, strict=True):
        change, shared = changes.get(version.skill), outcome.notes if version is first else ()
        notes = (*shared, *(_findings(found, change.folder) if change else ()), *_unknown_authors(found))
        name = change.name if change else version.skill
        summary = f"It is removed. {outcome.summary}" if version.is_removal else outcome.summary
        checked.append(Checked(name, outcome.result, summary, notes, version.number, _page(client, version)))
    return checked


def _page(client: Client, version: Version) -> str:
    return f"{client.api.url.replace('/api/v1/projects/', '/p/')}{version_path(version.skill, version.number)}/"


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
