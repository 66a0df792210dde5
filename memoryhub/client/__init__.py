"""Talk to a MemoryHub server. This package is also shipped alone, so it imports nothing else of MemoryHub."""

from memoryhub.client.client import Client
from memoryhub.client.errors import APIError, MemoryHubError, UnreachableError
from memoryhub.client.results import Evaluation, Gate, Handover, Intake, Memory, Recalled, Skill, Version, Written

__all__ = [
    "APIError",
    "Client",
    "Evaluation",
    "Gate",
    "Handover",
    "Intake",
    "Memory",
    "MemoryHubError",
    "Recalled",
    "Skill",
    "UnreachableError",
    "Version",
    "Written",
]
