"""Talk to a MemoryHub server. This package is also shipped alone, so it imports nothing else of MemoryHub."""

from memoryhub.client.asynchronous import AsyncClient
from memoryhub.client.client import Client
from memoryhub.client.errors import APIError, MemoryHubError, UnreachableError
from memoryhub.client.results import (
    Estimate,
    Evaluation,
    Experience,
    Gate,
    Handover,
    Imported,
    Intake,
    KeptNote,
    Memory,
    Recalled,
    Receipt,
    Refused,
    Release,
    Served,
    Skill,
    Version,
    Written,
)
from memoryhub.harness.model import model_in
from memoryhub.harness.variables import MissingVariable

__all__ = [
    "APIError",
    "AsyncClient",
    "Client",
    "Estimate",
    "Evaluation",
    "Experience",
    "Gate",
    "Handover",
    "Imported",
    "Intake",
    "KeptNote",
    "Memory",
    "MemoryHubError",
    "MissingVariable",
    "Recalled",
    "Receipt",
    "Refused",
    "Release",
    "Served",
    "Skill",
    "UnreachableError",
    "Version",
    "Written",
    "model_in",
]
