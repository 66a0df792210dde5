"""Search and filter lists, for pages and the API alike."""

import json
import re
from decimal import Decimal
from typing import Any

import django_filters
from django import forms
from django.core.validators import RegexValidator
from django.db.models import F, FloatField, Func, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast
from django.db.models.lookups import Exact, GreaterThan, GreaterThanOrEqual, LessThan, LessThanOrEqual

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash, subject_hash
from memoryhub.evals.models import ROLE_CHOICES, Outcome
from memoryhub.evals.results.totals import DOUBTS, FLAKY
from memoryhub.evolution.models import Progress
from memoryhub.lib.redaction.redactor import as_contact
from memoryhub.memory.models import SHARED, Alias, Scope, Source, Status, Type, having
from memoryhub.runs.browsing import readable_by
from memoryhub.runs.formats.fields import unpacked
from memoryhub.runs.storing import id_hash, session_hash
from reviews import staging
from reviews.blinding import Reader
from skills.models import named
from skills.production.attaching import runs_of_skill, runs_without_skill


class CaseFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", method="search")
    role = django_filters.ChoiceFilter(label="Role", choices=ROLE_CHOICES, empty_label="Any")
    tag = django_filters.CharFilter(label="Tag", method="by_tag")

    def by_tag(self, cases: QuerySet, _name: str, tag: str) -> QuerySet:
        # In its quotes, so that it matches a whole tag, in any letter case.
        return cases.filter(tags__icontains=json.dumps(" ".join(tag.split()), ensure_ascii=False))

    def search(self, cases: QuerySet, _name: str, text: str) -> QuerySet:
        return cases.filter(Q(key__icontains=text) | Q(input__icontains=text) | Q(expected__icontains=text))


class ResultFilter(CaseFilter):
    outcome = django_filters.ChoiceFilter(label="Outcome", choices=Outcome.choices, empty_label="Any")
    finding = django_filters.ChoiceFilter(label="Run again", choices=list(DOUBTS.items()), empty_label="Any")
    flaky = django_filters.BooleanFilter(label="Flaky", method="by_flakiness")
    skill = django_filters.CharFilter(label="Skill", field_name="suite__name")

    def by_flakiness(self, cases: QuerySet, _name: str, is_flaky: bool) -> QuerySet:
        return cases.filter(FLAKY if is_flaky else ~FLAKY)


class CardFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", method="search")
    skill = django_filters.CharFilter(label="Skill", method="by_skill")
    status = django_filters.ChoiceFilter(
        label="Status", choices=[("active", "Active"), ("archived", "Archived")], empty_label="Any", method="by_status"
    )

    def by_skill(self, cards: QuerySet, _name: str, skill: str) -> QuerySet:
        return cards.filter(named(skill, "skill__"))

    def search(self, cards: QuerySet, _name: str, text: str) -> QuerySet:
        return cards.filter(Q(cue__icontains=text) | Q(lesson__icontains=text))

    def by_status(self, cards: QuerySet, _name: str, status: str) -> QuerySet:
        return cards.filter(archived="") if status == "active" else cards.exclude(archived="")


class ProposalFilter(django_filters.FilterSet):
    skill = django_filters.CharFilter(label="Skill", field_name="skill_name")
    status = django_filters.ChoiceFilter(label="Status", choices=Progress.choices, empty_label="Any")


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
    tag = django_filters.CharFilter(label="Tag", method="by_tag")
    metadata = django_filters.CharFilter(label="Metadata (name=value)", method="by_metadata")

    def by_tag(self, memories: QuerySet, _name: str, tag: str) -> QuerySet:
        return memories.filter(tags__contains=[tag])

    def by_metadata(self, memories: QuerySet, _name: str, text: str) -> QuerySet:
        name, has_value, value = map(str.strip, text.partition("="))
        stored = Func("metadata", Value(name), function="jsonb_extract_path_text", output_field=TextField())
        return memories.filter(Exact(stored, value)) if has_value else memories.filter(metadata__has_key=name)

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


_DATE = forms.DateInput({"type": "date"})
_SCORE = re.compile(r"\A([^<>=]+)(<=|>=|<|>|=)\s*(-?(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20}))\Z")
_COMPARISONS = {"<": LessThan, "<=": LessThanOrEqual, "=": Exact, ">=": GreaterThanOrEqual, ">": GreaterThan}
_OUTCOMES = {
    "success": Q(success=True),
    "failure": Q(success=False),
    "unknown": Q(success=None),
    "incident": Q(safety_incident=True),
}


