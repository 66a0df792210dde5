"""Approve, reject and withdraw."""

from collections.abc import Collection

from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.evals.confirming import Finding
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import FrozenCase
from memoryhub.evals.results.totals import tallies
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import Conflict, Forbidden, Invalid
from reviews.models import Approval, OpenedLoss
from reviews.ownership import check_not_barred, is_own
from reviews.voting import my_review
from skills.evaluations.verdicts import gates_of
from skills.gating import gates
from skills.gating.gates import Gate, Result
from skills.gating.policy import thaw
from skills.models import Purpose, State, Version
from skills.versions.lifecycle import Action, check, locked, move


def approve(version: Version, *, actor: Actor, reason: str = "", waive: Collection[str] = ()) -> Version:
    """Add the actor's approval. The version is approved once it has as many as the policy asks."""
    with locked(version) as version:
        check_approval(version, actor)
        evaluation = version.gating_evaluation
        approval = Approval.objects.create(
            evaluation=evaluation,
            approver=actor.account,
            reason=reason.strip(),
            waived=_check_waivers(unknown_gates(version), waive, reason),
            is_own=is_own(version, actor),
        )
        details = {"waived": approval.waived} | ({"self_approved": True} if approval.is_own else {})
        approvals = evaluation.approvals.all()
        valid = approvals if version.skill.project.solo_mode else approvals.filter(is_own=False)
        if valid.count() < thaw(evaluation.policy).approvers:
            chain.record(actor, "review.approve", version, reason=approval.reason, details=details)
        else:
            self_approved = valid.filter(is_own=True).exists()
            move(version, Action.APPROVE, actor=actor, reason=reason, details=details, self_approved=self_approved)
    return version


def check_approval(version: Version, actor: Actor) -> None:
    """Refuse unless the actor may approve the version now, given waivers for its unknown gates."""
    check_not_barred(version, actor)
    check(version, Action.APPROVE, actor)
    review = my_review(version, actor)
    # Before any word on the gates, which a reviewer may not know of until then.
    if review is None or not review.is_locked:
        raise Conflict(f"Review {version.label} and lock your votes before you approve it.", code="review_first")
    if version.gating_evaluation.approvals.filter(approver=actor.account).exists():
        raise Conflict(f"You have approved {version.label}. It now waits for another reviewer.")
    unknown = [gate.name for gate in unknown_gates(version)]
    if unknown and thaw(version.gating_evaluation.policy).strict:
        raise Conflict(f"The policy is strict, so every gate must pass. Still unknown: {', '.join(unknown)}.")
    if "safety" in unknown and not _may_waive_safety(version):
        raise Conflict(
            "The safety gate lacks evidence, which can be waived only in solo mode. Have another reviewer vote on any "
            "safety case that waits for votes, or add or change a safety case and evaluate again."
        )
    if count := unopened_losses(version, actor).count():
        raise Conflict(
            f"Before you waive an unconfirmed loss, open that case and read its failed outputs. {count} to go.",
            code="open_first",
        )


def open_case(case: FrozenCase, *, actor: Actor) -> FrozenCase:
    """Record that a reviewer is being shown this case's outputs, if it is an unconfirmed loss."""
    if case.finding == Finding.UNCONFIRMED and actor.role_allows(Right.REVIEW):
        OpenedLoss.objects.get_or_create(case=case, reviewer=actor.account)
    return case


def unopened_losses(version: Version, actor: Actor) -> QuerySet[FrozenCase]:
    """The unconfirmed losses whose outputs the actor has not been shown."""
    losses = version.gating_evaluation.experiment.cases.filter(finding=Finding.UNCONFIRMED)
    return losses.exclude(openings__reviewer=actor.user)


def unknown_gates(version: Version) -> list[Gate]:
    """The gates that the version's evaluation neither passed nor failed, which an approval must waive."""
    return [gate for gate in gates_of(version.gating_evaluation) if gate.result == Result.UNKNOWN]


def reject(version: Version, *, actor: Actor, reason: str) -> Version:
    with locked(version) as version:
        check(version, Action.REJECT, actor)
        _close(version, Action.REJECT, actor, reason)
    return version


def withdraw(version: Version, *, actor: Actor, reason: str = "") -> Version:
    """Take the actor's own version out of the queue. Its results follow its content, if that is submitted again."""
    with locked(version) as version:
        check_withdrawal(version, actor)
        _close(version, Action.WITHDRAW, actor, reason)
    return version


def check_withdrawal(version: Version, actor: Actor) -> None:
    if not is_own(version, actor):
        raise Forbidden(f"Only whoever submitted or wrote {version.label} can withdraw it. A reviewer can reject it.")
    check(version, Action.WITHDRAW, actor)


def _close(version: Version, action: Action, actor: Actor, reason: str) -> None:
    if version.state == State.EVALUATING:
        experiments.cancel(version.gating_evaluation.experiment)
    move(version, action, actor=actor, reason=reason)


def _may_waive_safety(version: Version) -> bool:
    """A reviewer can weigh an unconfirmed loss, but not evidence that is missing."""
    safety = tallies(version.gating_evaluation.experiment)[Role.SAFETY]
    is_only_unconfirmed = bool(safety.unconfirmed) and not safety.missing
    is_adoption = version.gating_evaluation.purpose == Purpose.ADOPTION
    return is_only_unconfirmed or version.skill.project.solo_mode or is_adoption


def _check_waivers(unknown: list[Gate], waive: Collection[str], reason: str) -> list[str]:
    """The gates that are waived. Naming one that needs no waiver does no harm."""
    if strangers := [name for name in waive if name not in gates.NAMES]:
        raise Invalid(f"There is no gate “{strangers[0]}”. The gates are: {', '.join(gates.NAMES)}.")
    if unwaived := [gate.name for gate in unknown if gate.name not in waive]:
        raise Conflict(f"To approve, waive each unknown gate by name: {', '.join(unwaived)}.", code="unknown_gates")
    if unknown and not reason.strip():
        raise Invalid("Give a reason for waiving.")
    return [gate.name for gate in unknown]
