"""Delete a version's text: the one exception to "versions never change"."""

from django.db.models import Q

from memoryhub.accounts.access import Actor
from memoryhub.errors import Conflict
from memoryhub.evals import evaluations
from memoryhub.evals.models import Arm, Status
from skills.assessments import abandon
from skills.lifecycle import Action, check, locked
from skills.models import Assessment, Version
from skills.releases import withdraw


def purge(version: Version, *, actor: Actor, reason: str) -> Version:
    """Quarantine a version that holds a secret or personal data, and delete its files. Its digest stays."""
    with locked(version) as version:
        check(version, Action.PURGE, actor)
        if version.is_purged:
            raise Conflict(f"{version.label} was purged already.")
        for assessment in Assessment.objects.filter(Q(version=version) | Q(baseline=version)):
            if assessment.evaluation.status not in (Status.DONE, Status.CANCELLED):
                abandon(assessment, assessment.version, actor=actor, reason=f"{version.label} was purged.")
            if assessment.version == version:
                evaluations.forget_prompt(assessment.evaluation, Arm.CANDIDATE)
            if assessment.baseline == version:
                evaluations.forget_prompt(assessment.evaluation, Arm.BASELINE)
        version.refresh_from_db()
        blanks = dict.fromkeys(("description", "instructions", "declared_version", "note"), "")
        withdraw(version, Action.PURGE, actor=actor, reason=reason, is_purged=True, problems=[], **blanks)
        version.files.all().delete()
    return version
