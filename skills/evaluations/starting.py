"""Start a version's evaluations, and choose their cases and endpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import Q, QuerySet, prefetch_related_objects

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.bundles.bundle import Bundle
from memoryhub.bundles.scanning import count_quoted, find_secrets
from memoryhub.evals.cases.suites import GUARDING, visible_cases
from memoryhub.evals.conversations import input_text
from memoryhub.evals.execution import experiments, imported_results
from memoryhub.evals.execution.imported_results import Matching, Upload
from memoryhub.evals.judges import calibration
from memoryhub.evals.models import TRIGGER_PROBES, Case, Experiment
from memoryhub.evals.specs import Role
from memoryhub.evals.trials.trial_input import TrialInput
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import RUNNABLE, Kind
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm.endpoints import chosen_endpoint, default_endpoint
from memoryhub.llm.models import Endpoint
from skills.evaluations.second_tries import (
    experiments_to_reuse,
    require_a_difference,
    require_the_same_trials,
    standing_evaluation,
)
from skills.evaluations.tasks import enqueue
from skills.evaluations.verdicts import closed_experiments, conclude
from skills.gating import policy
from skills.gating.arms import Production, Surroundings
from skills.gating.staleness import protected_digest, safety_digest
from skills.models import (
    MOST_REPEATS,
    Evaluation,
    Purpose,
    State,
    Version,
    evaluations_of,
    has_a_model,
    policy_of,
)
from skills.versions.lifecycle import Action, check, lock_skill, move

TRIED_ONE_IN = 4
_JUDGED = (State.EVALUATING, State.CANDIDATE, State.APPROVED, State.REJECTED)


@transaction.atomic
def evaluate(version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None) -> Evaluation:
    """Queue a version's evaluation against the live one, freezing both, the cases, the endpoint and the policy."""
    lock_against_erasure(actor.project_id)
    version = Version.objects.get(id=version.id)
    _check_for(version, endpoint_name, actor)
    policy, around = policy_of(actor.project), Production(actor.project).around(*version.together)
    endpoint = endpoint_for(version, endpoint_name, around.reached)
    if policy.endpoint not in ("", endpoint.name):
        raise Conflict(f"The policy lets only “{policy.endpoint}” gate. Use it, or make a dry run.")
    faults = _bundle_faults(version)
    # A failed bundle is rejected whatever the model says, and its secret must not be sent anywhere.
    cases = [] if faults else gating_cases(version, around)
    if standing := standing_evaluation(version):
        last = standing.experiment
        if not last.compared_nothing:
            repeats = repeats or last.repeats
            require_the_same_trials(last, endpoint, repeats, cases, actor)
        elif version.state != State.DRAFT:
            require_a_difference(last, endpoint, cases)
    evaluation = create_evaluation(
        version,
        Purpose.GATING,
        actor,
        around,
        cases=cases,
        endpoint=endpoint,
        repeats=repeats_for(repeats, least=policy.repeats),
        faults=faults,
        reuse=experiments_to_reuse(version),
    )
    _lock_unchanged(evaluation, endpoint)
    _begin(evaluation, actor)
    return evaluation


@transaction.atomic
def dry_run(version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None) -> Evaluation:
    """Queue an evaluation on the train cases. It changes no state, and can be done as often as wanted."""
    actor.require(Right.EVALUATE)
    lock_against_erasure(actor.project_id)
    version = Version.objects.get(id=version.id)
    together = version.together
    if any(find_secrets(bundle) for _, bundle in _bundles(together)):
        raise Conflict(f"{version.whole.label} holds a secret, so it is not sent to a model.")
    around = Production(actor.project).around(*together)
    around = replace(around, reached=around.reached if around.changes_model else [], rivals=[])
    tested = (*together, *(each for each in around.reached if each.skill.kind not in RUNNABLE))
    cases = [case for each in tested for case in visible_cases(each.skill.suite, actor).filter(role=Role.TRAIN)]
    if not cases:
        raise Conflict(f"{version.skill} has no train cases. Add some, then try again.", code="no_train_cases")
    # An architecture learns from the train cases that it is not tried on.
    tried = cases[::TRIED_ONE_IN] if any(each.skill.kind == Kind.MEMORY_ARCHITECTURE for each in together) else cases
    endpoint, repeats = endpoint_for(version, endpoint_name), repeats_for(repeats, least=1)
    evaluation = create_evaluation(
        version, Purpose.DRY_RUN, actor, around, cases=tried, endpoint=endpoint, repeats=repeats
    )
    _lock_unchanged(evaluation, endpoint)
    enqueue(evaluation.pk)
    return evaluation


