"""A project's home: what needs the reader, what is under way, what went wrong, and what shipped."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit.models import Entry
from memoryhub.evals.models import Case
from memoryhub.llm.endpoints import project_endpoints
from memoryhub.memory.curation import pending_review
from memoryhub.metrics.charts import Headline
from memoryhub.metrics.releases import headline
from memoryhub.metrics.selection import Selection
from memoryhub.notices.inbox import kinds_for
from memoryhub.notices.models import Kind, Notice
from reviews.queue import Item, Step, once_each, queue
from skills.models import Evaluation, Purpose, State, Use, Version
from skills.versions.lifecycle import MADE_LIVE

RECENT = timedelta(days=7)
MOST_SHOWN = 5
_INCIDENTS = {Kind.SAFETY_INCIDENT, Kind.SAFETY_DECAY, Kind.LIVE_FAILING, Kind.REPORTS_STOPPED}


@dataclass(frozen=True)
class Shipped:
    version: Version
    at: datetime
    by: str
    is_rollback: bool


@dataclass(frozen=True)
class FirstStep:
    """One thing that a new project must do, and the page on which it is done."""

    title: str
    detail: str
    page: str
    is_done: bool


@dataclass(frozen=True)
class Overview:
    waiting: list[Item]
    # How many pending entries, conflicts and flagged entries wait for the reader, where there are any.
    memory: dict[str, int]
    under_way: list[Item]
    incidents: list[Notice]
    unevaluated: list[Version]
    success: Headline
    shipped: list[Shipped]
    # Empty once all are done.
    first_steps: list[FirstStep]

    @property
    def needs(self) -> int:
        return len(self.waiting) + sum(self.memory.values())

    @property
    def next_step(self) -> FirstStep | None:
        return next((step for step in self.first_steps if not step.is_done), None)


def overview(actor: Actor) -> Overview:
    """The project as this person should first see it. It tells nothing of results that are under blind review."""
    items, project = once_each(queue(actor)), actor.project
    memory = pending_review.counts(actor) if actor.can(Right.READ_MEMORY) else {}
    kinds = _INCIDENTS.intersection(kinds_for(actor))
    versions = Version.objects.filter(skill__project=project).select_related("skill").defer("instructions")
    steps = _first_steps(actor, versions)
    return Overview(
        waiting=[item for item in items if item.step != Step.WAIT],
        memory={name: count for name, count in memory.items() if count},
        under_way=[
            item for item in items if item.step == Step.WAIT and item.version.state in (State.EVALUATING, State.CANARY)
        ],
        incidents=list(project.notices.filter(kind__in=kinds, created_at__gte=timezone.now() - RECENT)[:MOST_SHOWN]),
        unevaluated=list(versions.filter(state=State.PUBLISHED, is_unevaluated=True)),
        success=headline(Selection.of(actor)),
        shipped=_shipped(actor, versions),
        first_steps=[] if all(step.is_done for step in steps) else steps,
    )


def _shipped(actor: Actor, versions: QuerySet[Version]) -> list[Shipped]:
    entries = Entry.objects.filter(project_id=actor.project_id, action__in=MADE_LIVE)[:MOST_SHOWN]
    by_id = versions.in_bulk([entry.object_id for entry in entries])
    return [
        Shipped(by_id[entry.object_id], entry.at, entry.actor_name, is_rollback=entry.action == "version.restore")
        for entry in entries
    ]


def _first_steps(actor: Actor, versions: QuerySet[Version]) -> list[FirstStep]:
    project = actor.project
    people = project.memberships.filter(role__in=Right.AUTHOR.roles)
    evaluated = Evaluation.objects.filter(version__in=versions, purpose=Purpose.GATING)
    was_evaluated, was_published = evaluated.exists(), versions.exclude(first_published_at=None).exists()
    return [
        FirstStep("Add a skill", "Upload the ones that your agents use, or write one.", "skills", versions.exists()),
        FirstStep(
            "Connect your model",
            "Evaluations run on it. Until then they use a very small built-in one.",
            "endpoints",
            was_evaluated or project_endpoints(project, runners=True).filter(is_builtin=False).exists(),
        ),
        FirstStep(
            "Give a skill cases",
            "On its Cases tab, import a spreadsheet of questions, or write a few.",
            "skills",
            Case.objects.filter(suite__project=project, is_accepted=True).exists(),
        ),
        FirstStep(
            "Evaluate a draft", "It is compared with the live version, or with no skill.", "queue", was_evaluated
        ),
        FirstStep(
            "Invite a reviewer",
            "Nobody approves their own change. If you work alone, turn on solo mode in Settings.",
            "members",
            project.solo_mode or people.count() > 1,
        ),
        FirstStep("Publish a version", "Compare its outputs blind, approve it, and publish.", "queue", was_published),
        FirstStep(
            "Connect an agent",
            "Give it a token. This is done once it has reported on a version that it was served.",
            "tokens",
            Use.objects.filter(version__skill__project=project).exists(),
        ),
    ]
