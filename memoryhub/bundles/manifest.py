"""What a SKILL.md says, and where it departs from the Agent Skills specification."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml

from memoryhub.bundles import frontmatter
from memoryhub.bundles.bundle import SKILL_MD, Bundle, is_skill_md, quoted
from memoryhub.bundles.frontmatter import Frontmatter
from memoryhub.harness.kinds import Kind
from memoryhub.lib.errors import Invalid, TooLarge

NAME_LENGTH = 64
SLIPS_LISTED = 10
FIELD_LENGTHS = {"description": 1024, "compatibility": 500}
STANDARD_FIELDS = {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
PLACEMENT_FIELDS = {"kind", "trigger", "paths", "config", "variables"}

_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
# What a word processor or a Chinese keyboard puts after a key.
_LOOKALIKE = re.compile(r"^[a-z-]++:?([\xa0\u3000\uff1a])", re.MULTILINE)
_NOT_STRICT_YAML = {
    yaml.FlowMappingStartToken: "a {…} mapping",
    yaml.FlowSequenceStartToken: "a […] list",
    yaml.AnchorToken: "an &anchor",
    yaml.TagToken: "a !tag",
}


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    blocking: bool = False
    """A standard client could not load the skill."""


@dataclass(frozen=True)
class Manifest:
    name: str | None
    description: str
    instructions: str
    """The body after the frontmatter, stripped, with `\\n` line endings."""
    fields: dict[str, Any]
    """The whole frontmatter, as JSON values."""
    problems: tuple[Problem, ...]
    """Blocking ones first."""


def read_manifest(bundle: Bundle) -> Manifest:
    """Read a SKILL.md's name, description, fields and body. What is wrong becomes a problem, never an exception."""
    text = re.sub(r"\r\n?", "\n", bundle.skill_md)
    front = frontmatter.split(text)
    if front is None:
        message = "SKILL.md has no frontmatter. Begin it with `name:` and `description:` between two `---` lines."
        return Manifest(None, "", text.strip(), {}, (Problem("no_frontmatter", message, blocking=True),))

    fields, problems = _read_fields(front)
    name, description = _as_name(fields.get("name")), fields.get("description")
    problems += [*_file_problems(bundle, front), *_name_problems(name, bundle.folder), *_field_problems(fields)]
    return Manifest(
        name=name,
        description=description.strip() if isinstance(description, str) else "",
        instructions=front.body.strip(),
        fields=fields,
        problems=tuple(sorted(problems, key=lambda problem: not problem.blocking)),
    )


def is_valid_name(name: str) -> bool:
    return len(name) <= NAME_LENGTH and _NAME.fullmatch(name) is not None


def suggested_name(bundle: Bundle, manifest: Manifest) -> str | None:
    """A valid name for the skill: its own, else its folder's."""
    names = (_normalise_name(name) for name in (manifest.name, bundle.folder) if name)
    return next(filter(is_valid_name, names), None)


def renamed(bundle: Bundle, name: str) -> Bundle:
    """The bundle under another valid name, in its folder and its frontmatter. Nothing else of it changes."""
    if (front := frontmatter.split(bundle.skill_md)) is None:
        return Bundle(bundle.files, bundle.executable, folder=name)
    front = frontmatter.with_name(front, name)
    text = front.opening + front.yaml + front.closing + front.body
    return Bundle({**bundle.files, SKILL_MD: text.encode()}, bundle.executable, folder=name)


def repair(skill_md: str) -> str | None:
    """The text with quotes around values that hold a colon, if that makes its frontmatter valid."""
    front = frontmatter.split(skill_md)
    if front is None or _yaml_error(front) is None:
        return None
    fixed = frontmatter.without_slips(front)
    return None if _yaml_error(fixed) else fixed.opening + fixed.yaml + fixed.closing + fixed.body


def _read_fields(front: Frontmatter) -> tuple[dict[str, Any], list[Problem]]:
    try:
        return frontmatter.load(front), list(_style_problems(front))
    except (Invalid, TooLarge):
        return frontmatter.salvage(front), list(_yaml_problems(front))


def _yaml_error(front: Frontmatter) -> str | None:
    try:
        frontmatter.load(front)
    except (Invalid, TooLarge) as refusal:
        return refusal.message
    return None


