"""What an agent did on the way to its answer."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any, Self


class StepKind(StrEnum):
    ACTION = "action"  # It called one of the task's tools.
    LOAD = "load"  # A skill's body entered its context.
    READ = "read"  # It read one of a skill's files.
    STATE = "state"  # It asked to change the working state.
    GUARD = "guard"  # A rule fired on the input, the context or the response.


@dataclass(frozen=True)
class Step:
    kind: StepKind
    # The tool, the skill, `skill/path`, the state's field, or the stage at which a rule fired.
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: str = ""
    # It was asked for, and did not happen.
    blocked: bool = False
    # Each as `component/rule`.
    fired: tuple[str, ...] = ()
    # Of a load: whether the working state called for that skill then. None when no rule of the state names it.
    fits: bool | None = None
    # The working state afterwards, if the harness has one.
    state: Mapping[str, Any] | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"kind": self.kind.value, "fired": list(self.fired)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        known = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        return cls(**known | {"kind": StepKind(data["kind"]), "fired": tuple(data.get("fired", ()))})
