"""The loop of SHE and Recuris: trace each failure to one part of one component, and edit only that."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.template.defaultfilters import pluralize

from memoryhub.bundles.bundle import Bundle
from memoryhub.campaigns.attempts import Proposed
from memoryhub.campaigns.models import Attempt, Batch, Stage, Verdict
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.search.batches import harness_of
from memoryhub.campaigns.search.context import CampaignContext
from memoryhub.evals.models import FrozenCase, Trial
from memoryhub.evolution.model_calls import text_at
from memoryhub.evolution.proposals.editing import (
    EDIT_CHARACTERS,
    NoChange,
    body_of,
    checked,
    edited,
    with_body,
    with_config,
)
from memoryhub.harness.components import Component
from memoryhub.harness.shapes import EXAMPLES

PROMPT = (
    "These failed runs were traced to one part of one component of an agent's harness. {goal} Do not repeat an edit "
    "in `rejected`. Give `hypothesis`, one sentence on what will change, which a test could prove false, and {shape}"
)
_A_SETTING = "`value`, the whole new value of that part. `example` shows the shape of such a component's config."
_A_PASSAGE = (
    "`old`, a passage copied exactly from its instructions, or an empty string to add at the end, with `new`, what "
    f"takes its place, of at most {EDIT_CHARACTERS} characters."
)


@dataclass(frozen=True)
class Fault:
    """The part of a component that a failure is traced to."""

    component: str
    # The keys that lead to the part of its config. None for its instructions.
    path: tuple[str, ...] | None

    def __str__(self) -> str:
        return f"{self.component}: {'instructions' if self.path is None else '.'.join(('config', *self.path))}"


@dataclass(frozen=True)
class BlameRules:
    """How one method traces a failure to a part of a component, and when it overrules an edit's score."""

    goal: str
    # From one failure, all the round's failures and the harness. None if no part that it may edit is at fault.
    blame: Callable[[Trial, Sequence[Trial], Sequence[Component]], Fault | None]
    # From the fault, the batches before and after the edit, and their cases: a verdict that outranks the score.
    veto: Callable[[Fault, Batch, Batch, Sequence[FrozenCase]], tuple[Verdict, str] | None]


def search(rules: BlameRules, context: CampaignContext) -> None:
    """Each round, edit the part that most failures are traced to, and keep the edit if it helps."""
    best, rejected = context.base, list[Attempt]()
    for _ in context.rounds():
        before = context.run(Stage.COLLECT, best, cases := context.cases())
        harness, failures = harness_of(context.campaign, best), traces.failures(before)
        blamed = defaultdict[Fault, list[Trial]](list)
        for trial in failures:
            if fault := rules.blame(trial, failures, harness):
                blamed[fault].append(trial)
        context.note("blame", partial(_account, blamed, len(failures)))
        if not blamed:
            continue
        fault = max(blamed, key=lambda each: len(blamed[each]))
        component = next(each for each in harness if each.name == fault.component)
        bundle = best.bundle_of(origin := context.campaign.origin_named(fault.component))
        edit = partial(_edit, context, rules, fault, component, bundle, blamed[fault], rejected)
        attempt = context.attempt("edit", best, edit, focus=str(fault), of=origin)
        if not attempt.is_dropped and (
            veto := rules.veto(fault, before, context.run(Stage.PROBE, attempt, cases), cases)
        ):
            context.set_verdict(attempt, *veto)
        if context.probe(attempt, before, cases):
            best = context.set_best(attempt)
        else:
            rejected.append(attempt)


def _account(blamed: dict[Fault, list[Trial]], failures: int) -> dict[str, Any]:
    counts = (
        "; ".join(f"{len(trials)} to {fault}" for fault, trials in blamed.items()) or "none to a part that it edits"
    )
    return {
        "summary": f"Of {failures} failure{pluralize(failures)}, it traced {counts}.",
        "cases": {str(fault): [trial.case.key for trial in trials] for fault, trials in blamed.items()},
    }


def _edit(
    context: CampaignContext,
    rules: BlameRules,
    fault: Fault,
    component: Component,
    bundle: Bundle,
    failures: list[Trial],
    rejected: Sequence[Attempt],
) -> Proposed:
    """The proposer is shown that one component, and its answer can reach nothing else."""
    data = {
        "part": str(fault),
        "failures": traces.abridged(
            [traces.graded(trial) for trial in failures[: traces.MOST_SHOWN]], context.material
        ),
        "rejected": [{"hypothesis": each.hypothesis, "why": each.reason} for each in rejected],
    }
    if fault.path is None:
        body = body_of(bundle)
        answer = context.ask("edit", PROMPT.format(goal=rules.goal, shape=_A_PASSAGE), data | {"instructions": body})
        changed = checked(bundle, with_body(bundle, edited(body, text_at(answer, "old"), text_at(answer, "new"))))
    else:
        data |= {"config": dict(component.config), "example": EXAMPLES[component.kind]}
        answer = context.ask("edit", PROMPT.format(goal=rules.goal, shape=_A_SETTING), data)
        config = _replaced(component.config, fault.path, answer.get("value"))
        if answer.get("value") is None or not isinstance(config, dict) or config == component.config:
            raise NoChange("The proposer found no edit to make.")
        changed = with_config(bundle, config)
    return Proposed(changed, text_at(answer, "hypothesis"))


def _replaced(config: Any, path: Sequence[str], value: Any) -> Any:
    return {**config, path[0]: _replaced(config.get(path[0], {}), path[1:], value)} if path else value
