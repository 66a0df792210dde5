"""How one attempt at a delivery ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    # Always our own words: a receiver's reply, or an exception, may quote a secret URL or an address.
    message: str
    ok: bool = False
    hopeless: bool = False
    retry_after: float = 0
