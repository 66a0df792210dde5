"""The audit log."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http.response import HttpResponseBase
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ExportSerializer, Resource
from memoryhub.api.schema import ANY_FILE, filter_parameters, list_route
from memoryhub.audit import checkpoints
from memoryhub.audit.models import Entry
from memoryhub.http import harness_export
from memoryhub.http.downloads import download
from reviews import audit_log, staging
from reviews.blinding import Reader
from skills.releases import history


class EventSerializer(serializers.Serializer):
    """An audit entry. `reason` and `details` are null once erased, and for a version you have yet to vote on."""

    sequence = serializers.IntegerField()
    at = serializers.DateTimeField()
    actor = serializers.CharField()
    channel = serializers.CharField()
    action = serializers.CharField()
    object = serializers.CharField()
    from_state = serializers.CharField()
    to_state = serializers.CharField()
    reason = serializers.CharField(allow_null=True)
    details = serializers.DictField(allow_null=True)
    hash = serializers.CharField()

    def to_representation(self, entry: Entry) -> dict[str, Any]:
        return super().to_representation(audit_log.event(entry))


class VerificationSerializer(serializers.Serializer):
    holds = serializers.BooleanField()
    summary = serializers.CharField()
    entries = serializers.IntegerField()
    head = serializers.CharField()
    signed_up_to = serializers.IntegerField(help_text="The newest entry that a checkpoint vouches for.")


class CheckpointSerializer(serializers.Serializer):
    format = serializers.IntegerField()
    sequence = serializers.IntegerField()
    hash = serializers.CharField()
    at = serializers.DateTimeField()
    key = serializers.CharField(help_text="Ed25519, in hex.")
    signature = serializers.CharField()


class MomentSerializer(serializers.Serializer):
    at = serializers.DateTimeField(default=None, help_text="ISO 8601; UTC unless it has an offset.")
    run = serializers.UUIDField(default=None, help_text="In place of `at`, the server's id for a run.")

    def validate(self, asked: dict[str, Any]) -> dict[str, Any]:
        if (asked["at"] is None) == (asked["run"] is None):
            raise serializers.ValidationError("Give either `at` or `run`.")
        return asked


class TwoMomentsSerializer(MomentSerializer):
    to = serializers.DateTimeField(default=None, help_text="The moment to compare it with. By default, now.")
    to_run = serializers.UUIDField(default=None, help_text="In place of `to`.")


class DifferenceSerializer(serializers.Serializer):
    skill = serializers.CharField()
    old = serializers.IntegerField(source="old.number", default=None, allow_null=True)
    new = serializers.IntegerField(source="new.number", default=None, allow_null=True)


class WasLiveSerializer(serializers.Serializer):
    skill = serializers.CharField(source="version.skill.name")
    version = serializers.IntegerField(source="version.number")
    digest = serializers.CharField(source="version.digest")
    self_approved = serializers.BooleanField(source="version.self_approved")
    since = serializers.DateTimeField(allow_null=True, help_text="Null if a run was given it in the live one's place.")
    published_by = serializers.CharField()
    is_reported = serializers.BooleanField(help_text="The run named it. The others were live when it began.")


class Audit(Resource):
    serializer_class = EventSerializer

    @extend_schema(parameters=filter_parameters(audit_log.EntryFilter))
    def list(self, request: Request) -> Response:
        """List the audit log, newest first."""
        return self.page(self.filtered(audit_log.EntryFilter, audit_log.entries(Reader(self.actor))))

    @list_route("get", parameters=[ExportSerializer, *filter_parameters(audit_log.EntryFilter)], responses=ANY_FILE)
    def export(self, request: Request) -> HttpResponseBase:
        """Download the audit log, oldest first, each entry with the exact text that was hashed."""
        file_format = self.query(ExportSerializer)["format"]
        entries = self.filtered(audit_log.EntryFilter, audit_log.entries(Reader(self.actor)))
        return download(f"{self.actor.project}-audit.{file_format}", audit_log.export(entries, file_format))

    @list_route("get", responses=VerificationSerializer)
    def verify(self, request: Request) -> Response:
        """Check the audit log's whole hash chain against its signed checkpoints."""
        self.actor.require(Right.INSPECT)
        return self.reply(checkpoints.verify(), VerificationSerializer)

    @list_route("get", responses=CheckpointSerializer)
    def checkpoint(self, request: Request) -> Response:
        """Sign the newest audit entry. Keep the checkpoint somewhere else."""
        self.actor.require(Right.INSPECT)
        return self.reply(checkpoints.sign_head(), CheckpointSerializer)

    @list_route("get", parameters=[MomentSerializer], responses=WasLiveSerializer(many=True))
    def live(self, request: Request) -> Response:
        """List the versions that were live at a moment, or that a run was served."""
        return self.page(self._served(**self.query(MomentSerializer)), WasLiveSerializer)

    @list_route("get", "live/export", parameters=[MomentSerializer], responses=ANY_FILE)
    def live_export(self, request: Request) -> HttpResponseBase:
        """Download the files of the harness of a moment or a run, as a zip."""
        content = harness_export.export(self._served(**self.query(MomentSerializer)), actor=self.actor)
        return download(f"{self.actor.project.slug}-harness.zip", content)

    @list_route("get", "live/changes", parameters=[TwoMomentsSerializer], responses=DifferenceSerializer(many=True))
    def live_changes(self, request: Request) -> Response:
        """List the skills in which the harnesses of two moments or runs differ."""
        asked = self.query(TwoMomentsSerializer)
        old, new = self._served(asked["at"], asked["run"]), self._served(asked["to"], asked["to_run"])
        return self.page(history.differences(old, new), DifferenceSerializer)

    def _served(self, at: datetime | None, run: UUID | None) -> Sequence[history.WasLive]:
        point = staging.find_run(run, Reader(self.actor)) if run else at or timezone.now()
        return history.served_at(point, actor=self.actor)
