"""One version of one part of a harness, as plain data."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.harness.variables import Declared, fill


@dataclass(frozen=True)
class Component:
    name: str
    kind: Kind = Kind.SKILL
    trigger: Trigger = Trigger.REQUEST
    # The file patterns of the trigger `files`.
    paths: tuple[str, ...] = ()
    description: str = ""
    instructions: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None
    # What agents are served of its bundle, SKILL.md too. Empty where only its text was asked for.
    files: Mapping[str, bytes] = field(default_factory=dict)
    executable: frozenset[str] = frozenset()
    # What its instructions have `{{name}}` for, with each one's default or None.
    variables: Declared = field(default_factory=dict)

    def fill(self, /, **values: object) -> str:
        """Its instructions with its variables filled in. Values that it does not declare are passed over."""
        return fill(self.name, self.instructions, self.variables, values)

    @cached_property
    def file_digests(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind.value,
            "trigger": self.trigger.value,
            "paths": list(self.paths),
            "description": self.description,
            "instructions": self.instructions,
            "config": dict(self.config),
            "version": self.version,
            "files": {path: file_as_json(content) for path, content in self.files.items()},
            "executable": sorted(self.executable),
            "variables": dict(self.variables),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read what `as_json` wrote. Unknown fields are skipped, so that an older client can read a newer server."""
        return cls(
            name=data["name"],
            kind=Kind(data.get("kind", Kind.SKILL)),
            trigger=Trigger(data.get("trigger", Trigger.REQUEST)),
            paths=tuple(data.get("paths", ())),
            description=data.get("description", ""),
            instructions=data.get("instructions", ""),
            config=data.get("config", {}),
            version=data.get("version"),
            files={path: file_from_json(content) for path, content in data.get("files", {}).items()},
            executable=frozenset(data.get("executable", ())),
            variables=data.get("variables", {}),
        )


def file_as_json(content: bytes) -> str | dict[str, str]:
    """A file's content for JSON: its text, or `{"base64": …}` for any other bytes."""
    try:
        if b"\0" not in content:
            return content.decode()
    except UnicodeDecodeError:
        pass
    return {"base64": b64encode(content).decode()}


def file_from_json(content: str | Mapping[str, str]) -> bytes:
    return content.encode() if isinstance(content, str) else b64decode(content["base64"], validate=True)
