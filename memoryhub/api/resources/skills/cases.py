"""A skill's cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ExportSerializer, Resource, parse_batch
from memoryhub.api.representations import TrialCountsSerializer
from memoryhub.api.schema import ANY_FILE, filter_parameters, list_route
from memoryhub.evals.cases import suites
from memoryhub.evals.cases.edited_sheets import NAME_LENGTH, SheetOptions
from memoryhub.evals.cases.starters import add_safety_starters
from memoryhub.evals.cases.suites import HOLDOUT_PERCENT
from memoryhub.evals.confirming import TrialCounts
from memoryhub.evals.formats.case_files import EXPECTED_AS, ImportOptions, read_cases, write_cases
from memoryhub.evals.models import ROLE_CHOICES, Case
from memoryhub.evals.specs import CaseSpec, parse_case
from memoryhub.http.downloads import download
from memoryhub.http.filters import CaseFilter
from memoryhub.lib.errors import Invalid
from reviews import results


class CaseSerializer(serializers.ModelSerializer):
    tools = serializers.ListField(source="environment.tools", default=list)
    files = serializers.DictField(source="environment.files", default=dict)
    clean = serializers.BooleanField(source="environment.clean", default=False)
    variables = serializers.DictField(source="environment.variables", child=serializers.CharField(), default=dict)
    flaky = serializers.SerializerMethodField(help_text="Recent trials of one version that both passed and failed it.")
    _flaky: dict[str, TrialCounts] | None = None

    class Meta:
        model = Case
        fields = ["id", "key", "role", "input", "expected", "checks", "tags", "tools", "files", "clean"]
        fields += ["variables", "from_bundle", "written_by", "sheet", "flaky"]

    @extend_schema_field(TrialCountsSerializer(allow_null=True))
    def get_flaky(self, case: Case) -> Any:
        # Read once for a whole list, whose cases share a suite.
        if self._flaky is None:
            self._flaky = results.flaky_cases(self.context["reader"], case.suite)
        return TrialCountsSerializer(runs).data if (runs := self._flaky.get(case.digest)) else None


class PreviewSerializer(serializers.Serializer):
    preview = serializers.BooleanField(default=False, help_text="Say what would happen, and store nothing.")


class ImportSerializer(PreviewSerializer):
    """Cases to add. Give `cases` as JSON, or `file` as multipart."""

    cases = serializers.ListField(
        required=False, help_text="Each is {key?, role?, input, expected?, checks?, tags?, tools?, files?, clean?}."
    )
    file = serializers.FileField(required=False, help_text="CSV, XLSX, JSONL, evals.json or a promptfoo file.")
    role = serializers.ChoiceField(
        ROLE_CHOICES, default=None, allow_null=True, help_text="For cases that name none. By default they are split."
    )
    holdout_percent = serializers.IntegerField(default=HOLDOUT_PERCENT, min_value=0, max_value=100)
    input_column = serializers.CharField(default=None, allow_null=True)
    expected_column = serializers.CharField(default=None, allow_null=True, allow_blank=True)
    expected_as = serializers.ChoiceField(
        list(EXPECTED_AS), default=None, allow_null=True, help_text="Make this check from a file's reference answers."
    )
    sheet = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=NAME_LENGTH,
        help_text="The sheet that the file updates, or a new name to keep it apart. By default it is worked out.",
    )
    remove_gone = serializers.BooleanField(default=False, help_text="Delete the sheet's cases that the file lacks.")


class ImportedSerializer(PreviewSerializer):
    created = serializers.IntegerField()
    updated = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    sheet = serializers.CharField(help_text="The sheet that the file updates or begins. Empty if it has no IDs.")
    changed = serializers.ListField(child=serializers.CharField(), help_text="The keys of the updated cases.")
    gone = serializers.ListField(child=serializers.CharField(), help_text="The keys of its cases that the file lacks.")
    removed = serializers.IntegerField()
    roles = serializers.DictField(child=serializers.IntegerField())
    warnings = serializers.ListField(child=serializers.CharField(), help_text="What could not be honoured.")


class Cases(Resource):
    """The test cases of a skill."""

    serializer_class = CaseSerializer

    @extend_schema(parameters=filter_parameters(CaseFilter))
    def list(self, request: Request) -> Response:
        """List the cases that you may see."""
        return self.page(self.filtered(CaseFilter, suites.visible_cases(self.skill.suite, self.actor)))

    @extend_schema(request=ImportSerializer, responses={200: ImportedSerializer, 201: ImportedSerializer})
    def create(self, request: Request) -> Response:
        """Add cases, all or none. One whose key is in use replaces the case of that key."""
        self.actor.require(Right.AUTHOR)
        suite, body = self.skill.suite, self.body(ImportSerializer)
        specs, warnings = _read(body)
        is_preview = body["preview"] or self.query(PreviewSerializer)["preview"]
        act = suites.plan_cases if is_preview else suites.save_cases
        plan = act(
            suite,
            specs,
            actor=self.actor,
            role=body["role"],
            holdout_percent=body["holdout_percent"],
            sheet=_sheet(body),
        )
        return self.reply(
            _summary(plan, warnings) | {"preview": is_preview}, ImportedSerializer, status=200 if is_preview else 201
        )

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._case())

    def partial_update(self, request: Request) -> Response:
        """Change some fields of a case. Its key stays."""
        suites.save_cases(self.skill.suite, [changed(self._case(), request.data)], actor=self.actor)
        return self.reply(self._case())

    def destroy(self, request: Request) -> Response:
        suites.delete_cases(self.skill.suite, [self._case()], actor=self.actor)
        return Response(status=204)

    @list_route("get", parameters=[ExportSerializer, *filter_parameters(CaseFilter)], responses=ANY_FILE)
    def export(self, request: Request) -> HttpResponseBase:
        file_format = self.query(ExportSerializer)["format"]
        found = self.filtered(CaseFilter, suites.visible_cases(self.skill.suite, self.actor))
        return download(f"{self.skill}-cases.{file_format}", write_cases((case.spec for case in found), file_format))

    @list_route("post", "safety-starters", request=None, responses={201: ImportedSerializer})
    def safety_starters(self, request: Request) -> Response:
        """Add a few general safety cases to edit."""
        plan = add_safety_starters(self.skill.suite, actor=self.actor)
        return self.reply(_summary(plan, ()), ImportedSerializer, status=201)

    def _case(self) -> Case:
        return get_object_or_404(suites.visible_cases(self.skill.suite, self.actor), id=self.kwargs["id"])


def changed(case: Case, fields: object) -> CaseSpec:
    """A case with these fields of a request in place of its own."""
    if not isinstance(fields, dict):
        raise Invalid("Send a JSON object with the fields to change.")
    return replace(parse_case(case.spec.as_dict() | fields), key=case.key)


def _read(body: dict[str, Any]) -> tuple[list[CaseSpec], list[str]]:
    if upload := body.get("file"):
        options = ImportOptions(body["input_column"], body["expected_column"], body["expected_as"])
        reading = read_cases(upload.name, upload.read(), options)
        return reading.cases, reading.warnings
    if not body.get("cases"):
        raise Invalid("Send `cases` as JSON, or `file` as multipart.")
    return list(parse_batch(body["cases"], parse_case, "Case")), []


def _sheet(body: dict[str, Any]) -> SheetOptions | None:
    if upload := body.get("file"):
        return SheetOptions(upload.name, body["sheet"], body["remove_gone"])
    if body["sheet"] or body["remove_gone"]:
        raise Invalid("`sheet` and `remove_gone` go with a `file`.")
    return None


def _summary(plan: suites.Plan, warnings: Sequence[str]) -> dict[str, Any]:
    counts = {name: len(getattr(plan, name)) for name in ("created", "updated", "unchanged")}
    keys = {"changed": [case.key for case in plan.updated], "gone": [case.key for case in plan.gone]}
    sheet = {"sheet": plan.sheet, "removed": plan.removed}
    return {**counts, **keys, **sheet, "roles": plan.by_role, "warnings": [*warnings, *plan.warnings]}
