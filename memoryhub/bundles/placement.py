"""What kind of component a bundle is, and when it enters an agent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from rapidfuzz import fuzz, process

from memoryhub.bundles.bundle import Bundle, quoted
from memoryhub.bundles.frontmatter import FRONTMATTER_LENGTH
from memoryhub.bundles.manifest import PLACEMENT_FIELDS, Manifest
from memoryhub.harness.kinds import ENFORCED, RUNNABLE, STANDING, Kind, Trigger
from memoryhub.harness.shapes import BadShape, check_config
from memoryhub.harness.variables import NAME
from memoryhub.lib.errors import Invalid, located
from memoryhub.lib.files.structured import load_yaml

_ASKED_FOR = (Trigger.REQUEST, Trigger.MANUAL)
# The triggers that each kind may have. The first is its default.
TRIGGERS: dict[Kind, tuple[Trigger, ...]] = {
    **dict.fromkeys((Kind.SKILL, Kind.KNOWLEDGE), (*_ASKED_FOR, Trigger.FILES, Trigger.ALWAYS)),
    **dict.fromkeys((Kind.SUBAGENT, *RUNNABLE), _ASKED_FOR),
    **dict.fromkeys(STANDING, (Trigger.ALWAYS, Trigger.FILES, *_ASKED_FOR)),
    **dict.fromkeys((Kind.GUARDRAILS, Kind.MODEL, *ENFORCED), (Trigger.ALWAYS,)),
    **dict.fromkeys((Kind.MEMORY_ARCHITECTURE, Kind.LEARNING_SKILL), (Trigger.MANUAL,)),
}

# How alike, out of 100, a word must be to a kind to count as a slip of the pen.
_LIKENESS = 80
_KIND_LINE = re.compile(r"^[ \t]*+kind[ \t]*+[:\uff1a]\s*+[\"']?([\w-]++)", re.MULTILINE | re.IGNORECASE)
_MOST_CHOICES = 64
MOST_VARIABLES = 100
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
# Commas separate patterns, except in braces: `*.md, src/**/*.{ts,tsx}`.
_PATTERN = re.compile(r"(?:[^,{\n]|\{[^}]*+\}?|(?!))++")


@dataclass(frozen=True)
class Placement:
    kind: Kind = Kind.SKILL
    trigger: Trigger = Trigger.REQUEST
    paths: tuple[str, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    """What a plain skill said under these keys that was passed over."""
    variables: dict[str, str | None] = field(default_factory=dict)


def read_placement(bundle: Bundle, manifest: Manifest) -> Placement:
    """Read a bundle's kind, trigger, file patterns, config and variables from its frontmatter.

    Other tools use the same keys for their own ends, so a plain skill is forgiven what any other kind is refused.
    """
    _refuse_unread_kind(bundle, manifest)
    said = _said(manifest.fields)
    kind = _kind(said.get("kind"))
    paths = patterns(said.get("paths"))
    trigger = _implied_trigger(kind or Kind.SKILL, paths, manifest.fields)
    if kind not in (None, Kind.SKILL):
        trigger = _allowed_trigger(kind, said.get("trigger", trigger), paths)
        config, variables = _config(kind, said.get("config")), _variables(said.get("variables"))
        return Placement(kind, trigger, paths if trigger == Trigger.FILES else (), config, variables=variables)

    if kind is None or "kind" not in said:
        _refuse_stray_config(said.get("config"))
    remarks = []
    if kind is None:
        remarks.append(f"{quoted(str(said['kind']))} is no kind that MemoryHub knows, so this is a plain skill.")
    try:
        trigger = _allowed_trigger(Kind.SKILL, said.get("trigger", trigger), paths)
    except Invalid as refusal:
        remarks.append(f"{refusal.message} Until then, its trigger is “{trigger}”.")
    try:
        variables = _variables(said.get("variables"))
    except Invalid as refusal:
        variables = {}
        remarks.append(f"{refusal.message} Until then, it has no variables.")
    paths = paths if trigger == Trigger.FILES else ()
    return Placement(Kind.SKILL, trigger, paths, remarks=tuple(remarks), variables=variables)


def patterns(value: Any) -> tuple[str, ...]:
    """File patterns, from a list or from one line with commas. Anything else holds none."""
    # A line that YAML could not read may still be written as a list: `- *.py` or `"*.ts", "*.tsx"`.
    entries = _PATTERN.findall(value) if isinstance(value, str) else value
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        return ()
    bare = (entry.strip().removeprefix("- ").strip(" \"'") for entry in entries)
    return tuple(dict.fromkeys(pattern for entry in bare if entry for pattern in _without_braces(entry)))


def _without_braces(pattern: str) -> list[str]:
    """`*.{ts,tsx}` as two patterns, since not every client that matches them knows braces."""
    parts = _BRACES.split(pattern)
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    return [pattern] if prod(map(len, choices)) > _MOST_CHOICES else list(map("".join, product(*choices)))


def _refuse_unread_kind(bundle: Bundle, manifest: Manifest) -> None:
    """A skill's kind is fixed for good, so a slip in the YAML must not decide it."""
    unread = next((each for each in manifest.problems if each.code in ("no_frontmatter", "invalid_yaml")), None)
    head = bundle.skill_md[:FRONTMATTER_LENGTH].lstrip().partition("\n---")[0]
    line = head.startswith("---") and _KIND_LINE.search(head)
    if unread and line and _kind(line[1]) not in (None, Kind.SKILL):
        raise Invalid(unread.message)


