"""What linting or checking a skill came to."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """One thing to read. Its `path` is from the working folder, and is empty if it is about no file."""

    level: Literal["error", "warning", "note"]
    rule: str
    message: str
    path: str = ""
    line: int = 1

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path else ""


@dataclass(frozen=True)
class Checked:
    name: str
    result: Literal["unchanged", "passed", "failed", "incomplete", "timed out", "error"]
    # Our own words, with nothing of the skill's in them.
    summary: str
    notes: tuple[Note, ...] = ()
    version: int | None = None
    url: str = ""
