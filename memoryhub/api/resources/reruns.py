"""Safety cases, run again on what is live."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from skills import reruns
from skills.models import RerunSchedule


class RerunScheduleSerializer(serializers.ModelSerializer):
    class Meta:
        model = RerunSchedule
        fields = ["every_hours", "endpoint", "due_at"]


class SafetyReruns(Resource):
    serializer_class = RerunScheduleSerializer

    def retrieve(self, request: Request) -> Response:
        """The schedule. The reruns themselves are evaluations with the purpose `rerun`."""
        self.actor.require(Right.INSPECT)
        return self.reply(reruns.schedule_of(self.actor.project))

    def partial_update(self, request: Request) -> Response:
        return self.reply(reruns.change_schedule(self.body(RerunScheduleSerializer, partial=True), actor=self.actor))

    @extend_schema(request=None, responses={202: RerunScheduleSerializer})
    def create(self, request: Request) -> Response:
        """Run them within seconds, whatever the schedule."""
        return self.reply(reruns.run_soon(actor=self.actor), status=202)
