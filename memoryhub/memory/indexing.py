"""Keep what recall searches in step with what entries say."""

from collections.abc import Sequence

from memoryhub.memory.models import Memory


def index(memories: Sequence[Memory]) -> None:
    """Call it inside the transaction that stored the entries, or changed their text."""
