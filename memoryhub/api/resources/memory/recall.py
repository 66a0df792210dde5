"""What agents read from memory."""

from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource, within_batch_limit
from memoryhub.api.schema import list_route
from memoryhub.lib import limits
from memoryhub.lib.errors import TooLarge
from memoryhub.memory.models import Memory
from memoryhub.memory.recall import handover, recalling
from memoryhub.memory.writing.drafts import NAME_CHARACTERS, clean_metadata, clean_tags


def _name(**options: Any) -> serializers.CharField:
    # Not trimmed: “u” and “u ” are two subjects.
    return serializers.CharField(max_length=NAME_CHARACTERS, trim_whitespace=False, **options)


class CallerSerializer(serializers.Serializer):
    subject = _name(default="", allow_blank=True, help_text="Without one, only what is nobody's own is returned.")
    trajectory = _name(
        source="run", default="", allow_blank=True, help_text="Your own id for the run that will use the entries."
    )
    preview = serializers.BooleanField(default=False, help_text="For admins: audit a look, and log no use.")

    def to_internal_value(self, data: Any) -> Any:
        """Read the body, taking a null as a field that was left out."""
        if type(data) is dict:
            data = {name: value for name, value in data.items() if value is not None}
        return super().to_internal_value(data)


class AskSerializer(CallerSerializer):
    query = serializers.CharField(required=False, allow_blank=True, help_text="Blank for only what always holds.")
    ids = serializers.ListField(
        child=serializers.UUIDField(), required=False, help_text="In place of a query: entries that an index listed."
    )
    thread = _name(default="", allow_blank=True, help_text="Adds this task's entries.")
    limit = serializers.IntegerField(default=recalling.DEFAULT_LIMIT, min_value=0, max_value=limits.BATCH_ITEMS)
    budget = serializers.IntegerField(default=recalling.DEFAULT_BUDGET, min_value=0, help_text="In estimated tokens.")
    level = serializers.ChoiceField(recalling.Level.values, default=recalling.Level.DETAIL.value)
    as_of = serializers.DateField(
        required=False,
        validators=[MinValueValidator(recalling.FIRST_DAY), MaxValueValidator(recalling.LAST_DAY)],
        help_text="What held at the end of this day, in the subject's or project's time zone.",
    )
    min_relevance = serializers.FloatField(
        required=False, min_value=0, max_value=1, help_text="Drops matches under it."
    )
    tags = serializers.ListField(child=serializers.CharField(), required=False, help_text="A match has all of these.")
    metadata = serializers.DictField(required=False, help_text="A match's metadata contains this.")

    def validate_tags(self, tags: list[str]) -> list[str]:
        return clean_tags(tags)

    def validate_metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return clean_metadata(metadata)

    def validate_query(self, query: str) -> str:
        if len(query.encode()) > limits.MEMORY_BYTES:
            raise TooLarge(f"A query can hold {limits.MEMORY_BYTES // 1024} KiB at most.")
        return query

    def validate_ids(self, ids: list[Any]) -> list[Any]:
        return within_batch_limit(ids)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("query" in attrs) == ("ids" in attrs):
            raise serializers.ValidationError("Send either `query` or `ids`.")
        return attrs


class TaskSerializer(CallerSerializer):
    thread = _name()


