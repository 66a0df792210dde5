"""Skills: upload many; serve, roll back, retire, rename or delete one; and adopt those already in use."""

from typing import Any

import django_filters
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Actor, Right
from memoryhub.api.base import ReasonSerializer, Resource, plain_reply
from memoryhub.api.representations import DeletionSerializer, ServedSerializer, VersionSerializer
from memoryhub.api.resources.settings.audit import EventSerializer
from memoryhub.api.resources.skills.cases import PreviewSerializer
from memoryhub.api.schema import detail_route, filter_parameters
from memoryhub.bundles.repositories import Part
from memoryhub.evals.cases.suites import count_by_role
from memoryhub.lib import limits
from memoryhub.privacy import deleting
from reviews import adoption, audit_log
from reviews.blinding import Reader
from skills.models import KIND_CHOICES, Skill, Version
from skills.releases import publishing
from skills.releases.canaries import canary_of
from skills.serving import resolving
from skills.versions import browsing, importing, renaming
from skills.versions.importing import Choices, Receipt


class SkillSerializer(serializers.Serializer):
    name = serializers.CharField()
    kind = serializers.CharField()
    live = serializers.IntegerField(source="live.number", default=None, allow_null=True)
    description = serializers.CharField(source="live.description", default=None, allow_null=True)
    is_retired = serializers.BooleanField()
    former_names = serializers.ListField(child=serializers.CharField(), help_text="They find it too.")
    created_at = serializers.DateTimeField()


class SkillDetailSerializer(SkillSerializer):
    cases = serializers.SerializerMethodField()
    canary = serializers.SerializerMethodField()

    def get_canary(self, skill: Skill) -> int | None:
        return canary.number if (canary := canary_of(skill)) else None

    def get_cases(self, skill: Skill) -> dict[str, int]:
        return count_by_role(skill.suite)


class UploadSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="A SKILL.md, or a zip or tar.gz of any number of skill folders.")
    note = serializers.CharField(default="", allow_blank=True, max_length=limits.REMARK_CHARACTERS)
    preview = serializers.BooleanField(
        default=False, help_text="Say what would become of each part, and store nothing."
    )
    rename = serializers.JSONField(default=dict, help_text="A JSON object with a new name for each `source`.")
    skip = serializers.ListField(child=serializers.CharField(), default=list, help_text="Sources to leave out.")
    update = serializers.ListField(  # type: ignore[assignment]
        child=serializers.CharField(),
        default=list,
        help_text="Sources that clash, and are to be the next version of the skill that has their name.",
    )

    def validate_rename(self, rename: object) -> object:
        return serializers.DictField(child=serializers.CharField()).run_validation(rename)


class ReceiptSerializer(serializers.Serializer):
    source: Any = serializers.CharField(help_text="Its folder or file in the upload.")
    name = serializers.CharField()
    version = VersionSerializer(allow_null=True, help_text="Null in a preview.")
    is_next = serializers.BooleanField(help_text="It is taken for the next version of a skill that the project has.")
    skipped = serializers.CharField(help_text="Why no version is made.")
    is_clash = serializers.BooleanField(help_text="It is skipped because a different skill has its name.")
    suggested_name = serializers.CharField(help_text="A name that it could have, if it clashes.")


def import_parts(resource: Resource, parts: list[Part], body: dict[str, Any]) -> tuple[list[Receipt], bool]:
    """Preview or import the parts as an upload's body asks. Returns the receipts, and whether it was a preview."""
    choices = Choices(body["rename"], body["skip"], body["update"])
    receipts = importing.plan(parts, choices, actor=resource.actor)
    if body["preview"] or resource.query(PreviewSerializer)["preview"]:
        return receipts, True
    return importing.carry_out(receipts, actor=resource.actor, note=body["note"]), False


class ReceiptsSerializer(serializers.Serializer):
    skills = ReceiptSerializer(many=True)


class ResolveSerializer(serializers.Serializer):
    subject = serializers.CharField(default="", allow_blank=True, help_text="Your id for the user being served.")
    version = serializers.IntegerField(default=None, allow_null=True, help_text="A published or deprecated version.")


class RollbackSerializer(ReasonSerializer):
    to = serializers.IntegerField(default=None, allow_null=True, help_text="By default, the version live before.")
    expected_live = serializers.IntegerField(
        default=None, allow_null=True, help_text="Do nothing unless this version is the live one."
    )


class NameSerializer(ReasonSerializer):
    name = serializers.CharField()


class KindFilter(django_filters.FilterSet):
    kind = django_filters.ChoiceFilter(choices=KIND_CHOICES)


