import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNGUARDED = re.compile(r"(?<!\|\(\?!\))\)(?:[*+?]|\{[\d,]+\})\+")


def test_a_possessive_group_ends_in_a_branch_that_fails():
    """Before 3.11.5, as on Debian 12, it keeps what its failed last turn matched. `|(?!)` gives that back."""
    sources = [path for package in ("memoryhub", "skills", "reviews") for path in (ROOT / package).rglob("*.py")]

    assert UNGUARDED.search("(?:a+b)*+")
    assert [path for path in sources if UNGUARDED.search(path.read_text("utf-8"))] == []
