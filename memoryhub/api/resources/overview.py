"""A project at a glance, and a search of all of it."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource
from memoryhub.api.resources.reviewing.reviews import QueueItemSerializer
from memoryhub.http.search import search
from memoryhub.metrics.overview import overview


class IncidentSerializer(serializers.Serializer):
    kind = serializers.CharField()
    text = serializers.CharField()
    path = serializers.CharField()
    created_at = serializers.DateTimeField()


class ShippedSerializer(serializers.Serializer):
    skill = serializers.CharField(source="version.skill.name")
    number = serializers.IntegerField(source="version.number")
    at = serializers.DateTimeField()
    by = serializers.CharField()
    is_rollback = serializers.BooleanField()


class FirstStepSerializer(serializers.Serializer):
    title = serializers.CharField()
    detail = serializers.CharField()
    is_done = serializers.BooleanField()


class OverviewSerializer(serializers.Serializer):
    waiting = QueueItemSerializer(many=True, help_text="The versions whose next step is yours.")
    memory = serializers.DictField(child=serializers.IntegerField(), help_text="What in memory waits for an admin.")
    under_way = QueueItemSerializer(many=True, help_text="Running evaluations and canaries.")
    incidents = IncidentSerializer(many=True, help_text="The latest of the last 7 days.")
    unevaluated = serializers.ListField(child=serializers.CharField(), help_text="Live emergency publishes.")
    success = serializers.CharField(source="success.text", help_text="What the latest releases did to it.")
    shipped = ShippedSerializer(many=True)
    first_steps = FirstStepSerializer(many=True, help_text="Empty once all are done.")


class WordsSerializer(serializers.Serializer):
    q = serializers.CharField(default="", allow_blank=True, help_text="Any words, or a version such as `returns v3`.")


class HitSerializer(serializers.Serializer):
    kind = serializers.CharField(help_text="`skill`, `version`, `case` or `run`.")
    title = serializers.CharField()
    detail = serializers.CharField()
    path = serializers.CharField(help_text="The address of its page.")


class Overviews(Resource):
    serializer_class = OverviewSerializer

    def retrieve(self, request: Request) -> Response:
        """Get what waits for you, what is under way, recent incidents, and what shipped lately."""
        return self.reply(overview(self.actor))

    @extend_schema(parameters=[WordsSerializer], responses=HitSerializer(many=True))
    def search(self, request: Request) -> Response:
        """Find the first few skills, versions, cases and runs that hold some words, among those that you may see."""
        return self.page(search(self.query(WordsSerializer)["q"], actor=self.actor), HitSerializer)
