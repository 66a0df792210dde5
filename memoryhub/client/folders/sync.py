"""Push, compare and pull skills that are kept in folders."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from memoryhub.client.client import Client, version_path
from memoryhub.client.errors import APIError, MemoryHubError
from memoryhub.client.folders import bundles, files, git
from memoryhub.client.folders.bundles import SKILL_MD, Bundle
from memoryhub.client.results import Imported, Version

# All that the server could make use of, beside skills' folders. No other file leaves the machine.
_FOR_AGENTS = re.compile(
    r"(^|/)(agents\.md|claude\.md|\.cursorrules|\.memoryhub\.json|(\.cursor/rules|\.claude/(rules|agents))/.+)$",
    re.IGNORECASE,
)


def push(client: Client, root: Path) -> Iterator[tuple[Version, bool]]:
    """Submit each skill in or beneath a folder as a draft. Yields its version, and whether that is new."""
    skills = skills_to_push(root)
    # All are read first, so that a link in the last one stops the push before anything is sent.
    local = {name: files.read(folder, files.list_paths(folder)) for name, folder in skills.items()}
    for name, bundle in local.items():
        yield push_one(client, name, skills[name], bundle)


def skills_to_push(root: Path) -> dict[str, Path]:
    if skills := files.find_skills(root):
        return skills
    raise MemoryHubError(f"There is no SKILL.md in or beneath {root}, or git ignores it. Name another folder.")


def push_one(
    client: Client, name: str, folder: Path, bundle: Bundle, *, branch: str | None = None, base: str = ""
) -> tuple[Version, bool]:
    """Submit a skill in place of its branch's open version. Returns its version, and whether that is new."""
    branch = git.branch(folder) if branch is None else branch
    note, authors = git.provenance(folder), git.authors(folder, base)
    try:
        return client.submit(name, bundles.pack(name, bundle), note=note, branch=branch, authors=authors), True
    except APIError as error:
        if error.code not in ("identical", "suggest_only") or not (same := identical_on_server(client, name, bundle)):
            raise MemoryHubError(f"{folder}: {error}") from error
    withdraw_from(branch, client, lambda skill, number: skill == same.skill and number != same.number)
    return same, False


def withdraw_from(branch: str, client: Client, is_gone: Callable[[str, int], bool]) -> None:
    """Withdraw the branch's waiting versions that it no longer holds. `is_gone` takes a skill's name and a number."""
    # An agent's token cannot read the queue. A version may be another's, or have been published a moment ago.
    with suppress(APIError):
        for item in list(client.api.get_all("queue/")) if branch else ():
            if item["branch"] == branch and is_gone(item["skill"], item["number"]):
                with suppress(APIError):
                    path = version_path(item["skill"], item["number"])
                    client.api.post(f"{path}/withdraw/", json={"reason": "Its branch no longer holds it."})


def import_repository(client: Client, root: Path, **choices: Any) -> list[Imported]:
    """Upload a repository's AGENTS.md, CLAUDE.md, rules, subagents and skills, for the server to make drafts of."""
    if not root.is_dir():
        raise MemoryHubError(f"{root} is not a folder. Name the top folder of a repository.")
    paths = files.list_paths(root)
    skills = tuple(path[: -len(SKILL_MD)] for path in paths if bundles.is_skill_md(path.rpartition("/")[2]))
    if not (wanted := {path for path in paths if path.startswith(skills) or _FOR_AGENTS.search(path)}):
        raise MemoryHubError(f"{root} has no AGENTS.md, CLAUDE.md, rule, subagent or skill, or git ignores them.")
    links = {path for path in wanted if (root / path).is_symlink()}
    folder_name = root.name.lstrip(".") or "repository"
    archive = bundles.pack(folder_name, files.read(root, sorted(wanted - links)), links=links)
    return client.import_repository(archive, note=git.provenance(root), **choices)


def status(client: Client, root: Path) -> Iterator[tuple[str, str]]:
    """Compare a folder's skills with the server's. Yields each name with words such as "new" or "changed"."""
    local, remote = skills_in(root, client), set(client.skill_names())
    for name in sorted(remote.union(local)):
        if name not in local:
            yield name, "only on the server"
        elif name not in remote:
            yield name, "new"
        else:
            yield name, _compare(client, name, files.read(local[name], files.list_paths(local[name])))


