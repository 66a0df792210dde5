"""Plan a campaign: check it, freeze what it works on, and estimate its cost. Nothing runs until it is started."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import ceil
from typing import Any

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.bundles.scanning import find_secrets
from memoryhub.campaigns import attempts
from memoryhub.campaigns.methods import RECIPES
from memoryhub.campaigns.methods.recipe import Recipe
from memoryhub.campaigns.models import Campaign, Method
from memoryhub.campaigns.search import budgets
from memoryhub.campaigns.search.batches import ARM
from memoryhub.campaigns.stages import closing
from memoryhub.db.records import validate
from memoryhub.evals.checks.check_types import is_vote_only
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Case
from memoryhub.evals.specs import Role
from memoryhub.evolution.material import ProposerInput
from memoryhub.evolution.model_calls import USUAL_REPLY_TOKENS
from memoryhub.evolution.proposals.requesting import starting_point
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import RUNNABLE, Kind
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.lib.files.decoding import require_storable
from memoryhub.llm.endpoints import chosen_endpoint, default_endpoint
from memoryhub.llm.models import Endpoint
from skills.gating.arms import Production
from skills.models import Skill, Version, named
from skills.serving.harness import live_versions
from skills.versions.lifecycle import require_in_service

GENERAL_OPTIONS = ("rounds", "batch", "selection_percent", "seed", "token_budget", "minutes")
OPTIONS = (*GENERAL_OPTIONS[:2], "candidates", "finalists", "extra", "creativity", "repeats", *GENERAL_OPTIONS[2:])
FEWEST_CASES = 6
# Attempts grow, and an estimate is no measurement.
_HEADROOM = 2
# What a proposer is sent beside the component itself.
_TRACE_TOKENS = 3000


@dataclass(frozen=True)
class Estimate:
    """What all of a campaign's rounds may cost. Reused trials and dropped edits make it less."""

    trials: int
    questions: int
    tokens: int
    # None unless the endpoints have prices.
    cost: float | None
    learning_cases: int
    selection_cases: int
    # Train cases with no code check, or that quote the holdout.
    left_out: int


@transaction.atomic
def plan(
    skill: Skill,
    method: str,
    *,
    actor: Actor,
    solver_name: str = "",
    proposer_name: str = "",
    learning_skill_name: str = "",
    options: Mapping[str, Any] | None = None,
) -> Campaign:
    """Create a campaign, not yet started, with its frozen setup and an estimate of its cost.

    An option that is None takes its default. That of `token_budget` is twice the estimate.
    """
    actor.require(Right.AUTHOR)
    require_in_service(skill)
    lock_against_erasure(actor.project_id)
    if method not in Method.values:
        raise Invalid(f"There is no such method. Use one of {', '.join(Method.values)}.")
    recipe, material = RECIPES[Method(method)], ProposerInput(actor.project)
    campaign = Campaign(skill=skill, method=method, planned_by=actor.account, base=_base(skill))
    _set_options(campaign, recipe, {name: value for name, value in (options or {}).items() if value is not None})
    _set_proposer(campaign, recipe, proposer_name, learning_skill_name)
    solver = chosen_endpoint(actor.project, solver_name or default_endpoint(actor.project).name, runners=True)
    base = campaign.base.component(with_files=True)
    # Without the live memory, which every batch would have to build again. The winner meets it in its evaluation.
    shared = Production(actor.project).around(campaign.base).shared
    harness = [each.component(with_files=True) for each in shared if each.skill.kind != Kind.MEMORY_ARCHITECTURE]
    harness.append(base)
    _check_target(campaign, recipe, harness, solver, material)

    train = list(skill.suite.cases.filter(role=Role.TRAIN))
    cases = [case for case in train if _is_usable(case, material)]
    campaign.selection_keys = _selection(campaign, cases)
    campaign.batch = min(campaign.batch, len(cases) - len(campaign.selection_keys))
    cost = budgets.trial_cost(cases, harness, skill.name, solver)
    estimate = _estimate(campaign, recipe, solver, cost, cases, left_out=len(train) - len(cases))
    campaign.estimate = asdict(estimate)
    _set_budget(campaign, estimate, cost)

    campaign.frozen_setup = experiments.create_experiment(
        skill.suite, cases, harnesses={ARM: harness}, endpoint=solver, repeats=0, started_by=actor.user
    )
    experiments.finish(campaign.frozen_setup)
    campaign.save()
    facts = {"digest": campaign.base.digest, "context_tokens": attempts.context_tokens(base)}
    attempts.add(campaign, "base", round=0, origin=campaign.base, **facts)
    chain.record(actor, "campaign.plan", campaign, details={"skill": skill.name, "method": method})
    return campaign


def _base(skill: Skill) -> Version:
    if (base := starting_point(skill)) is None or (bundle := base.bundle()) is None:
        raise Conflict(f"{skill} has no version to start from. Submit one first.")
    if find_secrets(bundle):
        raise Conflict(f"{base} holds a secret, so it is not sent to a model.")
    return base


