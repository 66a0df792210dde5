"""The people whom agents remember: their choices, their copy, their link, and their erasure."""

from typing import Any

from django.http.response import HttpResponseBase
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource
from memoryhub.api.resources.memory.memories import (
    ConflictSerializer,
    CountSerializer,
    MemoryEditSerializer,
    MemorySerializer,
    RevisionSerializer,
)
from memoryhub.api.schema import detail_route, filter_parameters, list_route
from memoryhub.http.downloads import download
from memoryhub.http.filters import SubjectFilter
from memoryhub.lib import limits
from memoryhub.memory import browsing, profiles
from memoryhub.memory.curation import subject_links
from memoryhub.memory.models import Memory, Status, Subject, having
from memoryhub.memory.writing import subjects
from memoryhub.memory.writing.drafts import NAME_CHARACTERS
from memoryhub.privacy import delegating, erasing, exporting, finding, subject_data
from memoryhub.privacy.models import Erasure
from memoryhub.runs.browsing import without_text
from memoryhub.runs.models import Run


class SubjectSerializer(serializers.ModelSerializer):
    subject = serializers.CharField(source="external_id")
    active = serializers.IntegerField()
    pending = serializers.IntegerField()

    class Meta:
        model = Subject
        fields = ["id", "subject", "opted_out", "time_zone", "active", "pending", "link_expires_at", "created_at"]


class FactSerializer(serializers.Serializer):
    section = serializers.ChoiceField(profiles.Section.choices)
    memory = MemorySerializer()
    trajectory = serializers.UUIDField(
        source="run_id", allow_null=True, help_text="The run that it came from, while that is stored."
    )
    replaced = MemorySerializer(many=True)
    guesses = ConflictSerializer(many=True, help_text="What a model found that it replaces or outdates.")
    outdated = serializers.BooleanField(source="is_outdated")
    earlier = RevisionSerializer(allow_null=True, help_text="Its last revision that had other words.")


class DescriptionSerializer(serializers.Serializer):
    subject = serializers.CharField(trim_whitespace=False, write_only=True)
    aliases = serializers.ListField(
        child=serializers.CharField(max_length=320),
        default=list,
        max_length=limits.BATCH_ITEMS,
        write_only=True,
        help_text="Email addresses and phone numbers. Only keyed hashes are stored.",
    )
    id = serializers.UUIDField(read_only=True)
    opted_out = serializers.BooleanField(default=None, allow_null=True)
    time_zone = serializers.CharField(
        default=None, allow_null=True, allow_blank=True, help_text="Blank: the project's."
    )


class SubjectFormatSerializer(serializers.Serializer):
    format = serializers.ChoiceField(exporting.FORMATS, default="json")


class LinkSerializer(serializers.Serializer):
    hours = serializers.IntegerField(default=subject_links.DEFAULT_HOURS, write_only=True)
    url = serializers.CharField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True)


class ContactSerializer(serializers.Serializer):
    contact = serializers.CharField(max_length=320, help_text="An email address, a phone number or a subject's id.")


class FoundSubjectSerializer(serializers.Serializer):
    project = serializers.CharField()
    subject = serializers.CharField()
    subject_hash = serializers.CharField()
    how = serializers.CharField()
    memories = serializers.IntegerField()
    trajectories = serializers.IntegerField(source="runs")


class ErasureRequestSerializer(serializers.Serializer):
    """Whom to erase. Give `subject`, or the `subject_hash` that `find` gave."""

    subject = serializers.CharField(default="", trim_whitespace=False)
    subject_hash = serializers.RegexField(r"\A[0-9a-f]{64}\Z", default="")
    search = serializers.ListField(
        child=serializers.CharField(max_length=NAME_CHARACTERS),
        default=list,
        help_text="More text that names them. It finds runs, entries and cases that have no subject.",
    )
    spare = serializers.ListField(
        child=serializers.UUIDField(), default=list, help_text="Runs with no subject that are someone else's."
    )


class EraseSerializer(ErasureRequestSerializer):
    reason = serializers.CharField(max_length=limits.REMARK_CHARACTERS)


class FoundRunSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    title = serializers.SerializerMethodField()
    started_at = serializers.DateTimeField()

    def get_title(self, run: Run) -> str:
        return without_text(run, self.context["reader"].actor).title


