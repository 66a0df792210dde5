"""What the client returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, TypeVar

from memoryhub.harness.components import Component
from memoryhub.harness.variables import Declared, fill

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Result = TypeVar("Result", bound="DataclassInstance")


@dataclass(frozen=True)
class Skill:
    """A version of a skill, as an agent receives it."""

    name: str
    version: int
    digest: str
    description: str
    instructions: str = field(repr=False)
    exposure: str | None = field(repr=False, compare=False)
    """Send it back with the run. None when an outage left nothing on record for this subject."""
    stale: bool = False
    """The server is down, and this is the last answer known."""
    kind: str = "skill"
    variables: Declared = field(default_factory=dict, hash=False)
    """What its instructions have `{{name}}` for, with each one's default or None."""

    def fill(self, /, **values: object) -> str:
        """Its instructions with its variables filled in. Raises `MissingVariable` if one has no value or default."""
        return fill(self.name, self.instructions, self.variables, values)


@dataclass(frozen=True, kw_only=True)
class Served(Component):
    """A live component of the harness. `exposure` and `stale` are as for a `Skill`."""

    version: int = field()
    digest: str
    exposure: str | None = field(repr=False)
    stale: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        known = vars(Component.from_json(data))
        return cls(**known, digest=data["digest"], exposure=data["exposure"], stale=data.get("stale", False))


@dataclass(frozen=True)
class Imported:
    """What became of one file or folder of a repository."""

    source: str
    version: "Version | None"
    skipped: str
    name: str = ""
    suggested_name: str = ""
    """A name that it could have, if it was skipped because a different skill has its own."""


@dataclass(frozen=True)
class Version:
    skill: str
    number: int
    state: str
    digest: str
    stale: bool = False
    branch: str = ""
    release: int | None = None
    """The release with which it takes each step."""
    is_removal: bool = False


@dataclass(frozen=True)
class Release:
    number: int
    state: str
    versions: tuple[Version, ...]
    stale: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return parse(cls, {**data, "versions": tuple(parse(Version, each) for each in data["versions"])})


@dataclass(frozen=True)
class Campaign:
    id: str
    skill: str
    method: str
    status: str
    message: str
    round: int
    rounds: int
    token_budget: int
    estimate: Mapping[str, Any]
    target: str | None
    """The component that its winner edits."""
    version: int | None
    """What its winner became, once it was sent to review."""


@dataclass(frozen=True)
class Intake:
    """How many of the reported runs were new, were longer than before, or were already stored."""

    created: int
    extended: int
    duplicates: int
    conflicts: int = 0
    """Left out, because a run with other messages has their id."""
    erased: int = 0
    """Left out, because they date from before their subject's erasure."""
    queued: int = 0
    """Waiting in the outbox, so the server has yet to count them."""
    ignored: list[str] = field(default_factory=list, hash=False)
    """The names of the fields that were sent and not kept."""


@dataclass(frozen=True)
class Refused:
    """A report that waited in the outbox, and that the server then would not take."""

    kind: str
    """The route that it was for: `trajectories` or `outcomes`."""
    report: Mapping[str, Any] = field(repr=False)
    reason: str


@dataclass(frozen=True)
class Gate:
    name: str
    result: str
    detail: str


@dataclass(frozen=True)
class Estimate:
    endpoint: str
    calls: int
    tokens: int
    cost: float | None
    smallest_gain: float | None
    what_it_can_show: str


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
    endpoint: str = ""

    @property
    def pending(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def passed(self) -> bool:
        """Whether no gate failed, though some may be unknown. The version's state tells, even if gates are hidden."""
        return self.version_state in ("candidate", "approved", "canary", "published", "removed", "deprecated")

    @property
    def rejected(self) -> bool:
        return self.version_state in ("rejected", "returned", "quarantined")


@dataclass(frozen=True)
class Written:
    """What became of a memory entry that was sent. It has no id if it was declined."""

    id: str | None
    status: str
    type: str | None
    reason: str


@dataclass(frozen=True)
class Memory:
    id: str
    content: str
    conditions: str
    type: str
    source: str
    scope: str
    key: str
    unconfirmed: bool
    occurred_at: str
    score: float | None = None
    relevance: float | None = None
    """From 0 to 1, and alike in every reply. None if the server did not judge it."""
    outdated: bool = False
    """A later entry seems to replace it."""
    status: str = "active"
    tags: list[str] = field(default_factory=list, hash=False)
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        notes = [self.type, self.occurred_at[:10], self.unconfirmed and "unconfirmed", self.outdated and "outdated"]
        notes += [f"when: {self.conditions}"] if self.conditions else []
        return " ".join(f"{self.content} ({', '.join(str(note) for note in notes if note)})".split())


@dataclass(frozen=True)
class Recalled:
    core: tuple[Memory, ...]
    constraints: tuple[Memory, ...]
    memories: tuple[Memory, ...]
    left_out: int
    """How many more did not fit the budget."""
    lacking: tuple[str, ...] = ()
    """What the server's models would have added, had they been there."""

    def __iter__(self) -> Iterator[Memory]:
        return iter((*self.constraints, *self.core, *self.memories))

    def __len__(self) -> int:
        return len(self.constraints) + len(self.core) + len(self.memories)

    @property
    def text(self) -> str:
        """The recalled entries as a bulleted list, for a prompt."""
        return "\n".join(f"- {memory}" for memory in self)


@dataclass(frozen=True)
class Receipt:
    """The proof of an erasure, with how many rows of each kind went."""

    id: str
    created_at: str
    counts: dict[str, int] = field(hash=False)


@dataclass(frozen=True)
class Experience:
    text: str
    """What earlier tasks taught, for a prompt. It is empty if nothing matched."""
    architecture: str | None
    version: int | None
    exposure: str | None


@dataclass(frozen=True)
class KeptNote:
    """What became of a note that `learn` drew from a task. It has no id or form if it was declined."""

    id: str | None
    form: str | None
    status: str
    reason: str


@dataclass(frozen=True)
class Handover:
    goals: tuple[Memory, ...]
    decisions: tuple[Memory, ...]
    commitments: tuple[Memory, ...]
    constraints: tuple[Memory, ...]
    notes: tuple[Memory, ...]


def parse(kind: type[Result], reply: Mapping[str, Any]) -> Result:
    """Build a result from the server's reply, with only the fields that this client knows: a newer one sends more."""
    return kind(**{each.name: reply[each.name] for each in fields(kind) if each.name in reply})
