"""Projects, each one's gate policy, and whether the server behind them is working."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts import projects, tokens
from memoryhub.accounts.access import Right
from memoryhub.accounts.models import Project, Role
from memoryhub.api.base import ReasonSerializer, Resource
from memoryhub.api.representations import DeletionSerializer
from memoryhub.api.schema import detail_route
from memoryhub.lib.errors import Forbidden
from memoryhub.privacy import deleting
from memoryhub.status import readings
from skills.gating import policy
from skills.models import Policy, policy_of


class ProjectSerializer(serializers.ModelSerializer):
    class Meta:
        model = Project
        fields = ["slug", "name", "solo_mode", "time_zone", "is_demo"]
        read_only_fields = ["solo_mode", "time_zone", "is_demo"]
        extra_kwargs: dict[str, dict[str, object]] = {"slug": {"validators": []}}


class ModeSerializer(ReasonSerializer):
    solo_mode = serializers.BooleanField(default=None, allow_null=True)
    time_zone = serializers.CharField(required=False, help_text="Where a day begins in charts, such as Asia/Shanghai.")


class ConfirmSerializer(ReasonSerializer):
    confirm = serializers.CharField(default="", help_text="The project's slug, once more.")


class Projects(Resource):
    """The projects in which this token works."""

    serializer_class = ProjectSerializer
    lookup_field, lookup_value_converter = "project", "str"

    def list(self, request: Request) -> Response:
        return self.page(self._reachable(memberships__user=self.token.user))

    def create(self, request: Request) -> Response:
        """Start a project. An admin of any project may, and becomes the new one's admin."""
        administered = self._reachable(memberships__user=self.token.user, memberships__role=Role.ADMIN).first()
        if administered is None:
            raise Forbidden("Only an admin of some project may start another.")
        actor = tokens.act_with(self.token, administered.slug)
        return self.reply(projects.create_project(**self.body(ProjectSerializer), actor=actor), status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self.actor.project)

    @extend_schema(request=ModeSerializer)
    def partial_update(self, request: Request) -> Response:
        """Turn solo mode on or off, or set the time zone."""
        self.actor.require(Right.GOVERN)
        body = self.body(ModeSerializer)
        if "time_zone" in body:
            projects.set_time_zone(body["time_zone"], actor=self.actor)
        if body["solo_mode"] is not None:
            projects.set_solo_mode(body["solo_mode"], actor=self.actor, reason=body["reason"])
        return self.reply(self.actor.project)

    @detail_route("get", responses=DeletionSerializer)
    def deletion(self, request: Request) -> Response:
        """Preview what deleting the project would take with it."""
        return self.reply(deleting.preview_project(actor=self.actor), DeletionSerializer)

    @extend_schema(parameters=[ConfirmSerializer])
    def destroy(self, request: Request) -> Response:
        """Delete the project and all that it holds, but for its entries in the audit log."""
        deleting.delete_project(actor=self.actor, **self.query(ConfirmSerializer))
        return Response(status=204)

    def _reachable(self, **membership: object) -> QuerySet[Project]:
        reachable = Project.objects.filter(**membership)
        return reachable.filter(id=self.token.project_id) if self.token.project_id else reachable


class PolicySerializer(serializers.ModelSerializer):
    reason = serializers.CharField(write_only=True, required=False, allow_blank=True)

    class Meta:
        model = Policy
        fields = [*policy.SETTINGS, "reason"]


class GatePolicy(Resource):
    serializer_class = PolicySerializer

    def retrieve(self, request: Request) -> Response:
        """Get the policy by which the gates pass or fail a version."""
        self.actor.require(Right.READ)
        return self.reply(policy_of(self.actor.project))

    def partial_update(self, request: Request) -> Response:
        """Change some settings of the policy. Versions that were evaluated under the old ones become stale."""
        values = self.body(PolicySerializer, partial=True)
        return self.reply(policy.change_policy(values, actor=self.actor, reason=values.get("reason", "")))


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
        """Get the health of the workers, the scheduler and the queue, and each endpoint's load."""
        return self.reply(readings.read(self.actor))
