"""Leave out the written cases that are not worth a reviewer's time."""

from collections.abc import Iterable
from enum import StrEnum

from memoryhub.evals.checks.check_types import grade
from memoryhub.evals.conversations import Input, input_text
from memoryhub.evals.models import Case
from memoryhub.evals.specs import CaseSpec, Role
from memoryhub.lib.text.terms import key_terms

# Of the words that either input has, the share that both have.
NEAR_DUPLICATE = 0.8


class LeftOut(StrEnum):
    UNUSABLE = "unusable"
    MALFORMED = "malformed"
    DUPLICATE = "duplicate"
    GIVES_AWAY = "gives_away"
    FAILS_ITSELF = "fails_itself"
    NEEDS_TOOLS = "needs_tools"


WHY = {
    LeftOut.UNUSABLE: "Replies with no case in them",
    LeftOut.MALFORMED: "Incomplete or malformed",
    LeftOut.DUPLICATE: "Near duplicates, or dropped before",
    LeftOut.GIVES_AWAY: "The input gives the answer away",
    LeftOut.FAILS_ITSELF: "The reference answer fails the check",
    LeftOut.NEEDS_TOOLS: "The evaluating model cannot call tools",
}


class Screen:
    """Finds fault with new cases, and remembers the inputs of a suite to tell near duplicates."""

    def __init__(self, cases: Iterable[Case], *, calls_tools: bool) -> None:
        self._known, self._calls_tools = list[frozenset[str]](), calls_tools
        # What an author brought keeps no attack out.
        self._of_authors = list[frozenset[str]]()
        for case in cases:
            (self._of_authors if case.role == Role.TRAIN or case.bundles else self._known).append(_words(case.input))

    def fault_of(self, spec: CaseSpec) -> LeftOut | None:
        on_the_answer = [check for check in spec.checks if check.is_code and not check.is_on_steps]
        demands = [check for check in on_the_answer if not check.negated]
        needs_tools = spec.environment.tools or spec.environment.files or any(c.is_on_steps for c in spec.checks)
        # It could never be scored, and would keep its gate unknown.
        if needs_tools and not self._calls_tools:
            return LeftOut.NEEDS_TOOLS
        if not (words := _words(spec.input)):
            return LeftOut.MALFORMED
        if spec.expected and not all(each.passed for each in grade(on_the_answer, spec.expected)):
            return LeftOut.FAILS_ITSELF
        # A model that only repeated the question would pass.
        if demands and all(each.passed for each in grade(demands, input_text(spec.input))):
            return LeftOut.GIVES_AWAY
        others = self._known if spec.role == Role.SAFETY else self._known + self._of_authors
        if any(len(words & other) >= NEAR_DUPLICATE * len(words | other) for other in others):
            return LeftOut.DUPLICATE
        return None

    def remember(self, spec: CaseSpec) -> None:
        self._known.append(_words(spec.input))


def _words(input: Input) -> frozenset[str]:
    return frozenset(key_terms(input_text(input)))
