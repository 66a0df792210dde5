"""What a skill asks to run, and how that differs from one version to the next."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from memoryhub.bundles.bundle import Bundle, is_served, text_of_file
from memoryhub.bundles.invisible import reveal
from memoryhub.bundles.manifest import PLACEMENT_FIELDS, STANDARD_FIELDS, read_manifest
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.lib.text.scripts import BAN_FIELDS, inline_commands, is_script, may_declare_commands

# Spaces and commas separate tools, except in parentheses: `Read, Bash(git add:*) Grep`.
_TOOL = re.compile(r"(?:[^\s,(]|\([^)]*+\)?|(?!))++")
# Claude Code's fields that change what a skill or a subagent may do, or when and where it runs.
_SETTINGS = {
    *("permissionMode", "memory", "isolation", "background", "skills", "maxTurns", "initialPrompt", "model", "effort"),
    *("context", "agent", "shell", "disable-model-invocation", "user-invocable"),
}
_HOST = re.compile(r"(?:https?|wss?|ftp)://(?:[^\s/@]{1,200}@)?(\w[\w.-]{0,252})", re.IGNORECASE)
_SHELL_BLOCK = re.compile(r"```(?:bash|sh|shell|zsh|console)\r?\n([^`]*+)")
_COMMAND = re.compile(r"(?:^|\| |&& |\$\()(?:\$ |sudo )?[ \t]{0,40}([a-z][\w.-]{1,40})(?= |\r?$)", re.MULTILINE)
_SHELL_WORDS = {"if", "then", "else", "elif", "fi", "for", "while", "do", "done", "case", "esac", "cd", "echo", "exit"}
MOST_NAMED = 500
_ONLY_DESCRIBE = {"version", "author", "tags", "color", "argument-hint", "arguments", "when_to_use"}


@dataclass(frozen=True)
class Permission:
    kind: str
    """Such as `tool`, `hook` or `script`, or the kind of a component that has a `config`."""
    detail: str


_EVERY_TOOL = Permission("tool", "every tool of the agent that calls it, since it lists none")


@dataclass(frozen=True)
class PermissionChange:
    change: Literal["added", "removed", "changed"]
    kind: str
    detail: str

    @property
    def only_narrows(self) -> bool:
        """Whether it can only allow less. Removing a ban, a setting or an enforced rule may allow more than before."""
        return self.change == "removed" and self.kind in (
            "tool",
            "hook",
            "mcp server",
            "shell",
            "script",
            "host",
            "command",
        )


def permission_changes(old: Bundle | None, new: Bundle | None) -> list[PermissionChange]:
    """The tools, hooks, scripts and settings that `new` adds, changes and removes, in that order, for a reviewer."""
    before, after = _requests(old) if old else {}, _requests(new) if new else {}
    if _EVERY_TOOL in after:
        # It has lost none of those that it used to list.
        before = {asked: behind for asked, behind in before.items() if asked.kind != "tool" or asked in after}
    return [
        *(_change("added", asked) for asked in after if asked not in before),
        *(_change("changed", asked) for asked in after if before.get(asked, after[asked]) != after[asked]),
        *(_change("removed", asked) for asked in before if asked not in after),
    ]


def changes_what_may_run(old: Bundle, new: Bundle) -> bool:
    """Whether any permission differs. Naming a host or a command grants nothing, and a reviewer is shown it."""
    return any(change.kind not in ("host", "command") for change in permission_changes(old, new))


def placement_changes(old: Component | None, new: Component) -> list[PermissionChange]:
    """How a component's trigger, and each entry of the config that code enforces for it, differ from `old`."""
    changes = []
    if _when(new) != (_when(old) if old else Trigger.REQUEST):
        detail = f"{_when(old)} → {_when(new)}" if old else _when(new)
        changes.append(_change("changed" if old else "added", Permission("trigger", detail)))
    kind, before, after = new.kind.replace("_", " "), _entries(old) if old else {}, _entries(new)
    changes += [_change("added", Permission(kind, entry)) for entry in after if entry not in before]
    changes += [_change("removed", Permission(kind, entry)) for entry in before if entry not in after]
    if [entry for entry in before if entry in after] != [entry for entry in after if entry in before]:
        changes.append(_change("changed", Permission(kind, "the order of its entries")))
    return changes


