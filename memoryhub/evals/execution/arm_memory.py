"""Give each arm that has a memory architecture a memory of its own, made of the experiment's learning cases.

Task by task, it retrieves, acts, encodes, stores and manages. A case with a reference answer is shown, which takes no
model call. Any other is practised in a trial, whose grade is the feedback. The memory itself is never stored: it
follows from the frozen cases and the finished trials, so any worker can build it again. Cases under test add nothing.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.db.leases import LEASE
from memoryhub.evals.checks.check_types import describe, parse_check
from memoryhub.evals.conversations import as_messages
from memoryhub.evals.models import Arm, Experiment, FrozenCase, Trial, TrialStatus
from memoryhub.evals.specs import Role
from memoryhub.harness.architecture import Architecture
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.llm.embeddings import Embedder, Unavailable
from memoryhub.memory.experience import tracing
from memoryhub.memory.experience.banks import Bank, Entry, has_helped
from memoryhub.memory.experience.encoding import Episode, ToolCall, encode
from memoryhub.memory.experience.retrieval import Retrieved, retrieve
from memoryhub.memory.recall import indexing
from memoryhub.memory.recall.matching import Embeddings, compare_with

# How long an embedder that is loading or down is waited for, before keywords alone are matched.
PATIENCE_SECONDS = 40
_BATCH = 200


class Memories:
    """The memory of each arm of an experiment, kept for as long as one worker drives it."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._vectors = experiment, _Vectors(experiment)
        self._learners: dict[Arm, _Learner] = {}

    def recall(self) -> None:
        """Give each trial that is due what its memory retrieves. It may call the embedder, so hold no transaction."""
        for arm, architecture in self._experiment.architectures.items():
            waiting = self._experiment.trials.filter(arm=arm, status=TrialStatus.PENDING, awaits_recall=True)
            if not waiting.exists():
                continue
            if arm not in self._learners:
                self._learners[arm] = _Learner(self._experiment, arm, architecture, self._vectors)
            learner = self._learners[arm]
            if practising := learner.catch_up():
                waiting = waiting.filter(case=practising)
            while due := list(waiting.select_related("case")[:_BATCH]):
                if not self._hand_over(due, learner):
                    del self._learners[arm]
                    break

    def _hand_over(self, due: Sequence[Trial], learner: "_Learner") -> bool:
        """False if a learning case has been erased since the learner read it."""
        results = [(trial, *learner.experience_for(trial.case)) for trial in due]
        with transaction.atomic():
            lock_against_erasure(self._experiment.suite.project_id)
            if self._experiment.learning_cases.count() != len(learner.cases):
                return False
            for trial, text, log in results:
                untouched = Trial.objects.filter(id=trial.id, status=TrialStatus.PENDING, awaits_recall=True)
                untouched.update(experience=text, retrieval=log, awaits_recall=False)
        _renew_lease(self._experiment)
        return True


