"""Clusters as people see them: ranked by what there is to gain, and a source of holdout cases."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Exists, F, FloatField, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Cast, Greatest
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.cases import suites
from memoryhub.evals.specs import Role
from memoryhub.evolution.corrections import case_of, correction_of
from memoryhub.evolution.material import unseen_runs
from memoryhub.evolution.models import Cause, Cluster, Member, up_to_date_diagnoses
from memoryhub.lib import limits
from memoryhub.lib.errors import Conflict, Invalid, NotFound, TooLarge
from memoryhub.runs.browsing import visible_runs
from memoryhub.runs.models import Run
from skills.models import Attachment, Skill, Use

WEEK = timedelta(days=7)
# With fewer outcomes than this in either week, a change of rate is mostly noise.
LEAST_FOR_A_TREND = 5
MOST_OTHERS = 10


@dataclass(frozen=True)
class Summary:
    id: UUID
    topic: UUID
    label: str
    # In words, if there is something to say.
    ending: str
    size: int
    held_aside: int
    failures: int
    # Of the runs whose outcome is known.
    failure_rate: float | None
    # The failure rate of the last seven days, less that of the seven before.
    trend: float | None
    to_gain: float


def ranked(actor: Actor, search: str = "") -> QuerySet[Cluster]:
    """The project's clusters by what there is to gain: failure rate times size. Pass each to `summarise`."""
    actor.require(Right.READ_CASES)
    now = timezone.now()
    known, failed = Q(members__run__success__isnull=False), Q(members__run__success=False)
    this_week = Q(members__run__started_at__gte=now - WEEK)
    last_week = Q(members__run__started_at__gte=now - 2 * WEEK, members__run__started_at__lt=now - WEEK)
    counts = {
        **{"held_aside": Q(members__run__is_held_aside=True), "known": known, "failures": failed},
        "ending_unknown": Q(members__step_count=None),
        **{"known_now": known & this_week, "failed_now": failed & this_week},
        **{"known_then": known & last_week, "failed_then": failed & last_week},
    }
    shown = Member.objects.filter(cluster=OuterRef("id"), run__is_held_aside=False)
    clusters = actor.project.clusters.all()
    if search:
        asks = Q(run__opening__icontains=search) | Q(run__task__icontains=search)
        clusters = clusters.filter(Exists(shown.filter(asks | Q(cluster__tool__icontains=search))))
    typical = shown.order_by("-closeness", "run")
    return (
        clusters.annotate(size=Count("members"))
        .annotate(**{name: Count("members", filter=which) for name, which in counts.items()})
        .annotate(
            opening=Subquery(typical.values("run__opening")[:1]),
            title=Subquery(typical.values("run__title")[:1]),
            project_uses_tools=Exists(actor.project.clusters.exclude(ending="")),
            to_gain=Cast(F("size"), FloatField()) * F("failures") / Greatest(F("known"), 1),
        )
        .filter(size__gt=0)
        .order_by("-to_gain", "-size", "id")
    )


def summarise(cluster: Cluster) -> Summary:
    """The label and figures of a cluster that came from `ranked`."""
    row = vars(cluster)
    has_trend = min(row["known_now"], row["known_then"]) >= LEAST_FOR_A_TREND
    return Summary(
        id=cluster.id,
        topic=cluster.topic_id,
        ending=_ending_in_words(cluster),
        label=(row["opening"] or row["title"] or "Tasks that are held aside")[:200],
        size=row["size"],
        held_aside=row["held_aside"],
        failures=row["failures"],
        failure_rate=row["failures"] / row["known"] if row["known"] else None,
        trend=row["failed_now"] / row["known_now"] - row["failed_then"] / row["known_then"] if has_trend else None,
        to_gain=row["to_gain"],
    )


def _ending_in_words(cluster: Cluster) -> str:
    row = vars(cluster)
    if row["size"] == row["held_aside"] or row["ending_unknown"]:
        return ""
    if not cluster.ending:
        return "Called no tool" if row["project_uses_tools"] else ""
    return cluster.get_ending_display().format(tool=cluster.tool or "A tool")


def find_cluster(cluster_id: UUID, *, actor: Actor) -> Cluster:
    if cluster := ranked(actor).filter(id=cluster_id).first():
        return cluster
    raise NotFound("There is no such cluster. It may have been joined to another.")


def others_of_topic(cluster: Cluster, actor: Actor) -> list[Summary]:
    """The clusters whose runs asked for the same and ended otherwise, with the most to gain first."""
    others = ranked(actor).filter(topic=cluster.topic_id).exclude(id=cluster.id)
    return [*map(summarise, others[:MOST_OTHERS])]


def runs_of(cluster: Cluster, actor: Actor) -> QuerySet[Run]:
    """A cluster's runs, failures first."""
    return visible_runs(actor).filter(member__cluster=cluster).order_by("success", "-started_at", "id")


def causes_in(cluster: Cluster) -> list[tuple[str, str, int]]:
    """The commonest diagnoses of a cluster's failures, each as (cause, component, number of runs)."""
    found = up_to_date_diagnoses().filter(run__member__cluster=cluster, run__success=False, run__is_held_aside=False)
    counts = found.values_list("cause", "component").annotate(runs=Count("id")).order_by("-runs", "cause", "component")
    return [(Cause(cause).label, component, runs) for cause, component, runs in counts[:10]]


def usual_skill(cluster: Cluster) -> str:
    """The name of the skill that most of a cluster's runs used or were attached to, or ""."""
    uses = Use.objects.filter(run__member__cluster=cluster).values_list("version__skill__name")
    attached = Attachment.objects.filter(run__member__cluster=cluster, use=None).values_list("skill__name")
    counts = sum((Counter(dict(rows.annotate(Count("id")))) for rows in (uses, attached)), Counter[str]())
    return max(counts, key=counts.__getitem__, default="")


def unseen_of_topic(cluster: Cluster) -> QuerySet[Run]:
    """The held-aside runs that asked for the same. A holdout of one ending would favour the live version's failures."""
    return unseen_runs(cluster.project).filter(member__cluster__topic=cluster.topic_id)


def make_holdout(cluster: Cluster, skill: Skill, count: int, *, actor: Actor) -> int:
    """Turn up to `count` held-aside tasks of its topic into holdout cases, however they ended. Returns how many."""
    actor.require(Right.REVIEW)
    if not 1 <= count <= limits.BATCH_ITEMS:
        raise Invalid(f"Ask for 1 to {limits.BATCH_ITEMS:,} cases.")
    used = skill.suite.cases.filter(run__isnull=False).values("run__task_hash")
    # Of a task's runs, one with a note or feedback is likeliest to give a check.
    tasks = (
        unseen_of_topic(cluster)
        .exclude(task_hash__in=used)
        .exclude(opening="")
        .order_by("task_hash", "-note", "-feedback", "-success", "id")
    )
    made = 0
    for run in tasks.distinct("task_hash").iterator(chunk_size=20):
        with suppress(Invalid, TooLarge):  # The skill has a case with this input, or no case can hold it.
            suites.add_case(skill.suite, case_of(run, correction_of(run), Role.HOLDOUT), actor=actor, made_from=run)
            made += 1
        if made == count:
            break
    if not made:
        raise Conflict(f"This cluster's topic has no held-aside task that {skill} lacks a case for.")
    return made
