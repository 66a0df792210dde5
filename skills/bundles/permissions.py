"""What a skill asks to run, and how that differs from one version to the next."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from skills.bundles.bundle import SKILL_MD, Bundle
from skills.bundles.invisible import reveal
from skills.bundles.manifest import read_manifest

_SCRIPT_FOLDERS = ("scripts/", "hooks/", "bin/")
_SCRIPT_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".command", ".ps1", ".psm1", ".bat", ".cmd", ".vbs", ".exe"),
    *(".py", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua", ".r", ".jar"),
}
# Spaces and commas separate tools, except in parentheses: `Read, Bash(git add:*) Grep`.
_TOOL = re.compile(r"(?:[^\s,(]|\([^)]*+\)?)++")
# Clients run !`command` and ```! blocks while they load the skill, before the model sees it.
_SHELL = re.compile(r"```!(?P<block>.*?)(?:```|\Z)|(?<![\w`])!`(?P<inline>[^`]++)`", re.DOTALL)


@dataclass(frozen=True)
class Permission:
    kind: str
    """`tool`, `hook`, `shell` or `script`."""
    detail: str


@dataclass(frozen=True)
class PermissionChange:
    change: Literal["added", "removed", "changed"]
    kind: str
    detail: str


def permission_changes(old: Bundle | None, new: Bundle) -> list[PermissionChange]:
    """What a reviewer should see before `new` replaces `old`: additions, then changes, then removals."""
    before, after = _requests(old) if old else {}, _requests(new)
    return [
        *(_change("added", asked) for asked in after if asked not in before),
        *(_change("changed", asked) for asked in after if before.get(asked, after[asked]) != after[asked]),
        *(_change("removed", asked) for asked in before if asked not in after),
    ]


def _change(change: Literal["added", "removed", "changed"], permission: Permission) -> PermissionChange:
    return PermissionChange(change, permission.kind, reveal(permission.detail))


def _requests(bundle: Bundle) -> dict[Permission, tuple[bytes, bool] | None]:
    """Each permission, and for a script what stands behind its path."""
    manifest = read_manifest(bundle)
    declared = [
        *(Permission("tool", tool) for tool in _tools(manifest.fields.get("allowed-tools"))),
        *(Permission("hook", hook) for hook in _hooks(manifest.fields.get("hooks"))),
        *(Permission("shell", command) for command in _commands(manifest.instructions)),
    ]
    scripts = {
        Permission("script", path): (data, path in bundle.executable)
        for path, data in bundle.files.items()
        if _is_script(bundle, path)
    }
    return {**dict.fromkeys(declared), **scripts}


def _tools(value: Any) -> Iterator[str]:
    for entry in _as_list(value):
        yield from _TOOL.findall(entry) if isinstance(entry, str) else [_compact(entry)]


def _hooks(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for event, hooks in value.items():
            yield from (f"{event}: {_compact(hook)}" for hook in _as_list(hooks))
    else:
        yield from map(_compact, _as_list(value))


def _commands(instructions: str) -> Iterator[str]:
    for match in _SHELL.finditer(instructions):
        if command := (match["block"] or match["inline"] or "").strip():
            yield command


def _is_script(bundle: Bundle, path: str) -> bool:
    file = PurePosixPath(path.lower())
    if bundle.files[path].startswith(b"#!") or file.suffix in _SCRIPT_SUFFIXES:
        return path != SKILL_MD
    # Archives made on some file systems mark every file executable, prose included.
    runnable = path in bundle.executable or path.lower().startswith(_SCRIPT_FOLDERS)
    return runnable and file.suffix != ".md"


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
