"""Search and filter subjects and entries, for pages and the API alike."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash, subject_hash
from memoryhub.memory.models import SHARED, Alias, Scope, Source, Status, Type, having
from memoryhub.text.contacts import as_contact


class _OfProject(django_filters.FilterSet):
    def __init__(self, *args: Any, project: Project, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.project = project


class SubjectFilter(_OfProject):
    q = django_filters.CharFilter(label="Id, email or phone", method="search")

    def search(self, subjects: QuerySet, _name: str, text: str) -> QuerySet:
        known_as = Alias.objects.filter(hash=contact_hash(self.project.id, as_contact(text) or ""))
        return subjects.filter(Q(external_id__icontains=text) | Q(id__in=known_as.values("subject")))


class MemoryFilter(_OfProject):
    q = django_filters.CharFilter(label="Search", method="search")
    status = django_filters.ChoiceFilter(label="Status", choices=Status.choices, empty_label="Any", method="by_status")
    type = django_filters.ChoiceFilter(label="Type", choices=Type.choices, empty_label="Any")
    source = django_filters.ChoiceFilter(label="Source", choices=Source.choices, empty_label="Any")
    scope = django_filters.ChoiceFilter(
        label="Scope", choices=[*Scope.choices, ("shared", "Project or team")], empty_label="Any", method="by_scope"
    )

    def search(self, memories: QuerySet, _name: str, text: str) -> QuerySet:
        fields = ("content", "conditions", "key", "thread")
        return memories.filter(Q.create([(f"{field}__icontains", text) for field in fields], Q.OR))

    def by_status(self, memories: QuerySet, _name: str, status: str) -> QuerySet:
        return memories.filter(having(status))

    def by_scope(self, memories: QuerySet, _name: str, scope: str) -> QuerySet:
        return memories.filter(scope__in=SHARED if scope == "shared" else [scope])


class ProjectMemoryFilter(MemoryFilter):
    subject = django_filters.CharFilter(label="Subject", method="by_subject", strip=False)
    thread = django_filters.CharFilter(label="Thread", strip=False)
    flagged = django_filters.BooleanFilter(label="Flagged", field_name="doubts", method="by_flags")

    def by_subject(self, memories: QuerySet, _name: str, subject: str) -> QuerySet:
        return memories.filter(subject__project=self.project, subject__hash=subject_hash(self.project.id, subject))

    def by_flags(self, memories: QuerySet, _name: str, is_flagged: bool) -> QuerySet:
        return memories.filter(doubts__gt=0) if is_flagged else memories.filter(doubts=0)
