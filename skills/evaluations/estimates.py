"""What evaluating a version should cost, and what its holdout could show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.template.defaultfilters import pluralize

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.execution.estimates import NOTHING, Cost, Estimator
from memoryhub.evals.judges import calibration
from memoryhub.evals.specs import Role
from memoryhub.harness.model import model_in
from memoryhub.lib import stats
from memoryhub.llm.models import Endpoint
from skills.evaluations import solvers, starting
from skills.evaluations.verdicts import closed_experiments
from skills.gating.arms import Production
from skills.models import Version


@dataclass(frozen=True)
class Estimate:
    endpoint: Endpoint
    # Every case on both arms, with the judges, a memory's practice and any further endpoints.
    first_look: Cost
    # What confirming losses adds on a model whose answers vary. On one that always passes, it adds nothing.
    later_looks: Cost
    cases: int
    # How many of those are other skills', which an always-on component reaches or a description competes with.
    other_cases: int
    holdout_cases: int
    # The fewest that the candidate must win, and lose none, to show a gain.
    least_wins: int
    # Whether the other skills' cases are there because it is always on.
    is_always_on: bool = False
    changes_model: bool = False

    @property
    def total(self) -> Cost:
        return self.first_look + self.later_looks

    @property
    def smallest_gain(self) -> float | None:
        """The least gain that could be shown, as a share of the holdout. None if the holdout is too small for any."""
        return self.least_wins / self.holdout_cases if self.holdout_cases >= self.least_wins else None

    @property
    def what_it_can_show(self) -> str:
        holdout = f"{self.holdout_cases:,} holdout case{pluralize(self.holdout_cases)}"
        if self.smallest_gain is None:
            return f"With {holdout}, it cannot show a gain. That takes at least {self.least_wins}."
        return (
            f"With {holdout}, the smallest gain that it can show is {self.smallest_gain * 100:.3g} points: "
            f"{self.least_wins} wins and no loss. A model whose answers vary needs a larger one."
        )


def estimate(
    version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None, also: Sequence[str] = ()
) -> Estimate:
    """What evaluating the version should cost, and could show. Answers that it would reuse are not taken off."""
    actor.require(Right.EVALUATE)
    production = Production(actor.project)
    together = version.together
    around, policy = production.around(*together), production.policy
    gating = starting.endpoint_for(version, endpoint_name, around.reached)
    repeats = starting.repeats_for(repeats, least=policy.repeats)
    cases = list(starting.gating_cases(version, around).select_related("suite"))
    holdout = [case for case in cases if case.role == Role.HOLDOUT]
    train = list(version.skill.suite.cases.filter(role=Role.TRAIN).select_related("suite"))
    harnesses = around.harnesses(baseline=[each.skill.live for each in together], candidate=together)
    reached = {each.name: each for each in around.other_components(cases)}
    panel = calibration.panel_of(actor.project, closed_experiments())
    # Only decided ones, whose replies can tell a blind reviewer nothing.
    earlier = closed_experiments().filter(suite=version.skill.suite_id)
    lead, *others = (
        Estimator(endpoint, harnesses, reached, panel, earlier, around.names_together)
        for endpoint in (gating, *(each for each in solvers.further_endpoints(version, also) if each != gating))
    )
    work = [(lead, cases), *((each, holdout) for each in others)]
    first_look = sum(
        (each.first_look(some, repeats) + each.practice(train, tested=some) for each, some in work), NOTHING
    )
    own = {each.skill.suite_id for each in together}
    later_looks = lead.later_looks(cases)
    if any(model_in(harness).get("model", gating.model) != gating.model for harness in harnesses.values()):
        # This endpoint's prices are not those of the model that is called.
        first_look, later_looks = replace(first_look, money=None), replace(later_looks, money=None)
    other_cases = sum(case.suite_id not in own for case in cases)
    least_wins = stats.least_wins(policy.alpha)
    return Estimate(
        gating,
        first_look,
        later_looks,
        len(cases),
        other_cases,
        len(holdout),
        least_wins,
        bool(around.reached),
        around.changes_model,
    )
