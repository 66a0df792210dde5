"""Which of a bundle's files, and what in its text, can be run."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

_FOLDERS = ("scripts/", "hooks/", "bin/")
_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".command", ".ps1", ".psm1", ".bat", ".cmd", ".vbs", ".exe"),
    *(".py", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua", ".r", ".jar"),
}
# Clients run !`command` and ```! blocks while they load the skill, before the model sees it.
_SHELL = re.compile(r"```!(?P<block>.*?)(?:```|\Z)|(?<![\w`])!`(?P<inline>[^`]++)`", re.DOTALL)
_SHELL_MARK = re.compile(r"(?<=```)!|(?<![\w`])!(?=`)")


def is_script(path: str, content: bytes, *, is_executable: bool) -> bool:
    suffix = PurePosixPath(path.lower()).suffix
    if content.startswith(b"#!") or suffix in _SUFFIXES:
        return path != "SKILL.md"
    # Archives made on some file systems mark every file executable, prose included.
    return (is_executable or path.lower().startswith(_FOLDERS)) and suffix != ".md"


def inline_commands(instructions: str) -> Iterator[str]:
    for match in _SHELL.finditer(instructions):
        if command := (match["block"] or match["inline"] or "").strip():
            yield command


def without_inline_commands(instructions: str) -> str:
    """They stay as text, which no client runs."""
    return _SHELL_MARK.sub(" ", instructions)
