"""Which of a bundle's files can be run."""

from pathlib import PurePosixPath

_FOLDERS = ("scripts/", "hooks/", "bin/")
_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".command", ".ps1", ".psm1", ".bat", ".cmd", ".vbs", ".exe"),
    *(".py", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua", ".r", ".jar"),
}


def is_script(path: str, content: bytes, *, is_executable: bool) -> bool:
    suffix = PurePosixPath(path.lower()).suffix
    if content.startswith(b"#!") or suffix in _SUFFIXES:
        return path != "SKILL.md"
    # Archives made on some file systems mark every file executable, prose included.
    return (is_executable or path.lower().startswith(_FOLDERS)) and suffix != ".md"
