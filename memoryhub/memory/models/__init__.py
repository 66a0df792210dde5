from memoryhub.memory.models.entries import (
    ONCE_HELD,
    SHARED,
    STANDING,
    About,
    Alias,
    Memory,
    Passage,
    Revision,
    Rules,
    Scope,
    Source,
    Status,
    Subject,
    Type,
    having,
    zone_of,
)
from memoryhub.memory.models.upkeep import Complaint, Extraction, Flag, MemoryConflict, Progress, Recall, Resolution