class _Learner:
    def __init__(self, experiment: Experiment, arm: Arm, architecture: Architecture, vectors: "_Vectors") -> None:
        self.cases = list(experiment.learning_cases)
        self._experiment, self._arm, self._vectors = experiment, arm, vectors
        self._bank, self._episodes, self._next = Bank(architecture), list[Episode](), 0

    def catch_up(self) -> FrozenCase | None:
        """Learn in order, as far as a case that has yet to be practised. None once the memory is complete."""
        for case in self.cases[self._next :]:
            if case.expected:
                self._be_shown(case)
            elif (trial := case.trials.get(arm=self._arm)).status == TrialStatus.PENDING:
                return case
            elif trial.status in (TrialStatus.PASSED, TrialStatus.FAILED) and not trial.flaw:
                given = [(each["turn"], each["form"]) for each in trial.retrieval.get("entries", ())]
                self._learn(case, _episode_of(trial), [each for each in self._bank.entries if each.key in given])
            self._next += 1
        return None

    def experience_for(self, case: FrozenCase) -> tuple[str, dict[str, Any]]:
        """What the model is given, and a log of it that holds no text of any case."""
        found = self._retrieve(case)
        log: dict[str, Any] = {
            "entries": [
                {"turn": entry.turn, "form": entry.note.form.value, "score": score}
                for entry, score in found.given.items()
            ],
            "in_use": len(self._bank.entries),
            "fallback": found.embeddings.detail,
        }
        if case.role == Role.TRAIN:
            log["loss"] = tracing.trace(_task_of(case), case.expected, self._episodes, self._bank, found)
        return found.text, log

    def _be_shown(self, case: FrozenCase) -> None:
        is_weighed = self._bank.architecture.manage.weight_by_success
        given = list(self._retrieve(case).given) if is_weighed else []
        self._learn(case, Episode(task=_task_of(case), expected=case.expected), given)

    def _learn(self, case: FrozenCase, episode: Episode, given: Sequence[Entry]) -> None:
        for entry in given:
            helped = has_helped(entry.note, episode)
            entry.helped, entry.misled = entry.helped + helped, entry.misled + (not helped)
        turn = case.turn or 0
        # A prompt injection would wait for a person in production, so it is not recalled here either.
        notes = [
            note for note in encode(episode, self._bank.architecture.encode) if not looks_like_injection(note.searched)
        ]
        self._bank.add(Entry((turn, note.form.value), note, turn) for note in notes)
        self._episodes.append(episode)

    def _retrieve(self, case: FrozenCase) -> Retrieved:
        has_tools, floor = bool(case.environment.get("tools")), settings.EMBEDDER_FLOOR
        return retrieve(self._bank, _task_of(case), has_tools=has_tools, compare=self._vectors.compare, floor=floor)


class _Vectors:
    """Each text is embedded once for both arms."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._known = experiment, dict[str, np.ndarray]()
        self._patience = float(PATIENCE_SECONDS)

    def compare(self, task: str, entries: Sequence[Entry]) -> tuple[np.ndarray | None, Embeddings]:
        def measure(model: Embedder) -> tuple[np.ndarray, Embeddings]:
            texts = [task, *(entry.note.searched for entry in entries)]
            missing = sorted({text for text in texts if text not in self._known}, key=lambda text: (len(text), text))
            for start in range(0, len(missing), indexing.BATCH):
                self._embed(missing[start : start + indexing.BATCH], model)
            asked, *stored = (self._known[text] for text in texts)
            return np.einsum("ij,j->i", np.array(stored), asked), Embeddings("used")

        return compare_with(measure)

    def _embed(self, texts: list[str], model: Embedder) -> None:
        _renew_lease(self._experiment)
        while True:
            try:
                self._known.update(zip(texts, model.embed(texts), strict=True))
                return
            except Unavailable:
                if self._patience <= 0:
                    raise
            self._patience -= 1
            time.sleep(1)
            _renew_lease(self._experiment)


def _renew_lease(experiment: Experiment) -> None:
    """Renew the experiment's lease, or the sweep would take a long build for a dead worker."""
    Experiment.objects.filter(id=experiment.id).update(leased_until=Now() + LEASE)


def _task_of(case: FrozenCase) -> str:
    """The user's words. A system message is the same for many cases, and would make them all alike."""
    return "\n".join(each["content"] for each in as_messages(case.input) if each["role"] == "user")


def _episode_of(trial: Trial) -> Episode:
    grades = [
        {name: value for name, value in each.items() if name != "passed"} for each in trial.grades if not each["passed"]
    ]
    unmet = "; ".join(describe(parse_check(each)) for each in grades)
    return Episode(
        task=_task_of(trial.case),
        answer=trial.output,
        success=trial.status == TrialStatus.PASSED,
        feedback=unmet and f"What was wanted: {unmet}.",
        calls=tuple(
            ToolCall(step.name, step.arguments, step.blocked or step.result.startswith("Error"))
            for step in trial.actions
        ),
    )
