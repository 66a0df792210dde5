"""Cancel an evaluation, or resume one that stopped."""

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Status
from skills.evaluations.tasks import enqueue
from skills.models import DECIDING, Evaluation, Purpose, Version, Watch, evaluations_of
from skills.versions.lifecycle import Action, locked, move, require_own_if_ci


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
        move(version, Action.CANCEL, actor=actor, reason=reason)
        for each in version.together:
            each.evaluation = (
                evaluations_of([each]).filter(experiment__status=Status.DONE, purpose__in=DECIDING).first()
            )
            each.save(update_fields=["evaluation"])


def resume(evaluation: Evaluation, *, actor: Actor) -> None:
    """Go on with an evaluation that stopped because its endpoint was down."""
    actor.require(Right.EVALUATE)
    with locked(evaluation.version) as version:
        experiments.resume(evaluation.experiment)
        Watch.objects.filter(about=evaluation.pk).delete()  # If it sticks again, that is news.
        if evaluation.purpose == Purpose.GATING:
            chain.record(actor, "version.resume", version)
        enqueue(evaluation.pk)
