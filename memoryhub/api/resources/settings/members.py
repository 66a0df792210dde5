"""A project's members and their tokens."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts import members, tokens
from memoryhub.accounts.models import Membership, Role, Scope, Token
from memoryhub.api.base import Resource


class MemberSerializer(serializers.Serializer):
    username = serializers.CharField(source="user.username")
    role = serializers.ChoiceField(Role.choices)
    is_machine = serializers.BooleanField(source="user.is_machine")
    is_demo = serializers.BooleanField(source="user.is_demo")
    added_by = serializers.CharField(source="user.added_by", allow_null=True)


class RoleChangeSerializer(serializers.Serializer):
    role = serializers.ChoiceField(Role.choices)


class NewMemberSerializer(RoleChangeSerializer):
    username = serializers.CharField()
    password = serializers.CharField(default="", trim_whitespace=False, help_text="For a person who has no account.")


class Members(Resource):
    """The people and machine accounts of a project, and their roles."""

    serializer_class = MemberSerializer
    lookup_field, lookup_value_converter = "username", "str"

    def list(self, request: Request) -> Response:
        return self.page(members.members(self.actor))

    @extend_schema(request=NewMemberSerializer, responses={201: MemberSerializer})
    def create(self, request: Request) -> Response:
        return self.reply(members.add_member(**self.body(NewMemberSerializer), actor=self.actor), status=201)

    @extend_schema(request=RoleChangeSerializer)
    def partial_update(self, request: Request) -> Response:
        return self.reply(members.change_role(self._member(), **self.body(RoleChangeSerializer), actor=self.actor))

    def destroy(self, request: Request) -> Response:
        members.remove_member(self._member(), actor=self.actor)
        return Response(status=204)

    def _member(self) -> Membership:
        return members.find_member(self.kwargs["username"], actor=self.actor)


class TokenSerializer(serializers.ModelSerializer):
    owner = serializers.CharField(source="user.username")
    status = serializers.CharField()
    environment = serializers.SerializerMethodField()

    class Meta:
        model = Token
        fields = ["id", "name", "owner", "scope", "hint", "status", "created_at", "expires_at", "last_used_at"]
        fields += ["environment"]

    def get_environment(self, token: Token) -> str:
        return token.environment or tokens.PRODUCTION


class IssuedTokenSerializer(serializers.Serializer):
    token = TokenSerializer()
    secret = serializers.CharField(help_text="Shown only here.")


class NewTokenSerializer(serializers.Serializer):
    name = serializers.CharField()
    owner = serializers.CharField(required=False, help_text="A machine account. By default, yourself.")
    scope = serializers.ChoiceField(Scope.choices, default=Scope.WRITE)
    environment = serializers.CharField(default=tokens.PRODUCTION, help_text="Whose versions it is served.")
    days = serializers.IntegerField(
        required=False, min_value=1, max_value=tokens.MOST_DAYS, help_text="Until it expires."
    )


class Tokens(Resource):
    """API tokens. An admin sees all of the project's, and others their own."""

    serializer_class = TokenSerializer

    def list(self, request: Request) -> Response:
        return self.page(tokens.visible_tokens(self.actor))

    @extend_schema(request=NewTokenSerializer, responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        body = self.body(NewTokenSerializer)
        owner = members.find_member(body.pop("owner", self.token.user.username), actor=self.actor).user
        token, secret = tokens.issue_token(owner, **body, actor=self.actor)
        return self.reply({"token": token, "secret": secret}, IssuedTokenSerializer, status=201)

    def destroy(self, request: Request) -> Response:
        """Revoke a token."""
        token = get_object_or_404(tokens.visible_tokens(self.actor), id=self.kwargs["id"])
        tokens.revoke_token(token, actor=self.actor)
        return Response(status=204)
