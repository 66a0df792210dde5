"""Releases: versions of several skills that are evaluated, reviewed and published as one."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer
from memoryhub.api.representations import VersionDetailSerializer, VersionSerializer
from memoryhub.api.resources.skills.skills import VersionNameSerializer, versions_named
from memoryhub.api.resources.skills.transitions import Steps
from memoryhub.api.resources.skills.versions import FromGitSerializer
from memoryhub.api.schema import detail_route
from memoryhub.lib import limits
from reviews import releasing, results
from skills.models import State, Version
from skills.releases import publishing
from skills.versions import browsing


class NewReleaseSerializer(FromGitSerializer):
    versions = serializers.ListField(
        child=VersionNameSerializer(),
        default=list,
        max_length=limits.BATCH_ITEMS,
        help_text="One that is closed, such as one that was rejected alone, is submitted again under a new number.",
    )
    remove = serializers.ListField(
        child=serializers.CharField(), default=list, max_length=limits.BATCH_ITEMS, help_text="Names of live skills."
    )
    note = serializers.CharField(default="", allow_blank=True, max_length=limits.REMARK_CHARACTERS)


class ReleaseSerializer(VersionDetailSerializer):
    """A release. `gates` and `note` are null for a reviewer until they lock their votes."""

    number = serializers.IntegerField(source="release.number")
    state = serializers.ChoiceField(State.choices, source="release.state")
    versions = VersionSerializer(source="together", many=True)
    created_by = serializers.CharField(source="release.created_by")
    created_at = serializers.DateTimeField(source="release.created_at")

    class Meta(VersionDetailSerializer.Meta):
        fields = [
            *("number", "state", "state_since", "state_reason", "versions", "gates", "stale", "stale_because", "note"),
            *("evaluation", "approvals", "self_approved", "over_budget", "created_by", "created_at"),
        ]

    @extend_schema_field(serializers.CharField(allow_null=True))
    def get_note(self, version: Version) -> Any:
        return version.release and results.release_note(self.context["reader"], version.release)


class Releases(Steps):
    """Versions of several skills, which take each step together."""

    serializer_class = ReleaseSerializer

    @cached_property
    def this_version(self) -> Version:
        return browsing.find_release(self.kwargs["number"], actor=self.actor).lead

    def list(self, request: Request) -> Response:
        return self.page(browsing.project_releases(self.actor), each=lambda release: release.lead)

    @extend_schema(request=NewReleaseSerializer, responses={201: ReleaseSerializer})
    def create(self, request: Request) -> Response:
        """Make a release of some versions, and of the removal of some skills."""
        self.actor.require(Right.EVALUATE)
        body = self.body(NewReleaseSerializer)
        versions = versions_named(body.pop("versions"), self.actor)
        remove = [browsing.find_skill(name, actor=self.actor) for name in body.pop("remove")]
        return self.reply(releasing.make_release(versions, remove=remove, actor=self.actor, **body).lead, status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self.this_version)

    @detail_route("post", request=ReasonSerializer)
    def rollback(self, request: Request) -> Response:
        """Quarantine a live release. Each of its skills serves what it did before, unless a later version is live."""
        release = browsing.find_release(self.kwargs["number"], actor=self.actor)
        publishing.roll_back_release(release, actor=self.actor, **self.body(ReasonSerializer))
        return self.reply(self.this_version)
