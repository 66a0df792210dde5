"""The audit log, as far as a reader may know it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import django_filters
from django import forms
from django.db.models import Case, Q, QuerySet, When

from memoryhub.accounts.access import Right
from memoryhub.audit.models import Channel, Entry
from memoryhub.lib.files.tables import csv_lines
from reviews.blinding import Reader
from skills.models import Skill

_DATE = forms.DateInput({"type": "date"})


@dataclass(frozen=True)
class Event:
    """One audit entry. Its reason and details are None while they are hidden, and once erased."""

    sequence: int
    at: datetime
    actor: str
    channel: str
    action: str
    object: str
    from_state: str
    to_state: str
    reason: str | None
    details: dict[str, Any] | None
    text: str
    hash: str
    # With these, the names and the note can be checked against `text`.
    salt: str
    note_salt: str | None


def entries(reader: Reader) -> QuerySet[Entry]:
    """The project's audit entries. Search `open_reason`, and show each through `event`, never through its note."""
    reader.actor.require(Right.INSPECT)
    return _with_notes(Entry.objects.filter(project_id=reader.actor.project_id), ~Q(object_id__in=reader.hidden))


def every_entry() -> QuerySet[Entry]:
    """The audit entries of all projects, with nothing hidden, for the server's console."""
    return _with_notes(Entry.objects.all(), Q(note__isnull=False))


def timeline(reader: Reader, skill: Skill) -> QuerySet[Entry]:
    """The audit entries on a skill, its versions and its cases."""
    return entries(reader).filter(
        object_id__in=[skill.id, skill.suite_id, *skill.versions.values_list("id", flat=True)]
    )


def event(entry: Any) -> Event:
    """Turn a row of `entries` into the event that its reader may see."""
    return Event(
        sequence=entry.sequence,
        at=entry.at,
        actor=entry.actor_name,
        channel=entry.channel,
        action=entry.action,
        object=entry.object_name,
        from_state=entry.from_state,
        to_state=entry.to_state,
        reason=entry.open_reason,
        details=json.loads(entry.open_details) if entry.open_details else None,
        text=entry.text,
        hash=entry.hash,
        salt=entry.salt,
        note_salt=entry.open_salt,
    )


def export(selection: QuerySet[Entry], file_format: str) -> Iterator[str]:
    """The audit entries as lines of `csv` or `jsonl`, oldest first."""
    rows = (vars(event(entry)) | {"at": entry.at.isoformat()} for entry in selection.order_by("sequence").iterator())
    if file_format == "jsonl":
        return (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    flat = (row | {"details": json.dumps(row["details"], ensure_ascii=False) if row["details"] else ""} for row in rows)
    return csv_lines([field.name for field in fields(Event)], (list(row.values()) for row in flat))


def _with_notes(selection: QuerySet[Entry], is_open: Q) -> QuerySet[Entry]:
    return selection.annotate(
        open_reason=Case(When(is_open, then="note__reason")),
        open_details=Case(When(is_open, then="note__details_json")),
        open_salt=Case(When(is_open, then="note__salt")),
    )


class EntryFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", method="search")
    actor = django_filters.CharFilter(label="Actor", field_name="actor_name", lookup_expr="icontains")
    action = django_filters.CharFilter(label="Action", lookup_expr="icontains")
    channel = django_filters.ChoiceFilter(label="Channel", choices=Channel.choices, empty_label="Any")
    since = django_filters.DateFilter(label="From", field_name="at", lookup_expr="date__gte", widget=_DATE)
    until = django_filters.DateFilter(label="To", field_name="at", lookup_expr="date__lte", widget=_DATE)

    def search(self, selection: QuerySet[Entry], _name: str, text: str) -> QuerySet[Entry]:
        return selection.filter(Q(object_name__icontains=text) | Q(open_reason__icontains=text))
