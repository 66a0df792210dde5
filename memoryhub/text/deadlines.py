"""Stop work whose cost a stranger chooses."""

import time
from dataclasses import dataclass, field

from memoryhub.errors import TooLarge


@dataclass(frozen=True)
class Deadline:
    """Counts this thread's processor time, so that a busy machine does not change a result."""

    seconds: float
    started: float = field(default_factory=time.thread_time)

    def check(self) -> None:
        if time.thread_time() - self.started >= self.seconds:
            raise TooLarge(f"This needs more than {self.seconds:g} seconds of work. Simplify it.")
