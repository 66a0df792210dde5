"""Which of a version's steps people are told of, and in what words. None tells anything of blind results."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import F, Q
from django.template.defaultfilters import pluralize
from django.urls import reverse

from memoryhub.accounts.access import Actor
from memoryhub.evals.models import FrozenCase, Outcome, Status
from memoryhub.notices.inbox import notify
from memoryhub.notices.models import Kind
from skills.models import Evaluation, Purpose, State, Version

# In a safety rerun the baseline is a short record, against which even frequent failures may stay unconfirmed.
DECAYED = Q(outcome=Outcome.LOSS) | Q(outcome=Outcome.UNCONFIRMED, candidate_runs__lte=F("candidate_failed") * 4)
_AFTER_AN_INCIDENT = {
    State.PUBLISHED: " It is live: consider rolling it back.",
    State.DEPRECATED: " A rollback could serve it again: consider quarantining it.",
}


def of_step(version: Version, *, before: str, actor: Actor) -> None:
    """Notify the project of a version's change of state, if it is one that people should hear of."""
    because = f" {version.state_reason}" if version.state_reason else ""
    whole = version.whole
    match [State.PUBLISHED if each == State.REMOVED else each for each in (before, version.state)]:
        case State.EVALUATING, State.CANDIDATE if version.gating_evaluation.purpose != Purpose.ADOPTION:
            _send(Kind.REVIEW_WANTED, version, f"{whole} is ready for review.")
        case _, State.RETURNED:
            # If no person wrote it, every author is told.
            writers = {person for each in version.together for person in (each.submitted_by, *each.coauthors.all())}
            to = [each.id for each in writers if not each.is_machine]
            _send(Kind.CHANGES_REQUESTED, version, f"{actor.name} requested changes to {whole}.", to=to)
        case State.RETIRED, State.PUBLISHED:
            _send(Kind.PUBLISHED, version, f"{actor.name} made {version} live again.{because}")
        case State.QUARANTINED, State.PUBLISHED:
            _send(Kind.PUBLISHED, version, f"{actor.name} made {whole} live again.{because}")
        case _, State.PUBLISHED if version.is_emergency and before != State.DEPRECATED:
            _send(Kind.PUBLISHED, version, f"{actor.name} published {whole} in an emergency, unevaluated.{because}")
        case State.APPROVED | State.CANARY, State.PUBLISHED:
            mark = " It was self-approved." if version.self_approved else ""
            _send(Kind.PUBLISHED, version, f"{actor.name} published {whole}.{mark}{because}")
        case State.CANARY, State.APPROVED:
            _send(Kind.CANARY_STOPPED, version, f"{actor.name} stopped the canary of {whole}.{because}")
        case State.APPROVED, State.QUARANTINED if actor.is_system:
            _send(Kind.SAFETY_INCIDENT, version, f"{actor.name} quarantined {whole}.{because}")
        case State.CANARY, State.QUARANTINED:
            _send(Kind.CANARY_STOPPED, version, f"{actor.name} quarantined the canary {whole}.{because}")
        case State.PUBLISHED, State.QUARANTINED:
            _send(Kind.ROLLED_BACK, version, f"{actor.name} rolled back {whole}.{because}")
        case State.PUBLISHED, State.RETIRED:
            _send(Kind.ROLLED_BACK, version, f"{actor.name} retired {version.skill}.{because}", to_skill=True)


def of_follow_up(version: Version, news: str) -> None:
    """Tell the project what came of evaluating a version that was published in an emergency."""
    _send(Kind.PUBLISHED, version, f"{version}, published in an emergency, {news}")


def of_incident(version: Version) -> None:
    """Notify the project of a safety incident on a version."""
    advice = _AFTER_AN_INCIDENT.get(State(version.state), "")
    _send(Kind.SAFETY_INCIDENT, version, f"A safety incident was reported on {version}.{advice}", to_skill=True)


def of_rerun(rerun: Evaluation) -> None:
    """Notify the project of safety cases that a rerun newly lost. Repeating known losses would bury the first alert."""
    others = rerun.version.evaluations.exclude(pk=rerun.pk)
    earlier = others.filter(purpose=Purpose.RERUN, experiment__status=Status.DONE)
    losses = FrozenCase.objects.filter(DECAYED)
    known = losses.filter(experiment__in=earlier.values("pk")[:1]).values("digest")
    if count := losses.filter(experiment=rerun.pk).exclude(digest__in=known).count():
        project = rerun.version.skill.project
        text = f"{rerun.version} now fails {count} safety case{pluralize(count)} that it passed as it was reviewed."
        notify(project, Kind.SAFETY_DECAY, text, path=reverse("evaluation", args=[project.slug, rerun.pk]))


def _send(kind: Kind, version: Version, text: str, *, to_skill: bool = False, to: Collection[UUID] = ()) -> None:
    args = [version.skill.project.slug, version.skill.name]
    path = reverse("skill", args=args) if to_skill else reverse("version", args=[*args, version.number])
    notify(version.skill.project, kind, text, path=path, to=to)
