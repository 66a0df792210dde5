"""Links through which standard clients install skills."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts import members, tokens
from memoryhub.api.base import Resource
from memoryhub.api.resources.settings.members import NewTokenSerializer, TokenSerializer
from skills.serving import install_links


class NewInstallLinkSerializer(NewTokenSerializer):
    scope = environment = None  # type: ignore[assignment]
    skills = serializers.ListField(child=serializers.CharField(), help_text="The names of those that it opens.")


class InstallLinkSerializer(TokenSerializer):
    skills = serializers.ListField(source="skills.all", child=serializers.CharField())

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "skills"]


class IssuedInstallLinkSerializer(serializers.Serializer):
    link = InstallLinkSerializer(source="token")
    url = serializers.CharField(help_text="Shown only here.")
    command = serializers.CharField()


class InstallLinks(Resource):
    serializer_class = InstallLinkSerializer

    def list(self, request: Request) -> Response:
        """List the install links: all of them for an admin, otherwise your own."""
        return self.page(tokens.visible_tokens(self.actor, is_link=True).prefetch_related("skills"))

    @extend_schema(request=NewInstallLinkSerializer, responses={201: IssuedInstallLinkSerializer})
    def create(self, request: Request) -> Response:
        """Make an address for `npx skills add`. Anyone who has it can read the published versions of its skills."""
        body = self.body(NewInstallLinkSerializer)
        owner = members.find_member(body.pop("owner", self.token.user.username), actor=self.actor).user
        issued = install_links.issue_link(owner, **body, site=request.build_absolute_uri("/"), actor=self.actor)
        return self.reply(issued, IssuedInstallLinkSerializer, status=201)

    def destroy(self, request: Request) -> Response:
        """Revoke a link."""
        token = get_object_or_404(tokens.visible_tokens(self.actor, is_link=True), id=self.kwargs["id"])
        tokens.revoke_token(token, actor=self.actor)
        return Response(status=204)
