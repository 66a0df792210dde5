"""Memory entries, the conflicts between them, and extracting them from a run."""

from typing import Any

from django.core.files.uploadedfile import UploadedFile
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource, parse_batch
from memoryhub.api.schema import detail_route, filter_parameters, list_route
from memoryhub.http.filters import ProjectMemoryFilter
from memoryhub.memory import browsing, rules, tasks
from memoryhub.memory.curation import conflicts, deleting, editing
from memoryhub.memory.models import Complaint, Extraction, Memory, MemoryConflict, Resolution, Revision, Rules
from memoryhub.memory.writing import extraction, importing, remembering
from memoryhub.memory.writing.drafts import parse_draft
from memoryhub.memory.writing.revisions import REVISED


class MemorySerializer(serializers.ModelSerializer):
    subject = serializers.CharField(source="subject.external_id", default=None, allow_null=True)
    unconfirmed = serializers.BooleanField(source="is_unconfirmed")
    status = serializers.CharField()
    status_reason = serializers.CharField(source="state_reason")

    class Meta:
        model = Memory
        fields = [
            *("id", "subject", "scope", "thread", "key", *REVISED, "status", "status_reason", "unconfirmed", "doubts"),
            *("occurred_at", "created_at", "confirmed_at", "last_used_at", "metadata", "tags"),
        ]


class RevisionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Revision
        fields = ["number", "author", "created_at", *REVISED]


class MemoryDetailSerializer(MemorySerializer):
    revisions = RevisionSerializer(many=True)
    flags = serializers.SerializerMethodField()
    trajectory = serializers.SerializerMethodField(help_text="The run that it came from, while that is stored.")
    used_by = serializers.SerializerMethodField(help_text="The last 100 runs that used it.")

    class Meta(MemorySerializer.Meta):
        fields = [*MemorySerializer.Meta.fields, "revisions", "flags", "trajectory", "step", "used_by"]

    def get_flags(self, memory: Memory) -> list[str]:
        return list(memory.flags.filter(is_open=True).values_list("kind", flat=True))

    def get_trajectory(self, memory: Memory) -> str | None:
        return str(run.id) if (run := browsing.source_run(memory)) else None

    def get_used_by(self, memory: Memory) -> list[str]:
        return [str(run.id) for run in browsing.runs_that_used(memory)[:100]]


class MemoriesSerializer(serializers.Serializer):
    memories = serializers.ListField(
        help_text="Each is {content, type, source, scope, subject?, key?, thread?, occurred_at?, expires_at?, "
        "conditions?, about?, confidence?, core?, trajectory?, step?, replaces?, metadata?, tags?}."
    )


class WrittenSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="memory.id", default=None, allow_null=True)
    status = serializers.CharField(help_text="The entry's status, or `declined` when nothing was stored.")
    type = serializers.CharField(source="memory.type", default=None, allow_null=True)
    result = serializers.CharField(help_text="created, duplicate, revised or declined")
    reason = serializers.CharField(help_text="Why it is not active.")


class AllWrittenSerializer(serializers.Serializer):
    memories = WrittenSerializer(many=True)


class MemoryFileSerializer(serializers.Serializer):
    """A file of entries. The other fields are used for entries that leave them out."""

    file = serializers.FileField(help_text="CSV, XLSX, JSONL, a mem0 export, or a subject's export.")
    subject = serializers.CharField(default="", allow_blank=True)
    type = serializers.CharField(default="", allow_blank=True)
    source: Any = serializers.CharField(default="", allow_blank=True)
    scope = serializers.CharField(default="", allow_blank=True)


class MemoriesImportedSerializer(serializers.Serializer):
    created = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    declined = serializers.IntegerField()
    pending = serializers.IntegerField()
    warnings = serializers.ListField(child=serializers.CharField())


