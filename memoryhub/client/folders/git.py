"""What git knows about a folder."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from memoryhub.client.errors import MemoryHubError

_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


def is_in_repository(folder: Path) -> bool:
    # Git is not asked: if it were missing or refused the repository, ignored files would be taken for the skill's.
    marks = (each / ".git" for each in (folder, *folder.parents))
    # An empty folder of that name is none. Codex's sandbox leaves them behind, even in /tmp.
    return any(mark.exists() and not _is_empty_folder(mark) for mark in marks)


def unignored_paths(folder: Path) -> set[str]:
    """The paths in a folder that git does not ignore, tracked or not. A repository within it is one path."""
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return {path.rstrip("/") for path in listing.split("\0")} - {"", "."}


def provenance(folder: Path) -> str:
    """A note of the folder's git commit, and whether the working tree differs from it. Empty outside a repository."""
    if not is_in_repository(folder):
        return ""
    lines = _git(folder, "status", "--porcelain=v2", "--branch", "--untracked-files=normal").splitlines()
    commit = next(line.split()[-1] for line in lines if line.startswith("# branch.oid "))
    is_dirty = any(not line.startswith("#") for line in lines)
    return f"git commit {commit}, {'dirty' if is_dirty else 'clean'} tree"


def branch(folder: Path) -> str:
    """The branch that is checked out, or that CI is building, since CI checks out a bare commit. Empty if none."""
    if not is_in_repository(folder):
        return ""
    named = filter(None, map(os.environ.get, _BRANCH_VARIABLES))
    return _git(folder, "branch", "--show-current").strip() or next(named, "")


def top(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").strip()).resolve()


def has_changed(folder: Path, base: str) -> bool:
    """Whether the folder differs from where its branch left `base`, by commits or in the working tree."""
    changes = _git(folder, "diff", "--name-only", _fork(folder, base), "--", ".")
    return bool(changes or _git(folder, "status", "--porcelain", "--", "."))


def deleted_files(folder: Path, base: str, is_wanted: Callable[[str], bool]) -> dict[Path, bytes]:
    """What the files of a wanted name held, of those beneath the folder that were deleted since it left `base`."""
    fork = _fork(folder, base)
    listing = _git(
        folder, "diff", "-z", "--name-only", "--relative", "--no-renames", "--diff-filter=D", fork, "--", "."
    )
    paths = [path for path in listing.split("\0") if is_wanted(path.rpartition("/")[2])]
    return {folder / path: os.fsencode(_git(folder, "cat-file", "blob", f"{fork}:./{path}")) for path in paths}


def _fork(folder: Path, base: str) -> str:
    return _git(folder, "merge-base", "--end-of-options", base, "HEAD").strip()


def authors(folder: Path, base: str = "") -> list[str]:
    """The names and addresses of all who wrote the folder's commits since `base`, or else its last commit."""
    if not is_in_repository(folder):
        return []
    who = "--format=%an%n%ae%n%(trailers:key=Co-authored-by,valueonly)"
    since = base and _git(folder, "log", who, "--end-of-options", f"{base}..HEAD", "--", ".")
    lines = since or _git(folder, "log", who, "-1", "--ignore-missing", "HEAD", "--", ".")
    return sorted({each.strip() for each in re.split(r"[\n<>]", lines)} - {""})


def _is_empty_folder(place: Path) -> bool:
    try:
        return not any(place.iterdir())
    except OSError:
        return False


def _git(folder: Path, *arguments: str) -> str:
    try:
        return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout)
    except FileNotFoundError:
        raise MemoryHubError(f"{folder} is in a git repository. Install git, which knows what to leave out.") from None
    except subprocess.CalledProcessError as error:
        raise MemoryHubError(f"git failed in {folder}: {os.fsdecode(error.stderr).strip()}") from None
