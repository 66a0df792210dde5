"""A project's live components, importing them from a repository, and suggestions for its guardrails."""

from typing import Any

import django_filters
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource, plain_reply
from memoryhub.api.representations import ServedSerializer, VersionDetailSerializer
from memoryhub.api.resources.settings.audit import DifferenceSerializer
from memoryhub.api.resources.skills.skills import ReceiptSerializer, UploadSerializer, import_parts
from memoryhub.api.resources.skills.versions import BundleSerializer, bundle_in
from memoryhub.api.schema import detail_route, filter_parameters
from memoryhub.bundles.repositories import read_repository
from memoryhub.harness.kinds import Kind
from memoryhub.lib import limits
from reviews import releasing
from skills.models import Fate, Suggestion
from skills.releases import history
from skills.serving import harness, resolving
from skills.versions import suggestions


class HarnessQuerySerializer(serializers.Serializer):
    subject = serializers.CharField(default="", allow_blank=True, help_text="Your id for the user being served.")
    kind = serializers.ListField(child=serializers.ChoiceField([kind.value for kind in Kind]), default=list)
    brief = serializers.BooleanField(default=False, help_text="Send instructions only for always-on components.")


class HarnessSerializer(serializers.Serializer):
    components = ServedSerializer(many=True)


class HarnessSummarySerializer(serializers.Serializer):
    always = serializers.IntegerField(help_text="Estimated tokens of always-on text, canaries included.")
    budget = serializers.IntegerField(allow_null=True)
    listed = serializers.IntegerField(help_text="Estimated tokens of the descriptions of what loads on request.")
    missing = serializers.ListField(child=serializers.CharField(), help_text="The kinds with nothing live.")


class RepositorySerializer(UploadSerializer):
    file = serializers.FileField(help_text="A zip or tar.gz of a repository.")


class ImportedPartsSerializer(serializers.Serializer):
    parts = ReceiptSerializer(many=True)


class HarnessRollbackSerializer(ReasonSerializer):
    at = serializers.DateTimeField(help_text="ISO 8601; UTC unless it has an offset.")


class RolledBackSerializer(serializers.Serializer):
    changes = DifferenceSerializer(many=True)


class Harness(Resource):
    serializer_class = HarnessSerializer
    slow_actions = ("create",)

    @extend_schema(parameters=[HarnessQuerySerializer])
    def resolve_all(self, request: Request) -> HttpResponse:
        """Get every component that an agent should use now. It has no pages, so that no guardrail is left out."""
        query = self.query(HarnessQuerySerializer)
        served = resolving.resolve_all(actor=self.actor, kinds=query.pop("kind"), **query)
        return plain_reply({"components": served})

    @extend_schema(request=HarnessRollbackSerializer, responses=RolledBackSerializer)
    def rollback(self, request: Request) -> Response:
        """Serve the harness of a past moment again, in one step. What it replaces is quarantined, and canaries stop."""
        self.actor.require(Right.REVIEW)
        body = self.body(HarnessRollbackSerializer)
        changes = history.roll_back_to(body["at"], actor=self.actor, reason=body["reason"])
        return self.reply({"changes": changes}, RolledBackSerializer)

    @extend_schema(responses=HarnessSummarySerializer)
    def summary(self, request: Request) -> Response:
        """Get what the harness costs in tokens, and which kinds it lacks."""
        return self.reply(harness.summarise(self.actor), HarnessSummarySerializer)

    @extend_schema(
        request={"multipart/form-data": RepositorySerializer},
        responses={200: ImportedPartsSerializer, 201: ImportedPartsSerializer},
    )
    def create(self, request: Request) -> Response:
        """Make drafts of a repository's AGENTS.md, CLAUDE.md, rules, subagents and skills."""
        self.actor.require(Right.SUBMIT)
        body = self.body(RepositorySerializer)
        receipts, is_preview = import_parts(self, read_repository(body["file"].name, body["file"].read()), body)
        return self.reply({"parts": receipts}, ImportedPartsSerializer, status=200 if is_preview else 201)


class SuggestSerializer(BundleSerializer):
    reason = serializers.CharField(max_length=limits.REMARK_CHARACTERS)
    runs = serializers.ListField(
        child=serializers.CharField(), default=list, max_length=100, help_text="Your ids of the runs that support it."
    )


class SuggestionSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    name = serializers.CharField()
    kind = serializers.CharField()
    digest = serializers.CharField()
    group = serializers.UUIDField(allow_null=True, help_text="Those that share one were tested together.")
    reason = serializers.CharField(help_text="Once it is adopted, this is the version's note instead.")
    status = serializers.CharField(help_text="open, adopted or dismissed.")
    suggested_by = serializers.CharField(allow_null=True, help_text="Null for MemoryHub itself.")
    decided_by = serializers.CharField(allow_null=True)
    version = serializers.IntegerField(source="version.number", default=None, allow_null=True)
    created_at = serializers.DateTimeField()


class SuggestionDetailSerializer(SuggestionSerializer):
    files = serializers.DictField(help_text="Each path's text, or `{base64}`. Empty once it is decided.")
    runs = serializers.SerializerMethodField()

    @extend_schema_field(serializers.ListField(child=serializers.UUIDField()))
    def get_runs(self, suggestion: Suggestion) -> Any:
        return [run.id for run in suggestions.supporting_runs(suggestion, actor=self.context["reader"].actor)]


class SuggestionFilter(django_filters.FilterSet):
    status = django_filters.ChoiceFilter(choices=Fate.choices)


class Suggestions(Resource):
    """Suggested guardrails, which do nothing until a person adopts them."""

    serializer_class = SuggestionSerializer

    @property
    def suggestion(self) -> Suggestion:
        return suggestions.find_suggestion(self.kwargs["id"], actor=self.actor)

    @extend_schema(parameters=filter_parameters(SuggestionFilter))
    def list(self, request: Request) -> Response:
        return self.page(self.filtered(SuggestionFilter, suggestions.project_suggestions(self.actor)))

    @extend_schema(request=SuggestSerializer, responses={201: SuggestionSerializer})
    def create(self, request: Request) -> Response:
        """Suggest a guardrail, or a change to one. It does nothing until a person adopts it."""
        self.actor.require(Right.SUBMIT)
        body = self.body(SuggestSerializer)
        runs = suggestions.runs_named(body["runs"], actor=self.actor)
        made = suggestions.suggest(bundle_in(body), actor=self.actor, reason=body["reason"], runs=runs)
        return self.reply(made, status=201)

    @extend_schema(responses=SuggestionDetailSerializer)
    def retrieve(self, request: Request) -> Response:
        return self.reply(self.suggestion, SuggestionDetailSerializer)

    @detail_route("post", request=None, responses={201: VersionDetailSerializer})
    def adopt(self, request: Request) -> Response:
        """Make a suggestion your own draft, which someone else must approve. Its group becomes one release."""
        return self.reply(
            releasing.adopt_suggestion(self.suggestion, actor=self.actor), VersionDetailSerializer, status=201
        )

    @detail_route("post", request=ReasonSerializer)
    def dismiss(self, request: Request) -> Response:
        return self.reply(suggestions.dismiss(self.suggestion, actor=self.actor, **self.body(ReasonSerializer)))
