"""The outer loop: collect, diagnose, design, a tournament, and finals whose winner is the next base."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from math import inf

from memoryhub.campaigns.attempts import Proposed
from memoryhub.campaigns.methods.memevolve import design
from memoryhub.campaigns.methods.memevolve.diagnosis import Diagnosis, loss_of
from memoryhub.campaigns.methods.recipe import Effort
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Stage
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.search.context import CampaignContext
from memoryhub.evals.models import FrozenCase, Trial
from memoryhub.evolution.model_calls import text_at
from memoryhub.evolution.proposals.editing import with_config
from memoryhub.harness.architecture import Architecture, Form, Method, Module, Store
from memoryhub.harness.reading import Node
from skills.versions.submissions import component_of


def ranked(batches: Sequence[Batch]) -> list[Batch]:
    """Order batches by Pareto front, then by `costs`, then as given. No saving beats the most accurate."""
    rest, order = list(batches), list[Batch]()
    while rest:
        front = [each for each in rest if not any(_dominates(other, each) for other in rest)]
        order += sorted(front, key=costs)
        rest = [each for each in rest if each not in front]
    return order


def costs(batch: Batch) -> tuple[float, float, float]:
    """A batch's (-success, tokens, latency), so that less is better. Usage that was not reported is no saving."""
    tokens, latency = batch.mean_tokens, batch.mean_latency_ms
    return -batch.success, inf if tokens is None else tokens, inf if latency is None else latency


def _dominates(one: Batch, other: Batch) -> bool:
    return costs(one) != costs(other) and all(a <= b for a, b in zip(costs(one), costs(other), strict=True))


PROMPT = (
    "You design how an agent remembers its tasks. These failed runs were traced to the `module` of the architecture in "
    "`config`. Give `value`, the whole new value of that module, unlike any in `tried`; and `hypothesis`, one sentence "
    "on what will change, which a test could prove false. With a `creativity` of 0 change one setting, and with 1 as "
    f"many as you like. encode is a list of {', '.join(Form)}. store is one of {', '.join(Store)}. retrieve has method "
    f"({', '.join(Method)}), k, and budget in tokens. manage has merge, supersede and weight_by_success (true or "
    "false), decay (a half-life, in tasks) and prune (the most entries)."
)