class GivenSerializer(serializers.Serializer):
    """An entry as an agent receives it. It never names a subject: a shared entry may have come from another."""

    id = serializers.UUIDField()
    content = serializers.CharField()
    conditions = serializers.CharField()
    type = serializers.CharField()
    about = serializers.CharField()
    source: Any = serializers.CharField()
    scope = serializers.CharField()
    key = serializers.CharField()
    thread = serializers.SerializerMethodField()
    confidence = serializers.FloatField()
    unconfirmed = serializers.BooleanField(source="is_unconfirmed")
    doubts = serializers.IntegerField(help_text="Flags that no person has dealt with yet.")
    occurred_at = serializers.DateTimeField()
    expires_at = serializers.DateTimeField(allow_null=True)
    outdated = serializers.SerializerMethodField(help_text="A later entry seems to replace it.")
    tags = serializers.SerializerMethodField()
    metadata = serializers.SerializerMethodField()

    def get_outdated(self, memory: Memory) -> bool:
        reply = self.root.instance
        return isinstance(reply, recalling.Recalled) and memory.id in reply.outdated

    def get_tags(self, memory: Memory) -> list[str]:
        return [] if memory.is_shared and memory.subject_id else memory.tags

    def get_metadata(self, memory: Memory) -> dict[str, Any]:
        return {} if memory.is_shared and memory.subject_id else memory.metadata

    def get_thread(self, memory: Memory) -> str:
        return "" if memory.is_shared else memory.thread


class WhySerializer(serializers.Serializer):
    """Why an entry matched. Its score is the sum of the parts, times each of the factors."""

    terms = serializers.ListField(child=serializers.CharField())
    similarity = serializers.FloatField(allow_null=True)
    parts = serializers.DictField(child=serializers.FloatField())
    factors = serializers.DictField(child=serializers.FloatField())


class MatchSerializer(GivenSerializer):
    content = serializers.CharField(source="shown")
    is_cut = serializers.BooleanField(help_text="The content is only the entry's start.")
    score = serializers.FloatField(source="why.score", allow_null=True, help_text="Null when asked for by id.")
    relevance = serializers.FloatField(
        source="why.relevance", allow_null=True, help_text="From 0 to 1, alike in every reply. Null if it was not read."
    )
    why = WhySerializer(allow_null=True)


class LeftOutSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    section = serializers.CharField()
    tokens = serializers.IntegerField()


class MatchSummarySerializer(serializers.Serializer):
    matches = serializers.IntegerField()
    types = serializers.DictField(child=serializers.IntegerField())
    keys = serializers.ListField(child=serializers.CharField())
    earliest = serializers.DateTimeField(allow_null=True)
    latest = serializers.DateTimeField(allow_null=True)


class EmbeddingsSerializer(serializers.Serializer):
    state = serializers.CharField(help_text="used, partial, skipped, off or unavailable")
    detail = serializers.CharField()


class RecalledSerializer(serializers.Serializer):
    core = GivenSerializer(many=True)
    constraints = GivenSerializer(many=True)
    memories = MatchSerializer(many=True)
    summary = MatchSummarySerializer()
    tokens = serializers.IntegerField()
    left_out = LeftOutSerializer(many=True, help_text="Entries that did not fit the budget.")
    embeddings = EmbeddingsSerializer()
    lacking = serializers.ListField(child=serializers.CharField(), help_text="What else a model would have added.")


class HandoverSerializer(serializers.Serializer):
    thread = serializers.CharField()
    goals = GivenSerializer(many=True)
    decisions = GivenSerializer(many=True)
    commitments = GivenSerializer(many=True)
    constraints = GivenSerializer(many=True)
    notes = GivenSerializer(many=True)
    earlier_notes = serializers.IntegerField()


class Recalls(Resource):
    repeatable_actions = ("recall", "handover")

    @list_route("post", request=AskSerializer, responses=RecalledSerializer)
    def recall(self, request: Request) -> Response:
        """Recall constraints and core entries, then those that match the query, best first. There may be none."""
        body = self.body(AskSerializer)
        preview = body.pop("preview")
        recalled = recalling.recall(recalling.Ask(**body), actor=self.actor, preview=preview)
        return self.reply(recalled, RecalledSerializer)

    @list_route("post", request=TaskSerializer, responses=HandoverSerializer)
    def handover(self, request: Request) -> Response:
        """Get a task's goal, decisions and open commitments, for the agent that takes it over."""
        return self.reply(handover.hand_over(**self.body(TaskSerializer), actor=self.actor), HandoverSerializer)
