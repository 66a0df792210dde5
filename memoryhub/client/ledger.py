"""The list of what `mhub pull --all` wrote in a folder, which tells our files from the user's own."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from memoryhub.client.bundles import Bundle
from memoryhub.client.errors import MemoryHubError

LEDGER = ".memoryhub.json"


class Entry(NamedTuple):
    """What was written of one component: the version's digest, and each file's."""

    digest: str
    for_clients: bool
    files: dict[str, str]


def digests(files: Bundle) -> dict[str, str]:
    return {path: hashlib.sha256(file.data).hexdigest() for path, file in files.items()}


def read_ledger(place: Path) -> dict[str, Entry]:
    try:
        entries = json.loads(place.read_bytes()) if place.exists() else {}
        return {name: Entry(each["digest"], each["for_clients"], dict(each["files"])) for name, each in entries.items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise MemoryHubError(f"{place} cannot be read. Restore it, or delete it and pull with --force.") from None
