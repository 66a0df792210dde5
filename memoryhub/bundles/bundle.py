"""The files of one version of a skill."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Self

from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import decode, storable

SKILL_MD = "SKILL.md"
PATH_BYTES = 255

_ABSOLUTE = re.compile(r"/|[A-Za-z]:")
# Controls, invisible formatting, surrogates and line breaks: each lets one name pass for another.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")


@dataclass(frozen=True)
class Bundle:
    """The files of one version of a skill. Making one checks that they are within the limits and safe to unpack."""

    files: Mapping[str, bytes]
    executable: frozenset[str] = frozenset()
    folder: str | None = None
    """The name of the folder it came in, if any."""

    def __post_init__(self) -> None:
        _check_size(self.files)
        for path in self.files:
            _check_path(path)
        _check_conflicts(self.files)
        files = {_stored_as(path): bytes(data) for path, data in self.files.items()}
        executable = frozenset(_stored_as(path) for path in self.executable).intersection(files)
        object.__setattr__(self, "files", MappingProxyType(dict(sorted(files.items()))))
        object.__setattr__(self, "executable", executable)
        _check_skill_md(files)

    @classmethod
    def from_texts(cls, files: Mapping[str, str]) -> Self:
        return cls({path: _encode(path, text) for path, text in files.items()})

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the paths and bytes. It is stored, so how it is computed must not change."""
        listing = hashlib.sha256()
        for path, data in self.files.items():
            listing.update(f"{hashlib.sha256(data).hexdigest()}  {path}\n".encode())
        return listing.hexdigest()

    @cached_property
    def skill_md(self) -> str:
        return decode(self.files[SKILL_MD])


def is_skill_md(path: str) -> bool:
    return path.lower() == SKILL_MD.lower()


def is_served(path: str) -> bool:
    """Whether agents receive the file. `evals/` holds the answers to the skill's tests."""
    return not path.casefold().startswith("evals/")


def text_of_file(data: bytes) -> str | None:
    """The file as text that PostgreSQL can store, or None when it is binary."""
    try:
        return decode(data)
    except Invalid:
        # A few stray bytes must not take a script out of the reviewer's sight.
        text = storable(data.decode(errors="replace"))
        sample = text[:8192]
        return text if len(_NOT_TEXT.findall(sample)) * 20 <= len(sample) else None


def check_inside(path: str) -> None:
    """Refuse a path that would be unpacked outside its folder."""
    if _ABSOLUTE.match(path) or ".." in path.split("/"):
        raise Invalid(f"{quoted(path)} points outside the skill's folder. Use a relative path without '..'.")


def quoted(path: str) -> str:
    """An unchecked path, shortened and put in quotes for a message."""
    return repr(path if len(path) <= 120 else path[:120] + "…")


def _stored_as(path: str) -> str:
    return SKILL_MD if is_skill_md(path) else path


def _encode(path: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise Invalid(f"Line {line} of {quoted(path)} holds half of a surrogate pair. Remove it.") from None


def _check_size(files: Mapping[str, bytes]) -> None:
    if len(files) > limits.BUNDLE_FILES:
        raise TooLarge(f"The skill has {len(files):,} files, and the limit is {limits.BUNDLE_FILES}. Leave some out.")
    if sum(map(len, files.values())) > limits.BUNDLE_BYTES:
        raise TooLarge(
            f"The skill is over the limit of {limits.BUNDLE_BYTES // limits.MIB} MiB unpacked. "
            "Leave out its largest files."
        )


def _check_path(path: str) -> None:
    check_inside(path)
    parts = path.split("/")
    if len(path.encode(errors="replace")) > PATH_BYTES:
        fault = f"is longer than {PATH_BYTES} bytes"
    elif "\\" in path:
        fault = "has a backslash, where folders are separated by '/'"
    elif any(unicodedata.category(character) in _UNPRINTABLE for character in path):
        fault = "has a control or invisible character"
    elif not all(part.strip(". ") for part in parts):
        fault = "has a part with no name"
    elif ".git" in map(str.lower, parts):
        fault = "would be read by Git as its own data"
    else:
        return
    raise Invalid(f"The path {quoted(path)} {fault}. Rename the file.")


def _check_conflicts(paths: Iterable[str]) -> None:
    """Refuse names that macOS or Windows would unpack on top of each other."""
    files: dict[str, str] = {}
    for path in paths:
        other = files.setdefault(unicodedata.normalize("NFD", path).casefold(), path)
        if other != path:
            raise Invalid(f"{other!r} and {path!r} are the same file on macOS or Windows. Rename one.")
    for folder, path in files.items():
        while folder := folder.rpartition("/")[0]:
            if folder in files:
                raise Invalid(f"{files[folder]!r} is both a file and the folder of {path!r}. Rename one.")


def _check_skill_md(files: Mapping[str, bytes]) -> None:
    if SKILL_MD not in files:
        raise Invalid("The skill has no SKILL.md. Add one at the top of its folder.")
    with located(SKILL_MD):
        text = decode(files[SKILL_MD])
    if not text.strip():
        raise Invalid("SKILL.md is empty. Write the skill's name, description and instructions in it.")
