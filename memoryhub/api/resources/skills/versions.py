"""A skill's versions: submit them, read them and comment on them."""

from functools import cached_property
from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.representations import VersionDetailSerializer, VersionSerializer
from memoryhub.api.schema import ANY_FILE, detail_route
from memoryhub.bundles.archives import read_bundles, write_zip
from memoryhub.bundles.bundle import Bundle
from memoryhub.evals.models import Outcome
from memoryhub.http import version_report
from memoryhub.http.downloads import download
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid
from reviews import comments, pair_notes, pushing, version_files
from reviews.blinding import Reader
from reviews.models import Side
from skills.models import Version
from skills.versions import browsing, submissions


class BundleSerializer(serializers.Serializer):
    """A skill's files. Give `files` as JSON, or `file` as multipart."""

    files = serializers.DictField(child=serializers.CharField(allow_blank=True, trim_whitespace=False), required=False)
    file = serializers.FileField(required=False, help_text="A SKILL.md, a zip or a tar.gz.")


class NoteSerializer(serializers.Serializer):
    note = serializers.CharField(default="", allow_blank=True, max_length=limits.REMARK_CHARACTERS)


class SubmissionSerializer(BundleSerializer, NoteSerializer):
    pass


class FromGitSerializer(serializers.Serializer):
    branch = serializers.CharField(
        default="", allow_blank=True, max_length=255, help_text="It replaces your open version from this git branch."
    )
    authors = serializers.ListField(
        child=serializers.CharField(max_length=255),
        default=list,
        max_length=200,
        help_text="From a ci account: the commits' authors, as email addresses or usernames. They cannot approve it.",
    )


class DraftSerializer(SubmissionSerializer, FromGitSerializer):
    proposed = serializers.BooleanField(
        default=False, help_text="A model wrote it. A guardrail is then refused, as it is for an agent's token."
    )


def bundle_in(body: dict[str, Any]) -> Bundle:
    """The one skill that a request's body holds, as `files` or as an uploaded `file`."""
    if not (upload := body.get("file")):
        return Bundle.from_texts(body.get("files", {}))
    bundle, *others = read_bundles(upload.name, upload.read())
    if others:
        raise Invalid(f"The file holds {len(others) + 1} skills. Send it to skills/ to submit them all.")
    return bundle


class FileListSerializer(serializers.Serializer):
    path = serializers.CharField()
    size = serializers.IntegerField()


class AgainstSerializer(serializers.Serializer):
    against = serializers.IntegerField(required=False, help_text="By default its baseline, or the live version.")


class SpanSerializer(serializers.Serializer):
    text = serializers.CharField()
    changed = serializers.BooleanField()


class LineSerializer(serializers.Serializer):
    kind = serializers.CharField()
    old_number = serializers.IntegerField(allow_null=True)
    new_number = serializers.IntegerField(allow_null=True)
    spans = SpanSerializer(many=True)


class HunkSerializer(serializers.Serializer):
    lines = LineSerializer(many=True)


class FileDiffSerializer(serializers.Serializer):
    path = serializers.CharField()
    status = serializers.CharField()
    binary = serializers.BooleanField()
    note = serializers.CharField()
    hunks = HunkSerializer(many=True)


class PermissionChangeSerializer(serializers.Serializer):
    change = serializers.CharField()
    kind = serializers.CharField()
    detail = serializers.CharField()


class ChangesSerializer(serializers.Serializer):
    old = serializers.IntegerField(source="old.number", default=None, allow_null=True)
    new = serializers.IntegerField(source="new.number")
    files = FileDiffSerializer(many=True)
    permissions = PermissionChangeSerializer(many=True)


class CommentSerializer(serializers.Serializer):
    id = serializers.UUIDField(read_only=True)
    author = serializers.CharField(read_only=True)
    text = serializers.CharField(max_length=limits.REMARK_CHARACTERS)
    path = serializers.CharField(default="", allow_blank=True, help_text="With `line`, for a comment on a line.")
    line = serializers.IntegerField(default=None, allow_null=True)
    side = serializers.ChoiceField(
        Side.choices,
        default=None,
        allow_null=True,
        help_text="`old` for a line of the version that it is compared with.",
    )
    requests_changes = serializers.BooleanField(read_only=True, help_text="It is why the version was returned.")
    created_at = serializers.DateTimeField(read_only=True)


