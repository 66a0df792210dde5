"""Who may bring a version's results from elsewhere, and what that does to their own review."""

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evals.cases import suites
from memoryhub.evals.execution import imported_results
from memoryhub.evals.execution.imported_results import Matching, Upload
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, passes
from reviews import voting
from reviews.ownership import is_own
from skills.evaluations import second_tries, starting
from skills.models import MOST_REPEATS, Evaluation, Version, policy_of
from skills.versions.lifecycle import Action, check

# Train cases gate nothing.
NEW_ROLES = [role for role in Role if role != Role.TRAIN]


def check_import(version: Version, actor: Actor) -> None:
    """Refuse unless the actor may import results for the version now."""
    actor.require(Right.REVIEW)
    if is_own(version, actor):
        raise Forbidden(f"You submitted or wrote {version.label}, so another reviewer must bring its results.")
    check(version, Action.EVALUATE, actor)
    if version.release:
        raise Conflict(f"{version} is part of {version.release}. Results can be imported only for a lone version.")
    if endpoint := policy_of(actor.project).endpoint:
        raise Conflict(f"The policy lets only “{endpoint}” gate, so results from elsewhere cannot.")


def may_import(version: Version, actor: Actor) -> bool:
    return passes(lambda: check_import(version, actor))


def preview(version: Version, upload: Upload, *, actor: Actor, create_as: Role | None = None) -> Matching:
    """Match uploaded results with cases, storing nothing. With `create_as`, one with no case gets one of that role."""
    check_import(version, actor)
    second_tries.refuse_second_try(version, upload)
    suite, repeats = version.skill.suite, policy_of(actor.project).repeats
    gating = starting.gating_cases(version)
    specs = imported_results.missing_cases(suite, gating, upload) if create_as else []
    new = suites.plan_cases(suite, specs, actor=actor, role=create_as).created
    matching = imported_results.match(suite, gating, upload, repeats=repeats, new=new)
    if big := next((each for each in matching.matches if each.trial_count > MOST_REPEATS), None):
        raise Invalid(f"“{big.case.key}” has {big.trial_count} trials on one arm. A case can have {MOST_REPEATS}.")
    return matching


def import_results(version: Version, upload: Upload, *, actor: Actor, create_as: Role | None = None) -> Evaluation:
    """Put results from another tool through the gates, as the version's evaluation. The importer is no longer blind."""
    version = Version.objects.get(id=version.id)
    matching = preview(version, upload, actor=actor, create_as=create_as)
    if not any(each.trial_count for each in matching.matches):
        raise Invalid("No result matches a case that gates. Check the keys and inputs, or have the cases created.")
    if matching.created:
        # In a transaction of its own: saving holds the audit log's lock, which a rollback needs, and grading is slow.
        suite = version.skill.suite
        specs = imported_results.missing_cases(suite, starting.gating_cases(version), upload)
        suites.save_cases(suite, specs, actor=actor, role=create_as)
    with transaction.atomic():
        lock_against_erasure(actor.project_id)
        version = Version.objects.get(id=version.id)
        # Again, since an erasure may have taken cases meanwhile.
        evaluation = starting.evaluate_imported(version, upload, preview(version, upload, actor=actor), actor=actor)
        # Whoever holds the files knows which output is whose.
        voting.look_early(version, actor=actor)
    return evaluation
