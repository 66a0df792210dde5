"""The playground: try an unsaved edit beside the live version."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.resources.reviewing.evaluations import TrialSerializer
from memoryhub.api.resources.skills.cases import CaseSerializer
from memoryhub.api.schema import detail_route
from memoryhub.evals.models import Status
from memoryhub.evolution import playground
from skills.models import Exchange
from skills.versions.browsing import find_version


class EditSerializer(serializers.Serializer):
    version = serializers.IntegerField(help_text="The version that you edited, which supplies the other files.")
    text = serializers.CharField(trim_whitespace=False, help_text="The edited SKILL.md.")
    message = serializers.CharField(default="", allow_blank=True)
    cases = serializers.ListField(child=serializers.CharField(), default=list, help_text="Keys of train cases.")
    endpoint = serializers.CharField(source="endpoint_name", default="", allow_blank=True)


class AnswersSerializer(serializers.Serializer):
    key = serializers.CharField(source="case.key", help_text="Empty for the typed message.")
    input = serializers.JSONField(source="case.input")
    live = TrialSerializer()
    edit = TrialSerializer()


class ExchangeSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    status = serializers.ChoiceField(Status.choices, source="experiment.status")
    message = serializers.CharField(source="experiment.message")
    baseline = serializers.IntegerField(source="baseline.number", default=None, allow_null=True)
    answers = serializers.SerializerMethodField()

    @extend_schema_field(AnswersSerializer(many=True))
    def get_answers(self, exchange: Exchange) -> Any:
        return AnswersSerializer(playground.answers(exchange), many=True).data


class Exchanges(Resource):
    """Your own exchanges in a skill's playground, which are kept for a day."""

    serializer_class = ExchangeSerializer

    @extend_schema(request=EditSerializer, responses={202: ExchangeSerializer})
    def create(self, request: Request) -> Response:
        """Put a message or some train cases to an unsaved edit and to the live version. It changes no state."""
        self.actor.require(Right.AUTHOR)
        body = self.body(EditSerializer)
        base = find_version(self.skill, body.pop("version"))
        return self.reply(playground.ask(base, actor=self.actor, **body), status=202)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._exchange())

    @detail_route("post", request=None, responses={201: CaseSerializer})
    def keep(self, request: Request) -> Response:
        """Make a train case of the typed message, with the edit's answer as its reference."""
        return self.reply(playground.keep_as_case(self._exchange(), actor=self.actor), CaseSerializer, 201)

    def _exchange(self) -> Exchange:
        return playground.find_exchange(self.kwargs["id"], self.skill, actor=self.actor)
