"""Start, cancel and resume a version's evaluations, on one model or on several."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.bundles.bundle import SKILL_MD
from memoryhub.bundles.scanning import count_quoted, find_secrets
from memoryhub.evals.cases.suites import GUARDING, visible_cases
from memoryhub.evals.conversations import input_text
from memoryhub.evals.execution import experiments, imported_results
from memoryhub.evals.execution.imported_results import Matching, Upload
from memoryhub.evals.judges import calibration
from memoryhub.evals.models import ACTIVE, TRIGGER_PROBES, Arm, Case, CaseContent, Experiment, Status
from memoryhub.evals.specs import Role
from memoryhub.harness.kinds import RUNNABLE, Kind
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, Refusal
from memoryhub.llm.endpoints import chosen_endpoint, default_endpoint
from memoryhub.llm.models import Endpoint
from skills.evaluations.tasks import enqueue
from skills.evaluations.verdicts import closed_experiments, conclude
from skills.gating import policy
from skills.gating.arms import Production, Surroundings
from skills.gating.staleness import circumstances_of, is_same_test, present_circumstances, what_changed
from skills.models import DECIDING, MOST_REPEATS, SERVABLE, Evaluation, Purpose, Skill, State, Version, Watch, policy_of
from skills.versions.lifecycle import Action, check, lock_skill, locked, move, require_own_if_ci

TRIED_ONE_IN = 4
# Before a follow-up that left safety cases unscored is tried again. It doubles each time.
FIRST_PAUSE = timedelta(minutes=2)
MOST_SOLVERS = 8
_JUDGED = (State.EVALUATING, State.CANDIDATE, State.APPROVED, State.REJECTED)


@transaction.atomic
def evaluate(version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None) -> Evaluation:
    """Queue a version's evaluation against the live one, freezing both, the cases, the endpoint and the policy."""
    lock_against_erasure(actor.project_id)
    version = Version.objects.get(id=version.id)
    _check_for(version, endpoint_name, actor)
    policy, around = policy_of(actor.project), Production(actor.project).around(version)
    endpoint = endpoint_for(version, endpoint_name, around.reached)
    if policy.endpoint not in ("", endpoint.name):
        raise Conflict(f"The policy lets only “{policy.endpoint}” gate. Use it, or make a dry run.")
    faults = _bundle_faults(version)
    # A failed bundle is rejected whatever the model says, and its secret must not be sent anywhere.
    cases = [] if faults else gating_cases(version, around)
    if standing := _standing_evaluation(version):
        last = standing.experiment
        if not last.compared_nothing:
            repeats = repeats or last.repeats
            _require_the_same_trials(last, endpoint, repeats, cases, actor)
        elif version.state != State.DRAFT:
            _require_a_difference(last, endpoint, cases)
    evaluation = _create(
        version,
        Purpose.GATING,
        actor,
        around,
        cases=cases,
        endpoint=endpoint,
        repeats=repeats_for(repeats, least=policy.repeats),
        faults=faults,
        reuse=_experiments_to_reuse(version),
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
    if (bundle := version.bundle()) is None:
        raise Conflict(f"{version.label} was purged, so there is nothing to run.")
    if find_secrets(bundle):
        raise Conflict(f"{version.label} holds a secret, so it is not sent to a model.")
    if not (cases := visible_cases(version.skill.suite, actor).filter(role=Role.TRAIN)):
        raise Conflict(f"{version.skill} has no train cases. Add some, then try again.", code="no_train_cases")
    # An architecture learns from the train cases that it is not tried on.
    tried = cases[::TRIED_ONE_IN] if version.skill.kind == Kind.MEMORY_ARCHITECTURE else cases
    endpoint, repeats = endpoint_for(version, endpoint_name), repeats_for(repeats, least=1)
    around = replace(Production(actor.project).around(version), reached=[], rivals=[])
    evaluation = _create(version, Purpose.DRY_RUN, actor, around, cases=tried, endpoint=endpoint, repeats=repeats)
    _lock_unchanged(evaluation, endpoint)
    enqueue(evaluation.pk)
    return evaluation


def evaluate_imported(version: Version, upload: Upload, matching: Matching, *, actor: Actor) -> Evaluation:
    """Evaluate a version on imported results. `reviews.imported_results` says who may, and holds the transaction."""
    policy = policy_of(actor.project)
    faults = _bundle_faults(version)
    cases = [] if faults else [match.case for match in matching.matches]
    around = Production(actor.project).around(version)
    evaluation = _create(version, Purpose.GATING, actor, around, cases=cases, repeats=policy.repeats, faults=faults)
    imported_results.fill(evaluation.experiment, matching, upload)
    _lock_unchanged(evaluation, None)
    counts = {"format": upload.format, "paired_cases": matching.paired, "left_out": len(matching.left_out)}
    chain.record(actor, "version.import_results", version, details=counts | {"digest": upload.digest})
    _begin(evaluation, actor)
    return evaluation


def gating_cases(version: Version, around: Surroundings | None = None) -> QuerySet[Case]:
    """The cases that judge a version: its skill's, and the safety cases and probes of every skill that it reaches.

    It meets the trigger probes of the skills that it competes with, too. A proposer's draft has source cases of its
    own. Any other version has those that people added.
    """
    around, suite = around or Production(version.skill.project).around(version), version.skill.suite
    sources = version.claims.all() or suite.cases.filter(claimed_by=None)
    own = Q(suite=suite) & ~Q(role=Role.TRAIN) & (~Q(role=Role.SOURCE) | Q(id__in=sources.values("id")))
    reached = Q(suite__in=[each.skill.suite_id for each in around.reached], role__in=GUARDING)
    contested = Q(suite__in=[each.skill.suite_id for each in around.rivals]) & TRIGGER_PROBES
    bundled = Q(suite=suite, bundles__overlap=_bundles_to_answer_for(version))
    return Case.objects.filter((own | reached | contested) & Q(is_accepted=True) | bundled)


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
    return _create(version, purpose, actor, replace(Production(actor.project).around(version), reached=[]))


@transaction.atomic
def follow_up(version: Version, *, actor: Actor, endpoint_name: str = "") -> Evaluation:
    """Evaluate an emergency publish against its predecessor, or go on with the evaluation that it has."""
    lock_against_erasure(actor.project_id)
    policy, around = policy_of(actor.project), Production(actor.project).around(version)
    tries = version.evaluations.filter(purpose__in=DECIDING).select_related("experiment")
    last, cases, usual = tries[0], gating_cases(version), _endpoint_of_follow_up(version)
    # On a model that fails every safety case on both arms, no version loses one.
    if endpoint_name not in ("", usual):
        actor.require(Right.REVIEW)
    endpoint = endpoint_for(version, policy.endpoint or endpoint_name or usual, around.reached)
    if last.experiment.is_active:
        return last
    if last.experiment.status == Status.INCOMPLETE and last.experiment.intact_endpoint == endpoint:
        experiments.resume(last.experiment)
        enqueue(last.pk)
        return last
    if not cases:
        raise Conflict(f"{version.skill} has no cases to evaluate {version.label} on. Add some.")
    done = tries.filter(purpose=Purpose.GATING, experiment__status=Status.DONE).count()
    if actor.is_system and done and timezone.now() < last.experiment.created_at + FIRST_PAUSE * 2 ** min(done, 10):
        _require_a_difference(last.experiment, endpoint, cases)
    reuse = [each.experiment for each in _same_text(version)]
    evaluation = _create(
        version, Purpose.GATING, actor, around, cases=cases, endpoint=endpoint, repeats=policy.repeats, reuse=reuse
    )
    with locked(version) as version:
        newer = version.evaluations.filter(purpose=Purpose.GATING, experiment__status__in=ACTIVE).exclude(
            pk=evaluation.pk
        )
        if newer.exists() or not version.is_unevaluated or version.is_purged:
            raise Conflict(f"{version.label} changed just now. Try again.")
        if last.experiment.status == Status.INCOMPLETE:
            experiments.cancel(last.experiment)
        chain.record(actor, "version.follow_up", version, details={"endpoint": endpoint.name})
    enqueue(evaluation.pk)
    return evaluation


def _endpoint_of_follow_up(version: Version) -> str:
    """The one that a person chose for it since, or else the team's own that its predecessor passed on, or the usual."""
    emergency = version.gating_evaluation
    since = Q(version=version, experiment__created_at__gt=emergency.experiment.created_at)
    chosen = since & Q(experiment__started_by__isnull=False, experiment__endpoint__isnull=False)
    before = Q(version=emergency.baseline_id, experiment__endpoint__is_builtin=False)
    names = Evaluation.objects.filter(chosen | before, purpose=Purpose.GATING).values_list("experiment__endpoint_name")
    return next((name for (name,) in names), "") or usual_endpoint(version.skill.project)


def follow_up_emergencies() -> None:
    """Start or resume the evaluation of each emergency publish that is served, or that a rollback could serve."""
    for version in Version.objects.filter(is_unevaluated=True, state__in=SERVABLE, skill__is_retired=False):
        # It waits until it has cases, or an endpoint that can run it.
        with suppress(Refusal):
            follow_up(version, actor=Actor.system(version.skill.project))


def cancel(evaluation: Evaluation, *, actor: Actor, reason: str = "") -> None:
    """Stop an evaluation. If it was gating, its version is a draft again."""
    is_follow_up = evaluation.purpose == Purpose.GATING and evaluation.version.is_emergency
    is_of_live = is_follow_up or evaluation.purpose == Purpose.RERUN
    # Cancelling the test of a live version silences the alert that it might have raised.
    actor.require(Right.REVIEW if is_of_live else Right.EVALUATE)
    require_own_if_ci(evaluation.version, actor)
    with locked(evaluation.version) as version:
        abandon(evaluation, version, actor=actor, reason=reason)
        if is_of_live:
            chain.record(actor, "version.cancel_rerun", version, reason=reason)


def abandon(evaluation: Evaluation, version: Version, *, actor: Actor, reason: str) -> None:
    """Cancel an evaluation, and make its version a draft again if it was gating. Hold the skill's lock."""
    experiments.cancel(evaluation.experiment)
    if version.evaluation_id == evaluation.pk:
        finished = version.evaluations.filter(experiment__status=Status.DONE, purpose__in=DECIDING)
        move(version, Action.CANCEL, actor=actor, reason=reason, evaluation=finished.first())


def resume(evaluation: Evaluation, *, actor: Actor) -> None:
    """Go on with an evaluation that stopped because its endpoint was down."""
    actor.require(Right.EVALUATE)
    with locked(evaluation.version) as version:
        experiments.resume(evaluation.experiment)
        Watch.objects.filter(about=evaluation.pk).delete()  # If it sticks again, that is news.
        if evaluation.purpose == Purpose.GATING:
            chain.record(actor, "version.resume", version)
        enqueue(evaluation.pk)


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
        raise Conflict(f"{version.label} {said}", code="other_endpoint") from refusal


def _create(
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
    skill, cases = version.skill, list(cases)
    baseline = version.gating_evaluation.baseline if version.is_emergency and purpose == Purpose.GATING else skill.live
    experiment = experiments.create_experiment(
        skill.suite,
        cases,
        harnesses=around.harnesses(baseline=baseline, candidate=version),
        reached=around.other_components(cases),
        confirms_losses=purpose == Purpose.GATING and endpoint is not None,
        endpoint=endpoint,
        repeats=repeats,
        started_by=actor.user,
        reuse=reuse,
        panel=calibration.panel_of(skill.project, closed_experiments()),
        advisers=calibration.askable_judges(skill.project) if purpose == Purpose.DRY_RUN else (),
    )
    return Evaluation.objects.create(
        experiment=experiment,
        version=version,
        baseline=baseline,
        purpose=purpose,
        policy=policy.freeze(policy_of(actor.project)),
        safety_digest=skill.suite.safety_digest,
        protected_digest=skill.suite.protected_digest,
        surroundings=around.summary,
        bundle_faults=list(faults),
        holdout_uses=_holdout_uses(skill),
    )


def _lock_unchanged(evaluation: Evaluation, endpoint: Endpoint | None) -> None:
    """Take the locks only now: listing thousands of trials takes seconds, and a rollback must not wait for that."""
    skill = lock_skill(evaluation.version.skill_id)
    evaluation.version = skill.versions.get(id=evaluation.version_id)
    still_there = endpoint is None or Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id)
    if not still_there or skill.live != evaluation.baseline or evaluation.version.is_purged:
        raise Conflict("The skill or the endpoint changed just now. Try again.")


def _standing_evaluation(version: Version) -> Evaluation | None:
    """The finished evaluation of this content that nothing has outdated, from before a cancel or a withdrawal too."""
    finished = _same_text(version).filter(version__digest=version.digest, experiment__status=Status.DONE)
    lasting = finished.exclude(version__state=State.REJECTED)
    return next((each for each in lasting if not what_changed(version, each)), None)


def _require_a_difference(last: Experiment, endpoint: Endpoint, cases: Iterable[Case]) -> None:
    """An evaluation that compared nothing does not use a version up, but it is not simply repeated either."""
    same_cases = {case.digest for case in cases} == set(last.cases.values_list("digest", flat=True))
    if same_cases and last.behaviour == endpoint.behaviour:
        raise Conflict("Its last evaluation had these cases and this endpoint, and compared nothing. Change either.")


def _require_the_same_trials(
    last: Experiment, endpoint: Endpoint, repeats: int, cases: Iterable[Case], actor: Actor
) -> None:
    """After a correction or a withdrawal, the outputs that there are get graded again. An author gets no new ones."""

    def asked(among: Iterable[CaseContent]) -> set[str]:
        sources = (each for each in among if each.role == Role.SOURCE)
        return {json.dumps([each.input, each.environment], sort_keys=True) for each in sources}

    if last.imported_from:
        raise Conflict("Its results were imported. To have them graded by the corrected cases, import them again.")
    if (last.behaviour, last.repeats) != (endpoint.behaviour, repeats):
        raise Conflict(
            f"Its outputs are graded again, not made anew. Choose “{last.endpoint_name}” as the endpoint, "
            f"and {last.repeats} for the repeats."
        )
    if not actor.can(Right.REVIEW) and asked(cases) != asked(last.cases.filter(role=Role.SOURCE)):
        raise Forbidden("Its source cases ask other questions now, so a reviewer must start this evaluation.")


def refuse_second_try(version: Version, upload: Upload) -> None:
    """Refuse an upload if this text has other results for the same test, so a cancel or idle edit buys no retry."""

    def substance(each: Version) -> object:
        component = each.component(with_files=True)
        return replace(component, version=None, files={**component.files, SKILL_MD: b""})

    now = present_circumstances(version)
    for earlier in _same_text(version):
        if not is_same_test(circumstances_of(earlier), now):
            continue
        experiment = earlier.experiment
        has_results = bool(experiment.imported_from) or experiment.status == Status.DONE
        is_other = has_results and experiment.behaviour.get("results") != upload.digest
        if is_other and not experiment.compared_nothing and substance(earlier.version) == substance(version):
            raise Conflict(
                f"{earlier.version.label} had other results for this text, baseline, policy and cases. They stand."
            )


def _same_text(version: Version) -> QuerySet[Evaluation]:
    return Evaluation.objects.filter(
        version__skill=version.skill, purpose=Purpose.GATING, version__instructions=version.instructions
    ).select_related("experiment", "version", "baseline")


def _experiments_to_reuse(version: Version) -> list[Experiment]:
    """Experiments whose outputs are reused, so that no cancel, corrected case or unseen edit gets new ones."""
    now = present_circumstances(version)

    def is_reused(earlier: Evaluation) -> bool:
        then = circumstances_of(earlier) | ({"cases": now["cases"]} if earlier.version == version else {})
        return earlier.experiment.status == Status.CANCELLED or is_same_test(then, now)

    return [each.experiment for each in _same_text(version) if is_reused(each)]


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
    code = next((each for each in (version, *reached) if not endpoint.is_runner and each.skill.kind in RUNNABLE), None)
    if code:
        why = "" if code == version else f"{version.label} must meet the safety cases and probes of {code.skill}. "
        raise Conflict(f"{why}MemoryHub never executes a {code.skill.kind}. Evaluate it on a runner of your own.")
    return endpoint


def repeats_for(asked: int | None, *, least: int) -> int:
    """How many trials each case gets on each arm: `asked` if it is in range, or `least` if none was asked."""
    if asked is not None and not least <= asked <= MOST_REPEATS:
        raise Invalid(f"Repeats must be between {least} and {MOST_REPEATS}.")
    return asked or least


def _bundle_faults(version: Version) -> list[str]:
    if (bundle := version.bundle()) is None:
        raise Conflict(f"{version.label} was purged, so there is nothing to run.")
    faults = [problem["message"] for problem in version.problems if problem["blocking"]]
    faults += [f"{found.path}, line {found.line}, holds a secret ({found.kind})." for found in find_secrets(bundle)[:5]]
    holdout = version.skill.suite.cases.filter(role=Role.HOLDOUT).values_list("input", flat=True)
    if quoted := count_quoted(bundle, map(input_text, holdout)):
        faults.append(f"It quotes the input of {quoted} of the holdout cases.")
    return faults


def _holdout_uses(skill: Skill) -> int:
    """How many evaluations were started on the holdout since half of its present cases were new."""
    ages = skill.suite.cases.filter(role=Role.HOLDOUT).order_by("created_at").values_list("created_at", flat=True)
    if not (count := ages.count()):
        return 0
    return Evaluation.objects.filter(
        version__skill=skill, purpose=Purpose.GATING, bundle_faults=[], experiment__created_at__gt=ages[count // 2]
    ).count()


def evaluate_across(
    version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None, also: Sequence[str] = ()
) -> Evaluation:
    """Evaluate a version, and repeat its holdout on each endpoint in `also`. Returns the first, which alone gates."""
    actor.require(Right.EVALUATE)
    if version.is_unevaluated:
        with transaction.atomic():
            evaluation = follow_up(version, actor=actor, endpoint_name=endpoint_name)
            if endpoint_name not in ("", used := evaluation.experiment.endpoint_name):
                raise Conflict(
                    f"{version.label} is evaluated on “{used}”, not on “{endpoint_name}”. Name no endpoint, or have "
                    f"an admin make “{endpoint_name}” the policy's gating endpoint.",
                    code="other_endpoint",
                )
        return evaluation
    others = further_endpoints(version, also)
    lead = evaluate(version, actor=actor, endpoint_name=endpoint_name, repeats=repeats)
    # A transaction each, since the first holds the audit log until it ends.
    for endpoint in others:
        if endpoint != lead.experiment.endpoint:
            _repeat_on(endpoint, lead)
    return lead


def further_endpoints(version: Version, names: Sequence[str]) -> list[Endpoint]:
    """Find the named endpoints on which to repeat a version's holdout. Refuses too many, or one that is unfit."""
    if len(distinct := dict.fromkeys(names)) > MOST_SOLVERS:
        raise Invalid(f"Name at most {MOST_SOLVERS} further endpoints.")
    others = [chosen_endpoint(version.skill.project, name, runners=True) for name in distinct]
    if version.skill.kind in RUNNABLE and not all(each.is_runner for each in others):
        raise Invalid(f"Only a runner executes a {version.skill.kind}, so a model cannot be a further solver.")
    return others


@transaction.atomic
def _repeat_on(endpoint: Endpoint, lead: Evaluation) -> None:
    lock_against_erasure(endpoint.project_id)
    first = lead.experiment
    if not (holdout := first.cases.filter(role=Role.HOLDOUT)):
        return
    earlier = lead.version.evaluations.filter(purpose=Purpose.SOLVER).select_related("experiment")
    experiment = experiments.create_experiment(
        first.suite,
        holdout,
        harnesses={arm: first.harnesses[arm] for arm in Arm},
        reached=first.other_skills if any(case.is_trigger_case for case in holdout) else (),
        endpoint=endpoint,
        repeats=first.repeats,
        started_by=first.started_by,
        reuse=[each.experiment for each in earlier],
        panel=list(first.panel.all()),
        lead=first,
    )
    Evaluation.objects.create(
        experiment=experiment, version=lead.version, baseline=lead.baseline, purpose=Purpose.SOLVER, policy=lead.policy
    )
    lock_skill(lead.version.skill_id)
    first.refresh_from_db(fields=["status"])
    if first.status == Status.CANCELLED:
        transaction.set_rollback(True)
    else:
        enqueue(experiment.id)
