"""A whole harness as one zip: a folder for each component, and a list of them."""

import io
import json
import zipfile
from collections.abc import Sequence

from memoryhub.accounts.access import Actor
from memoryhub.bundles.archives import add_to_zip
from memoryhub.bundles.bundle import Bundle, is_served
from reviews.version_files import open_bundle
from skills.releases.history import WasLive

LISTING = "harness.json"


def export(harness: Sequence[WasLive], *, actor: Actor) -> bytes:
    """The files that agents were served, byte for byte. A version that has been purged is only listed."""
    buffer, listed = io.BytesIO(), []
    with zipfile.ZipFile(buffer, "w") as archive:
        for version in (each.version for each in harness):
            skill = version.skill
            facts = {"name": skill.name, "kind": skill.kind, "version": version.number, "digest": version.digest}
            listed.append(facts | {"is_purged": version.is_purged})
            if version.has_files:
                bundle = open_bundle(version, actor=actor)
                served = {path: content for path, content in bundle.files.items() if is_served(path)}
                add_to_zip(archive, skill.name, Bundle(served, bundle.executable))
        archive.writestr(LISTING, json.dumps({"components": listed}, indent=2))
    return buffer.getvalue()
