"""What the client returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

Result = TypeVar("Result", "Skill", "Version", "Intake", "Gate", "Evaluation")


@dataclass(frozen=True)
class Skill:
    """A version of a skill, as an agent receives it."""

    name: str
    version: int
    digest: str
    description: str
    instructions: str = field(repr=False)
    exposure: str | None = field(repr=False)
    """Send it back with the run. None when an outage left nothing on record for this subject."""
    stale: bool = False
    """The server is down, and this is the last answer known."""


@dataclass(frozen=True)
class Version:
    skill: str
    number: int
    state: str
    digest: str


@dataclass(frozen=True)
class Intake:
    """How many of the reported runs were new, were longer than before, or were already stored."""

    created: int
    extended: int
    duplicates: int


@dataclass(frozen=True)
class Gate:
    name: str
    result: str
    detail: str


@dataclass(frozen=True)
class Evaluation:
    id: str
    skill: str
    version: int
    version_state: str
    status: str
    message: str
    gates: tuple[Gate, ...] | None
    """None for a reviewer or an admin who has yet to lock their votes."""

    @property
    def pending(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def passed(self) -> bool:
        """No gate failed, though some may be unknown. The version's state tells, even while gates are hidden."""
        return self.version_state in ("candidate", "approved", "canary", "published", "deprecated")

    @property
    def rejected(self) -> bool:
        return self.version_state in ("rejected", "quarantined")


def parse(kind: type[Result], reply: Mapping[str, Any]) -> Result:
    """Take the fields that this client knows, since a newer server may send more."""
    return kind(**{each.name: reply[each.name] for each in fields(kind) if each.name in reply})