def pull(client: Client, name: str, root: Path, *, force: bool = False) -> tuple[Version, Path]:
    """Write the live version over the skill of that name beneath `root`, or to a new folder there."""
    versions = client.versions(name)
    if not (live := _live(versions)):
        raise MemoryHubError(f"No version of “{name}” is live. Publish one first.")
    folder, incoming = _folder_for(live.skill, root, client), _download(client, live)
    local = _at_stake(folder, incoming)
    old = bundles.without_evals(local)
    if old and not (force or bundles.same_but_for_evals(local, incoming) or _is_on_server(client, local, versions)):
        raise MemoryHubError(f"{folder} has changes that the server has never seen. Push them, or pull with --force.")
    has_evals = old != local or (folder / "evals").exists()
    files.rewrite(folder, old, bundles.without_evals(incoming) if has_evals else incoming)
    return live, folder


def _compare(client: Client, name: str, bundle: Bundle) -> str:
    versions = client.versions(name)
    live = _live(versions)
    if same := _identical_version(bundle, versions):
        return f"same as live (v{same.number})" if same == live else f"same as v{same.number} ({same.state})"
    if live and bundles.same_but_for_evals(bundle, _download(client, live)):
        return f"same as live (v{live.number}) but for evals/"
    return "changed"


def skills_in(root: Path, client: Client) -> dict[str, Path]:
    """The skills' folders by their names on the server. A renamed skill's files may still give its old one."""
    renamed = client.former_names()
    return {renamed.get(name, name): folder for name, folder in files.find_skills(root).items()}


def live_but_deleted(root: Path, base: str, client: Client) -> list[str]:
    """The live skills whose SKILL.md has been deleted from beneath a folder since its branch left `base`."""
    if not (deleted := git.deleted_files(root, base, bundles.is_skill_md)):
        return []
    names = {files.name_in(text, path) for path, text in deleted.items()}
    live = (skill for skill in client.api.get_all("skills/") if skill["live"])
    return [skill["name"] for skill in live if not names.isdisjoint([skill["name"], *skill["former_names"]])]


def _folder_for(name: str, root: Path, client: Client) -> Path:
    skills = skills_in(root, client) if root.exists() else {}
    if name not in skills and root in skills.values():
        raise MemoryHubError(f"{root} holds another skill. Name the folder in which your skills are kept.")
    return skills.get(name) or files.inside(root, name)


def _at_stake(folder: Path, incoming: Bundle) -> Bundle:
    """The files that a pull could remove or overwrite. An ignored one counts only if it is in the way."""
    if not folder.exists():
        return {}
    everything, unignored = files.list_paths(folder, with_ignored=True), set(files.list_paths(folder))
    # An agent's installed skills are often ignored whole, and must still lose the files that a version drops.
    is_ignored_whole = SKILL_MD in everything and not unignored
    return files.read(
        folder, (path for path in everything if is_ignored_whole or path in unignored or path in incoming)
    )


def _is_on_server(client: Client, bundle: Bundle, versions: list[Version]) -> bool:
    if _identical_version(bundle, versions):
        return True
    # A digest covers evals/, which a pull leaves alone, so only the files can show that the rest is a version's.
    for version in versions:
        try:
            if bundles.same_but_for_evals(bundle, _download(client, version)):
                return True
        except APIError as error:
            if error.status != 404:  # Purged, or not for this token to read.
                raise
    return False


def _download(client: Client, version: Version) -> Bundle:
    return bundles.unpack(client.download(version.skill, version.number))


def identical_on_server(client: Client, name: str, bundle: Bundle) -> Version | None:
    try:
        return _identical_version(bundle, client.versions(name))
    except APIError as error:
        if error.status != 404:
            raise
        return None


def _identical_version(bundle: Bundle, versions: Iterable[Version]) -> Version | None:
    digest = bundles.digest(bundle)
    same = [version for version in versions if version.digest == digest]
    return _live(same) or next(iter(same), None)


def _live(versions: Iterable[Version]) -> Version | None:
    return next((version for version in versions if version.state == "published"), None)
