"""Delete a version's text: the one exception to "versions never change"."""

from typing import Any

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_for_erasure
from memoryhub.campaigns.deleting import campaigns_using, delete_campaigns
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Status
from memoryhub.evolution.playground import forget_exchanges
from memoryhub.lib.errors import Conflict
from skills.evaluations.stopping import abandon
from skills.models import Evaluation, Exchange, Version
from skills.releases.publishing import take_down
from skills.versions.lifecycle import Action, check, is_allowed, lock_skills, locked, move


@transaction.atomic
def purge(version: Version, *, actor: Actor, reason: str) -> Version:
    """Quarantine a version that holds a secret or personal data, and delete its files. Its digest stays."""
    actor.require(Right.GOVERN)
    # An always-on component is copied into every evaluation, so none may begin now, and any skill's may be cancelled.
    lock_for_erasure(actor.project_id)
    lock_skills(actor.project.skills.values_list("id", flat=True))
    with locked(version) as version:
        check(version, Action.PURGE, actor)
        if version.is_removal:
            raise Conflict(f"{version.label} removes {version.skill}, so it has no text to purge.")
        if version.is_purged:
            raise Conflict(f"{version.label} was purged already.")
        delete_campaigns(campaigns_using(version))
        forget_exchanges(Exchange.objects.filter(base=version))
        copies = experiments.copies_of(actor.project, version.skill.name, version.number)
        for evaluation in Evaluation.objects.filter(experiment__in=copies.values("experiment")):
            if evaluation.experiment.status not in (Status.DONE, Status.CANCELLED):
                abandon(evaluation, evaluation.version, actor=actor, reason=f"{version} was purged.")
        experiments.forget_components(copies)
        version.refresh_from_db()
        if version.release:
            # The others were tested with it, so they go no further without it.
            if is_allowed(version, Action.QUARANTINE, actor):
                take_down(version, Action.QUARANTINE, actor=actor, reason=f"{version} was purged.")
            elif is_allowed(version, Action.REJECT, actor):
                move(version, Action.REJECT, actor=actor, reason=f"{version} was purged.")
            version.refresh_from_db()
        blanks: dict[str, Any] = dict.fromkeys(("description", "instructions", "declared_version", "note"), "")
        blanks |= {"config": {}, "variables": {}, "paths": [], "problems": [], "findings": []}
        take_down(version, Action.PURGE, actor=actor, reason=reason, is_purged=True, **blanks)
        version.files.all().delete()
    return version
