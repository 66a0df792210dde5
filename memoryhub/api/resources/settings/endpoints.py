"""Model endpoints."""

from functools import cached_property

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.schema import detail_route
from memoryhub.llm import endpoints, health
from memoryhub.llm.models import Endpoint


class EndpointSummarySerializer(serializers.ModelSerializer):
    """An endpoint as those who do not manage it see it. Its other settings can hold credentials."""

    is_default = serializers.SerializerMethodField(help_text="Evaluations that name no endpoint run on this one.")

    class Meta:
        model = Endpoint
        fields = ["name", "model", "is_builtin", "is_runner", "is_default"]

    def get_is_default(self, endpoint: Endpoint) -> bool:
        return endpoint == self._default

    @cached_property
    def _default(self) -> Endpoint:
        return endpoints.default_endpoint(self.context["actor"].project)


class EndpointSerializer(EndpointSummarySerializer):
    """An endpoint with all its settings."""

    api_key = serializers.CharField(
        write_only=True, required=False, allow_blank=True, allow_null=True, help_text="Encrypted, and never shown."
    )
    has_key = serializers.BooleanField(read_only=True)
    current_concurrency = serializers.IntegerField(
        read_only=True,
        help_text="Less than `concurrency` after the endpoint has answered 429, until it has risen again.",
    )

    class Meta:
        model = Endpoint
        fields = [*endpoints.EDITABLE_FIELDS, "api_key", "has_key", "current_concurrency", "is_builtin", "is_default"]


class TestResultSerializer(serializers.Serializer):
    ok = serializers.BooleanField()
    message = serializers.CharField()
    models = serializers.ListField(child=serializers.CharField(), help_text="Those that the endpoint lists.")


class Endpoints(Resource):
    """The models, and your own agents, on which trials are executed."""

    serializer_class = EndpointSerializer
    lookup_field, lookup_value_converter = "name", "str"
    slow_actions = ("test",)

    def list(self, request: Request) -> Response:
        """List the endpoints. Admins get every setting; others get each one's name and model."""
        self.actor.require(Right.INSPECT)
        using = EndpointSerializer if self.actor.role_allows(Right.CONFIGURE) else EndpointSummarySerializer
        return self.page(endpoints.project_endpoints(self.actor.project, runners=True), using)

    def create(self, request: Request) -> Response:
        self.actor.require(Right.CONFIGURE)
        return self.reply(endpoints.save_endpoint(self.body(EndpointSerializer), actor=self.actor), status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._endpoint())

    def partial_update(self, request: Request) -> Response:
        endpoint, values = self._endpoint(), self.body(EndpointSerializer, partial=True)
        return self.reply(endpoints.save_endpoint(values, actor=self.actor, endpoint=endpoint))

    def destroy(self, request: Request) -> Response:
        endpoints.remove_endpoint(self._endpoint(), actor=self.actor)
        return Response(status=204)

    @detail_route("post", request=None)
    def default(self, request: Request) -> Response:
        """Make this the endpoint of evaluations that name none, unless the policy names one."""
        endpoints.make_default(endpoint := self._endpoint(), actor=self.actor)
        return self.reply(endpoint)

    @detail_route("post", request=None, responses=TestResultSerializer)
    def test(self, request: Request) -> Response:
        """Send the endpoint a question, a tool call and a long prompt, and list its models."""
        return self.reply(health.try_endpoint(self._endpoint(), actor=self.actor), TestResultSerializer)

    def _endpoint(self) -> Endpoint:
        self.actor.require(Right.CONFIGURE)
        return endpoints.find_endpoint(self.actor.project, self.kwargs["name"], runners=True)
