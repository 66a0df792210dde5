"""Approve, request changes, reject and withdraw."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.evals.confirming import Finding
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import FrozenCase
from memoryhub.evals.results.totals import tallies
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import Conflict, Forbidden, Invalid
from reviews.findings import open_findings
from reviews.models import Approval, Comment, OpenedLoss, Review
from reviews.ownership import check_not_barred, is_own
from skills.evaluations.verdicts import gates_of
from skills.gating import gates
from skills.gating.arms import Production
from skills.gating.gates import Gate, Result
from skills.gating.policy import thaw
from skills.models import Purpose, State, Version
from skills.versions.lifecycle import Action, check, locked, move


@dataclass(frozen=True)
class Standing:
    """How far one person has got with a version's evaluation."""

    has_locked: bool = False
    has_approved: bool = False
    has_unopened_losses: bool = False


def standings(versions: Iterable[Version], actor: Actor) -> defaultdict[UUID, Standing]:
    """The actor's standing with each of these versions, by its id."""
    version_of = {version.evaluation_id: version.id for version in versions if version.evaluation_id}
    rows = Review.objects.filter(reviewer=actor.user, evaluation__in=version_of, locked_at__isnull=False).values_list(
        "evaluation",
        Exists(Approval.objects.filter(approver=actor.user, evaluation=OuterRef("evaluation"))),
        Exists(_unopened_losses(actor).filter(experiment=OuterRef("evaluation"))),
    )
    return defaultdict(Standing, {version_of[evaluation]: Standing(True, *facts) for evaluation, *facts in rows})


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


def check_approval(
    version: Version, actor: Actor, standing: Standing | None = None, production: Production | None = None
) -> None:
    """Refuse unless the actor may approve the version now, given waivers for its unknown gates.

    Pass their `standing` and the `production` if they have been read already.
    """
    check_not_barred(version, actor)
    check(version, Action.APPROVE, actor, production)
    standing = standing or standings([version], actor)[version.id]
    # Before any word on the gates, which a reviewer may not know of until then.
    if not standing.has_locked:
        raise Conflict(f"Review {version.whole.label} and lock your votes before you approve it.", code="review_first")
    if standing.has_approved:
        raise Conflict(f"You have approved {version.whole.label}. It now waits for another reviewer.")
    unknown = [gate.name for gate in unknown_gates(version)]
    if not _has_security_gate(version) and open_findings(version):
        raise Conflict(
            f"{version.whole.label} was evaluated before there was a security scan. First accept what that finds."
        )
    if unknown and thaw(version.gating_evaluation.policy).strict:
        raise Conflict(f"The policy is strict, so every gate must pass. Still unknown: {', '.join(unknown)}.")
    if "safety" in unknown and not _may_waive_safety(version):
        raise Conflict(
            "The safety gate lacks evidence, which can be waived only in solo mode. Have another reviewer vote on any "
            "safety case that waits for votes, accept a proposed one, or add or change one and evaluate again."
        )
    if standing.has_unopened_losses:
        count = unopened_losses(version, actor).count()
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
    return _unopened_losses(actor).filter(experiment=version.gating_evaluation.pk)


def _unopened_losses(actor: Actor) -> QuerySet[FrozenCase]:
    return FrozenCase.objects.filter(finding=Finding.UNCONFIRMED, turn=None).exclude(openings__reviewer=actor.user)


def unknown_gates(version: Version) -> list[Gate]:
    """The gates that the version's evaluation neither passed nor failed, which an approval must waive."""
    return [gate for gate in gates_of(version.gating_evaluation) if gate.result == Result.UNKNOWN]


def reject(version: Version, *, actor: Actor, reason: str) -> Version:
    with locked(version) as version:
        check(version, Action.REJECT, actor)
        _close(version, Action.REJECT, actor, reason)
    return version


def request_changes(version: Version, *, actor: Actor, reason: str) -> Version:
    """Return a version to its author, with the reason as a comment. As after a withdrawal, its results follow it."""
    with locked(version) as version:
        check_request(version, actor)
        Comment.objects.create(version=version, author=actor.account, text=reason.strip(), requests_changes=True)
        _close(version, Action.REQUEST_CHANGES, actor, reason)
    return version


def check_request(version: Version, actor: Actor) -> None:
    check(version, Action.REQUEST_CHANGES, actor)
    # It would also show them results that they could still vote on.
    if is_own(version, actor):
        raise Forbidden(f"You submitted or wrote {version.whole.label}. Withdraw it, or edit it as a new draft.")


def withdraw(version: Version, *, actor: Actor, reason: str = "") -> Version:
    """Take the actor's own version out of the queue. Its results follow its content, if that is submitted again."""
    with locked(version) as version:
        check_withdrawal(version, actor)
        _close(version, Action.WITHDRAW, actor, reason)
    return version


def check_withdrawal(version: Version, actor: Actor) -> None:
    if not is_own(version, actor):
        raise Forbidden(
            f"Only whoever submitted or wrote {version.whole.label} can withdraw it. A reviewer can reject it."
        )
    check(version, Action.WITHDRAW, actor)


def _close(version: Version, action: Action, actor: Actor, reason: str) -> None:
    if version.state == State.EVALUATING:
        experiments.cancel(version.gating_evaluation.experiment)
    move(version, action, actor=actor, reason=reason)


def _has_security_gate(version: Version) -> bool:
    return any(gate["name"] == "security" for gate in version.gating_evaluation.gates)


def _may_waive_safety(version: Version) -> bool:
    """A reviewer can weigh an unconfirmed loss, or a release part of which has no safety cases, but not no evidence."""
    experiment = version.gating_evaluation.experiment
    safety, accepted = tallies(experiment)[Role.SAFETY], experiment.cases.filter(role=Role.SAFETY, is_accepted=True)
    has_evidence = not safety.missing and accepted.exists()
    is_adoption = version.gating_evaluation.purpose == Purpose.ADOPTION
    return has_evidence or version.skill.project.solo_mode or is_adoption


def _check_waivers(unknown: list[Gate], waive: Collection[str], reason: str) -> list[str]:
    """The gates that are waived. Naming one that needs no waiver does no harm."""
    if strangers := [name for name in waive if name not in gates.NAMES]:
        raise Invalid(f"There is no gate “{strangers[0]}”. The gates are: {', '.join(gates.NAMES)}.")
    if unwaived := [gate.name for gate in unknown if gate.name not in waive]:
        raise Conflict(f"To approve, waive each unknown gate by name: {', '.join(unwaived)}.", code="unknown_gates")
    if unknown and not reason.strip():
        raise Invalid("Give a reason for waiving.")
    return [gate.name for gate in unknown]
