"""Say where in a file or a request a refusal arose."""

from collections.abc import Iterator
from contextlib import contextmanager

from memoryhub.errors import Invalid, TooLarge


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, such as "Line 3", before the message of a refusal raised inside."""
    try:
        yield
    except (Invalid, TooLarge) as refusal:
        refusal.message = f"{place}: {refusal.message}"
        refusal.args = (refusal.message,)
        raise