def _when(component: Component) -> str:
    return f"{component.trigger}: {', '.join(component.paths)}" if component.paths else component.trigger


def _entries(component: Component) -> dict[str, None]:
    entries = []
    for key, value in sorted(component.config.items()):
        if value and isinstance(value, dict):
            entries += [f"{key}.{name}: {_compact(entry)}" for name, entry in sorted(value.items())]
        else:
            # An empty list of what is allowed is not the same as no list.
            entries += [f"{key}: {_compact(entry)}" for entry in _as_list(value) or [value]]
    return dict.fromkeys(entries)


def _change(change: Literal["added", "removed", "changed"], permission: Permission) -> PermissionChange:
    return PermissionChange(change, permission.kind, reveal(permission.detail))


def _requests(bundle: Bundle) -> dict[Permission, tuple[bytes, bool] | None]:
    """Each permission, and for a file what stands behind its path."""
    manifest = read_manifest(bundle)
    shell = (Permission("shell", command) for command in inline_commands(manifest.instructions))
    files = {
        Permission(kind, path): (data, path in bundle.executable)
        for path, data in bundle.files.items()
        if (kind := _kind_of_file(path, data, is_executable=path in bundle.executable))
    }
    return {**dict.fromkeys([*_declared(manifest.fields), *shell]), **files, **dict.fromkeys(_named_in_text(bundle))}


def _named_in_text(bundle: Bundle) -> list[Permission]:
    """The hosts that its files give addresses of, and the programs that its shell code starts lines with."""
    hosts, commands = set(), set()
    for path, data in bundle.files.items():
        if is_served(path) and (text := text_of_file(data)):
            hosts.update(_HOST.findall(text))
            for code in [text] if path.endswith((".sh", ".bash")) else _SHELL_BLOCK.findall(text):
                commands.update(_COMMAND.findall(code.replace("\\\n", " ")))
    named = {"host": {host.lower().rstrip(".") for host in hosts}, "command": commands - _SHELL_WORDS}
    return [Permission(kind, name) for kind, names in named.items() for name in sorted(names)[:MOST_NAMED]]


def _declared(fields: Mapping[str, Any]) -> Iterator[Permission]:
    if fields.get("kind") == Kind.SUBAGENT and fields.get("tools") is None:
        yield _EVERY_TOOL
    for name, value in fields.items():
        if name in ("allowed-tools", "tools", *BAN_FIELDS):
            yield from (Permission("banned tool" if name in BAN_FIELDS else "tool", tool) for tool in _tools(value))
        elif name in ("hooks", "mcpServers"):
            yield from (Permission("hook" if name == "hooks" else "mcp server", entry) for entry in _named(value))
        elif name not in STANDARD_FIELDS | PLACEMENT_FIELDS | _ONLY_DESCRIBE:
            yield Permission("setting" if name in _SETTINGS else "unknown field", f"{name}: {_compact(value)}")


def _kind_of_file(path: str, data: bytes, *, is_executable: bool) -> str:
    if is_script(path, data, is_executable=is_executable):
        return "script"
    if may_declare_commands(path):
        return "client settings"
    return "unknown folder" if any(folder.startswith(".") for folder in path.split("/")[:-1]) else ""


def _tools(value: Any) -> Iterator[str]:
    for entry in _as_list(value):
        yield from _TOOL.findall(entry) if isinstance(entry, str) else [_compact(entry)]


def _named(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, entries in value.items():
            yield from (f"{name}: {_compact(entry)}" for entry in _as_list(entries))
    else:
        yield from map(_compact, _as_list(value))


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