class PairNoteSerializer(serializers.Serializer):
    reviewer = serializers.CharField()
    text = serializers.CharField(help_text="Only reviewers get the words that it shares with a holdout case.")
    left = serializers.CharField(help_text="The version that was on the left.")
    right = serializers.CharField()
    outcome = serializers.ChoiceField(Outcome.choices, help_text="What the vote says of the candidate.")
    case = serializers.CharField(
        source="case.key", default=None, allow_null=True, help_text="Null if you may not see it."
    )


class VersionResource(Resource):
    serializer_class: type[serializers.BaseSerializer] = VersionDetailSerializer
    lookup_field, lookup_value_converter = "number", "int"

    @cached_property
    def this_version(self) -> Version:
        # DRF has its own use for `version`.
        return browsing.find_version(self.skill, self.kwargs["number"])


class Versions(VersionResource):
    """A skill's versions, with their files and comments."""

    @extend_schema(responses=VersionSerializer)
    def list(self, request: Request) -> Response:
        return self.page(browsing.skill_versions(self.skill), VersionSerializer)

    @extend_schema(request=DraftSerializer, responses={201: VersionDetailSerializer})
    def create(self, request: Request) -> Response:
        """Submit a draft, and make the skill if it is new."""
        self.actor.require(Right.SUBMIT)
        body = self.body(DraftSerializer)
        options = {name: body[name] for name in ("note", "proposed", "branch", "authors")}
        version = pushing.push(bundle_in(body), name=self.kwargs["name"], actor=self.actor, **options)
        return self.reply(version, status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self.this_version)

    @detail_route("post", request=NoteSerializer, responses={201: VersionDetailSerializer})
    def resubmit(self, request: Request) -> Response:
        """Make a new draft of this version's files, as `git revert` would."""
        draft = submissions.submit_again(self.this_version, actor=self.actor, **self.body(NoteSerializer))
        return self.reply(draft, status=201)

    @detail_route("get", operation_id="skills_versions_files_list", responses=FileListSerializer(many=True))
    def files(self, request: Request) -> Response:
        bundle = version_files.open_bundle(self.this_version, actor=self.actor)
        return self.page([{"path": path, "size": len(data)} for path, data in bundle.files.items()], FileListSerializer)

    @extend_schema(responses=ANY_FILE)
    def file(self, request: Request) -> HttpResponseBase:
        """Download one file of a version, byte for byte."""
        path = self.kwargs["path"]
        return download(path.rpartition("/")[2], version_files.open_file(self.this_version, path, actor=self.actor))

    @detail_route("get", responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def download(self, request: Request) -> HttpResponseBase:
        bundle = version_files.open_bundle(self.this_version, actor=self.actor)
        return download(f"{self.skill.name}-{self.this_version.label}.zip", write_zip(self.skill.name, bundle))

    @detail_route("get", responses=ANY_FILE)
    def report(self, request: Request) -> HttpResponseBase:
        """Download a version's diff, gates, votes, approvers and audit entries, as one HTML file."""
        version = self.this_version
        return download(version_report.filename(version), version_report.report(Reader(self.actor), version))

    @detail_route("get", parameters=[AgainstSerializer], responses=ChangesSerializer)
    def diff(self, request: Request) -> Response:
        """Compare a version with another: what changed, word by word, and which permissions it asks for."""
        against = self.query(AgainstSerializer).get("against")
        if against is None:
            old = version_files.default_base(self.this_version)
        else:
            old = browsing.find_version(self.skill, against)
        return self.reply(version_files.changes(Reader(self.actor), old, self.this_version), ChangesSerializer)

    @detail_route("get", responses=CommentSerializer(many=True))
    def comments(self, request: Request) -> Response:
        return self.page(comments.visible_comments(Reader(self.actor), self.this_version), CommentSerializer)

    @extend_schema(request=CommentSerializer, responses={201: CommentSerializer})
    @comments.mapping.post
    def comment(self, request: Request) -> Response:
        comment = comments.add_comment(self.this_version, **self.body(CommentSerializer), actor=self.actor)
        return self.reply(comment, CommentSerializer, status=201)

    @detail_route("get", responses=PairNoteSerializer(many=True))
    def notes(self, request: Request) -> Response:
        """List reviewers' notes on the version's pairs. An author gets them once it is decided."""
        return self.page(pair_notes.visible_notes(Reader(self.actor), self.this_version), PairNoteSerializer)
