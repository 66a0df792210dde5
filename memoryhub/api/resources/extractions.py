"""Have a model read a run for things to remember."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.memory import extraction, tasks
from memoryhub.memory.models import Extraction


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
    queryset = Extraction.objects.none()
    lookup_field = "id"
    lookup_value_converter = "uuid"
    textless_actions = ("create",)

    @extend_schema(request=ExtractSerializer, responses={202: ExtractionSerializer})
    def create(self, request: Request) -> Response:
        """Queue the turns that have not been read. Ask again to resume, or after the run has grown."""
        self.actor.require(Right.REMEMBER)
        body = self.body(ExtractSerializer)
        run = extraction.find_own_run(body["trajectory"], actor=self.actor)
        started = extraction.start(run, actor=self.actor, endpoint_name=body["endpoint"], subject=body["subject"])
        tasks.enqueue(started.id)
        return self.reply(started, status=202)

    def retrieve(self, request: Request) -> Response:
        return self.reply(extraction.find_extraction(self.kwargs["id"], actor=self.actor))
