"""Talk to a MemoryHub server. This package is also shipped alone, so it imports nothing else of MemoryHub."""

from memoryhub.client.client import Client
from memoryhub.client.errors import APIError, MemoryHubError, UnreachableError
from memoryhub.client.results import Evaluation, Gate, Intake, Skill, Version

__all__ = [
    "APIError",
    "Client",
    "Evaluation",
    "Gate",
    "Intake",
    "MemoryHubError",
    "Skill",
    "UnreachableError",
    "Version",
]
