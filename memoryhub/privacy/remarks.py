"""Free text that people wrote about versions and decisions, where a subject can be named or quoted."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Model, Q, QuerySet

from memoryhub.accounts.access import Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import ERASED
from memoryhub.audit.models import Note
from memoryhub.evals.models import FrozenCase, JudgeVersion
from memoryhub.evolution.models import Card, Diagnosis
from memoryhub.notices.models import Notice
from memoryhub.privacy.identifying import Identifiers
from memoryhub.runs.models import Run
from reviews import audit_log
from reviews.blinding import Reader
from reviews.models import Approval, Comment, Pair
from skills.models import Release, Version


class Column(NamedTuple):
    """A column of free text."""

    name: str
    table: type[Model]
    field: str
    to_project: str
    # The way to the version that it is about, whose reviewers may not see it yet.
    to_version: str = ""
    may_quote_the_holdout: bool = False


COLUMNS = (
    Column("Note on a version", Version, "note", "skill__project", "id"),
    Column("Note on a release", Release, "note", "project", "versions"),
    Column("Reason for a version's state", Version, "state_reason", "skill__project", "id"),
    Column("Reason for an approval", Approval, "reason", "evaluation__version__skill__project", "evaluation__version"),
    Column("Comment", Comment, "text", "version__skill__project", "version"),
    Column(
        "Note on a pair",
        Pair,
        "note",
        "case__suite__project",
        "review__evaluation__version",
        may_quote_the_holdout=True,
    ),
    Column(
        "Note on a pair, as its author reads it",
        Pair,
        "shared_note",
        "case__suite__project",
        "review__evaluation__version",
        may_quote_the_holdout=True,
    ),
    Column("Reason for archiving a card", Card, "archived", "project"),
    Column("Diagnosis", Diagnosis, "explanation", "run__project", may_quote_the_holdout=True),
    Column("Note on a run", Run, "note", "project", may_quote_the_holdout=True),
    Column("Notice", Notice, "text", "project"),
    Column("A judge's instructions", JudgeVersion, "instructions", "judge__project", may_quote_the_holdout=True),
)


@dataclass(frozen=True)
class Remark:
    """One row's text in a column of free text."""

    column: Column
    pk: Any
    text: str
    version_id: UUID | None = None

    @property
    def key(self) -> str:
        """Its table, column and row, which say nothing of its text."""
        return f"{self.column.table._meta.label}.{self.column.field} {self.pk}"


@dataclass(frozen=True)
class ListedRemark:
    kind: str
    # None if the reader may not see it.
    text: str | None


def remarks_with(identifiers: Identifiers, project: Project, *, also: Collection[str]) -> list[Remark]:
    """The project's remarks that name or quote a subject, and those whose keys are in `also`."""
    remarks = [remark for column in COLUMNS for remark in _remarks_in(column, project)]
    found = set(identifiers.found_in((remark.key, remark.text) for remark in remarks)).union(also)
    return [remark for remark in remarks if remark.key in found]


def notes_with(identifiers: Identifiers, project: Project, *, about: Q) -> QuerySet[Note]:
    """The audit notes that quote a subject, and the reasons given for what was done to things `about` them."""
    reasoned = Note.objects.filter(entry__project_id=project.id).exclude(reason="")
    rows = reasoned.values_list("pk", "reason", "details_json").iterator()
    quoting = identifiers.found_in((pk, [reason, json.loads(details)]) for pk, reason, details in rows)
    return reasoned.filter(Q(pk__in=quoting) | about)


def listed(remarks: list[Remark], notes: QuerySet[Note], reader: Reader) -> list[ListedRemark]:
    """Each remark and audit reason that an erasure would remove, as the reader may see it in a preview."""

    def may_see(remark: Remark) -> bool:
        is_secret = remark.column.may_quote_the_holdout and not reader.actor.can(Right.REVIEW)
        return not is_secret and remark.version_id not in reader.hidden

    reasons = audit_log.entries(reader).filter(note__in=notes).order_by("sequence")
    return [
        *(ListedRemark(each.column.name, each.text if may_see(each) else None) for each in remarks),
        *(ListedRemark(f"Audit reason for {each.action}", each.reason) for each in map(audit_log.event, reasons)),
    ]


def erase_remarks(remarks: list[Remark]) -> None:
    """Overwrite each remark whole, as the words around a name are about that person too. Hold the skills' locks."""
    for remark in remarks:
        remark.column.table._default_manager.filter(pk=remark.pk).update(**{remark.column.field: ERASED})


def erase_notes_on(cases: QuerySet[FrozenCase]) -> None:
    """Overwrite reviewers' notes on a subject's cases, which are about that person whether or not they name them."""
    Pair.objects.filter(case__in=cases).exclude(note="").update(note=ERASED, shared_note=ERASED)


def _remarks_in(column: Column, project: Project) -> Iterator[Remark]:
    rows = column.table._default_manager.filter(Q((column.to_project, project))).exclude(Q((column.field, "")))
    for row in rows.order_by("pk").values_list("pk", column.field, *filter(None, [column.to_version])).iterator():
        yield Remark(column, *row)