def evaluate_imported(version: Version, upload: Upload, matching: Matching, *, actor: Actor) -> Evaluation:
    """Evaluate a version on imported results. `reviews.imported_results` says who may, and holds the transaction."""
    policy = policy_of(actor.project)
    faults = _bundle_faults(version)
    cases = [] if faults else [match.case for match in matching.matches]
    around = Production(actor.project).around(*version.together)
    evaluation = create_evaluation(
        version, Purpose.GATING, actor, around, cases=cases, repeats=policy.repeats, faults=faults
    )
    imported_results.fill(evaluation.experiment, matching, upload)
    _lock_unchanged(evaluation, None)
    counts = {"format": upload.format, "paired_cases": matching.paired, "left_out": len(matching.left_out)}
    chain.record(actor, "version.import_results", version, details=counts | {"digest": upload.digest})
    _begin(evaluation, actor)
    return evaluation


def gating_cases(version: Version, around: Surroundings | None = None) -> QuerySet[Case]:
    """The cases that judge a version: its skill's, and the safety cases and probes of every skill that it reaches.

    It meets the trigger probes of the skills that it competes with, too, and a model meets all but their source cases.
    A proposer's draft has source cases of its own. Any other version has those that people added.
    """
    together = version.together
    around = around or Production(version.skill.project).around(*together)
    reached_roles = (*GUARDING, Role.HOLDOUT, Role.TRAIN) if around.changes_model else GUARDING
    chosen = Q(suite__in=[each.skill.suite_id for each in around.reached], role__in=reached_roles)
    chosen |= Q(suite__in=[each.skill.suite_id for each in around.rivals]) & TRIGGER_PROBES
    bundled = Q()
    for each in together:
        suite = each.skill.suite
        sources = Case.objects.none() if each.is_removal else each.claims.all() or suite.cases.filter(claimed_by=None)
        chosen |= Q(suite=suite) & ~Q(role=Role.TRAIN) & (~Q(role=Role.SOURCE) | Q(id__in=sources.values("id")))
        bundled |= Q(suite=suite, bundles__overlap=_bundles_to_answer_for(each))
    return Case.objects.filter(chosen & Q(is_accepted=True) | bundled)


def _bundles_to_answer_for(version: Version) -> list[str]:
    """The digests of the bundles whose proposed cases a version meets. Leaving a case out is no way around it."""
    rejected_alike = Q(state=State.REJECTED, instructions=version.instructions)
    versions = version.skill.versions.filter(Q(id=version.id) | Q(state=State.PUBLISHED) | rejected_alike)
    return list(versions.values_list("digest", flat=True))


def evaluate_for_adoption(version: Version, *, actor: Actor) -> None:
    """Take a draft to candidate on its bundle alone, leaving every other gate unknown. Hold the skill's lock."""
    _begin(_of_files_only(version, Purpose.ADOPTION, actor), actor)
    version.refresh_from_db()


def evaluate_for_emergency(version: Version, *, actor: Actor) -> Evaluation:
    """Decide the gates that need no model, and note the baseline for `follow_up`. Hold the skill's lock."""
    evaluation = _of_files_only(version, Purpose.EMERGENCY, actor)
    # Against another emergency publish, a safety case that both lose would look like an old weakness.
    if (live := version.skill.live) and live.is_unevaluated:
        evaluation.baseline = live.gating_evaluation.baseline
        evaluation.save(update_fields=["baseline"])
    conclude(evaluation.pk)
    return evaluation


def _of_files_only(version: Version, purpose: Purpose, actor: Actor) -> Evaluation:
    if faults := _bundle_faults(version):
        raise Conflict(f"{version} fails the bundle gate. {' '.join(faults)}")
    return create_evaluation(version, purpose, actor, replace(Production(actor.project).around(version), reached=[]))


