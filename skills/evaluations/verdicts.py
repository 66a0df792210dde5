"""Put a finished evaluation through the gates, and act on what they say."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from uuid import UUID

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments, next_calls
from memoryhub.evals.models import Arm, Experiment, Outcome
from memoryhub.evals.results import measures, outcomes, totals
from memoryhub.evals.results.totals import Tally
from memoryhub.evals.specs import Role
from memoryhub.harness.kinds import GUARDRAIL_KINDS
from memoryhub.lib.errors import Conflict
from skills.gating import gates
from skills.gating.arms import is_always_on, rivals_in
from skills.gating.findings import findings_of
from skills.gating.gates import Facts, Gate, Result
from skills.gating.policy import thaw
from skills.models import DECIDING, FILES_ONLY, MAY_GET_VOTES, Evaluation, Purpose, State, Version
from skills.releases import publishing
from skills.versions import notices
from skills.versions.lifecycle import Action, locked, move


def conclude(experiment_id: UUID) -> None:
    """Finish an evaluation and act on its gates, if no call is pending. It is safe to call at any time, and twice."""
    if (evaluation := Evaluation.objects.select_related("version").filter(pk=experiment_id).first()) is None:
        # It is the playground's, or else that of a campaign or of a writing of cases, which finish their own.
        for experiment in Experiment.objects.filter(id=experiment_id, exchange__isnull=False):
            with suppress(Conflict):
                if experiments.is_ready_to_finish(experiment):
                    experiments.finish(experiment)
        return
    with locked(evaluation.version) as version:
        evaluation.experiment = Experiment.objects.select_for_update(no_key=True).get(id=experiment_id)
        if not experiments.is_ready_to_finish(evaluation.experiment):
            return
        # One that confirms losses was settled by its last look, which held no lock that a rollback needs.
        if not evaluation.experiment.confirms_losses:
            next_calls.settle(evaluation.experiment)
        experiments.finish(evaluation.experiment)
        _measure(evaluation)
        if evaluation.purpose in DECIDING:
            judge(evaluation, version)
        elif evaluation.purpose == Purpose.RERUN:
            notices.of_rerun(evaluation)


def count_votes(version: Version, votes: Mapping[UUID, Outcome]) -> None:
    """Decide the gates again with the blind votes, one outcome a case. Hold the skill's lock."""
    evaluation = Evaluation.objects.get(pk=version.evaluation_id)
    outcomes.apply_votes(evaluation.experiment, votes)
    # A case that no reviewer has accepted can count against the candidate, and not for it.
    proposed = set(evaluation.experiment.cases.filter(is_accepted=False).values_list("id", flat=True))
    counted = [outcome for case, outcome in votes.items() if case not in proposed or outcome != Outcome.WIN]
    evaluation.votes = asdict(Tally.of(counted))
    _measure(evaluation)
    judge(evaluation, version)


def closed_experiments() -> QuerySet[Experiment]:
    """The experiments that are closed to votes. Only their votes calibrate a judge, so no figure unblinds anyone."""
    closed = Evaluation.objects.exclude(version__state__in=MAY_GET_VOTES)
    return Experiment.objects.filter(id__in=closed.values("experiment"))


def gates_of(evaluation: Evaluation) -> list[Gate]:
    """An evaluation's gates, failures first. Pages and the API get these through `reviews.results`, never from here."""
    stored = [Gate(**gate | {"result": Result(gate["result"])}) for gate in evaluation.gates]
    return sorted(stored, key=lambda gate: list(Result).index(gate.result))


