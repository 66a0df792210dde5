"""What a benchmark found, beside its target."""

from collections.abc import Iterable
from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    result: str
    target: str
    is_met: bool


def report(figures: Iterable[Figure]) -> int:
    """Print a Markdown table once all is measured, and return the exit status."""
    found = list(figures)
    print("\n| Work | Result | Target |\n|---|---|---|")
    for figure in found:
        print(f"| {figure.work} | {figure.result} | {figure.target}{'' if figure.is_met else ', **missed**'} |")
    return int(not all(figure.is_met for figure in found))
