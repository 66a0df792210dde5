"""Runs of like tasks, and why they failed."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource
from memoryhub.api.resources.runs import RunSerializer
from memoryhub.api.schema import detail_route
from memoryhub.evolution import diagnosis
from memoryhub.evolution.clusters import summaries
from memoryhub.evolution.models import Cluster, Diagnosis
from memoryhub.lib import limits
from memoryhub.lib.errors import NotFound
from memoryhub.runs.browsing import find_run, without_text
from skills.versions.browsing import find_skill


class ClusterSearchSerializer(serializers.Serializer):
    q = serializers.CharField(default="", allow_blank=True)


class ClusterSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    label: Any = serializers.CharField(help_text="The request of its most typical run.")
    ending = serializers.CharField(
        allow_blank=True, help_text="How its runs ended, in words, for agents that use tools."
    )
    topic = serializers.UUIDField(help_text="Shared by the clusters of like tasks.")
    size = serializers.IntegerField()
    held_aside = serializers.IntegerField()
    failures = serializers.IntegerField()
    failure_rate = serializers.FloatField(allow_null=True, help_text="Of the runs whose outcome is known.")
    trend = serializers.FloatField(allow_null=True, help_text="The last seven days' rate, less the seven before.")
    to_gain = serializers.FloatField(help_text="The failure rate times the size.")


class MakeHoldoutSerializer(serializers.Serializer):
    skill = serializers.CharField(write_only=True)
    count = serializers.IntegerField(min_value=1, max_value=limits.BATCH_ITEMS, write_only=True)
    created = serializers.IntegerField(read_only=True)


class Clusters(Resource):
    """Groups of runs of like tasks that ended alike, listed with the most to gain first."""

    serializer_class = ClusterSerializer
    slow_actions = ("holdout",)

    @extend_schema(parameters=[ClusterSearchSerializer])
    def list(self, request: Request) -> Response:
        ranked = summaries.ranked(self.actor, self.query(ClusterSearchSerializer)["q"])
        return self.page(ranked, each=summaries.summarise)

    def retrieve(self, request: Request) -> Response:
        return self.reply(summaries.summarise(self._cluster()))

    @detail_route("get", responses=RunSerializer(many=True))
    def runs(self, request: Request) -> Response:
        """List a cluster's runs, failures first."""
        runs = summaries.runs_of(self._cluster(), self.actor)
        return self.page(runs, RunSerializer, each=lambda run: without_text(run, self.actor))

    @detail_route("post", request=MakeHoldoutSerializer, responses={201: MakeHoldoutSerializer})
    def holdout(self, request: Request) -> Response:
        """Turn held-aside tasks into holdout cases."""
        cluster, body = self._cluster(), self.body(MakeHoldoutSerializer)
        made = summaries.make_holdout(
            cluster, find_skill(body["skill"], actor=self.actor), body["count"], actor=self.actor
        )
        return self.reply({"created": made}, MakeHoldoutSerializer, 201)

    def _cluster(self) -> Cluster:
        return summaries.find_cluster(self.kwargs["id"], actor=self.actor)


class DiagnosisSerializer(serializers.ModelSerializer):
    class Meta:
        model = Diagnosis
        fields = ["cause", "component", "steps", "explanation", "made_by"]
        read_only_fields = ["made_by"]


class Diagnoses(Resource):
    serializer_class = DiagnosisSerializer

    def retrieve(self, request: Request) -> Response:
        """Get why a run failed."""
        if (found := diagnosis.diagnosis_of(find_run(self.kwargs["id"], actor=self.actor))) is None:
            raise NotFound("No rule explains this run, and no model or person has.")
        return self.reply(found)

    def update(self, request: Request) -> Response:
        """Say why a run failed. No rule or model replaces what a person has said."""
        run = find_run(self.kwargs["id"], actor=self.actor)
        return self.reply(diagnosis.correct(run, **self.body(DiagnosisSerializer), actor=self.actor))
