"""Results that another tool made, as plain data, and which of them are which arm's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from memoryhub.evals.formats.drafts import listed
from memoryhub.evals.reported_work import Work
from memoryhub.lib.errors import Invalid

# The names by which a file says itself which arm a result is of.
BASELINE_NAMES = ("baseline", "without_skill", "old_skill")
CANDIDATE_NAMES = ("candidate", "with_skill", "new_skill")


@dataclass(frozen=True)
class Result:
    """One trial of one case, as another tool recorded it."""

    place: str
    work: Work
    key: str = ""
    # Each way in which a case may have its input. A new case takes the first.
    inputs: tuple[Any, ...] = ()
    expected: str = ""
    # The file's name for the agent, prompt or configuration that ran it.
    column: str = ""
    trial: int | None = None
    passed: bool | None = None
    # For a new case.
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class Results:
    """All the trials in a file of results, with the name of the file's format."""

    format: str
    rows: list[Result]
    warnings: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The names that an arm can be chosen by: the file's agents or prompts, or else one agent's trial numbers."""
        names = list(dict.fromkeys(row.column for row in self.rows))
        trials = sorted({row.trial for row in self.rows if row.trial is not None})
        return names if any(names) else [f"trial {trial}" for trial in trials if len(trials) > 1]

    def named(self, name: str) -> list[Result]:
        """The results under one of the names in `columns`. Any other name is refused."""
        if name not in self.columns:
            known = f"It has {listed(self.columns)}." if self.columns else "It holds one arm only."
            raise Invalid(f"The file has no results called {listed([name])}. {known}")
        return [row for row in self.rows if name == (row.column or f"trial {row.trial}")]

    def arm(self, chosen: str, usual: Sequence[str], *, is_alone: bool) -> list[Result]:
        """One arm's results: by the `chosen` name, else a `usual` one, else all if the file `is_alone` for this arm."""
        if name := chosen or next((name for name in self.columns if name.lower() in usual), ""):
            return self.named(name)
        return self.rows if is_alone and len({row.column for row in self.rows}) == 1 else []


def split_arms(
    results: Results, baseline_results: Results | None, *, baseline: str = "", candidate: str = ""
) -> tuple[list[Result], list[Result]]:
    """Split imported results into the baseline's and the candidate's. Which is which is never guessed from order."""
    sources = baseline_results or results, results
    before = sources[0].arm(baseline, BASELINE_NAMES, is_alone=bool(baseline_results))
    after = sources[1].arm(candidate, CANDIDATE_NAMES, is_alone=bool(baseline_results) or not before)
    for arm, rows, source in zip(("baseline", "candidate"), (before, after), sources, strict=True):
        if not rows and len({row.column for row in source.rows}) > 1:
            raise Invalid(f"Say which results are the {arm}'s. The file has {listed(source.columns)}.")
    if before and after and before[0] is after[0]:
        raise Invalid("The baseline and the candidate are the same results. Choose different ones.")
    return before, after
