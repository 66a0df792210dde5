"""Rank by non-dominated sorting on success, tokens and latency. Within a front, success decides."""

from collections.abc import Sequence
from math import inf

from memoryhub.campaigns.models import Batch


def ranked(batches: Sequence[Batch]) -> list[Batch]:
    """Best first, and the earlier of two equals. The most accurate is in the first front, so no saving beats it."""
    rest, order = list(batches), list[Batch]()
    while rest:
        front = [each for each in rest if not any(_dominates(other, each) for other in rest)]
        order += sorted(front, key=costs)
        rest = [each for each in rest if each not in front]
    return order


def costs(batch: Batch) -> tuple[float, float, float]:
    """Less is better in each. Usage that was not reported is no saving."""
    tokens, latency = batch.mean_tokens, batch.mean_latency_ms
    return -batch.success, inf if tokens is None else tokens, inf if latency is None else latency


def _dominates(one: Batch, other: Batch) -> bool:
    return costs(one) != costs(other) and all(a <= b for a, b in zip(costs(one), costs(other), strict=True))
