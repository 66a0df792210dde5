"""Talk to a MemoryHub server. This package is also shipped alone, so it imports nothing else of MemoryHub."""

from memoryhub.client.client import Client
from memoryhub.client.errors import APIError, MemoryHubError, UnreachableError
from memoryhub.client.results import (
    Evaluation,
    Gate,
    Handover,
    Imported,
    Intake,
    Memory,
    Recalled,
    Served,
    Skill,
    Version,
    Written,
)

__all__ = [
    "APIError",
    "Client",
    "Evaluation",
    "Gate",
    "Handover",
    "Imported",
    "Intake",
    "Memory",
    "MemoryHubError",
    "Recalled",
    "Served",
    "Skill",
    "UnreachableError",
    "Version",
    "Written",
]
