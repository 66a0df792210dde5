"""A fact about the made-up shop, and how an answer about it is checked."""

from dataclasses import dataclass
from typing import Any

from memoryhub.evals.checks.check_types import grade, parse_check


@dataclass(frozen=True)
class Policy:
    """One fact about the shop: as the live skill has it, and as it is now."""

    sentence: str
    old: str
    new: str

    @property
    def fact(self) -> str:
        return self.sentence.format(self.new)

    @property
    def outdated(self) -> str:
        return self.sentence.format(self.old)

    @property
    def check(self) -> dict[str, str]:
        # A number must stand alone: "4" is also in "14 days" and "$40".
        if self.new.isdigit():
            return {"type": "regex", "value": rf"\b{self.new}\b"}
        return {"type": "icontains", "value": self.new}

    def is_stated_in(self, answer: str) -> bool:
        [result] = grade([parse_check(self.check)], answer)
        return result.passed

    def case(self, role: str, topic: str, question: str) -> dict[str, Any]:
        """A test case that asks the question, and checks the answer for this policy's new value."""
        return {
            "key": f"{role}-{topic}",
            "role": role,
            "input": question,
            "expected": self.fact,
            "checks": [self.check],
        }
