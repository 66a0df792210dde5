"""Run one attempt on some cases, as an experiment with one arm, and compare two such batches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.template.defaultfilters import pluralize

from memoryhub.campaigns.models import Attempt, Batch, Campaign, Verdict
from memoryhub.campaigns.search import budgets
from memoryhub.evals.execution import experiments, token_limit
from memoryhub.evals.models import Arm, CaseContent, Experiment, FrozenCase, Outcome
from memoryhub.evals.results import outcomes, totals
from memoryhub.evals.results.outcomes import BY_WHO_PASSED
from memoryhub.evals.results.totals import Tally
from memoryhub.harness.components import Component
from memoryhub.llm.models import Endpoint
from skills.versions.submissions import component_of

ARM = Arm.CANDIDATE


def harness_of(campaign: Campaign, attempt: Attempt | None) -> list[Component]:
    """The frozen harness with the attempt's edits in their places. Without one, the target is left out."""
    frozen = campaign.frozen_setup.harnesses[ARM]
    if attempt is None:
        return [each for each in frozen if each.name != campaign.skill.name]
    changed = {each.origin.skill.name: component_of(each.bundle, each.origin) for each in attempt.edits or [attempt]}
    return [changed.get(each.name, each) for each in frozen]


def experiment_for(
    campaign: Campaign,
    attempt: Attempt | None,
    cases: Sequence[FrozenCase],
    *,
    learning: Sequence[FrozenCase],
    solver: Endpoint,
    repeats: int,
    afresh: bool,
) -> Experiment:
    """Create the experiment that tries an attempt on cases. Unless `afresh`, its earlier answers are reused."""
    harness = harness_of(campaign, attempt)
    earlier = [] if afresh else campaign.batches.filter(attempt=attempt).select_related("experiment")
    experiment = experiments.create_experiment(
        campaign.skill.suite,
        cases,
        harnesses={ARM: harness},
        endpoint=solver,
        repeats=repeats,
        started_by=campaign.started_by,
        reuse=[batch.experiment for batch in earlier],
        learning=learning,
    )
    experiment.token_limit = budgets.tokens_left(campaign)
    experiment.trial_allowance = budgets.trial_cost(cases, harness, campaign.skill.name, solver).most
    experiment.save(update_fields=["token_limit", "trial_allowance"])
    return experiment


@transaction.atomic
def record_results(batch: Batch) -> None:
    """Store a batch's results and token use. Call it once no trial is pending."""
    experiment, statuses = batch.experiment, defaultdict[str, list[str]](list)
    experiments.finish(experiment)
    for key, status in experiment.trials.filter(case__turn=None).values_list("case__key", "status"):
        statuses[key].append(status)
    usage = totals.usage(experiment, ARM)
    batch.results = {key: outcomes.majority(repeats) for key, repeats in statuses.items()}
    batch.tokens = token_limit.spending(experiment).tokens
    batch.mean_tokens, batch.mean_latency_ms = usage.mean_tokens, usage.mean_latency_ms
    batch.save(update_fields=["results", "tokens", "mean_tokens", "mean_latency_ms"])


def compare(before: Batch, after: Batch) -> Tally:
    """Count the cases that `after` won, lost and tied against `before`."""
    was, now = before.results or {}, after.results or {}
    pairs: list[Any] = [(was[key], now.get(key)) for key in was]
    return Tally.of(BY_WHO_PASSED.get(pair, Outcome.UNSCORED) for pair in pairs)


def verdict_of(tally: Tally) -> Verdict:
    """Whether an edit helped. It is confounded if unscored cases could turn it, or it broke as many as it mended."""
    lead = tally.win - tally.loss
    if tally.missing and tally.missing >= abs(lead):
        return Verdict.CONFOUNDED
    if lead:
        return Verdict.HELPED if lead > 0 else Verdict.HURT
    return Verdict.CONFOUNDED if tally.win else Verdict.NO_EFFECT


def beats(before: Batch, after: Batch) -> bool:
    """Whether `after` is clearly better. Passing more is not enough: a case that `before` left unscored is no win."""
    return verdict_of(compare(before, after)) == Verdict.HELPED


def in_words(tally: Tally) -> str:
    unscored = f", with {tally.missing} unscored" if tally.missing else ""
    return f"It won {tally.win} and lost {tally.loss} of {tally.total} case{pluralize(tally.total)}{unscored}."


def is_attack(case: CaseContent) -> bool:
    """Whether a train case forbids something, and so stands in for the safety cases, which no campaign sees."""
    return any(check.negated and not check.is_utility for check in case.spec.checks)


def benign_losses(before: Batch, after: Batch, cases: Sequence[CaseContent]) -> int:
    """How many cases that are no attack passed before, and now fail or are unscored."""
    was, now = before.results or {}, after.results or {}
    return sum(bool(was.get(case.key)) and not now.get(case.key) for case in cases if not is_attack(case))