def _set_options(campaign: Campaign, recipe: Recipe, options: Mapping[str, Any]) -> None:
    known = (*GENERAL_OPTIONS, *recipe.options)
    for name, value in options.items():
        if name not in known:
            raise Invalid(f"{campaign.get_method_display()} has no option “{name}”. It has {', '.join(known)}.")
        setattr(campaign, name, value)
    require_storable(options)  # NaN is within any range.
    validate(campaign, only=["method", *options])


def _set_proposer(campaign: Campaign, recipe: Recipe, name: str, learning_skill_name: str) -> None:
    project, method = campaign.skill.project, campaign.get_method_display()
    if recipe.needs_proposer and not name:
        raise Invalid(f"{method} needs a proposer. Name an endpoint.")
    if recipe.needs_proposer is False and name:
        raise Invalid(f"{method} works by rule. Leave the proposer out.")
    if name:
        campaign.proposer = chosen_endpoint(project, name)
        campaign.proposer_model = campaign.proposer.model
    if learning_skill_name:
        if campaign.method != Method.MCE:
            raise Invalid("Only MCE follows a learning skill. Leave it out.")
        published = live_versions(project).filter(
            named(learning_skill_name, "skill__"), skill__kind=Kind.LEARNING_SKILL
        )
        if (version := published.first()) is None:
            raise Invalid(f"No learning skill named “{learning_skill_name}” is live.")
        campaign.learning_skill = version


def _check_target(
    campaign: Campaign, recipe: Recipe, harness: Sequence[Component], solver: Endpoint, material: ProposerInput
) -> None:
    skill, method, kinds = campaign.skill, campaign.get_method_display(), ", ".join(sorted(recipe.kinds))
    if recipe.assigns_blame and not any(each.kind in recipe.kinds for each in harness):
        raise Conflict(f"{method} needs a component of one of these kinds, as the target or live beside it: {kinds}.")
    if not recipe.assigns_blame and skill.kind not in recipe.kinds:
        raise Conflict(f"{skill} is of the kind {skill.kind}, and {method} works on: {kinds}.")
    if skill.kind in RUNNABLE and not solver.is_runner:
        raise Conflict(f"MemoryHub never executes a {skill.kind}. Choose a runner of your own as the solver.")
    for component in harness:
        if material.quotes_holdout([component.as_json()]):
            raise Conflict(f"{component.name} quotes a holdout case, which no campaign may send to a model.")


def _is_usable(case: Case, material: ProposerInput) -> bool:
    spec = case.spec
    return not is_vote_only(spec.checks) and not material.quotes_holdout(spec.as_dict())


def _selection(campaign: Campaign, cases: Sequence[Case]) -> list[str]:
    """By input, so that two cases with the same one fall on the same side."""
    inputs = sorted(
        {case.fingerprint for case in cases},
        key=lambda fingerprint: hashlib.sha256(f"{campaign.seed}/{fingerprint}".encode()).digest(),
    )
    if len(inputs) < FEWEST_CASES:
        raise Conflict(
            f"A campaign needs {FEWEST_CASES} train cases with code checks, and {campaign.skill} has {len(inputs)}."
        )
    chosen = set(inputs[: max(2, round(len(inputs) * campaign.selection_percent / 100))])
    return [case.key for case in cases if case.fingerprint in chosen]


def _estimate(
    campaign: Campaign,
    recipe: Recipe,
    solver: Endpoint,
    cost: budgets.TrialCost,
    cases: Sequence[Case],
    *,
    left_out: int,
) -> Estimate:
    effort, selection = recipe.effort(campaign), len(campaign.selection_keys)
    # The base, the best and no component at all; then retries, if the base fails half.
    trials = effort.trials + selection * (3 + closing.MOST_RETRIES // 2)
    if campaign.skill.kind == Kind.MEMORY_ARCHITECTURE:
        # Each batch first practises the learning cases that have no reference answer to show it.
        practised = sum(not case.expected and case.key not in campaign.selection_keys for case in cases)
        a_round = 2 + campaign.candidates + min(campaign.finalists, campaign.candidates)
        trials += practised * (campaign.rounds * a_round + 2 + closing.MOST_RETRIES // 2)
    questions = effort.questions if campaign.proposer else 0
    solving, proposing = trials * cost.likely, questions * (cost.likely + _TRACE_TOKENS + USUAL_REPLY_TOKENS)
    prices = [_price(solver, solving), _price(campaign.proposer, proposing) if campaign.proposer else 0]
    total = None if None in prices else sum(filter(None, prices))
    return Estimate(trials, questions, solving + proposing, total, len(cases) - selection, selection, left_out)


def _price(endpoint: Endpoint, tokens: int) -> float | None:
    """Taking a fifth of the tokens to be output."""
    if endpoint.input_price is None or endpoint.output_price is None:
        return None
    return tokens * float(4 * endpoint.input_price + endpoint.output_price) / 5e6


def _set_budget(campaign: Campaign, estimate: Estimate, cost: budgets.TrialCost) -> None:
    least = ceil((2 * estimate.selection_cases * cost.likely + cost.most) / (1 - budgets.SEARCH_SHARE))
    if campaign.token_budget is None:
        campaign.token_budget = max(least, _HEADROOM * estimate.tokens)
    elif campaign.token_budget < least:
        raise Invalid(f"With fewer than {least:,} tokens it could not compare what it finds. Raise the budget.")
