from memoryhub.memory.models.entries import (
    SHARED,
    About,
    Memory,
    Revision,
    Rules,
    Scope,
    Source,
    Status,
    Subject,
    Type,
    having,
)
from memoryhub.memory.models.upkeep import Clash, Complaint, Flag, Recall, Resolution

__all__ = [
    "SHARED",
    "About",
    "Clash",
    "Complaint",
    "Flag",
    "Memory",
    "Recall",
    "Resolution",
    "Revision",
    "Rules",
    "Scope",
    "Source",
    "Status",
    "Subject",
    "Type",
    "having",
]
