"""Find, read and write skills on disk, and list which files are ours. Folders are given resolved, so links show."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memoryhub.client.errors import MemoryHubError
from memoryhub.client.folders import git
from memoryhub.client.folders.bundles import SKILL_MD, Bundle, File, is_skill_md
from memoryhub.harness.folders import CODEX_SKILLS

LEDGER = ".memoryhub.json"
# The server drops these from an upload, so they are no part of a digest.
_CLUTTER = re.compile(r"(^|/)(\.git|\.DS_Store|__MACOSX|\._[^/]*)(/|$)")
_FRONTMATTER = re.compile(r"---\s*\n(.*?)^---", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"^name:[ \t]+([^#\n]+)", re.MULTILINE)


class LedgerEntry(NamedTuple):
    """What a pull wrote of one component: the version's digest, and each file's."""

    digest: str
    for_clients: bool
    files: dict[str, str]


def file_digests(files: Bundle) -> dict[str, str]:
    return {path: hashlib.sha256(file.data).hexdigest() for path, file in files.items()}


def read_ledger(place: Path) -> dict[str, LedgerEntry]:
    """What earlier pulls wrote, by component, from a `.memoryhub.json`. Empty if there is no such file."""
    try:
        entries = json.loads(place.read_bytes()) if place.exists() else {}
        return {
            name: LedgerEntry(each["digest"], each["for_clients"], dict(each["files"]))
            for name, each in entries.items()
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        raise MemoryHubError(f"{place} cannot be read. Restore it, or delete it and pull with --force.") from None


def find_skills(root: Path) -> dict[str, Path]:
    """Map each skill's name to its folder, for the skills at or beneath `root`.

    A skill's folder has a SKILL.md, and is inside no other skill's. Pulled copies beneath `root` are left out.
    """
    if not root.is_dir():
        raise MemoryHubError(f"{root} is not a folder. Name a skill's folder, or one that holds several.")
    paths = [root / path for path in list_paths(root)]
    manifests = {path.parent: path for path in paths if is_skill_md(path.name)}
    # Passing over a link to a skill elsewhere would hide that skill. It is found, and refused when it is read.
    links = (path for path in paths if path.is_symlink() and (path / SKILL_MD).is_file())
    manifests |= {link: link / SKILL_MD for link in links if link.resolve() not in manifests}
    found: dict[str, Path] = {}
    for folder, manifest in sorted(manifests.items()):
        if manifests.keys().isdisjoint(folder.parents) and (folder == root or not _is_pulled_copy(folder)):
            name = name_in(manifest.read_bytes(), manifest)
            if found.setdefault(name, folder) != folder:
                raise MemoryHubError(f"{found[name]} and {folder} are both named “{name}”. Rename one.")
    return found


def list_paths(folder: Path, *, with_ignored: bool = False) -> list[str]:
    """The files beneath a folder, as sorted relative paths, without clutter or, by default, what git ignores."""
    _refuse_links(folder)
    paths = _walk(folder) if with_ignored or not git.is_in_repository(folder) else _unignored(folder)
    return sorted(path for path in paths if not _CLUTTER.search(path))


def read(folder: Path, paths: Iterable[str]) -> Bundle:
    """Read these files of a folder into a bundle, refusing links and anything else that is no plain file."""
    bundle = {}
    for path in paths:
        file = inside(folder, path)
        if not file.is_file():
            raise MemoryHubError(f"{file} is not a plain file. Remove it, or have git ignore it.")
        bundle[path] = File(file.read_bytes(), bool(file.stat().st_mode & stat.S_IXUSR))
    return bundle


def rewrite(folder: Path, old: Bundle, new: Bundle) -> None:
    """Replace the files of `old` with those of `new`. Every path is checked before any is touched."""
    places = {path: inside(folder, path) for path in old | new}
    for path in old.keys() - new.keys():
        places[path].unlink()
        with suppress(OSError):  # It stops at the first folder that is not empty.
            for parent in Path(path).parents[:-1]:
                (folder / parent).rmdir()
    for path, file in new.items():
        if file != old.get(path):
            place = places[path]
            place.parent.mkdir(parents=True, exist_ok=True)
            # Made anew, so that the umask applies and no hard link is written through.
            place.unlink(missing_ok=True)
            place.touch(0o777 if file.executable else 0o666)
            place.write_bytes(file.data)


def inside(folder: Path, path: str) -> Path:
    """Join a path to a folder, refusing one that leaves it, enters `.git` or passes through a link."""
    place = folder / path
    if folder not in place.parents or {"..", ".git"} & {part.lower() for part in Path(path).parts}:
        raise MemoryHubError(f"{path!r} is no place for a skill's file in {folder}. Check the name and the server.")
    _refuse_links(place)
    return place


def _refuse_links(place: Path) -> None:
    if link := next((each for each in (place, *place.parents) if each.is_symlink()), None):
        raise MemoryHubError(f"{link} is a link, which a skill cannot hold. Put a copy in its place.")


def _is_pulled_copy(folder: Path) -> bool:
    """Whether it is the second copy of a skill, which a pull wrote for Codex and nobody has changed."""
    if not folder.parent.match(CODEX_SKILLS) or folder.is_symlink():
        return False
    repository, prefix = folder.parents[2], f"{CODEX_SKILLS}/{folder.name}/"
    if (entry := read_ledger(repository / LEDGER).get(folder.name)) is None:
        return False
    files = read(repository, (prefix + path for path in list_paths(folder)))
    return file_digests(files).items() <= entry.files.items()


def name_in(content: bytes, manifest: Path) -> str:
    """The name in the frontmatter, or else the folder's. The server refuses a push that misreads it."""
    frontmatter = _FRONTMATTER.match("\n".join(content.decode("utf-8-sig", errors="replace").splitlines()) + "\n")
    named = frontmatter and _NAME.search(frontmatter[1])
    return (named and _slug(named[1])) or _slug(manifest.parent.name) or manifest.parent.name


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


def _unignored(folder: Path) -> Iterator[str]:
    for path in git.unignored_paths(folder):
        place = folder / path
        if place.is_dir() and not place.is_symlink():
            if (place / ".git").exists():
                yield from (f"{path}/{inner}" for inner in _unignored(place))
        elif os.path.lexists(place):
            yield path


def _walk(folder: Path) -> Iterator[str]:
    for place in folder.iterdir():
        if place.is_dir() and not place.is_symlink():
            yield from (f"{place.name}/{inner}" for inner in _walk(place))
        else:
            yield place.name