class ListedRemarkSerializer(serializers.Serializer):
    kind = serializers.CharField()
    text = serializers.CharField(allow_null=True, help_text="Null if it could unblind you, or quote the holdout.")


class PreviewSerializer(serializers.Serializer):
    counts = serializers.DictField(child=serializers.IntegerField())
    skills = serializers.ListField(child=serializers.DictField())
    runs_without_subject = FoundRunSerializer(many=True)
    remarks = ListedRemarkSerializer(many=True, source="listed_remarks", help_text="Those that name or quote them.")


class ErasureSerializer(serializers.ModelSerializer):
    class Meta:
        model = Erasure
        fields = ["id", "created_at", "erased_by", "counts", "skills", "audit_sequence", "audit_hash"]


class Subjects(Resource):
    """The users whom your agents serve and remember."""

    serializer_class = SubjectSerializer
    textless_actions = ("create", "erase")
    repeatable_actions = ("find", "preview_erasure")

    @extend_schema(parameters=filter_parameters(SubjectFilter))
    def list(self, request: Request) -> Response:
        found = self.filtered(SubjectFilter, browsing.visible_subjects(self.actor), project=self.actor.project)
        return self.page(browsing.with_totals(found))

    @extend_schema(request=DescriptionSerializer, responses=DescriptionSerializer)
    def create(self, request: Request) -> Response:
        """Add aliases by which a subject can be found, or pass on their choice to opt out of memory."""
        self.actor.require(Right.REMEMBER)
        body = self.body(DescriptionSerializer)
        return self.reply(subjects.describe(body.pop("subject"), **body, actor=self.actor), DescriptionSerializer)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._subject())

    @detail_route("get", responses=FactSerializer(many=True))
    def profile(self, request: Request) -> Response:
        """List what is believed of a subject now, with where each entry came from and what it replaced."""
        page = self.paginate_queryset(profiles.entries_of(self._subject())) or ()
        return self.get_paginated_response(FactSerializer(profiles.facts_of(page), many=True).data)

    @detail_route(
        "get",
        parameters=[SubjectFormatSerializer],
        responses={(200, "application/json"): OpenApiTypes.OBJECT, (200, "text/markdown"): OpenApiTypes.STR},
    )
    def export(self, request: Request) -> HttpResponseBase:
        subject, file_format = self._subject(), self.query(SubjectFormatSerializer)["format"]
        return download(f"memory.{file_format}", exporting.export(subject, file_format, actor=self.actor))

    @detail_route("post", request=LinkSerializer, responses={201: LinkSerializer})
    def link(self, request: Request) -> Response:
        """Make a link at which a subject can see, correct and delete their entries. It ends their earlier one."""
        subject = browsing.pick_subject(self.kwargs["id"], actor=self.actor)
        secret = subject_links.issue_link(subject, **self.body(LinkSerializer), actor=self.actor)
        url = request.build_absolute_uri(reverse("own-memory", args=[secret]))
        return self.reply({"url": url, "expires_at": subject.link_expires_at}, LinkSerializer, 201)

    @extend_schema(request=None)
    @link.mapping.delete
    def unlink(self, request: Request) -> Response:
        """End a subject's link."""
        subject_links.withdraw_link(browsing.pick_subject(self.kwargs["id"], actor=self.actor), actor=self.actor)
        return Response(status=204)

    @list_route("post", request=ContactSerializer, responses=FoundSubjectSerializer(many=True))
    def find(self, request: Request) -> Response:
        """Find subjects by email, phone or id, in each project that you administer and this token works in."""
        self.actor.require(Right.READ_MEMORY)
        contact, everywhere = self.body(ContactSerializer)["contact"], self.token.project_id is None
        return self.page(finding.find(contact, actor=self.actor, everywhere=everywhere), FoundSubjectSerializer)

    @list_route("post", "preview-erasure", request=ErasureRequestSerializer, responses=PreviewSerializer)
    def preview_erasure(self, request: Request) -> Response:
        """Show what `erase` would delete, and delete nothing."""
        self.actor.require(Right.READ_MEMORY)
        asked = subject_data.Request(**self.body(ErasureRequestSerializer))
        return self.reply(subject_data.SubjectData(asked, self.actor), PreviewSerializer)

    @list_route("post", request=EraseSerializer, responses=ErasureSerializer)
    def erase(self, request: Request) -> Response:
        """Delete all that this project holds of a subject. It is done when the receipt arrives."""
        self.actor.require(Right.EDIT_MEMORY)
        body = self.body(EraseSerializer)
        reason = body.pop("reason")
        receipt = erasing.erase(subject_data.Request(**body), actor=self.actor, reason=reason)
        return self.reply(receipt, ErasureSerializer)

    def _subject(self) -> Subject:
        return browsing.open_subject(self.kwargs["id"], actor=self.actor)


