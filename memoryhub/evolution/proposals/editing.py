"""Change one part of a SKILL.md, and leave the rest as it was written."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memoryhub.bundles import frontmatter
from memoryhub.bundles.bundle import SKILL_MD, Bundle
from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.permissions import changes_what_may_run
from memoryhub.lib.errors import Conflict

EDIT_CHARACTERS = 2000


class NoChange(Conflict):
    """There is nothing to propose, which is a valid result."""


def body_of(bundle: Bundle) -> str:
    """The text of a bundle's SKILL.md below the frontmatter."""
    return _front(bundle).body


def with_body(base: Bundle, body: str, description: str = "") -> Bundle:
    front = frontmatter.with_description(_front(base), description) if description else _front(base)
    return _with_front(base, replace(front, body=body))


def with_config(base: Bundle, config: Mapping[str, Any]) -> Bundle:
    return _with_front(base, frontmatter.with_config(_front(base), config))


def edited(body: str, old: str, new: str) -> str:
    """Replace the one passage `old` with `new`, or append if `old` is empty. A bad edit raises `NoChange`."""
    if not new or new == old:
        raise NoChange("The model found no edit to make.")
    if max(len(old), len(new)) > EDIT_CHARACTERS or (old and body.count(old) != 1):
        raise NoChange("The model's edit was too large, or did not name one passage of the skill.")
    return body.replace(old, new) if old else f"{body.rstrip()}\n\n{new}\n"


def with_section(body: str, heading: str, text: str, *, keep: bool) -> str:
    """Put text under a heading, which is added if need be: after what is there with `keep`, else in its place."""
    pattern = rf"^{re.escape(heading)}[ \t]*\r?$.*?(?=\s*^#{{1,2}} |\s*\Z)"
    if (section := re.search(pattern, body, re.MULTILINE | re.DOTALL)) is None:
        return f"{body.rstrip()}\n\n{heading}\n\n{text}\n"
    kept = section[0] if keep else f"{heading}\n"
    return f"{body[: section.start()]}{kept}\n{text}{body[section.end() :]}"


def checked(base: Bundle, changed: Bundle) -> Bundle:
    """Return the edited bundle, or raise `NoChange` if its permissions or fixed frontmatter changed.

    Some clients run commands that are written in the instructions, so even those can widen what a skill may do.
    """
    if fixed_fields(base) != fixed_fields(changed) or changes_what_may_run(base, changed):
        raise NoChange("The edit would have changed what the skill may run, so it was dropped.")
    return changed


def fixed_fields(bundle: Bundle) -> dict[str, Any]:
    """The frontmatter that no machine may change: all but the description and the config."""
    return {**read_manifest(bundle).fields, "description": "", "config": ""}


def _front(bundle: Bundle) -> frontmatter.Frontmatter:
    if (front := frontmatter.split(bundle.skill_md)) is None:
        raise NoChange("The skill's SKILL.md has no frontmatter. Fix that first.")
    return front


def _with_front(base: Bundle, front: frontmatter.Frontmatter) -> Bundle:
    text = f"{front.opening}{front.yaml}{front.closing}{front.body}"
    return replace(base, files={**base.files, SKILL_MD: text.encode()})