def _refuse_stray_config(config: Any) -> None:
    """As a plain skill, it would look like a guardrail and enforce nothing."""
    for kind in sorted(ENFORCED) if config and isinstance(config, dict) else ():
        try:
            check_config(kind, config)
        except BadShape:
            continue
        raise Invalid(f"Its `config` is that of a {kind}. Write `kind: {kind}`, or `kind: skill` if it is not one.")


def _said(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `PLACEMENT_FIELDS`. One at the top wins over one under `metadata`."""
    metadata = fields.get("metadata")
    entries = [*(metadata.items() if isinstance(metadata, dict) else ()), *fields.items()]
    return {_word(key): value for key, value in entries if _word(key) in PLACEMENT_FIELDS and value not in (None, "")}


def _word(value: Any) -> str:
    return re.sub(r"[\s-]+", "_", str(value).strip().lower())


def _kind(value: Any) -> Kind | None:
    """None for a word that is nothing like ours."""
    word = Kind.SKILL if value is None else _word(value)
    if word in list(Kind):
        return Kind(word)
    match = process.extractOne(word, list(Kind), scorer=fuzz.ratio, score_cutoff=_LIKENESS)
    if match and match[0] != Kind.SKILL:
        raise Invalid(f"{quoted(str(value))} is not a kind. Did you mean `kind: {match[0]}`?")
    return None


def _implied_trigger(kind: Kind, paths: tuple[str, ...], fields: Mapping[str, Any]) -> Trigger:
    """Claude Code has no `trigger`: it says the same with these two keys."""
    if _word(fields.get("disable-model-invocation")) == "true":
        return Trigger.MANUAL
    return Trigger.FILES if paths else TRIGGERS[kind][0]


def _allowed_trigger(kind: Kind, value: Any, paths: tuple[str, ...]) -> Trigger:
    if (word := _word(value)) not in TRIGGERS[kind]:
        raise Invalid(
            f"The kind {kind} cannot have the trigger {quoted(str(value))}. Use {' or '.join(TRIGGERS[kind])}."
        )
    if word == Trigger.FILES and not paths:
        raise Invalid("The trigger “files” needs `paths`. List patterns under it, such as `src/**/*.py`.")
    return Trigger(word)


def _variables(value: Any) -> dict[str, str | None]:
    """Each one's default, from a mapping. A list of names, or a name with no value, gives none."""
    with located("`variables`"):
        value = load_yaml(value) if isinstance(value, str) else value or {}
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, dict | list) or len(names) > MOST_VARIABLES:
            raise Invalid(f"Write up to {MOST_VARIABLES} lines of `name: default` under it.")
        declared: dict[str, str | None] = {}
        for name in names:
            if not (isinstance(name, str) and NAME.fullmatch(name)):
                raise Invalid(f"{quoted(str(name))} cannot name one. Use letters, digits and underscores.")
            declared[name] = names[name] if isinstance(names, dict) else None
            # YAML would have made 1.1 of 1.10, and 8 of 010.
            if not isinstance(declared[name], str | None):
                raise Invalid(f"The default of {name} must be text. Put it in quotes.")
        return declared


def _config(kind: Kind, value: Any) -> dict[str, Any]:
    with located("`config`"):
        # The specification allows only text under `metadata`.
        config = load_yaml(value) if isinstance(value, str) else value
    try:
        check_config(kind, config)
    except BadShape as error:
        raise Invalid(str(error), code="config") from None
    return config or {}