class RunFilter(django_filters.FilterSet):
    # First, since it takes other runs in the place of production's.
    environment = django_filters.CharFilter(label="Environment", method="by_environment")
    q = django_filters.CharFilter(label="Search", method="search")
    skill = django_filters.CharFilter(label="Skill", method="by_skill")
    version = django_filters.NumberFilter(label="Version", method="by_version", decimal_places=0, min_value=1)
    has_skill = django_filters.ChoiceFilter(
        label="Has a skill", choices=[("true", "Yes"), ("false", "No")], empty_label="Any", method="by_having_a_skill"
    )
    batch = django_filters.UUIDFilter(label="Attached in batch", field_name="attachments__batch")
    outcome = django_filters.ChoiceFilter(
        label="Outcome",
        choices=[(name, name.capitalize()) for name in _OUTCOMES],
        empty_label="Any",
        method="by_outcome",
    )
    subject = django_filters.CharFilter(label="Subject", method="by_subject")
    session_id = django_filters.CharFilter(label="Session", method="by_session")
    tag = django_filters.CharFilter(label="Tag", method="by_tag")
    metadata = django_filters.CharFilter(
        label="Metadata",
        method="by_metadata",
        validators=[RegexValidator("=", "Write a key and its value, such as plan=pro.")],
        widget=forms.TextInput({"placeholder": "plan=pro"}),
    )
    score = django_filters.CharFilter(
        label="Score",
        method="by_score",
        validators=[RegexValidator(_SCORE, "Write a name, a comparison and a number, such as csat<3.")],
        widget=forms.TextInput({"placeholder": "csat<3"}),
    )
    since = django_filters.DateFilter(label="From", field_name="started_at", lookup_expr="date__gte", widget=_DATE)
    until = django_filters.DateFilter(label="To", field_name="started_at", lookup_expr="date__lte", widget=_DATE)

    def __init__(self, *args: Any, actor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.actor, self.project = actor, actor.project

    def search(self, runs: QuerySet, _name: str, text: str) -> QuerySet:
        words = (
            Q(task__icontains=text)
            | Q(feedback__icontains=text)
            | Q(note__icontains=text)
            | Q(messages__icontains=text)
        )
        return runs.filter(Q(id_hash=id_hash(self.project, text)) | (words & readable_by(self.actor)))

    def by_skill(self, runs: QuerySet, _name: str, skill: str) -> QuerySet:
        return runs.filter(runs_of_skill(self.project, skill))

    def by_environment(self, _runs: QuerySet, _name: str, environment: str) -> QuerySet:
        return staging.runs_in(environment, Reader(self.actor))

    def by_having_a_skill(self, runs: QuerySet, _name: str, answer: str) -> QuerySet:
        bare = Q(id__in=self.project.runs.filter(runs_without_skill()).values("id"))
        return runs.filter(~bare if answer == "true" else bare)

    def by_version(self, runs: QuerySet, _name: str, number: Decimal) -> QuerySet:
        # In one `filter`, so that both hold for the same use.
        of_skill = named(skill, "uses__version__skill__") if (skill := self.form.cleaned_data.get("skill")) else Q()
        used = self.project.runs.filter(of_skill, uses__version__number=int(number))
        return runs.filter(id__in=used.values("id"))

    def by_outcome(self, runs: QuerySet, _name: str, outcome: str) -> QuerySet:
        return runs.filter(_OUTCOMES[outcome])

    def by_session(self, runs: QuerySet, _name: str, session_id: str) -> QuerySet:
        return runs.filter(readable_by(self.actor), session_hash=session_hash(self.project.id, session_id))

    def by_tag(self, runs: QuerySet, _name: str, tag: str) -> QuerySet:
        return runs.filter(readable_by(self.actor), tags__contains=[tag])

    def by_metadata(self, runs: QuerySet, _name: str, pair: str) -> QuerySet:
        key, _, value = map(str.strip, pair.partition("="))
        holds = Q(metadata__contains={key: value}) | Q(metadata__contains={key: unpacked(value)})
        return runs.filter(readable_by(self.actor), holds)

    def by_score(self, runs: QuerySet, _name: str, comparison: str) -> QuerySet:
        ((name, sign, number),) = _SCORE.findall(comparison)
        score = Func(F("scores"), Value(name.strip()), function="jsonb_extract_path_text", output_field=TextField())
        return runs.filter(readable_by(self.actor), _COMPARISONS[sign](Cast(score, FloatField()), float(number)))

    def by_subject(self, runs: QuerySet, _name: str, subject: str) -> QuerySet:
        return runs.filter(subject_hash=subject_hash(self.project.id, subject))