class MemoryEditSerializer(ReasonSerializer, serializers.ModelSerializer):
    class Meta:
        model = Memory
        fields = [*editing.EDITABLE, "reason"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # Fields that cannot be changed are passed on to be refused, where DRF would drop them without a word.
        return dict.fromkeys(self.initial_data) | attrs


class RestoreSerializer(ReasonSerializer):
    revision = serializers.IntegerField(min_value=1, max_value=2**31 - 1)


class BulkSerializer(ReasonSerializer):
    action = serializers.ChoiceField(["confirm", "revoke", "delete"])
    ids = serializers.ListField(child=serializers.UUIDField())


class CountSerializer(serializers.Serializer):
    count = serializers.IntegerField()


class FlagSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(Complaint.choices)


class DoubtsSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    doubts = serializers.IntegerField()


class Memories(Resource):
    serializer_class = MemoryDetailSerializer
    textless_actions = ("create", "bulk", "feedback")
    repeatable_actions = ("confirm", "revoke", "restore")

    @extend_schema(parameters=filter_parameters(ProjectMemoryFilter), responses=MemorySerializer)
    def list(self, request: Request) -> Response:
        """List entries of every status, newest first. Looking at a subject's entries is audited."""
        entries = self.filtered(ProjectMemoryFilter, browsing.visible_entries(self.actor), project=self.actor.project)
        page = self.paginate_queryset(entries) or []
        browsing.note_looks(page, actor=self.actor)
        return self.get_paginated_response(MemorySerializer(page, many=True).data)

    @extend_schema(request=MemoriesSerializer, responses={201: AllWrittenSerializer})
    def create(self, request: Request) -> Response:
        """Store memory entries, all or none. The reply says, in order, what became of each."""
        self.actor.require(Right.REMEMBER)
        drafts = list(parse_batch(self.body(MemoriesSerializer)["memories"], parse_draft, "Entry"))
        return self.reply({"memories": remembering.remember(drafts, actor=self.actor)}, AllWrittenSerializer, 201)

    @extend_schema(request={"multipart/form-data": MemoryFileSerializer}, responses={201: MemoriesImportedSerializer})
    @action(["post"], detail=False, url_path="import", url_name="import")
    def import_file(self, request: Request) -> Response:
        """Remember a file's entries, all or none. Importing it again is harmless."""
        self.actor.require(Right.REMEMBER)
        defaults = self.body(MemoryFileSerializer)
        upload: UploadedFile = defaults.pop("file")
        imported = importing.import_file(upload.read(), defaults, actor=self.actor)
        return self.reply(imported, MemoriesImportedSerializer, 201)

    def retrieve(self, request: Request) -> Response:
        """Get an entry, with its revisions, its flags and the runs that used it."""
        return self.reply(self._entry())

    @extend_schema(request=MemoryEditSerializer)
    def partial_update(self, request: Request) -> Response:
        """Correct an entry. Its subject, scope and status cannot be changed."""
        memory, changes = self._entry(), self.body(MemoryEditSerializer, partial=True)
        reason = changes.pop("reason", "")
        return self.reply(editing.revise(memory, changes, actor=self.actor, reason=reason))

    def destroy(self, request: Request) -> Response:
        """Delete an entry, with its revisions and its text in logs."""
        deleting.delete(browsing.find_entries([self.kwargs["id"]], actor=self.actor), actor=self.actor)
        return Response(status=204)

    @detail_route("post", request=RestoreSerializer)
    def restore(self, request: Request) -> Response:
        """Put an entry back to what an earlier revision said."""
        memory, body = self._entry(), self.body(RestoreSerializer)
        return self.reply(editing.restore(memory, body["revision"], actor=self.actor, reason=body["reason"]))

    @detail_route("post", request=ReasonSerializer)
    def confirm(self, request: Request) -> Response:
        """Vouch for an entry. It becomes active, and its flags are closed."""
        return self.reply(editing.confirm([self._entry()], actor=self.actor, **self.body(ReasonSerializer))[0])

    @detail_route("post", request=ReasonSerializer)
    def revoke(self, request: Request) -> Response:
        """Keep an entry from recall, even when an agent writes it again."""
        return self.reply(editing.revoke([self._entry()], actor=self.actor, **self.body(ReasonSerializer))[0])

    @list_route("post", request=BulkSerializer, responses=CountSerializer)
    def bulk(self, request: Request) -> Response:
        """Confirm, revoke or delete the entries that you name, all or none."""
        self.actor.require(Right.EDIT_MEMORY)
        body = self.body(BulkSerializer)
        memories = browsing.find_entries(body["ids"], actor=self.actor)
        step = {"confirm": editing.confirm, "revoke": editing.revoke, "delete": deleting.delete}[body["action"]]
        step(memories, actor=self.actor, reason=body["reason"])
        return self.reply({"count": len(memories)}, CountSerializer)

    @detail_route("post", request=FlagSerializer, responses=DoubtsSerializer)
    def feedback(self, request: Request) -> Response:
        """Flag an entry. That lowers its rank, and queues it for a person."""
        memory = editing.find_entry(self.kwargs["id"], actor=self.actor)
        return self.reply(editing.flag(memory, **self.body(FlagSerializer), actor=self.actor), DoubtsSerializer)

    def _entry(self) -> Memory:
        return browsing.open_entry(self.kwargs["id"], actor=self.actor)


class ConflictSerializer(serializers.ModelSerializer):
    newer = MemorySerializer()
    older = MemorySerializer()

    class Meta:
        model = MemoryConflict
        fields = ["id", "newer", "older", "resolution", "reason", "outdates", "created_at"]


class ResolutionSerializer(ReasonSerializer):
    resolution = serializers.ChoiceField(Resolution.choices)
    newer_holds = serializers.CharField(default="", help_text="To split: the newer entry's conditions.")
    older_holds = serializers.CharField(default="", help_text="To split: the older entry's conditions.")


class Conflicts(Resource):
    serializer_class = ConflictSerializer
    repeatable_actions = ("resolve", "undo")

    def list(self, request: Request) -> Response:
        """List the conflicts between entries that wait for a person, oldest first."""
        page = self.paginate_queryset(conflicts.open_conflicts(self.actor)) or []
        browsing.note_looks([conflict.newer for conflict in page], actor=self.actor)
        return self.get_paginated_response(ConflictSerializer(page, many=True).data)

    @detail_route("post", request=ResolutionSerializer)
    def resolve(self, request: Request) -> Response:
        """Resolve a conflict between two entries. To split it, give the conditions under which each holds."""
        conflict = conflicts.find_conflict(self.kwargs["id"], actor=self.actor)
        return self.reply(conflicts.resolve(conflict, **self.body(ResolutionSerializer), actor=self.actor))

    @detail_route("post", request=None)
    def undo(self, request: Request) -> Response:
        """Undo a model's guess that one entry replaces another. A subject's profile lists these as `guesses`."""
        return self.reply(
            conflicts.undo(conflicts.find_conflict(self.kwargs["id"], actor=self.actor), actor=self.actor)
        )


class MemoryRulesSerializer(serializers.ModelSerializer):
    class Meta:
        model = Rules
        fields = rules.SETTINGS


class MemoryRules(Resource):
    """The project's rules for memory: each subject's budget, how fast rank decays, and the endpoints that it uses."""

    serializer_class = MemoryRulesSerializer

    def retrieve(self, request: Request) -> Response:
        self.actor.require(Right.READ_MEMORY)
        return self.reply(rules.rules_of(self.actor.project_id))

    def partial_update(self, request: Request) -> Response:
        return self.reply(rules.change_rules(self.body(MemoryRulesSerializer, partial=True), actor=self.actor))


class ExtractSerializer(serializers.Serializer):
    trajectory = serializers.CharField(trim_whitespace=False, help_text="Your own id for a run that you have sent.")
    endpoint = serializers.CharField(default="", help_text="Left out, the built-in model.")
    subject = serializers.CharField(
        default="", trim_whitespace=False, help_text="Needed only when the run's own subject was redacted."
    )


class ExtractionSerializer(serializers.ModelSerializer):
    status = serializers.CharField(help_text="running, done or incomplete")

    class Meta:
        model = Extraction
        fields = ["id", "status", "message", "steps_read"]


class Extractions(Resource):
    serializer_class = ExtractionSerializer
    textless_actions = ("create",)

    @extend_schema(request=ExtractSerializer, responses={202: ExtractionSerializer})
    def create(self, request: Request) -> Response:
        """Have a model draw entries from a run's unread turns. Ask again to resume, or after the run has grown."""
        self.actor.require(Right.REMEMBER)
        body = self.body(ExtractSerializer)
        run = extraction.find_own_run(body["trajectory"], actor=self.actor)
        started = extraction.start(run, actor=self.actor, endpoint_name=body["endpoint"], subject=body["subject"])
        tasks.enqueue(started.id)
        return self.reply(started, status=202)

    def retrieve(self, request: Request) -> Response:
        """Get how far an extraction has come."""
        return self.reply(extraction.find_extraction(self.kwargs["id"], actor=self.actor))