class Skills(Resource):
    """A project's skills."""

    serializer_class = SkillSerializer
    lookup_field, lookup_value_converter = "name", "str"
    slow_actions = ("create",)

    @extend_schema(parameters=filter_parameters(KindFilter))
    def list(self, request: Request) -> Response:
        return self.page(self.filtered(KindFilter, browsing.project_skills(self.actor)))

    @extend_schema(
        request={"multipart/form-data": UploadSerializer}, responses={200: ReceiptsSerializer, 201: ReceiptsSerializer}
    )
    def create(self, request: Request) -> Response:
        """Submit every skill in a file as a draft. What is not new, or clashes with another skill, is skipped."""
        self.actor.require(Right.SUBMIT)
        body = self.body(UploadSerializer)
        parts = importing.parts_of_upload([(body["file"].name, body["file"].read())], actor=self.actor)
        receipts, is_preview = import_parts(self, parts, body)
        return self.reply({"skills": receipts}, ReceiptsSerializer, status=200 if is_preview else 201)

    @extend_schema(responses=SkillDetailSerializer)
    def retrieve(self, request: Request) -> Response:
        return self.reply(self.skill, SkillDetailSerializer)

    @detail_route("get", parameters=[ResolveSerializer], responses=ServedSerializer)
    def resolve(self, request: Request) -> HttpResponse:
        """Get the version that an agent should use now. 404 when nothing is live."""
        query = self.query(ResolveSerializer)
        served = resolving.resolve(
            self.kwargs["name"], actor=self.actor, subject=query["subject"], number=query["version"]
        )
        return plain_reply(served)

    @detail_route("post", request=RollbackSerializer, responses=VersionSerializer)
    def rollback(self, request: Request) -> Response:
        """Quarantine the live version and serve an earlier one, which is the reply."""
        live = publishing.roll_back(self.skill, actor=self.actor, **self.body(RollbackSerializer))
        return self.reply(live, VersionSerializer)

    @detail_route("post", request=ReasonSerializer)
    def retire(self, request: Request) -> Response:
        """Serve the skill nowhere, until it is brought back. Its history stays."""
        return self.reply(publishing.retire(self.skill, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def unretire(self, request: Request) -> Response:
        """Bring a retired skill back as it was."""
        return self.reply(publishing.bring_back(self.skill, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=NameSerializer)
    def rename(self, request: Request) -> Response:
        """Give the skill another name. The old one still finds it, until an admin frees that."""
        return self.reply(renaming.rename(self.skill, actor=self.actor, **self.body(NameSerializer)))

    @detail_route("post", "free-name", request=NameSerializer)
    def free_name(self, request: Request) -> Response:
        """Stop a former name from finding the skill."""
        return self.reply(renaming.free_name(self.skill, actor=self.actor, **self.body(NameSerializer)))

    @detail_route("get", responses=DeletionSerializer)
    def deletion(self, request: Request) -> Response:
        """Preview what deleting the skill would take with it."""
        return self.reply(deleting.preview_skill(self.skill, actor=self.actor), DeletionSerializer)

    @extend_schema(parameters=[ReasonSerializer])
    def destroy(self, request: Request) -> Response:
        """Delete a skill that was never published, with its versions, cases and results."""
        deleting.delete_skill(self.skill, actor=self.actor, **self.query(ReasonSerializer))
        return Response(status=204)

    @detail_route("get", responses=EventSerializer(many=True))
    def timeline(self, request: Request) -> Response:
        """List who did what to this skill, newest first."""
        return self.page(audit_log.timeline(Reader(self.actor), self.skill), EventSerializer)


class VersionNameSerializer(serializers.Serializer):
    skill = serializers.CharField()
    number = serializers.IntegerField()


def versions_named(names: list[dict[str, Any]], actor: Actor) -> list[Version]:
    return [browsing.find_version(browsing.find_skill(each["skill"], actor=actor), each["number"]) for each in names]


class AdoptSerializer(ReasonSerializer):
    versions = serializers.ListField(child=VersionNameSerializer(), allow_empty=False, max_length=limits.BATCH_ITEMS)


class AdoptionSerializer(serializers.Serializer):
    version = VersionSerializer()
    refusal = serializers.CharField(help_text="Why it was not adopted.")


class AdoptionsSerializer(serializers.Serializer):
    adoptions = AdoptionSerializer(many=True)


class Adoptions(Resource):
    serializer_class = VersionSerializer
    slow_actions = ("create",)

    def list(self, request: Request) -> Response:
        """List the drafts that could be adopted: published with no evaluation, as agents use them already."""
        return self.page(adoption.adoptable(self.actor))

    @extend_schema(request=AdoptSerializer, responses=AdoptionsSerializer)
    def create(self, request: Request) -> Response:
        """Publish versions without evaluating them, and record the waivers."""
        body = self.body(AdoptSerializer)
        versions = versions_named(body["versions"], self.actor)
        adoptions = adoption.adopt(versions, actor=self.actor, reason=body["reason"])
        return self.reply({"adoptions": adoptions}, AdoptionsSerializer)
