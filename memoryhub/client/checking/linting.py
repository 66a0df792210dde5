"""Find a skill's load errors, secrets and security findings by the server's own rules, with no server."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from memoryhub.bundles.bundle import SKILL_MD, Bundle
from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.placement import read_placement
from memoryhub.bundles.scanning import find_secrets
from memoryhub.bundles.security import scan
from memoryhub.client.checking.outcomes import Checked, Note
from memoryhub.client.errors import MemoryHubError
from memoryhub.client.folders import files
from memoryhub.lib.errors import Refusal


def lint(name: str, folder: Path) -> Checked:
    """It fails on what would fail the `bundle` gate. A security finding is a warning: a reviewer may accept it."""
    notes = tuple(_notes(folder))
    if any(note.level == "error" for note in notes):
        return Checked(name, "failed", "It cannot be loaded, or holds a secret.", notes)
    return Checked(name, "passed", "It loads.", notes)


def place_of(folder: Path, path: str) -> str:
    return Path(os.path.relpath(folder / path)).as_posix()


def _notes(folder: Path) -> Iterator[Note]:
    skill_md = place_of(folder, SKILL_MD)
    try:
        read = files.read(folder, files.list_paths(folder))
        bundle = Bundle({path: file.data for path, file in read.items()}, folder=folder.name)
        manifest = read_manifest(bundle)
        read_placement(bundle, manifest)
    except (Refusal, MemoryHubError) as refusal:
        yield Note("error", "unreadable", str(refusal), skill_md)
        return
    for problem in manifest.problems:
        line = re.search(r"\b[Ll]ine (\d+)", problem.message)
        yield Note(
            "error" if problem.blocking else "note",
            problem.code,
            problem.message,
            skill_md,
            int(line[1]) if line else 1,
        )
    for secret in find_secrets(bundle):
        yield Note("error", "secret", f"It holds a secret ({secret.kind}).", place_of(folder, secret.path), secret.line)
    for found in scan(bundle):
        yield Note(
            "note" if found.severity == "low" else "warning",
            found.rule,
            found.message,
            place_of(folder, found.path),
            found.line,
        )
