"""Compare two bundles by line, and by word within changed lines. The result is data, not markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import Match, SequenceMatcher
from itertools import accumulate, groupby, zip_longest
from typing import Literal

from rapidfuzz.distance import LCSseq

from memoryhub.bundles.bundle import SKILL_MD, Bundle, text_of_file
from memoryhub.bundles.invisible import reveal

Status = Literal["added", "removed", "changed"]
Opcode = tuple[str, int, int, int, int]

CONTEXT_LINES = 3
# What one diff may take.
MAX_CHARACTERS = 4_000_000
MAX_LINES = 60_000
MAX_REFINED_CHARACTERS = 1_000_000
MAX_STEPS = 5_000_000
MAX_TOKEN_PAIRS = 1_000_000_000

_UNSPACED = r"\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
# A word, a run of blanks or any one character; Chinese, Japanese, Korean and Thai go by character.
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|[ \t]+|\n|.\ufe0f?")
_LINE_ENDING = re.compile(r"\r?\n")


@dataclass(frozen=True)
class Span:
    text: str
    changed: bool
    """Whether to highlight it. A line that replaces nothing, or that nothing replaces, has no highlight."""


@dataclass(frozen=True)
class Line:
    kind: Literal["context", "added", "removed"]
    old_number: int | None
    new_number: int | None
    spans: list[Span]


@dataclass(frozen=True)
class Hunk:
    lines: list[Line]

    @property
    def rows(self) -> Iterator[tuple[Line | None, Line | None]]:
        """Its lines side by side: old on the left, and new on the right."""
        for is_context, run in groupby(self.lines, key=lambda line: line.kind == "context"):
            lines = list(run)
            old, new = ([line for line in lines if is_context or line.kind == kind] for kind in ("removed", "added"))
            yield from zip_longest(old, new)


@dataclass(frozen=True)
class FileDiff:
    path: str
    status: Status
    binary: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    note: str = ""
    """What the hunks do not show."""

    @property
    def added(self) -> int:
        return sum(line.kind == "added" for hunk in self.hunks for line in hunk.lines)

    @property
    def removed(self) -> int:
        return sum(line.kind == "removed" for hunk in self.hunks for line in hunk.lines)


@dataclass
class _Allowance:
    """Counted rather than timed, so that the same bundles always give the same diff."""

    left: int

    def take(self, amount: int) -> bool:
        if amount > self.left:
            return False
        self.left -= amount
        return True


@dataclass(frozen=True)
class _Budget:
    size: _Allowance = field(default_factory=lambda: _Allowance(MAX_CHARACTERS))
    lines: _Allowance = field(default_factory=lambda: _Allowance(MAX_LINES))
    refined: _Allowance = field(default_factory=lambda: _Allowance(MAX_REFINED_CHARACTERS))
    steps: _Allowance = field(default_factory=lambda: _Allowance(MAX_STEPS))
    token_pairs: _Allowance = field(default_factory=lambda: _Allowance(MAX_TOKEN_PAIRS))

    def admit(self, old: str, new: str) -> bool:
        size, lines = len(old) + len(new), old.count("\n") + new.count("\n")
        return size <= self.size.left and self.lines.take(lines) and self.size.take(size)


class _Matcher(SequenceMatcher):
    """Stops looking for matches when its steps run out, which leaves a coarser diff that is still right."""

    b2j: dict[str, list[int]]

    def __init__(self, old: Sequence[str], new: Sequence[str], steps: _Allowance) -> None:
        super().__init__(None, old, new)
        self._steps = steps
        self._costs = [0, *accumulate(1 + len(self.b2j.get(item, ())) for item in old)]

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        if self._steps.take(self._costs[-1 if ahi is None else ahi] - self._costs[alo]):
            return super().find_longest_match(alo, ahi, blo, bhi)
        return Match(alo, blo, 0)


def diff_bundles(old: Bundle | None, new: Bundle | None) -> list[FileDiff]:
    """A diff of each file that differs, SKILL.md first so that no other file can use up its share of the work."""
    old_files, old_executable = (old.files, old.executable) if old else ({}, frozenset[str]())
    new_files, new_executable = (new.files, new.executable) if new else ({}, frozenset[str]())
    budget = _Budget()
    diffs = []
    for path in sorted({*old_files, *new_files}, key=lambda path: (path != SKILL_MD, path)):
        before, after = old_files.get(path), new_files.get(path)
        mode = _mode_note(path in old_executable, path in new_executable) if after is not None else ""
        if before != after:
            diffs.append(_diff_file(path, before, after, mode, budget))
        elif mode:
            diffs.append(FileDiff(path, "changed", note=mode))
    return diffs


def _diff_file(path: str, before: bytes | None, after: bytes | None, mode: str, budget: _Budget) -> FileDiff:
    status: Status = "added" if before is None else "removed" if after is None else "changed"
    old, new = text_of_file(before or b""), text_of_file(after or b"")
    if new is None or (old is None and not new):
        return FileDiff(path, status, binary=True, note=mode)
    if old is None:
        # The text that replaces a binary file is what agents will read, so it is still shown.
        old, mode = "", _join("was binary", mode)
    if not budget.admit(old, new):
        return FileDiff(path, status, note=_join("too large to compare", mode))
    old_lines, new_lines = lines_of(old), lines_of(new)
    groups = _Matcher(old_lines, new_lines, budget.steps).get_grouped_opcodes(CONTEXT_LINES)
    hunks = [
        Hunk([line for opcode in group for line in _block(opcode, old_lines, new_lines, budget)]) for group in groups
    ]
    note = _unseen_change(old, new, bool(hunks)) if status == "changed" else ""
    return FileDiff(path, status, hunks=hunks, note=_join(note, mode))


def tokens_of(text: str) -> list[str]:
    """The words, blanks and signs that make up the text."""
    return _TOKEN.findall(text)


def shared_runs(old: list[str], new: list[str]) -> list[Match]:
    """The runs of tokens that two texts have in common, wherever their lines are wrapped."""
    # Not difflib, which takes a long paragraph's commonest words for noise and then marks all of it as changed.
    blocks = LCSseq.editops(_unwrapped(old), _unwrapped(new)).as_matching_blocks()
    # A lone space between two changed words belongs to the change.
    return [
        Match(each.a, each.b, each.size)
        for each in blocks
        if each.size > 1 or (each.size and not old[each.a].isspace())
    ]


def lines_of(text: str) -> list[str]:
    lines = _LINE_ENDING.split(text)
    return lines if lines[-1] else lines[:-1]


def _block(opcode: Opcode, old: list[str], new: list[str], budget: _Budget) -> Iterator[Line]:
    tag, old_start, old_end, new_start, new_end = opcode
    removed, added = old[old_start:old_end], new[new_start:new_end]
    if tag == "equal":
        for offset, spans in enumerate(_plain(removed), start=1):
            yield Line("context", old_start + offset, new_start + offset, spans)
        return
    refine = tag == "replace" and budget.refined.take(sum(map(len, removed + added)))
    left, right = _by_word(removed, added, budget.token_pairs) if refine else (_plain(removed), _plain(added))
    for number, spans in enumerate(left, start=old_start + 1):
        yield Line("removed", number, None, spans)
    for number, spans in enumerate(right, start=new_start + 1):
        yield Line("added", None, number, spans)


def _plain(lines: list[str]) -> list[list[Span]]:
    return [[Span(reveal(line), changed=False)] if line else [] for line in lines]


def _by_word(removed: list[str], added: list[str], pairs: _Allowance) -> tuple[list[list[Span]], list[list[Span]]]:
    """Match words across the whole block, so that a rewrapped paragraph shows only its real edits."""
    old, new = tokens_of("\n".join(removed)), tokens_of("\n".join(added))
    if not pairs.take(len(old) * len(new)):
        return _plain(removed), _plain(added)
    blocks = shared_runs(old, new)
    return (
        _spans(old, kept={index for start, _, size in blocks for index in range(start, start + size)}),
        _spans(new, kept={index for _, start, size in blocks for index in range(start, start + size)}),
    )


def _unwrapped(tokens: list[str]) -> list[str]:
    return [" " if token == "\n" else token for token in tokens]


def _spans(tokens: list[str], kept: set[int]) -> list[list[Span]]:
    lines: list[list[Span]] = [[]]
    for same, run in groupby(range(len(tokens)), key=kept.__contains__):
        for position, text in enumerate("".join(tokens[index] for index in run).split("\n")):
            if position:
                lines.append([])
            if text:
                lines[-1].append(Span(reveal(text), changed=not same))
    return lines


def _unseen_change(old: str, new: str, has_hunks: bool) -> str:
    if not has_hunks:
        return "only the encoding differs" if old == new else "only line endings differ"
    return "line endings also differ" if old and new and ("\r\n" in old) != ("\r\n" in new) else ""


def _mode_note(was_executable: bool, is_executable: bool) -> str:
    if was_executable == is_executable:
        return ""
    return "now executable" if is_executable else "no longer executable"


def _join(*notes: str) -> str:
    return "; ".join(filter(None, notes))
