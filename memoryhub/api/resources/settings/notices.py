"""A person's inbox, and a project's webhooks and delivery log."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.schema import detail_route, filter_parameters, list_route
from memoryhub.notices import deliveries, inbox, sending, webhooks
from memoryhub.notices.models import Delivery, Kind, Notice, Subscription, Webhook


class NoticeLinkSerializer(serializers.Serializer):
    label: Any = serializers.CharField()
    url = serializers.CharField()


class NoticeSerializer(serializers.ModelSerializer):
    kind = serializers.CharField(help_text=f"One of: {', '.join(Kind.values)}.")
    url = serializers.CharField()
    links = NoticeLinkSerializer(many=True, help_text="Where to go next, such as to the failing runs or Roll back.")
    is_unread = serializers.BooleanField()

    class Meta:
        model = Notice
        fields = ["id", "kind", "text", "url", "links", "is_unread", "created_at"]


class SubscriptionSerializer(serializers.Serializer):
    address = serializers.EmailField(allow_blank=True)
    kinds = serializers.ListField(child=serializers.ChoiceField(Kind.choices))
    can_send = serializers.SerializerMethodField(help_text="False while the server has no email set up.")

    def get_can_send(self, _subscription: Subscription) -> bool:
        return sending.email_is_set_up()


class Notices(Resource):
    serializer_class = NoticeSerializer

    @extend_schema(parameters=filter_parameters(inbox.NoticeFilter))
    def list(self, request: Request) -> Response:
        """List your inbox, newest first."""
        return self.page(self.filtered(inbox.NoticeFilter, inbox.notices(self.actor)))

    @detail_route("post", request=None, responses={204: None})
    def read(self, request: Request) -> Response:
        """Mark a notice as read."""
        inbox.mark_read(inbox.find_notice(self.kwargs["id"], actor=self.actor), actor=self.actor)
        return Response(status=204)

    @list_route("post", "read-all", request=None, responses={204: None})
    def read_all(self, request: Request) -> Response:
        """Mark all your notices as read."""
        inbox.mark_all_read(self.actor)
        return Response(status=204)

    @action(["get"], detail=False, serializer_class=SubscriptionSerializer)
    def email(self, request: Request) -> Response:
        """Get which notices are emailed to you, and where."""
        return self.reply(inbox.subscription_of(self.actor))

    @email.mapping.put
    def choose_email(self, request: Request) -> Response:
        """Choose which notices are emailed to you, and where. With no kinds, you get no email."""
        return self.reply(inbox.subscribe(**self.body(SubscriptionSerializer), actor=self.actor))


class DeliverySerializer(serializers.ModelSerializer):
    kind = serializers.CharField(source="notice.kind")
    text = serializers.CharField(source="notice.text")
    channel = serializers.CharField(help_text="`webhook` or `email`.")
    receiver = serializers.CharField(help_text="The name of the webhook or the person.")
    status = serializers.CharField(help_text="`queued`, `done` or `failed`.")

    class Meta:
        model = Delivery
        fields = ["id", "kind", "text", "channel", "receiver", "status"]
        fields += ["attempts", "last_result", "due_at", "created_at"]


class Deliveries(Resource):
    """The log of webhook requests and emails, newest first."""

    serializer_class = DeliverySerializer

    @extend_schema(parameters=filter_parameters(deliveries.DeliveryFilter))
    def list(self, request: Request) -> Response:
        return self.page(self.filtered(deliveries.DeliveryFilter, deliveries.log(self.actor)))

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._delivery())

    @detail_route("post", request=None, responses={202: DeliverySerializer})
    def retry(self, request: Request) -> Response:
        """Try a delivery again now."""
        return self.reply(deliveries.retry(self._delivery(), actor=self.actor), status=202)

    def _delivery(self) -> Delivery:
        return deliveries.find_delivery(self.kwargs["id"], actor=self.actor)


class WebhookSerializer(serializers.ModelSerializer):
    url = serializers.CharField(write_only=True, help_text="Encrypted. Only its host is shown.")
    kinds = serializers.ListField(child=serializers.ChoiceField(Kind.choices), default=Kind.values)

    class Meta:
        model = Webhook
        fields = ["id", "name", "url", "host", "kinds", "created_at"]


class AddedWebhookSerializer(serializers.Serializer):
    webhook = WebhookSerializer()
    secret = serializers.CharField(help_text="Signs each request. Shown only here.")


class Webhooks(Resource):
    """Addresses to which the project's notices are posted."""

    serializer_class = WebhookSerializer

    def list(self, request: Request) -> Response:
        return self.page(webhooks.webhooks(self.actor))

    @extend_schema(responses={201: AddedWebhookSerializer})
    def create(self, request: Request) -> Response:
        self.actor.require(Right.GOVERN)
        webhook, secret = webhooks.add_webhook(**self.body(WebhookSerializer), actor=self.actor)
        return self.reply({"webhook": webhook, "secret": secret}, AddedWebhookSerializer, status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._webhook())

    def partial_update(self, request: Request) -> Response:
        webhook, values = self._webhook(), self.body(WebhookSerializer, partial=True)
        return self.reply(webhooks.change_webhook(webhook, **values, actor=self.actor))

    def destroy(self, request: Request) -> Response:
        webhooks.remove_webhook(self._webhook(), actor=self.actor)
        return Response(status=204)

    @detail_route("post", request=None, responses={202: DeliverySerializer})
    def test(self, request: Request) -> Response:
        """Queue a test message. Read its delivery for the result."""
        return self.reply(webhooks.send_test(self._webhook(), actor=self.actor), DeliverySerializer, status=202)

    def _webhook(self) -> Webhook:
        return webhooks.find_webhook(self.kwargs["id"], actor=self.actor)
