"""Environments: what each serves, and trying a candidate in one."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource
from memoryhub.api.resources.skills.skills import VersionNameSerializer, versions_named
from memoryhub.api.schema import detail_route
from memoryhub.lib import limits
from skills.models import Environment
from skills.releases import environments
from skills.versions import browsing


class ServingSerializer(serializers.Serializer):
    skill = serializers.CharField()
    number = serializers.IntegerField(source="served.number", default=None, allow_null=True)
    live = serializers.IntegerField(source="live.number", default=None, allow_null=True, help_text="Production's.")


class EnvironmentSerializer(serializers.Serializer):
    name = serializers.CharField()
    versions = serializers.SerializerMethodField(
        help_text="What it serves. Those that differ from production are first."
    )

    @extend_schema_field(ServingSerializer(many=True))
    def get_versions(self, environment: Environment) -> Any:
        rows = environments.side_by_side([environment], actor=self.context["actor"])
        return ServingSerializer([vars(row) | {"served": row.served[0]} for row in rows], many=True).data


class ServeSerializer(ReasonSerializer):
    versions = serializers.ListField(child=VersionNameSerializer(), allow_empty=False, max_length=limits.BATCH_ITEMS)


class ResetSerializer(ReasonSerializer):
    skills = serializers.ListField(
        child=serializers.CharField(), default=list, max_length=limits.BATCH_ITEMS, help_text="By default, all."
    )


class Environments(Resource):
    """Production, and the other places that agents run in. A token belongs to one."""

    serializer_class = EnvironmentSerializer
    lookup_field, lookup_value_converter = "name", "str"

    @property
    def environment(self) -> Environment:
        return environments.find_environment(self.kwargs["name"], actor=self.actor)

    def list(self, request: Request) -> Response:
        return self.page(environments.project_environments(self.actor))

    @extend_schema(responses={201: EnvironmentSerializer})
    def create(self, request: Request) -> Response:
        self.actor.require(Right.GOVERN)
        return self.reply(
            environments.add_environment(**self.body(EnvironmentSerializer), actor=self.actor), status=201
        )

    def retrieve(self, request: Request) -> Response:
        return self.reply(self.environment)

    def destroy(self, request: Request) -> Response:
        """Remove an environment whose tokens have been revoked."""
        environments.remove_environment(self.environment, actor=self.actor)
        return Response(status=204)

    @detail_route("post", request=ServeSerializer)
    def serve(self, request: Request) -> Response:
        """Serve candidates or better here, each with the rest of its release. The other skills stay as they are."""
        self.actor.require(Right.AUTHOR)
        body = self.body(ServeSerializer)
        environments.serve(self.environment, versions_named(body.pop("versions"), self.actor), actor=self.actor, **body)
        return self.reply(self.environment)

    @detail_route("post", request=ResetSerializer)
    def reset(self, request: Request) -> Response:
        """Serve what production does again."""
        body = self.body(ResetSerializer)
        skills = [browsing.find_skill(name, actor=self.actor) for name in body.pop("skills")]
        environments.reset(self.environment, skills, actor=self.actor, **body)
        return self.reply(self.environment)
