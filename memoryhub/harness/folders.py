"""Where agent programs such as Claude Code and Codex look for components, and what they need to load one."""

import json
import re

# Neither program reads the other's.
CLAUDE_SKILLS = ".claude/skills"
CODEX_SKILLS = ".agents/skills"
SUBAGENTS = ".claude/agents"
SCRIPTS = ".memoryhub/scripts"
# The top folders of those, and the one that Codex used before.
HARNESS_FOLDERS = (".agents", ".claude", ".codex", ".memoryhub")
# What is in these can grant tools or run hooks.
AGENT_SETTINGS = frozenset({".agents", ".claude", ".codex", ".cursor", ".mcp.json"})

_OPENING = re.compile(rb"\s*---[ \t]*\r?\n")
_NAME = re.compile(rb"""(?m)^(name *: *["']?)[a-z0-9-]+(?=["']?[ \t]*(?:#.*)?\r?$)""")


def with_name(skill_md: str, name: str) -> bytes:
    """A SKILL.md as UTF-8, whose frontmatter gives `name` if it gave none, or the skill has been renamed since.

    Agent programs skip a skill with no name, or with one that is not its folder's.
    """
    head, closing, body = skill_md.encode().partition(b"\n---")
    renamed = _NAME.sub(rb"\g<1>%s" % name.encode(), head, count=1) if _OPENING.match(head) else head
    return with_field(renamed + closing + body, "name", json.dumps(name))


def with_field(skill_md: bytes, key: str, value: str) -> bytes:
    """Put a field at the top of a SKILL.md's frontmatter, unless it has that field already."""
    if not (opening := _OPENING.match(skill_md)):
        return skill_md
    rest = skill_md[opening.end() :]
    has_key = re.search(rf"""(?m)^["']?{key}["']? *:""".encode(), rest.partition(b"\n---")[0])
    # A line put before an indented or {…} mapping would break it.
    if has_key or re.match(rb"(?:[ \t]*(?:#.*)?\r?\n)*(?: +[^\s#]|\{)", rest):
        return skill_md
    return opening[0] + f"{key}: {value}\n".encode() + rest
