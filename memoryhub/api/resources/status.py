"""Whether workers, the scheduler and endpoints are working."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource
from memoryhub.status import readings


class ServerSerializer(serializers.Serializer):
    ok = serializers.BooleanField(help_text="A worker and the scheduler are up, and the queue keeps up.")
    workers = serializers.IntegerField()
    worker_seen_at = serializers.DateTimeField(allow_null=True)
    scheduler_is_up = serializers.BooleanField()
    scheduler_seen_at = serializers.DateTimeField(allow_null=True)
    queue_age_seconds = serializers.IntegerField(allow_null=True)
    checkpoint_at = serializers.DateTimeField(allow_null=True)
    unsigned_entries = serializers.IntegerField()


class EndpointLoadSerializer(serializers.Serializer):
    name = serializers.CharField()
    active = serializers.IntegerField(help_text="Evaluations that are queued or running.")
    stopped = serializers.IntegerField(help_text="Evaluations that are incomplete, and wait to be resumed.")


class ServerStatusSerializer(serializers.Serializer):
    server = ServerSerializer()
    endpoints = EndpointLoadSerializer(many=True)


class ServerStatus(Resource):
    serializer_class = ServerStatusSerializer

    def retrieve(self, request: Request) -> Response:
        return self.reply(readings.read(self.actor))
