"""Put new runs into clusters, by topic and ending. A task is embedded once, and all its runs have one topic."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import numpy as np
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evolution.clusters import grouping
from memoryhub.evolution.clusters.endings import ending_of
from memoryhub.evolution.models import Cluster, Member, Topic
from memoryhub.llm.embeddings import Unavailable, embedder
from memoryhub.runs.models import Run
from memoryhub.runs.rules import rules_of

BATCH = 1000
PASS_SECONDS = 10
TERMS = "terms"
# The least mean cosine between two groups that are joined. Both were chosen on CLINC150.
ALIKE_IN_MEANING, ALIKE_IN_TERMS = 0.43, 0.3
# How long a run waits for an embedder that is down, before its words have to do.
PATIENCE = timedelta(minutes=10)
_TEXTS_A_CALL = 32


class _Place(NamedTuple):
    """A task's topic, and how close it is to that topic's mean."""

    topic: UUID
    closeness: float


class _Seen(NamedTuple):
    """How a run had ended when it had this many steps."""

    ending: str
    tool: str
    step_count: int


def unclustered() -> QuerySet[Run]:
    """The runs that are in no cluster, or have grown since they joined one."""
    has_grown = Q(member__step_count__lt=F("step_count"))
    return Run.objects.filter(Q(member=None) | has_grown, environment="").exclude(task_hash="")


def cluster_waiting() -> None:
    """Cluster new runs for `PASS_SECONDS`, over the projects in any order. The next call does the rest."""
    deadline = time.monotonic() + PASS_SECONDS
    for project in Project.objects.filter(id__in=unclustered().values("project")).order_by("?"):
        while time.monotonic() < deadline and cluster_some(project):
            pass


def cluster_some(project: Project) -> int:
    """Cluster a batch of the oldest new runs, and return how many it placed. Safe to call twice at once."""
    waiting = unclustered().filter(project=project).only("task_hash", "task", "opening", "received_at")
    runs = list(waiting.order_by("received_at", "id")[:BATCH])
    known = _known_tasks(project, runs)
    spaces = _vectors({run.task_hash: run for run in runs if run.task_hash not in known})
    seen = _endings(project, runs)
    with transaction.atomic():
        lock_against_erasure(project.id)
        Project.objects.select_for_update(no_key=True).get(id=project.id)
        runs = list(waiting.filter(id__in=seen))
        known, wanted = _known_tasks(project, runs), {run.task_hash for run in runs}
        joined = _join(project, runs, known, seen)
        for space, vectors in spaces.items():
            placed = _place(project, space, {task: vectors[task] for task in vectors if task in wanted - known.keys()})
            joined += _join(project, runs, placed, seen)
    return joined


def forget_empty_clusters() -> None:
    Cluster.objects.filter(members=None).only("id").delete()
    Topic.objects.filter(clusters=None).only("id").delete()


def _endings(project: Project, runs: Sequence[Run]) -> dict[UUID, _Seen]:
    """Read a few at a time, since a run's steps can be large."""
    rules, whole = rules_of(project), Run.objects.filter(id__in=[run.id for run in runs]).only("messages", "step_count")
    return {run.id: _Seen(*ending_of(run, rules), run.step_count) for run in whole.order_by().iterator(20)}


def _join(project: Project, runs: Sequence[Run], places: Mapping[str, _Place], seen: Mapping[UUID, _Seen]) -> int:
    """Put each run whose task has a place into the cluster of its topic and ending. Returns how many it put."""
    placed = {run.id: places[run.task_hash] for run in runs if run.task_hash in places}
    keys = {run: (place.topic, seen[run].ending, seen[run].tool) for run, place in placed.items()}
    stored = project.clusters.filter(topic__in={place.topic for place in placed.values()})
    clusters = {(each.topic_id, each.ending, each.tool): each for each in stored}
    for topic, ending, tool in (missing := set(keys.values()) - clusters.keys()):
        clusters[topic, ending, tool] = Cluster(project=project, topic_id=topic, ending=ending, tool=tool)
    Cluster.objects.bulk_create(clusters[key] for key in missing)
    Member.objects.bulk_create(
        (
            Member(run_id=run, cluster=clusters[keys[run]], closeness=place.closeness, step_count=seen[run].step_count)
            for run, place in placed.items()
        ),
        update_conflicts=True,
        unique_fields=["run"],
        update_fields=["cluster", "step_count"],
    )
    return len(placed)


def _known_tasks(project: Project, runs: Sequence[Run]) -> dict[str, _Place]:
    members = Member.objects.filter(run__project=project, run__task_hash__in={run.task_hash for run in runs})
    rows = members.order_by("run__task_hash").distinct("run__task_hash")
    places = rows.values_list("run__task_hash", "cluster__topic", "closeness")
    return {task: _Place(topic, closeness) for task, topic, closeness in places}


def _vectors(tasks: Mapping[str, Run]) -> dict[str, dict[str, np.ndarray]]:
    """By space, then by task."""
    texts = {task: "\n".join(dict.fromkeys(filter(None, [run.task, run.opening]))) for task, run in tasks.items()}
    spaces: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    if model := embedder():
        # Texts of a length go together, since a call is padded to its longest.
        readable = sorted((task for task in texts if model.reads(texts[task])), key=lambda task: len(texts[task]))
        try:
            for start in range(0, len(readable), _TEXTS_A_CALL):
                batch = readable[start : start + _TEXTS_A_CALL]
                spaces[model.name] |= zip(batch, model.embed([texts[task] for task in batch]), strict=True)
        except Unavailable:
            readable = [task for task in readable if tasks[task].received_at > timezone.now() - PATIENCE]
        for task in {*readable, *spaces[model.name]}:
            del texts[task]
    spaces[TERMS] |= zip(texts, grouping.term_vectors([*texts.values()]), strict=True)
    return spaces


def _place(project: Project, space: str, vectors: Mapping[str, np.ndarray]) -> dict[str, _Place]:
    """Merge new tasks into the topics of a space, which may also join topics that they lie between."""
    if not vectors:
        return {}
    topics = list(project.topics.filter(space=space))
    settled, before = len(topics), [topic.tasks for topic in topics]
    means = np.array([*(np.frombuffer(topic.mean, np.float32) for topic in topics), *vectors.values()])
    topics += [Topic(project=project, space=space) for _ in vectors]
    sizes = np.array([*before, *(1 for _ in vectors)])
    threshold = ALIKE_IN_TERMS if space == TERMS else ALIKE_IN_MEANING
    owners = grouping.merge(means, sizes, settled=settled, threshold=threshold)
    changed = [group for group in set(owners) if group >= settled or sizes[group] != before[group]]
    for group in changed:
        topics[group].mean, topics[group].tasks = means[group].tobytes(), int(sizes[group])
    Topic.objects.bulk_create(
        [topics[group] for group in changed],
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["mean", "tasks"],
    )
    for group, owner in enumerate(owners[:settled]):
        if owner != group:
            _take_in(topics[owner], topics[group])
    return {
        task: _Place(topics[owner].id, float(vector @ means[owner] / (np.linalg.norm(means[owner]) or 1)))
        for (task, vector), owner in zip(vectors.items(), owners[settled:], strict=True)
    }


def _take_in(kept: Topic, taken: Topic) -> None:
    for cluster in taken.clusters.all():
        if twin := kept.clusters.filter(ending=cluster.ending, tool=cluster.tool).first():
            cluster.members.update(cluster=twin)
            cluster.proposals.update(cluster=twin)
        else:
            kept.clusters.add(cluster)
    taken.delete()