def _yaml_problems(front: Frontmatter) -> Iterator[Problem]:
    for slip in islice(frontmatter.slips(front), SLIPS_LISTED):
        yield Problem(
            "unquoted_colon",
            f"Line {slip.line} is invalid YAML, because its value holds a colon, so clients skip this skill. "
            f"Write it as: {slip.fixed}",
            blocking=True,
        )
    if error := _yaml_error(frontmatter.without_slips(front)):
        if lookalike := _LOOKALIKE.search(front.yaml):
            line = front.first_line + front.yaml.count("\n", 0, lookalike.start())
            error += f" Line {line} has U+{ord(lookalike[1]):04X} where YAML needs a plain colon and space."
        yield Problem("invalid_yaml", f"The frontmatter cannot be read. {error}", blocking=True)


def _style_problems(front: Frontmatter) -> Iterator[Problem]:
    try:
        token = next((token for token in yaml.scan(front.yaml) if type(token) in _NOT_STRICT_YAML), None)
    except yaml.MarkedYAMLError as error:
        # This scanner, like the reference validator, is fussier about tabs than load_yaml.
        mark, fault = error.problem_mark, "has a tab or another character that"
    else:
        if token is None:
            return
        mark, fault = token.start_mark, f"uses {_NOT_STRICT_YAML[type(token)]}, which"
    yield Problem(
        "yaml_style",
        f"Line {front.first_line + (mark.line if mark else 0)} {fault} the reference validator rejects. "
        "Write plain YAML, one item a line, indented with spaces.",
    )


def _file_problems(bundle: Bundle, front: Frontmatter) -> Iterator[Problem]:
    if not front.opening.startswith("---"):
        yield Problem(
            "late_frontmatter",
            "Clients look for the frontmatter at the very start. Remove the blanks before `---`.",
            blocking=True,
        )
    if slip := frontmatter.cut_description(front):
        yield Problem(
            "unquoted_hash",
            f"Line {slip.line} ends at its `#`, so agents get only the start of the description. "
            f"Write it as: {slip.fixed}",
        )
    if nested := sorted(path for path in bundle.files if path != SKILL_MD and is_skill_md(path.rpartition("/")[2])):
        yield Problem(
            "nested_skills",
            f"It holds other skills as plain files: {', '.join(map(quoted, nested[:SLIPS_LISTED]))}. "
            "Upload each one's folder to have it evaluated and served.",
        )
    try:
        bundle.files[SKILL_MD].decode()
    except UnicodeDecodeError:
        yield Problem("not_utf8", "SKILL.md is not UTF-8, so a download may be misread. Save it as UTF-8.")


def _name_problems(name: str | None, folder: str | None) -> Iterator[Problem]:
    if name is None:
        yield Problem("no_name", "The frontmatter has no name. Add a `name:` line.")
    elif not is_valid_name(name):
        yield Problem(
            "invalid_name",
            f"The name {quoted(name)} is not valid. Use up to {NAME_LENGTH} lower-case letters, digits "
            "and single hyphens.",
        )
    elif folder and folder != name:
        yield Problem("name_unlike_folder", f"The skill {name!r} is in the folder {folder!r}. Rename one.")


def _field_problems(fields: dict[str, Any]) -> Iterator[Problem]:
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        yield Problem(
            "no_description",
            "The frontmatter has no description in text, so clients skip this skill. "
            "Add a `description:` line that says what it does and when to use it.",
            blocking=True,
        )
    for key, limit in FIELD_LENGTHS.items():
        if isinstance(value := fields.get(key), str) and len(value) > limit:
            yield Problem(
                f"long_{key}", f"The {key} has {len(value):,} characters, and the limit is {limit:,}. Shorten it."
            )
    if isinstance(fields.get("compatibility"), list | dict):
        yield Problem("invalid_compatibility", "`compatibility` must be text. Write it as a sentence.")
    if not isinstance(fields.get("metadata") or {}, dict):
        yield Problem("invalid_metadata", "`metadata` must be a mapping. Indent `key: value` lines under it.")
    # The specification is for skills, and has no say in what another kind needs.
    ours = PLACEMENT_FIELDS if fields.get("kind") in [kind for kind in Kind if kind != Kind.SKILL] else set()
    if unknown := sorted(fields.keys() - STANDARD_FIELDS - ours):
        yield Problem(
            "unknown_fields",
            f"The specification has no field {', '.join(map(quoted, unknown))}. MemoryHub keeps such fields, "
            "but the reference validator accepts them only under `metadata`.",
        )


def _as_name(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None


def _normalise_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")