def facts_of(evaluation: Evaluation) -> Facts:
    """Gather the counts and usage that an evaluation's gates are decided from."""
    experiment = evaluation.experiment
    tallies = totals.tallies(experiment)
    borrowed = Q(is_accepted=False) | Q(suite__name__in=rivals_in(evaluation.surroundings))
    facts = Facts(
        bundle_faults=evaluation.bundle_faults,
        was_run=evaluation.purpose not in FILES_ONLY and not evaluation.bundle_faults,
        safety=tallies[Role.SAFETY],
        probes=tallies[Role.PROBE],
        source=tallies[Role.SOURCE],
        train=tallies[Role.TRAIN],
        holdout=tallies[Role.HOLDOUT],
        votes=Tally(**evaluation.votes),
        doubts=totals.doubts(experiment.cases.all()),
        possible_wins=totals.possible_wins(experiment.cases.all()),
        holdout_uses=evaluation.holdout_uses,
        baseline_usage=totals.usage(experiment, Arm.BASELINE),
        candidate_usage=totals.usage(experiment, Arm.CANDIDATE),
        judged=totals.judged_counts(experiment),
        borrowed=totals.count_by_role(experiment.cases.filter(borrowed)),
        written=totals.count_by_role(totals.written_cases(experiment)),
        judge_is_solver=any(judge_version.is_the_model_of(experiment) for judge_version in experiment.panel.all()),
    )
    versions = [each for each in evaluation.versions if not each.is_removal]
    if evaluation.spans_skills:
        accepted = experiment.cases.filter(is_accepted=True)
        by_role = {role.value: totals.tallies_by_suite(accepted.filter(role=role)) for role in Role}
        parts = [each.skill.name for each in versions if not is_always_on(each)]
        holdouts, sources = by_role[Role.HOLDOUT], by_role[Role.SOURCE]
        by_skill = {
            name: Facts(
                holdout=holdouts.get(name, Tally()),
                source=sources.get(name, Tally()),
                possible_wins=totals.possible_wins(accepted.filter(suite__name=name)),
            )
            for name in holdouts | sources
        }
        lacking = {role: [name for name in parts if name not in found] for role, found in by_role.items()}
        facts = replace(
            facts, by_skill=by_skill, lacking=lacking, spans_skills=True, changes_model=evaluation.changes_model
        )
    if not any(each.skill.kind in GUARDRAIL_KINDS for each in versions):
        return facts
    attacks = measures.tally_of(experiment, measures.ATTACKS)
    benign = totals.confirmed_tally(experiment.cases.filter(measures.BENIGN))
    return replace(facts, is_guardrail=True, attacks=attacks, benign=benign)


def _measure(evaluation: Evaluation) -> None:
    evaluation.report = measures.report(evaluation.experiment).as_json()
    evaluation.save(update_fields=["report"])


def decide_gates(evaluation: Evaluation, version: Version) -> list[Gate]:
    """Decide a finished evaluation's gates, and store them. Hold the skill's lock."""
    found = [finding for each in version.together for finding in findings_of(each, evaluation.baseline_for(each))]
    waiting, accepted = sum(each.is_open for each in found), sum(each.new and bool(each.accepted_by) for each in found)
    facts = replace(facts_of(evaluation), open_findings=waiting, accepted_findings=accepted)
    decided = list(gates.decide(facts, thaw(evaluation.policy)).values())
    evaluation.gates = [asdict(gate) for gate in decided]
    evaluation.save(update_fields=["gates", "votes"])
    return decided


def judge(evaluation: Evaluation, version: Version) -> None:
    """Decide a finished evaluation's gates, and move its version as they say. Hold the skill's lock."""
    decided = decide_gates(evaluation, version)
    system = Actor.system(version.skill.project)
    if version.is_emergency:
        _act_on_follow_up(evaluation, version, decided)
    elif failed := [gate for gate in decided if gate.result == Result.FAIL]:
        reason = " ".join(f"The {gate.name} gate failed. {gate.detail}" for gate in failed)
        move(version, Action.FAIL, actor=system, reason=reason, details={"failed": [gate.name for gate in failed]})
    elif version.state == State.EVALUATING:
        move(version, Action.FINISH, actor=system)


def _act_on_follow_up(evaluation: Evaluation, version: Version, decided: list[Gate]) -> None:
    """Mark an emergency publish as evaluated, and roll it back if it lost a safety case. People weigh the rest."""
    system, safety = Actor.system(version.skill.project), next(gate for gate in decided if gate.name == "safety")
    is_unsafe, experiment = safety.result == Result.FAIL, evaluation.experiment
    if not is_unsafe and (experiment.compared_nothing or totals.tallies(experiment)[Role.SAFETY].unscored):
        if (
            version.evaluations.filter(purpose=Purpose.GATING, experiment__created_at__gt=version.state_since).count()
            == 1
        ):
            notices.of_follow_up(
                version, "is still unevaluated, since some cases got no usable answer. It is tried again."
            )
        return
    version.evaluation, version.is_unevaluated = evaluation, False
    version.save(update_fields=["evaluation", "is_unevaluated"])
    if is_unsafe and version.state != State.QUARANTINED:
        publishing.take_down(version, Action.CONDEMN, actor=system, reason=f"The safety gate failed. {safety.detail}")
    else:
        verdict = gates.verdict(decided, evaluation.baseline_label)
        notices.of_follow_up(version, f"has now been evaluated. {verdict}")
        chain.record(system, "version.evaluated", version, reason=verdict)