def search(context: CampaignContext) -> None:
    """Each round, redesign the memory module most at fault, and make the winning design the next base."""
    base, tried, in_vain = context.base, [_architecture(context.base)], Counter[Module]()
    for _ in context.rounds():
        # At most half, as in the finals: a memory is made of the learning cases that are not under test.
        cases = context.cases()[: len(context.learning) // 2]
        failures = traces.failures(context.run(Stage.COLLECT, base, cases))
        diagnosis = Diagnosis.of(failures)
        suspects = diagnosis.suspects(in_vain)
        module = next((each for each in suspects if _by_rule(context, base, diagnosis, each, tried)), None)
        context.note("diagnosis", partial(diagnosis.account, module))
        if module is None:
            continue
        if context.has_proposer:
            candidates = _ask_for_designs(context, base, module, failures, tried)
        else:
            candidates = _make_designs(context, base, diagnosis, module, tried)
        tried += map(_architecture, candidates)
        if (winner := _compete(context, base, candidates, cases)) == base:
            in_vain[module] += 1
        else:
            base, in_vain = context.set_best(winner), Counter()


def effort(campaign: Campaign) -> Effort:
    """The most trials, and questions to the proposer, that a whole MemEvolve search takes."""
    finalists = min(campaign.finalists, campaign.candidates)
    trials = (1 + campaign.candidates) * campaign.batch + (1 + finalists) * campaign.extra
    return Effort(campaign.rounds * trials, campaign.rounds * campaign.candidates)


def _compete(
    context: CampaignContext, base: Attempt, candidates: Sequence[Attempt], cases: Sequence[FrozenCase]
) -> Attempt:
    if not candidates:
        return base
    tournament = _contest(context, Stage.TOURNAMENT, [base, *candidates], cases)
    rivals = [each for each in tournament if each != base]
    finalists, beaten = rivals[: context.campaign.finalists], rivals[context.campaign.finalists :]
    for attempt in beaten:
        context.compare(attempt, tournament[base], tournament[attempt])
    finals = _contest(context, Stage.FINALS, [base, *finalists], _further_cases(context, cases))
    for attempt in finalists:
        context.compare(attempt, finals[base], finals[attempt])
    first = next(iter(finals))
    # Latency alone is too noisy to unseat the base.
    return first if costs(finals[first])[:2] < costs(finals[base])[:2] else base


def _contest(
    context: CampaignContext, stage: Stage, entrants: Sequence[Attempt], cases: Sequence[FrozenCase]
) -> dict[Attempt, Batch]:
    """Best first. Each builds its own memory, of the same cases in the same order."""
    entered = {context.run(stage, attempt, cases): attempt for attempt in entrants}
    order = ranked(list(entered))
    for place, batch in enumerate(order, start=1):
        context.update(batch, rank=place)
    return {entered[batch]: batch for batch in order}


def _further_cases(context: CampaignContext, cases: Sequence[FrozenCase]) -> list[FrozenCase]:
    others = [case for case in context.learning if case not in cases]
    return context.random("finals").sample(others, min(context.campaign.extra, len(context.learning) // 2))


def _by_rule(
    context: CampaignContext, base: Attempt, diagnosis: Diagnosis, module: Module, tried: Sequence[Architecture]
) -> list[Architecture]:
    return design.by_rule(
        _architecture(base),
        diagnosis.main_loss(module),
        count=context.campaign.candidates,
        creativity=context.campaign.creativity,
        tried=tried,
        random=context.random("design"),
    )


def _make_designs(
    context: CampaignContext, base: Attempt, diagnosis: Diagnosis, module: Module, tried: Sequence[Architecture]
) -> list[Attempt]:
    attempts = []
    for number, each in enumerate(_by_rule(context, base, diagnosis, module, tried)):
        hypothesis = design.hypothesis_for(each, diagnosis.main_loss(module))
        propose = partial(_proposed, base, each, hypothesis)
        attempts.append(context.attempt(f"design/{number}", base, propose, focus=module))
    return [each for each in attempts if not each.is_dropped]


def _ask_for_designs(
    context: CampaignContext, base: Attempt, module: Module, failures: Sequence[Trial], tried: Sequence[Architecture]
) -> list[Attempt]:
    attempts, current = list[Attempt](), _architecture(base)
    blamed = [trial for trial in failures if loss_of(trial).module == module][: traces.MOST_SHOWN]

    def propose(key: str) -> Proposed:
        logs = [traces.graded(each) | {"cause": loss_of(each).phrase, "retrieval": each.retrieval} for each in blamed]
        data = {
            "config": current.as_config(),
            "module": module,
            "creativity": context.campaign.creativity,
            "failures": traces.abridged(logs, context.material),
            "tried": [each.as_config() for each in (*tried, *map(_architecture, attempts))],
        }
        answer = context.ask(key, PROMPT, data)
        return _proposed(base, design.from_answer(current, module, answer.get("value")), text_at(answer, "hypothesis"))

    for key in (f"design/{number}" for number in range(context.campaign.candidates)):
        if not (attempt := context.attempt(key, base, partial(propose, key), focus=module)).is_dropped:
            attempts.append(attempt)
    return attempts


def _proposed(base: Attempt, architecture: Architecture, hypothesis: str) -> Proposed:
    return Proposed(with_config(base.bundle, architecture.as_config()), hypothesis)


def _architecture(attempt: Attempt) -> Architecture:
    return Architecture.read(Node(component_of(attempt.bundle, attempt.origin).config))
