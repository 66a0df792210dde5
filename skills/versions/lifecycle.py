"""The table of transitions, and the only code that writes a version's state.

The versions of a release take each step together, whichever of them it is asked of.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Role
from memoryhub.audit import chain
from memoryhub.db.locks import lock_until_commit
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, NotFound, passes
from skills.gating.arms import Production
from skills.gating.staleness import circumstances_of, has_corrected_cases, present_circumstances, why_stale
from skills.models import IN_EFFECT, PASSED, SERVABLE, UNDECIDED, Canary, Skill, State, Version
from skills.versions import notices


class Action(StrEnum):
    JOIN = "join"
    EVALUATE = "evaluate"
    CANCEL = "cancel"
    FINISH = "finish"
    FAIL = "fail"
    APPROVE = "approve"
    REJECT = "reject"
    REQUEST_CHANGES = "request_changes"
    WITHDRAW = "withdraw"
    CANARY = "canary"
    STOP = "stop"
    CONDEMN = "condemn"
    PUBLISH = "publish"
    EMERGENCY = "emergency"
    DEPRECATE = "deprecate"
    QUARANTINE = "quarantine"
    RESTORE = "restore"
    REINSTATE = "reinstate"
    RETIRE = "retire"
    UNRETIRE = "unretire"
    PURGE = "purge"


@dataclass(frozen=True)
class Transition:
    sources: tuple[State, ...]
    target: State
    # None when only MemoryHub itself takes the step.
    right: Right | None
    verb: str
    needs_reason: bool = False
    needs_fresh_evidence: bool = False
    also_automatic: bool = False
    # It leaves the other versions of a release as they are. `publishing` sees to it that agents get no half of one.
    is_alone: bool = False


_OPEN = (*UNDECIDED, State.APPROVED)
_HAS_BEEN_SERVED = (State.CANARY, *SERVABLE, State.RETIRED)
_TOWARDS_AGENTS = (State.EVALUATING, State.APPROVED, State.CANARY, State.PUBLISHED)

TRANSITIONS = {
    Action.JOIN: Transition(
        (State.DRAFT, State.CANDIDATE, State.APPROVED), State.DRAFT, Right.EVALUATE, "put in a release", is_alone=True
    ),
    Action.EVALUATE: Transition(
        (State.DRAFT, State.CANDIDATE, State.APPROVED), State.EVALUATING, Right.EVALUATE, "evaluated"
    ),
    Action.CANCEL: Transition((State.EVALUATING,), State.DRAFT, Right.EVALUATE, "cancelled"),
    Action.FINISH: Transition((State.EVALUATING,), State.CANDIDATE, None, "finished"),
    Action.FAIL: Transition((State.EVALUATING, State.CANDIDATE), State.REJECTED, None, "failed", needs_reason=True),
    Action.APPROVE: Transition((State.CANDIDATE,), State.APPROVED, Right.REVIEW, "approved", needs_fresh_evidence=True),
    Action.REJECT: Transition((*_OPEN, State.RETURNED), State.REJECTED, Right.REVIEW, "rejected", needs_reason=True),
    Action.REQUEST_CHANGES: Transition(_OPEN, State.RETURNED, Right.REVIEW, "returned for changes", needs_reason=True),
    Action.WITHDRAW: Transition((*_OPEN, State.RETURNED), State.WITHDRAWN, Right.SUBMIT, "withdrawn"),
    Action.CANARY: Transition(
        (State.APPROVED, State.CANARY), State.CANARY, Right.REVIEW, "put in canary", needs_fresh_evidence=True
    ),
    Action.STOP: Transition((State.CANARY,), State.APPROVED, Right.REVIEW, "stopped", also_automatic=True),
    # From approved too: an incident may be reported just after its canary has ended.
    Action.CONDEMN: Transition(
        (State.APPROVED, *_HAS_BEEN_SERVED), State.QUARANTINED, None, "done harm", needs_reason=True
    ),
    Action.PUBLISH: Transition(
        (State.APPROVED, State.CANARY), State.PUBLISHED, Right.REVIEW, "published", needs_fresh_evidence=True
    ),
    Action.EMERGENCY: Transition(_OPEN, State.PUBLISHED, Right.GOVERN, "published in an emergency", needs_reason=True),
    Action.DEPRECATE: Transition((State.PUBLISHED,), State.DEPRECATED, Right.REVIEW, "replaced", is_alone=True),
    Action.QUARANTINE: Transition(_HAS_BEEN_SERVED, State.QUARANTINED, Right.REVIEW, "quarantined", needs_reason=True),
    Action.RESTORE: Transition(
        (State.DEPRECATED,), State.PUBLISHED, Right.REVIEW, "restored", also_automatic=True, is_alone=True
    ),
    Action.REINSTATE: Transition((State.QUARANTINED,), State.PUBLISHED, Right.REVIEW, "reinstated", needs_reason=True),
    Action.RETIRE: Transition(
        (State.PUBLISHED,), State.RETIRED, Right.REVIEW, "retired", needs_reason=True, is_alone=True
    ),
    Action.UNRETIRE: Transition((State.RETIRED,), State.PUBLISHED, Right.REVIEW, "brought back", is_alone=True),
    Action.PURGE: Transition(tuple(State), State.QUARANTINED, Right.GOVERN, "purged", needs_reason=True, is_alone=True),
}
# The audit actions by which a version becomes the live one.
MADE_LIVE = [f"version.{action}" for action, step in TRANSITIONS.items() if step.target == State.PUBLISHED]


def lock_names(project: Project) -> None:
    """Hold back whoever else would give a skill a name. No constraint sees that a name was another's former one."""
    lock_until_commit(f"names of skills in {project.id}")


