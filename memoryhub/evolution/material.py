"""What a proposer may learn from. Every run and every text that it is given passes through here."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Q, QuerySet

from memoryhub.accounts.models import Project
from memoryhub.evals.checks import parse_check, rubrics
from memoryhub.evals.models import Case
from memoryhub.evals.specs import Role, as_messages
from memoryhub.memory.models import SHARED, Revision
from memoryhub.text.folding import fold
from memoryhub.text.orders import gives_orders
from memoryhub.text.phrases import Phrases
from memoryhub.text.redaction import without_secrets
from memoryhub.text.sentences import sentences
from memoryhub.trajectories.models import Trajectory
from skills.uses import runs_of_quarantined_versions

# One of redaction's own markers.
HIDDEN = "[redacted]"
_LEAST_HIDDEN = 8
_STEP_CHARACTERS = 600
_MOST_STEPS = 60


def learnable_runs(project: Project) -> QuerySet[Trajectory]:
    return project.trajectories.filter(is_held_aside=False).exclude(runs_of_quarantined_versions()).defer("parts")


class Material:
    def __init__(self, project: Project) -> None:
        self.project = project
        cases = Case.objects.filter(suite__project=project)
        holdout = [as_messages(input) for input in cases.filter(role=Role.HOLDOUT).values_list("input", flat=True)]
        self._holdout = {fold(messages[-1]["content"]) for messages in holdout}
        # A source case's rubric is a card's own lesson.
        checks = cases.exclude(role=Role.SOURCE).values_list("checks", flat=True)
        self._hidden = {messages[-1]["content"] for messages in holdout}
        self._hidden |= {rubric for each in checks.iterator() for rubric in rubrics([*map(parse_check, each)])}
        self._subjects: set[str] = set()
        self._hide_memory(Q(memory__scope__in=SHARED))

    def runs(self) -> QuerySet[Trajectory]:
        """Pass those that are read to `admit`."""
        return learnable_runs(self.project)

    def admit(self, runs: Iterable[Trajectory]) -> Iterator[Trajectory]:
        """Less those that ask a holdout question. From here on their subjects' memory is hidden too."""
        for run in runs:
            asked = {fold(step["content"]) for step in run.messages if step["role"] == "user"}
            if run.opening and not run.is_held_aside and self._holdout.isdisjoint(asked):
                if run.subject_hash and run.subject_hash not in self._subjects:
                    self._subjects.add(run.subject_hash)
                    self._hide_memory(Q(memory__subject__hash=run.subject_hash))
                yield run

    def screened(self, value: Any) -> Any:
        """A JSON-like value with no secret, holdout question, rubric or memory in it."""
        if isinstance(value, dict):
            return {name: self.screened(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.screened(item) for item in value]
        return self._phrases.replace(without_secrets(value), HIDDEN) if isinstance(value, str) else value

    def transcript(self, run: Trajectory) -> list[dict[str, Any]]:
        """Its first and last steps, each cut short. System messages, working state and recalled memory stay out."""
        steps = [
            {"step": number, "role": step["role"], "text": self.screened(_text_of(step))[:_STEP_CHARACTERS]}
            for number, step in enumerate(run.messages, start=1)
            if step["role"] != "system"
        ]
        return steps if len(steps) <= _MOST_STEPS else steps[: _MOST_STEPS // 3] + steps[-2 * _MOST_STEPS // 3 :]

    def _hide_memory(self, whose: Q) -> None:
        texts = Revision.objects.filter(whose, memory__project=self.project).values_list("content", flat=True)
        self._hidden.update(texts)
        self._phrases = Phrases(text.strip() for text in self._hidden if len(text) >= _LEAST_HIDDEN)


def orders_in(run: Trajectory) -> list[str]:
    """What users, tools and feedback said that reads like an order to the agent, or to a proposer."""
    texts = [step["content"] for step in run.messages if step["role"] in ("user", "tool")]
    texts += [run.feedback, *(step.get("feedback", "") for step in run.messages)]
    found = (sentence for text in texts if gives_orders(text) for sentence in sentences(text) if gives_orders(sentence))
    return list(dict.fromkeys(sentence[:300] for sentence in found))


def tools_of(run: Trajectory) -> list[str]:
    return list(dict.fromkeys(call["function"]["name"] for step in run.messages for call in step.get("tool_calls", ())))


def _text_of(step: dict[str, Any]) -> str:
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in step.get("tool_calls", ())]
    return "\n".join(filter(None, [step["content"], *calls]))
