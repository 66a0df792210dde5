"""Where a component's files go in a repository, so that Claude Code, Codex and Cursor read them."""

import codecs
import json
import re
from collections.abc import Sequence

from memoryhub.client.folders.bundles import SKILL_MD, Bundle, File, without_evals
from memoryhub.harness.components import Component
from memoryhub.harness.folders import CLAUDE_SKILLS, CODEX_SKILLS, SUBAGENTS, with_field, with_name
from memoryhub.harness.kinds import ON_DEMAND, STANDING, Kind, Trigger
from memoryhub.harness.variables import fill_known

_CODEX_MANUAL = {"agents/openai.yaml": File(b"policy:\n  allow_implicit_invocation: false\n", executable=False)}
_DESCRIPTION = re.compile(r"^description *:.*\n(?:(?:[ \t].*)?\r?\n)*", re.MULTILINE)
_BEGIN = "<!-- memoryhub:begin (`mhub pull` rewrites this part) -->"
_END = "<!-- memoryhub:end -->"
_OURS = re.compile(r"(?P<gap>(?:\r?\n){0,2})<!-- memoryhub:begin.*<!-- memoryhub:end -->\r?\n?", re.DOTALL)
_IMPORT = "@AGENTS.md"


def is_read_by_clients(component: Component) -> bool:
    """Whether the component is of a kind that Claude Code, Cursor and Codex load from files."""
    return component.kind in ON_DEMAND | STANDING


def has_files(component: Component) -> bool:
    """Whether a pull for agent clients gives the component files of its own, beside any text in AGENTS.md."""
    return component.kind in ON_DEMAND or (component.kind in STANDING and component.trigger != Trigger.ALWAYS)


def files_of(component: Component, bundle: Bundle, *, with_codex: bool) -> Bundle:
    """The files by which Claude Code, Cursor and Codex load a component, by their paths from the repository's root."""
    name, paths = component.name, component.paths
    skill_md = bundle[SKILL_MD]._replace(data=loadable(bundle[SKILL_MD].data, component))
    if component.kind == Kind.SUBAGENT:
        return {f"{SUBAGENTS}/{name}.md": skill_md}
    if component.kind in STANDING and paths:
        return {
            f".claude/rules/{name}.md": _rule(f"paths: {_yaml(paths)}", component),
            f".cursor/rules/{name}.mdc": _rule(f"globs: {','.join(paths)}\nalwaysApply: false", component),
        }
    files = without_evals(bundle) | {SKILL_MD: _with_trigger(skill_md, component)}
    copies = {CLAUDE_SKILLS: files}
    if with_codex:
        copies[CODEX_SKILLS] = (_CODEX_MANUAL if component.trigger == Trigger.MANUAL else {}) | files
    return {f"{folder}/{name}/{path}": file for folder, copy in copies.items() for path, file in copy.items()}


def loadable(skill_md: bytes, component: Component) -> bytes:
    """Rewrite a SKILL.md of any encoding as UTF-8, under the component's name, so that agent programs can load it."""
    try:
        text = skill_md.decode("utf-16" if skill_md[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        # Only the server can tell its encoding, so its words are those that the server read. Its settings stay.
        front = skill_md.decode(errors="replace").partition("\n")[2].partition("\n---")[0]
        description = f"description: {json.dumps(component.description, ensure_ascii=False)}\n"
        fields = _DESCRIPTION.sub(lambda _: description, f"{front}\n")
        text = f"---\n{fields}---\n\n{component.instructions}\n"
    return with_name(text, component.name)


def standing_texts(components: Sequence[Component]) -> list[str]:
    """The instructions of the components that always apply, which go into AGENTS.md."""
    standing = (each for each in components if each.trigger == Trigger.ALWAYS and is_read_by_clients(each))
    return [fill_known(each.instructions, each.variables, {}) for each in standing]


def agents_md(text: str, standing: Sequence[str]) -> str:
    """The AGENTS.md `text` with MemoryHub's section set to `standing`, less any that equals the user's own part."""
    own = _OURS.sub("", text).replace("\r\n", "\n").strip()
    return _with_our_part(text, "\n\n".join(each for each in standing if each != own))


def claude_md(text: str, standing: Sequence[str]) -> str:
    """A CLAUDE.md that imports AGENTS.md if there are `standing` instructions, so that Claude Code reads them."""
    is_wanted = standing and _IMPORT not in _OURS.sub("", text).split()
    return _with_our_part(text, _IMPORT if is_wanted else "")


def _with_our_part(text: str, part: str) -> str:
    block = f"{_BEGIN}\n{part}\n{_END}\n" if part else ""
    if ours := _OURS.search(text):
        before, after = text[: ours.start()], text[ours.end() :]
        return before + (ours["gap"] + block if block or after else "") + after
    return f"{text}\n\n{block}" if text and block else text + block


def _rule(fields: str, component: Component) -> File:
    return File(f"---\n{fields}\n---\n\n{component.instructions}\n".encode(), executable=False)


def _with_trigger(skill_md: File, component: Component) -> File:
    """Say it in Claude Code's words too, since it knows no `trigger`."""
    if component.trigger == Trigger.MANUAL:
        key, value = "disable-model-invocation", "true"
    elif component.paths:
        key, value = "paths", _yaml(component.paths)
    else:
        return skill_md
    return skill_md._replace(data=with_field(skill_md.data, key, value))


def _yaml(paths: Sequence[str]) -> str:
    return json.dumps(paths, ensure_ascii=False)