def lock_skills(skill_ids: Iterable[UUID]) -> None:
    """Lock skills, and every skill that releases tie to them, since a step on one may move versions of them all."""
    wanted = set(skill_ids)
    while True:
        with transaction.atomic():
            list(Skill.objects.filter(id__in=wanted).order_by("id").select_for_update(no_key=True).values("id"))
            tied = Version.objects.filter(release__versions__skill__in=wanted).exclude(skill__in=wanted)
            if not (more := set(tied.order_by().values_list("skill", flat=True).distinct())):
                return
            # Let go and take them all in order, or two who began at different ends would wait for each other.
            transaction.set_rollback(True)
        wanted |= more


def lock_skill(skill_id: UUID) -> Skill:
    """Lock a skill and return it as it stands. Not the version: two siblings must not both go live."""
    lock_skills([skill_id])
    # Read after the wait. Rows joined to a locking query would date from before it.
    if skill := Skill.objects.select_related("project", "suite").filter(id=skill_id).first():
        return skill
    raise NotFound("This skill has been deleted.")


@contextmanager
def locked(version: Version) -> Iterator[Version]:
    """A transaction that holds the skill's lock, and the version as it stands under that lock."""
    with transaction.atomic():
        yield lock_skill(version.skill_id).versions.get(id=version.id)


def in_effect(skill: Skill) -> Version | None:
    """The skill's live version as it stands, or the removal that has taken its place."""
    return skill.versions.filter(state__in=IN_EFFECT).first()


