"""Find what a repository gives its agents, and make a bundle of each part."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import yaml

from memoryhub.bundles import frontmatter
from memoryhub.bundles.archives import bundle_in, group_by_skill
from memoryhub.bundles.bundle import SKILL_MD, Bundle, quoted
from memoryhub.bundles.manifest import NAME_LENGTH
from memoryhub.bundles.placement import patterns
from memoryhub.bundles.unpacking import Member, is_archive, unpack
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, Refusal, TooLarge
from memoryhub.lib.files.decoding import decode
from memoryhub.lib.files.structured import load_json

# `mhub pull` lists what it wrote in this file, and marks what it adds to a file that is the user's.
_LEDGER = ".memoryhub.json"
_PULLED = re.compile(r"<!-- memoryhub:begin.*<!-- memoryhub:end -->", re.DOTALL)
_OTHER_PEOPLES = {"node_modules", "site-packages", ".venv", "vendor", "third_party"}
_PART = re.compile(
    r"""(?P<folder>(?:.*/)??)(?:
        (?P<guide>agents\.md|(?:\.claude/)?claude\.md|\.cursorrules)
        | \.cursor/rules/(?P<cursor>.+)\.mdc
        | \.claude/rules/(?P<claude>.+)\.md
        | \.claude/agents/(?P<subagent>.+)\.md
        | (?P<other>\.cursor/rules/.+)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_AGENTS_MD_IMPORT = re.compile(r"^@(?:\.\.?/)?AGENTS\.md[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """A file or a skill's folder, with its bundle or why it has none."""

    source: str
    bundle: Bundle | None = None
    skipped: str = ""


def read_repository(filename: str, data: bytes) -> list[Part]:
    """Make a bundle of each skill, then each rule or subagent, in a repository's archive. A bad part stops no other."""
    if len(data) > limits.UPLOAD_BYTES:
        raise TooLarge(f"{quoted(filename)} is over the upload limit of {limits.UPLOAD_BYTES // limits.MIB} MiB.")
    is_lone = not is_archive(data)
    members = [Member(filename, data, executable=False)] if is_lone else unpack(data, with_links=True)
    parts = list(_Repository(members).parts())
    if not parts:
        raise Invalid(
            f"{quoted(filename)} holds no AGENTS.md, CLAUDE.md, Cursor rule, subagent or skill. "
            "Upload a zip or tar.gz of the repository, with its hidden folders."
        )
    if len(parts) > limits.BATCH_ITEMS:
        raise TooLarge(f"It holds {len(parts):,} parts, and the limit is {limits.BATCH_ITEMS:,}. Import it in pieces.")
    return parts


class _Repository:
    def __init__(self, members: list[Member]) -> None:
        self.wrapper = _wrapper(members)
        self.skills = group_by_skill(members)
        taken = {member.path for skill in self.skills.values() for member in skill}
        self.loose = [member for member in sorted(members, key=lambda each: each.path) if member.path not in taken]
        self.pulled = _pulled(next((each.data for each in self.loose if self._path(each) == _LEDGER), b"{}"))
        # Where each text was first seen, by its folder: CLAUDE.md is often a copy of AGENTS.md.
        self.guides: dict[tuple[str, str], str] = {}

    def parts(self) -> Iterator[Part]:
        for root, members in sorted(self.skills.items()):
            part = Part(root.removeprefix(self.wrapper) or SKILL_MD)
            try:
                self._check(part.source, members)
                yield replace(part, bundle=bundle_in(root, members))
            except Refusal as refusal:
                yield replace(part, skipped=refusal.message)
        for member in sorted(self.loose, key=lambda each: not each.path.lower().endswith("agents.md")):
            if found := _PART.fullmatch(source := self._path(member)):
                try:
                    self._check(source, [member])
                    yield Part(source, self._convert(found, re.sub(r"\r\n?", "\n", decode(member.data))))
                except Refusal as refusal:
                    yield Part(source, skipped=refusal.message)

    def _path(self, member: Member) -> str:
        return member.path.removeprefix(self.wrapper)

    def _check(self, source: str, members: list[Member]) -> None:
        if link := next((member for member in members if member.is_link), None):
            raise Invalid(f"{quoted(self._path(link))} is a link, and links are not followed.")
        if foreign := _OTHER_PEOPLES.intersection(source.rstrip("/").split("/")[:-1]):
            raise Invalid(f"It is under {min(foreign)}/, so it belongs to a dependency.")
        if all(self.pulled.get(self._path(each)) == hashlib.sha256(each.data).hexdigest() for each in members):
            raise Invalid("mhub pull wrote it, and it has not changed since.")

    def _convert(self, found: re.Match[str], text: str) -> Bundle:
        folder = found["folder"]
        if found["other"]:
            raise Invalid("Only .mdc files are read as Cursor rules.")
        if found["guide"]:
            return self._guide(found[0], folder, found["guide"], text)
        fields, body = _split(text)
        if found["subagent"]:
            name = _name(str(fields.get("name") or found["subagent"]))
            rest = {key: value for key, value in fields.items() if key not in ("name", "kind")}
            return _bundle({"name": name, "kind": Kind.SUBAGENT.value, **rest}, body)
        globs = fields.get("globs" if found["cursor"] else "paths")
        # `[*.ts, *.tsx]` is no YAML either.
        paths = patterns(globs[1:-1] if isinstance(globs, str) and globs[:1] + globs[-1:] == "[]" else globs)
        if globs and not paths:
            raise Invalid("Its file patterns cannot be read. Write them as a list, or on one line with commas.")
        description = str(fields.get("description") or "").strip()
        if str(fields.get("alwaysApply")).lower() == "true" or (found["claude"] and not paths):
            trigger, paths = _everywhere_in(folder)
        elif paths:
            trigger, paths = Trigger.FILES, tuple(_beneath(folder, path) for path in paths)
        else:
            trigger = Trigger.REQUEST if description else Trigger.MANUAL
        name = _name(f"{'cursor' if found['cursor'] else 'claude'}-{folder}{found['cursor'] or found['claude']}")
        return _prompt(name, description or f"Instructions from {found[0]}.", trigger, paths, body)

    def _guide(self, source: str, folder: str, filename: str, text: str) -> Bundle:
        body = _AGENTS_MD_IMPORT.sub("", _PULLED.sub("", text)).strip()
        if text.strip() and not body:
            raise Invalid("It only points to AGENTS.md, or holds only what mhub pull wrote.")
        if body and (first := self.guides.setdefault((folder, body), source)) != source:
            raise Invalid(f"It has the same text as {quoted(first)}.")
        return _prompt(_name(f"{filename}-{folder}"), f"Instructions from {source}.", *_everywhere_in(folder), body)


def _wrapper(members: list[Member]) -> str:
    """The one folder that holds everything, as in a download from GitHub. `.claude` and its like are no wrapper."""
    tops = {"".join(member.path.partition("/")[:2]) for member in members}
    top = tops.pop() if len(tops) == 1 else ""
    return top if top.endswith("/") and not top.startswith(".") else ""


def _pulled(ledger: bytes) -> dict[str, str]:
    try:
        return {path: digest for entry in load_json(decode(ledger)).values() for path, digest in entry["files"].items()}
    except (AttributeError, LookupError, Refusal, TypeError):
        return {}


def _split(text: str) -> tuple[dict[str, Any], str]:
    if (front := frontmatter.split(text)) is None:
        if text.lstrip().startswith("---"):
            raise Invalid("Its frontmatter is not closed. End it with a `---` line.")
        return {}, text
    with suppress(Invalid):
        return frontmatter.load(front), front.body
    # Cursor writes `globs: *.py` and `description: Use when: …`, neither of which is YAML.
    return frontmatter.load(frontmatter.with_plain_values(front, "description", "globs", "paths")), front.body


def _everywhere_in(folder: str) -> tuple[Trigger, tuple[str, ...]]:
    return (Trigger.FILES, (f"{_literal(folder)}**",)) if folder else (Trigger.ALWAYS, ())


def _beneath(folder: str, pattern: str) -> str:
    """A nested rule's pattern, from the repository's root. One with no slash matches at any depth."""
    if not folder or pattern.startswith(folder):
        return pattern
    return f"{_literal(folder)}{'' if '/' in pattern else '**/'}{pattern.lstrip('/')}"


def _literal(folder: str) -> str:
    """`app/[id]/` is a folder's name, and no choice of letters."""
    return re.sub(r"[\[*?]", r"[\g<0>]", folder)


def _name(text: str) -> str:
    """The same for the same text, so that a second import makes new versions of the same skills."""
    name = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    if name and len(name) <= NAME_LENGTH and text.isascii():
        return name
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{name[: NAME_LENGTH - 9].rstrip('-')}-{digest}".lstrip("-")


def _prompt(name: str, description: str, trigger: Trigger, paths: tuple[str, ...], body: str) -> Bundle:
    fields = {"name": name, "description": description, "kind": Kind.SYSTEM_PROMPT.value, "trigger": trigger.value}
    return _bundle({**fields, "paths": list(paths)} if paths else fields, body)


def _bundle(fields: Mapping[str, Any], body: str) -> Bundle:
    if not body.strip():
        raise Invalid("It holds no instructions.")
    front = yaml.safe_dump(dict(fields), allow_unicode=True, sort_keys=False, width=float("inf"))
    return Bundle.from_texts({SKILL_MD: f"---\n{front}---\n\n{body.strip()}\n"})