def _check_for(version: Version, endpoint_name: str, actor: Actor) -> None:
    """Refuse a version that cannot be evaluated now. If its evaluation is not on the endpoint asked for, say that."""
    try:
        check(version, Action.EVALUATE, actor)
    except Conflict as refusal:
        used = version.evaluation.experiment.endpoint_name if version.evaluation else ""
        if not (used and endpoint_name and version.state in _JUDGED) or used == endpoint_name:
            raise
        asked = endpoint_for(version, endpoint_name)
        if version.state == State.EVALUATING:
            said = f"is being evaluated on “{used}”, not on “{asked}”. Cancel that evaluation, and ask again."
        else:
            again = "submitted" if version.state == State.REJECTED else "evaluated"
            said = (
                f"was evaluated on “{used}”, not on “{asked}”, and that result stands. It can be {again} again once an "
                f"admin makes “{asked}” the policy's gating endpoint. A dry run on “{asked}” is possible now."
            )
        raise Conflict(f"{version.whole.label} {said}", code="other_endpoint") from refusal


def create_evaluation(
    version: Version,
    purpose: Purpose,
    actor: Actor,
    around: Surroundings,
    *,
    cases: Iterable[Case] = (),
    endpoint: Endpoint | None = None,
    repeats: int = 1,
    faults: Sequence[str] = (),
    reuse: Sequence[Experiment] = (),
) -> Evaluation:
    together, cases, rules = version.together, list(cases), policy_of(actor.project)
    version, skill = together[0], together[0].skill
    baseline = version.gating_evaluation.baseline if version.is_emergency and purpose == Purpose.GATING else skill.live
    other_baselines = [each.skill.live for each in together[1:] if each.skill.live]
    harnesses, reached = (
        around.harnesses(baseline=[baseline, *other_baselines], candidate=together),
        around.other_components(cases),
    )
    if endpoint and not version.is_emergency:
        _require_variables(cases, [[*harness, *reached] for harness in harnesses.values()], around.names_together)
    experiment = experiments.create_experiment(
        skill.suite,
        cases,
        harnesses=harnesses,
        together=around.names_together,
        reached=reached,
        follows_model=True,
        # The holdout goes nowhere else.
        keeps_to_endpoint=purpose == Purpose.GATING and bool(rules.endpoint),
        learning=Case.objects.filter(suite__skill__versions__in=together, role=Role.TRAIN, is_accepted=True),
        confirms_losses=purpose == Purpose.GATING and endpoint is not None,
        endpoint=endpoint,
        repeats=repeats,
        started_by=actor.user,
        reuse=reuse,
        panel=calibration.panel_of(skill.project, closed_experiments()),
        advisers=calibration.askable_judges(skill.project) if purpose == Purpose.DRY_RUN else (),
    )
    evaluation = Evaluation.objects.create(
        experiment=experiment,
        version=version,
        baseline=baseline,
        release=version.release,
        purpose=purpose,
        policy=policy.freeze(rules),
        safety_digest=safety_digest(together),
        protected_digest=protected_digest(together),
        surroundings=around.summary,
        bundle_faults=list(faults),
        holdout_uses=max(_holdout_uses(each) for each in together),
    )
    evaluation.other_baselines.add(*other_baselines)
    return evaluation


def _require_variables(cases: Sequence[Case], harnesses: Sequence[list[Component]], together: frozenset[str]) -> None:
    """Refuse before the holdout is spent. No case is named, since it may be of the holdout."""
    for harness in harnesses:
        if any(None in each.variables.values() for each in harness):
            prefetch_related_objects(cases, "suite")
            inputs = (TrialInput(case.spec, harness, case.suite.name, together=together) for case in cases)
            if lacking := [why for each in inputs if (why := each.lacking_variable)]:
                raise Conflict(
                    f"{len(lacking):,} of the cases cannot be run. In the first, {lacking[0]} Give the variable a "
                    "default, or give each case a value.",
                    code="missing_variable",
                )


def _lock_unchanged(evaluation: Evaluation, endpoint: Endpoint | None) -> None:
    """Take the locks only now: listing thousands of trials takes seconds, and a rollback must not wait for that."""
    skill = lock_skill(evaluation.version.skill_id)
    evaluation.version = skill.versions.get(id=evaluation.version_id)
    still_there = endpoint is None or Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id)
    together = evaluation.version.together
    is_same = evaluation.version.release_id == evaluation.release_id and all(
        each.skill.live == evaluation.baseline_for(each) and not each.is_purged for each in together
    )
    if not (still_there and is_same):
        raise Conflict("The skill or the endpoint changed just now. Try again.")


