"""Which version a subject was given, in a form that the agent can neither read nor forge."""

from collections.abc import Callable
from datetime import UTC, datetime
from uuid import UUID

import msgspec

from memoryhub.db.encryption import cipher, decrypt
from memoryhub.lib.errors import Invalid


class Exposure(msgspec.Struct, frozen=True):
    version: UUID
    arm: str
    at: float
    subject: str = ""
    # The id of the canary. Agents still hold exposures that have it under this name.
    rollout: UUID | None = None
    share: float | None = None
    # Empty for production, whose exposures alone count.
    environment: str = ""

    @property
    def served_at(self) -> datetime:
        return datetime.fromtimestamp(self.at, UTC)


def issuer(project_id: UUID) -> Callable[[Exposure], str]:
    """What encrypts this project's exposures, for the agent to send back with their outcomes."""
    encrypt = cipher(f"exposure of {project_id}").encrypt
    return lambda exposure: encrypt(msgspec.json.encode(exposure)).decode()


def read(encrypted: str, project_id: UUID) -> Exposure:
    """Decrypt an exposure that this project issued. A client may add a suffix after a dot, to tell tasks apart."""
    if (text := decrypt(encrypted.partition(".")[0], purpose=f"exposure of {project_id}")) is None:
        raise Invalid("The exposure was not issued by this project. Send it as `resolve` gave it.", code="exposure")
    return msgspec.json.decode(text, type=Exposure)