def check(version: Version, action: Action, actor: Actor, production: Production | None = None) -> None:
    """Refuse unless this actor may take this action on the version in its present state."""
    transition = TRANSITIONS[action]
    if transition.right is None:
        if not actor.is_system:
            raise Forbidden(f"Only MemoryHub decides when a version has {transition.verb}.")
    elif not (actor.is_system and transition.also_automatic):
        actor.require(transition.right)
    if actor.project_id != version.skill.project_id:
        raise Forbidden(f"{version} belongs to another project.")
    moved, name = _moved_by(transition, version)
    for each in moved:
        require_own_if_ci(each, actor)
        if (state := State.PUBLISHED if each.state == State.REMOVED else each.state) not in transition.sources:
            raise Conflict(
                f"{name} is in state “{state}”. "
                f"Only a version in state {' or '.join(f'“{source}”' for source in transition.sources)} "
                f"can be {transition.verb}."
            )
        if transition.target in _TOWARDS_AGENTS:
            require_in_service(each.skill)
    if transition.needs_fresh_evidence and (why := why_stale(version, production)):
        raise Conflict(f"{why} Evaluate it again.", code="stale")
    is_repeat = action == Action.EVALUATE and version.state != State.DRAFT
    if is_repeat and not (
        why_stale(version) or has_corrected_cases(version) or version.gating_evaluation.experiment.compared_nothing
    ):
        raise Conflict(
            f"{name} has been evaluated. That result stands until the live version, the policy, the "
            "safety cases or something that both arms ran with changes, or one of its cases is corrected."
        )


def require_own_if_ci(version: Version, actor: Actor) -> None:
    """Refuse a ci account another's version, since anyone who can push a workflow holds its token."""
    if actor.role == Role.CI and version.submitted_by_id != actor.id:
        raise Forbidden(f"A ci account acts only on the versions that it submitted, and {version} is not one.")


def require_in_service(skill: Skill) -> None:
    if skill.is_retired:
        raise Conflict(f"{skill} is retired. A reviewer can bring it back.", code="retired")


def is_allowed(version: Version, action: Action, actor: Actor) -> bool:
    return passes(lambda: check(version, action, actor))


@chain.one_moment()
def move(
    version: Version,
    action: Action,
    *,
    actor: Actor,
    reason: str = "",
    details: Mapping[str, Any] | None = None,
    **fields: object,
) -> None:
    """Check, write and audit a version's change of state, and set any other `fields` with it. Hold the skill's lock."""
    check(version, action, actor)
    transition, reason = TRANSITIONS[action], reason.strip()
    moved, name = _moved_by(transition, version)
    if transition.needs_reason and not reason:
        raise Invalid(f"Give a reason. It is kept with the record that {name} was {transition.verb}.")
    if transition.target == State.REJECTED:
        fields["rejected_under"] = (
            circumstances_of(version.gating_evaluation) if action == Action.FAIL else present_circumstances(version)
        )
    if transition.target == State.PUBLISHED:
        for former in filter(None, (in_effect(each.skill) for each in moved)):
            move(former, Action.DEPRECATE, actor=actor, reason=f"Replaced by {name}.")
    before = {each: each.state for each in moved}
    for each in moved:
        _write(each, transition.target, reason, fields)
    if before[version] == State.CANARY and version.state != State.CANARY:
        Canary.objects.filter(version__in=moved, ended_at=None).update(ended_at=version.state_since)
    notices.of_step(version, before=before[version], actor=actor)
    details = {**(details or {}), **({"release": version.release.number} if version.release else {})}
    for each, state in before.items():
        chain.record(
            actor, f"version.{action}", each, from_state=state, to_state=each.state, reason=reason, details=details
        )


def _moved_by(transition: Transition, version: Version) -> tuple[list[Version], str]:
    """The versions that take this step when it is asked of one, and what a message calls them."""
    return ([version], version.label) if transition.is_alone else (version.together, version.whole.label)


def _write(version: Version, state: State, reason: str, fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        setattr(version, name, value)
    version.state, version.state_since = state, timezone.now()
    if state == State.PUBLISHED:
        version.first_published_at = version.first_published_at or version.state_since
        version.state = State.REMOVED if version.is_removal else state
    version.staged_in = version.staged_in if state in PASSED else []
    # Everyone reads a state's reason, and other reviewers are still blind to a returned version.
    version.state_reason = "" if state == State.RETURNED else reason
    version.save()