class NamedSerializer(serializers.Serializer):
    subject = serializers.CharField(max_length=NAME_CHARACTERS, trim_whitespace=False)


class OwnListSerializer(NamedSerializer):
    status = serializers.ChoiceField(Status.choices, required=False, help_text="Left out, every status.")


class OwnCorrectionSerializer(NamedSerializer, MemoryEditSerializer):
    id = serializers.UUIDField()

    class Meta:
        model = Memory
        fields = ["subject", "id", *MemoryEditSerializer.Meta.fields]
        extra_kwargs: dict[str, Any] = {"content": {"required": False}}


class OwnDeletionSerializer(NamedSerializer, ReasonSerializer):
    ids = serializers.ListField(child=serializers.UUIDField())


class OwnErasureSerializer(NamedSerializer):
    reason = serializers.CharField(max_length=limits.REMARK_CHARACTERS)


class OwnReceiptSerializer(serializers.ModelSerializer):
    counts = serializers.SerializerMethodField(help_text="Of their entries and runs. An admin's receipt has the rest.")

    class Meta:
        model = Erasure
        fields = ["id", "created_at", "counts"]

    def get_counts(self, receipt: Erasure) -> dict[str, int]:
        return {name: receipt.counts[name] for name in ("memories", "trajectories")}


class OwnMemory(Resource):
    """One subject's memory, for an app whose token has the `subjects` scope. Each request names the subject."""

    serializer_class = MemorySerializer
    textless_actions = ("forget", "erase")
    repeatable_actions = ("entries", "correct")

    @list_route("post", request=OwnListSerializer, responses=MemorySerializer(many=True))
    def entries(self, request: Request) -> Response:
        """List a subject's entries, newest first."""
        self.actor.require(Right.ACT_FOR_SUBJECT)
        body = self.body(OwnListSerializer)
        entries = delegating.entries_of(body["subject"], actor=self.actor)
        return self.page(entries.filter(having(body["status"])) if "status" in body else entries)

    @list_route("post", request=OwnCorrectionSerializer)
    def correct(self, request: Request) -> Response:
        """Correct one of a subject's entries. The new words count as theirs."""
        self.actor.require(Right.ACT_FOR_SUBJECT)
        changes = self.body(OwnCorrectionSerializer)
        subject, entry, reason = changes.pop("subject"), changes.pop("id"), changes.pop("reason", "")
        return self.reply(delegating.correct(subject, entry, changes, actor=self.actor, reason=reason))

    @list_route("post", request=OwnDeletionSerializer, responses=CountSerializer)
    def forget(self, request: Request) -> Response:
        """Delete the entries that you name for good, all or none. Each must be the subject's."""
        self.actor.require(Right.ACT_FOR_SUBJECT)
        count = delegating.delete(**self.body(OwnDeletionSerializer), actor=self.actor)
        return self.reply({"count": count}, CountSerializer)

    @list_route("post", request=OwnErasureSerializer, responses=OwnReceiptSerializer)
    def erase(self, request: Request) -> Response:
        """Delete all that this project holds of a subject. It is done when the receipt arrives."""
        self.actor.require(Right.ACT_FOR_SUBJECT)
        return self.reply(delegating.erase(**self.body(OwnErasureSerializer), actor=self.actor), OwnReceiptSerializer)


class Erasures(Resource):
    """The receipts of past erasures."""

    serializer_class = ErasureSerializer

    def list(self, request: Request) -> Response:
        return self.page(erasing.receipts(self.actor))

    def retrieve(self, request: Request) -> Response:
        return self.reply(erasing.find_receipt(self.kwargs["id"], actor=self.actor))
