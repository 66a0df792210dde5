"""Free text that people wrote about versions and decisions, where a subject can be named or quoted."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Model, Q, QuerySet

from memoryhub.accounts.erasures import ERASED
from memoryhub.accounts.models import Project
from memoryhub.audit.models import Note
from memoryhub.evals.models import Edition
from memoryhub.evolution.models import Card, Diagnosis
from memoryhub.notices.models import Notice
from memoryhub.privacy.traces import Traces, strings_in
from reviews.models import Approval, Comment
from skills.models import Version

# A table, its way to the project, and a column of free text.
COLUMNS: tuple[tuple[type[Model], str, str], ...] = (
    (Version, "skill__project", "note"),
    (Version, "skill__project", "state_reason"),
    (Approval, "assessment__version__skill__project", "reason"),
    (Comment, "version__skill__project", "text"),
    (Card, "project", "archived"),
    (Diagnosis, "run__project", "explanation"),
    (Notice, "project", "text"),
    (Edition, "judge__project", "instructions"),
)


@dataclass(frozen=True)
class Remark:
    table: type[Model]
    pk: Any
    column: str
    text: str


def remarks_with(traces: Traces, project: Project) -> Iterator[Remark]:
    for table, to_project, column in COLUMNS:
        rows = table._default_manager.filter(Q((to_project, project))).exclude(Q((column, "")))
        for pk, text in rows.values_list("pk", column).iterator():
            if traces.are_in(text):
                yield Remark(table, pk, column, text)


def notes_with(traces: Traces, project: Project, *, about: Q) -> QuerySet[Note]:
    """The audit notes that quote a subject, and the reasons given for what was done to things `about` them."""
    reasoned = Note.objects.filter(entry__project_id=project.id).exclude(reason="")
    quoting = [
        pk
        for pk, reason, details in reasoned.values_list("pk", "reason", "details_json").iterator()
        if any(map(traces.are_in, strings_in([reason, json.loads(details)])))
    ]
    return reasoned.filter(Q(pk__in=quoting) | about)


def erase_remarks(remarks: list[Remark]) -> None:
    """Each goes whole: the words around a name are about that person too. Hold the skills' locks."""
    for remark in remarks:
        remark.table._default_manager.filter(pk=remark.pk).update(**{remark.column: ERASED})