def _begin(evaluation: Evaluation, actor: Actor) -> None:
    version, experiment = evaluation.version, evaluation.experiment
    sources = {"endpoint": experiment.endpoint_name, "imported_from": experiment.imported_from}
    details: dict[str, object] = {name: source for name, source in sources.items() if source} or {"adoption": True}
    move(version, Action.EVALUATE, actor=actor, details=details, evaluation=evaluation, self_approved=False)
    if experiments.is_ready_to_finish(experiment):
        conclude(experiment.id)
        experiment.refresh_from_db()
    else:
        enqueue(experiment.id)


def usual_endpoint(project: Project) -> str:
    """The name of the endpoint of an evaluation that names none: the policy's, or else the project's default."""
    return policy_of(project).endpoint or default_endpoint(project).name


def endpoint_for(version: Version, name: str, reached: Sequence[Version] = ()) -> Endpoint:
    """The endpoint of that name, or else the usual one, if it can run the version and the skills that it reaches."""
    project = version.skill.project
    endpoint = chosen_endpoint(project, name or usual_endpoint(project), runners=True)
    together = version.together
    if endpoint.is_runner and has_a_model(together):
        raise Conflict("A runner's agent might ignore the model that it is given. Evaluate a model on an endpoint.")
    code = next((each for each in (*together, *reached) if each.skill.kind in RUNNABLE), None)
    if code and has_a_model(together):
        raise Conflict(f"Only a runner can test {code.skill}, and only an endpoint a model. Release the model alone.")
    if code and not endpoint.is_runner:
        why = (
            "" if code in together else f"{version.whole.label} must meet the safety cases and probes of {code.skill}. "
        )
        raise Conflict(f"{why}MemoryHub never executes a {code.skill.kind}. Evaluate it on a runner of your own.")
    return endpoint


def repeats_for(asked: int | None, *, least: int) -> int:
    """How many trials each case gets on each arm: `asked` if it is in range, or `least` if none was asked."""
    if asked is not None and not least <= asked <= MOST_REPEATS:
        raise Invalid(f"Repeats must be between {least} and {MOST_REPEATS}.")
    return asked or least


def _bundles(versions: Iterable[Version]) -> Iterator[tuple[Version, Bundle]]:
    for version in versions:
        if bundle := version.bundle():
            yield version, bundle
        elif version.is_purged:
            raise Conflict(f"{version.label} was purged, so there is nothing to run.")


def _bundle_faults(version: Version) -> list[str]:
    together, found = version.together, []
    inputs = _holdout_of(together).values_list("input", flat=True)
    for each, bundle in _bundles(together):
        faults = [problem["message"] for problem in each.problems if problem["blocking"]]
        faults += [f"{one.path}, line {one.line}, holds a secret ({one.kind})." for one in find_secrets(bundle)[:5]]
        if quoted := count_quoted(bundle, map(input_text, inputs)):
            faults.append(f"It quotes the input of {quoted} of the holdout cases.")
        found += [f"{each}: {fault}" if each.release_id else fault for fault in faults]
    return found


def _holdout_of(versions: Sequence[Version]) -> QuerySet[Case]:
    """The holdout cases of these versions' skills. Those of every skill judge a model."""
    own = Q(suite__in=[each.skill.suite_id for each in versions])
    suites = Q(suite__project=versions[0].skill.project_id) if has_a_model(versions) else own
    return Case.objects.filter(suites, role=Role.HOLDOUT, is_accepted=True)


def _holdout_uses(version: Version) -> int:
    """How many evaluations were started on its skill's holdout since half of the present cases were new."""
    ages = _holdout_of([version]).order_by("created_at").values_list("created_at", flat=True)
    if not (count := ages.count()):
        return 0
    evaluations = evaluations_of(version.skill.versions.all()).filter(purpose=Purpose.GATING, bundle_faults=[])
    return evaluations.filter(experiment__created_at__gt=ages[count // 2]).count()
