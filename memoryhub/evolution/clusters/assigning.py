"""Put new runs into clusters. Runs of one task are embedded once, and always stay together."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evolution.clusters import grouping
from memoryhub.evolution.models import Cluster, Member
from memoryhub.llm.embeddings import Unavailable, embedder
from memoryhub.runs.models import Run

BATCH = 1000
PASS_SECONDS = 10
TERMS = "terms"
# The least mean cosine between two groups that are joined. Both were chosen on CLINC150.
ALIKE_IN_MEANING, ALIKE_IN_TERMS = 0.43, 0.3
# How long a run waits for an embedder that is down, before its words have to do.
PATIENCE = timedelta(minutes=10)
_TEXTS_A_CALL = 32


def unclustered() -> QuerySet[Run]:
    return Run.objects.filter(member=None, environment="").exclude(task_hash="")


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
    with transaction.atomic():
        lock_against_erasure(project.id)
        Project.objects.select_for_update(no_key=True).get(id=project.id)
        runs = list(waiting.filter(id__in=[run.id for run in runs]))
        known, wanted = _known_tasks(project, runs), {run.task_hash for run in runs}
        members = [_like(known[run.task_hash], run) for run in runs if run.task_hash in known]
        Member.objects.bulk_create(members)
        for space, vectors in spaces.items():
            placed = _place(project, space, {task: vectors[task] for task in vectors if task in wanted - known.keys()})
            members += Member.objects.bulk_create(
                _like(placed[run.task_hash], run) for run in runs if run.task_hash in placed
            )
    return len(members)


def forget_empty_clusters() -> None:
    Cluster.objects.filter(members=None).only("id").delete()


def _like(member: Member, run: Run) -> Member:
    return Member(run=run, cluster_id=member.cluster_id, closeness=member.closeness)


def _known_tasks(project: Project, runs: Sequence[Run]) -> dict[str, Member]:
    members = Member.objects.filter(run__project=project, run__task_hash__in={run.task_hash for run in runs})
    rows = members.order_by("run__task_hash").distinct("run__task_hash")
    return {
        task: Member(cluster_id=cluster_id, closeness=closeness)
        for task, cluster_id, closeness in rows.values_list("run__task_hash", "cluster", "closeness")
    }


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


def _place(project: Project, space: str, vectors: Mapping[str, np.ndarray]) -> dict[str, Member]:
    """Merge new tasks into the clusters of a space, which may also join clusters that they lie between."""
    if not vectors:
        return {}
    clusters = list(project.clusters.filter(space=space))
    settled, before = len(clusters), [cluster.tasks for cluster in clusters]
    means = np.array([*(np.frombuffer(cluster.mean, np.float32) for cluster in clusters), *vectors.values()])
    clusters += [Cluster(project=project, space=space) for _ in vectors]
    sizes = np.array([*before, *(1 for _ in vectors)])
    threshold = ALIKE_IN_TERMS if space == TERMS else ALIKE_IN_MEANING
    owners = grouping.merge(means, sizes, settled=settled, threshold=threshold)
    changed = [group for group in set(owners) if group >= settled or sizes[group] != before[group]]
    for group in changed:
        clusters[group].mean, clusters[group].tasks = means[group].tobytes(), int(sizes[group])
    Cluster.objects.bulk_create(
        [clusters[group] for group in changed],
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["mean", "tasks"],
    )
    for group, owner in enumerate(owners[:settled]):
        if owner != group:
            clusters[group].members.update(cluster=clusters[owner])
            clusters[group].proposals.update(cluster=clusters[owner])
            clusters[group].delete()
    return {
        task: Member(
            cluster=clusters[owner], closeness=float(vector @ means[owner] / (np.linalg.norm(means[owner]) or 1))
        )
        for (task, vector), owner in zip(vectors.items(), owners[settled:], strict=True)
    }
