"""What a proposer may learn from. Every run and every text that it is given passes through here."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from memoryhub.accounts.models import Project
from memoryhub.evals.checks.check_types import parse_check
from memoryhub.evals.conversations import as_messages
from memoryhub.evals.models import Case
from memoryhub.evals.specs import Role
from memoryhub.harness.folding import fold
from memoryhub.harness.matching import texts_in
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.lib.text.phrases import Phrases, spellings, width
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.lib.text.terms import sentences
from memoryhub.memory.models import SHARED, Revision
from memoryhub.runs.models import Run
from skills.production.uses import runs_of_quarantined_versions

# One of redaction's own markers.
HIDDEN = "[redacted]"
_LEAST_HIDDEN = 8
_STEP_CHARACTERS = 600
_MOST_STEPS = 60


def learnable_runs(project: Project) -> QuerySet[Run]:
    """The runs that a proposer may read: not held aside for the holdout, nor of a quarantined version."""
    return (
        project.runs.filter(is_held_aside=False, environment="").exclude(runs_of_quarantined_versions()).defer("parts")
    )


def unseen_runs(project: Project) -> QuerySet[Run]:
    """The runs that can become holdout cases: held aside, and of a task that no author or proposer has read."""
    # The share can have been raised since, and two tasks can open with the same words.
    seen = project.runs.filter(is_held_aside=False)
    has_no_twin = [~Exists(seen.filter(Q((column, OuterRef(column))))) for column in ("task_hash", "opening")]
    return project.runs.filter(*has_no_twin, is_held_aside=True, environment="")


class ProposerInput:
    """Chooses the runs that a proposer may read, and hides the holdout, rubrics and memory in what it is sent."""

    def __init__(self, project: Project) -> None:
        self.project, self._holdout, self._subjects = project, set[str](), set[str]()
        self._hidden, self._phrases = set[str](), Phrases(())
        cases, texts = Case.objects.filter(suite__project=project), list[str]()
        for input in cases.filter(role=Role.HOLDOUT).values_list("input", flat=True).iterator():
            turns = [message["content"] for message in as_messages(input) if message["role"] == "user"]
            # A conversation's question is its longest turn. Its last may be a mere "Yes".
            self._holdout.add(fold(max(turns, key=len, default="")))
            texts += turns
        self._holdout_turns = [turn for turn in map(fold, texts) if width(turn) >= _LEAST_HIDDEN]
        # A source case's rubric is a card's own lesson.
        for checks in cases.exclude(role=Role.SOURCE).values_list("checks", flat=True).iterator():
            texts += [str(check.value) for check in map(parse_check, checks) if not check.is_code]
        self._hide([*texts, *self._memory(Q(memory__scope__in=SHARED))])

    def runs(self) -> QuerySet[Run]:
        """The runs that a proposer may learn from. Pass those that are read to `admit`."""
        return learnable_runs(self.project)

    def admit(self, runs: Iterable[Run]) -> Iterator[Run]:
        """Yield the runs that ask no holdout question. From then on their subjects' memory is hidden too."""
        for run in runs:
            asked = {fold(step["content"]) for step in run.messages if step["role"] == "user"}
            if run.opening and not run.is_held_aside and self._holdout.isdisjoint(asked):
                recalled_for = self.project.recalls.filter(run_hash=run.id_hash).values_list("subject_hash", flat=True)
                if subjects := {*([run.subject_hash] if run.subject_hash else recalled_for)} - self._subjects:
                    self._subjects |= subjects
                    self._hide(self._memory(Q(memory__subject__hash__in=subjects)))
                yield run

    def screened(self, value: Any) -> Any:
        """A copy of a JSON-like value, with every secret, holdout question, rubric and memory hidden."""
        if isinstance(value, dict):
            return {name: self.screened(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.screened(item) for item in value]
        return self._phrases.replace(without_secrets(value), HIDDEN) if isinstance(value, str) else value

    def quotes_holdout(self, value: Any) -> bool:
        """Whether a value holds a holdout question. For what is sent whole or not at all, such as a case."""
        return any(self._holdout_phrases.found_in(fold(text)) for text in texts_in(value))

    def transcript(self, run: Run) -> list[dict[str, Any]]:
        """A run's first and last steps, screened and cut short, without system messages, state or memory."""
        steps = [
            {"step": number, "role": step["role"], "text": self.screened(_text_of(step))[:_STEP_CHARACTERS]}
            for number, step in enumerate(run.messages, start=1)
            if step["role"] != "system"
        ]
        return steps if len(steps) <= _MOST_STEPS else steps[: _MOST_STEPS // 3] + steps[-2 * _MOST_STEPS // 3 :]

    @cached_property
    def _holdout_phrases(self) -> Phrases:
        return Phrases(self._holdout_turns)

    def _memory(self, whose: Q) -> Iterable[str]:
        return Revision.objects.filter(whose, memory__project=self.project).values_list("content", flat=True)

    def _hide(self, texts: Iterable[str]) -> None:
        # A tool's result is mostly JSON, where a text is spelt with escapes.
        phrases = {spelling for text in texts if width(text) >= _LEAST_HIDDEN for spelling in spellings(text.strip())}
        if not phrases <= self._hidden:
            self._hidden |= phrases
            self._phrases = Phrases(self._hidden)


def injections_in(run: Run) -> list[str]:
    """The sentences of a run's users, tools and feedback that look like a prompt injection."""
    texts = [step["content"] for step in run.messages if step["role"] in ("user", "tool")]
    texts += [run.feedback, run.note, *(step.get("feedback", "") for step in run.messages)]
    # An injection that is broken over lines is in no one sentence.
    found = ([*filter(looks_like_injection, sentences(text))] or [text] for text in texts if looks_like_injection(text))
    return list(dict.fromkeys(text[:300] for injections in found for text in injections))


def tools_of(run: Run) -> list[str]:
    return list(dict.fromkeys(call["function"]["name"] for step in run.messages for call in step.get("tool_calls", ())))


def _text_of(step: dict[str, Any]) -> str:
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in step.get("tool_calls", ())]
    return "\n".join(filter(None, [step["content"], *calls]))
