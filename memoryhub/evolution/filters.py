"""Search and filter cards and proposals, for pages and the API alike."""

import django_filters
from django.db.models import Q, QuerySet

from memoryhub.evolution.models import Progress


class CardFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", method="search")
    skill = django_filters.CharFilter(label="Skill", field_name="skill__name")
    status = django_filters.ChoiceFilter(
        label="Status", choices=[("active", "Active"), ("archived", "Archived")], empty_label="Any", method="by_status"
    )

    def search(self, cards: QuerySet, _name: str, text: str) -> QuerySet:
        return cards.filter(Q(cue__icontains=text) | Q(lesson__icontains=text))

    def by_status(self, cards: QuerySet, _name: str, status: str) -> QuerySet:
        return cards.filter(archived="") if status == "active" else cards.exclude(archived="")


class ProposalFilter(django_filters.FilterSet):
    skill = django_filters.CharFilter(label="Skill", field_name="skill_name")
    status = django_filters.ChoiceFilter(label="Status", choices=Progress.choices, empty_label="Any")
