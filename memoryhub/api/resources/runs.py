"""Runs that agents report, and their outcomes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource, parse_batch, within_batch_limit
from memoryhub.api.representations import DeletionSerializer
from memoryhub.api.resources.skills.cases import CaseSerializer
from memoryhub.api.schema import ANY_FILE, detail_route, filter_parameters, list_route
from memoryhub.evals.cases import from_runs, suites
from memoryhub.evals.specs import parse_case
from memoryhub.http.downloads import download
from memoryhub.http.filters import RunFilter
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.privacy import deleting
from memoryhub.runs import browsing, rules
from memoryhub.runs.formats.documents import documents
from memoryhub.runs.formats.fields import MAX_COUNT, cleaned
from memoryhub.runs.formats.messages import feedback_text
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import ReportedRun, parse_run
from memoryhub.runs.models import Rules, Run
from reviews import staging
from reviews.blinding import Reader
from skills.production import attaching, exporting, outcomes
from skills.production.intake import take_runs
from skills.versions.browsing import find_skill


class RunSerializer(serializers.ModelSerializer):
    outcome_source = serializers.CharField(source="source")
    cost = serializers.FloatField(source="known_cost", allow_null=True)
    cost_is_estimated = serializers.BooleanField(help_text="It comes from the tokens and the price of the model.")

    class Meta:
        model = Run
        fields = [
            *("id", "external_id", "subject", "task", "title", "success", "outcome_source", "safety_incident"),
            *("feedback", "step_count", "skill_names", "started_at", "model", "input_tokens", "output_tokens"),
            *("cost", "latency_ms", "format", "is_held_aside", "tags", "session_id", "scores"),
            *("cost_is_estimated", "note", "environment"),
        ]


class RunUseSerializer(serializers.Serializer):
    skill = serializers.CharField(source="version.skill.name")
    version = serializers.IntegerField(source="version.number")
    served_as = serializers.CharField()


class RunDetailSerializer(RunSerializer):
    uses = RunUseSerializer(many=True)
    attached_to = serializers.ListField(child=serializers.CharField())

    class Meta(RunSerializer.Meta):
        fields = [*RunSerializer.Meta.fields, "uses", "attached_to", "metadata", "messages"]


def _version_field() -> serializers.IntegerField:
    text = "The version to attach them to. By default, the one that was live when each run began."
    return serializers.IntegerField(required=False, min_value=1, max_value=MAX_COUNT, help_text=text)


class TargetSerializer(serializers.Serializer):
    skill = serializers.CharField(required=False, help_text="The skill to attach the runs to.")
    version = _version_field()


class RunsSerializer(TargetSerializer):
    """Runs to store. Give `trajectories` as JSON, or `file` as multipart."""

    trajectories = serializers.ListField(
        required=False, help_text="Each is {id, messages, subject?, task?, success?, feedback?, exposure?, …}."
    )
    file = serializers.FileField(
        required=False, help_text="OpenAI messages, ATIF, OTLP, Langfuse, Jaeger, Tempo, or a Claude Code or Codex log."
    )


class DetachSerializer(serializers.Serializer):
    """Choose the runs by `trajectories`, by the list's filters in the query string, or with `all`."""

    skill = serializers.CharField()
    trajectories = serializers.ListField(child=serializers.UUIDField(), required=False, allow_empty=False)
    all = serializers.BooleanField(default=False, help_text="Every run of the project.")

    def validate_trajectories(self, ids: Any) -> Any:
        return within_batch_limit(ids)


class AttachSerializer(DetachSerializer):
    version = _version_field()


class AttachedSerializer(serializers.Serializer):
    attached = serializers.IntegerField()
    without_version = serializers.IntegerField(help_text="Of those: their time is unknown, or no version was live.")
    unchanged = serializers.IntegerField(help_text="Attached already, or they reported a version of the skill.")
    batch = serializers.UUIDField(allow_null=True, help_text="As a filter, it finds these runs, to detach them.")


class DetachedSerializer(serializers.Serializer):
    detached = serializers.IntegerField()


class IntakeSerializer(serializers.Serializer):
    created = serializers.IntegerField()
    extended = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    conflicts = serializers.IntegerField(help_text="Left out, because a run with other messages has their id.")
    erased = serializers.IntegerField(help_text="Left out, because they date from before their subject's erasure.")
    ignored = serializers.ListField(child=serializers.CharField(), help_text="Fields that were sent and not kept.")
    attachment = AttachedSerializer(required=False, help_text="Only if `skill` was given.")

    def to_representation(self, intake: Any) -> dict[str, Any]:
        return {name: value for name, value in super().to_representation(intake).items() if value is not None}


class MarkSerializer(serializers.Serializer):
    success = serializers.BooleanField()
    note = serializers.CharField(
        required=False, allow_blank=True, help_text="On a failure, what the agent should have done. Learning uses it."
    )


class CaseFromRunSerializer(serializers.Serializer):
    skill = serializers.CharField()
    step = serializers.IntegerField(help_text="The user's turn at which to cut, numbered from 1 among all steps.")
    role = serializers.CharField(help_text="source, probe or safety; or holdout, for a run that is held aside")
    key = serializers.CharField(required=False)
    expected = serializers.CharField(required=False)
    checks = serializers.ListField(required=False)
    tags = serializers.ListField(required=False)
    tools = serializers.ListField(required=False, help_text="By default, those that the run went on to call.")


class LogParser(JSONParser):
    """Parses JSON and replaces what cannot be stored, as in a file, since nobody can go back and correct a log."""

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        values = [value for _, value in islice(documents(stream.read()), 2)]
        if len(values) != 1:
            raise Invalid("Send one JSON object.")
        return cleaned(values[0])


class Runs(Resource):
    """The runs that agents have reported."""

    parser_classes = [LogParser, MultiPartParser]
    serializer_class = RunDetailSerializer
    textless_actions = ("create", "attach", "detach")

    @extend_schema(parameters=filter_parameters(RunFilter), responses=RunSerializer)
    def list(self, request: Request) -> Response:
        return self._listed(self._matching())

    @extend_schema(request=RunsSerializer, parameters=[TargetSerializer], responses={201: IntakeSerializer})
    def create(self, request: Request) -> Response:
        """Redact and store runs, all or none. Sending one again is harmless, and more messages extend it."""
        self.actor.require(Right.REPORT)
        body = self.query(TargetSerializer) | self.body(RunsSerializer)
        skill = find_skill(body["skill"], actor=self.actor) if "skill" in body else None
        version, from_file = body.get("version"), "file" in body
        intake = take_runs(_runs(body), actor=self.actor, from_file=from_file, skill=skill, version=version)
        return self.reply(replace(intake, ignored=self.ignore(intake.ignored)), IntakeSerializer, 201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._run())

    @list_route("get", parameters=filter_parameters(RunFilter), responses=ANY_FILE)
    def export(self, request: Request) -> HttpResponseBase:
        """Download the runs as JSONL that can be uploaded again. `Runs-Left-Out` counts those held aside from you."""
        runs = self._matching()
        response = download(f"{self.actor.project.slug}-runs.jsonl", exporting.export_runs(runs, actor=self.actor))
        response["Runs-Left-Out"] = exporting.count_left_out(runs, actor=self.actor)
        return response

    @list_route("post", request=AttachSerializer, parameters=filter_parameters(RunFilter), responses=AttachedSerializer)
    def attach(self, request: Request) -> Response:
        """Attach runs to a skill, as observations that no canary counts."""
        self.actor.require(Right.AUTHOR)
        body = self.body(AttachSerializer)
        skill = find_skill(body["skill"], actor=self.actor)
        done = attaching.attach(self._chosen(body), skill, actor=self.actor, version=body.get("version"))
        return self.reply(done, AttachedSerializer)

    @list_route("post", request=DetachSerializer, parameters=filter_parameters(RunFilter), responses=DetachedSerializer)
    def detach(self, request: Request) -> Response:
        """Take back the attachment of runs to a skill."""
        self.actor.require(Right.AUTHOR)
        body = self.body(DetachSerializer)
        count = attaching.detach(self._chosen(body), find_skill(body["skill"], actor=self.actor), actor=self.actor)
        return self.reply({"detached": count}, DetachedSerializer)

    @detail_route("get", responses=DeletionSerializer)
    def deletion(self, request: Request) -> Response:
        """Preview what deleting the run would take with it, and what was made from it and would stay."""
        return self.reply(deleting.preview_run(self._run(), actor=self.actor), DeletionSerializer)

    @extend_schema(parameters=[ReasonSerializer])
    def destroy(self, request: Request) -> Response:
        """Delete a run, and take its outcome out of the metrics."""
        deleting.delete_run(self._run(), actor=self.actor, **self.query(ReasonSerializer))
        return Response(status=204)

    @list_route("get", "to-mark", responses=RunSerializer(many=True))
    def to_mark(self, request: Request) -> Response:
        """List a sample of the runs whose outcome is unknown or only assumed."""
        return self._listed(browsing.to_mark(self.actor))

    @detail_route("post", request=MarkSerializer)
    def mark(self, request: Request) -> Response:
        """Mark a run as a success or a failure. This outranks the agent's report and the rules."""
        outcomes.mark(self._run(), **self.body(MarkSerializer), actor=self.actor)
        return self.reply(self._run())

    @detail_route("post", request=CaseFromRunSerializer, responses={201: CaseSerializer})
    def case(self, request: Request) -> Response:
        """Make a case of the conversation up to one of the user's turns."""
        run, body = self._run(), self.body(CaseFromRunSerializer)
        skill = find_skill(body.pop("skill"), actor=self.actor)
        step = body.pop("step")
        spec = parse_case({"input": from_runs.input_up_to(run, step), **from_runs.environment_after(run, step), **body})
        return self.reply(suites.add_case(skill.suite, spec, actor=self.actor, made_from=run), CaseSerializer, 201)

    def _matching(self) -> QuerySet[Run]:
        return self.filtered(RunFilter, browsing.visible_runs(self.actor), actor=self.actor)

    def _chosen(self, body: dict[str, Any]) -> QuerySet[Run]:
        """A misspelt filter must not choose more runs than were meant."""
        given = self.request.query_params
        if unknown := sorted(given.keys() - RunFilter.base_filters.keys()):
            raise Invalid(f"There is no filter {unknown[0][:60]!r}. Use {', '.join(RunFilter.base_filters)}.")
        if "trajectories" not in body:
            if not body["all"] and not any(value.strip() for value in given.dict().values() if isinstance(value, str)):
                raise Invalid("Choose the runs: give `trajectories`, a filter in the query string, or `all`.")
            return self._matching()
        if self.actor.project.runs.filter(id__in=body["trajectories"]).count() < len(set(body["trajectories"])):
            raise NotFound("One of these runs is not in this project. Nothing was changed.")
        return self._matching().filter(id__in=body["trajectories"])

    def _listed(self, runs: QuerySet[Run]) -> Response:
        return self.page(runs, RunSerializer, each=lambda run: browsing.without_text(run, self.actor))

    def _run(self) -> Run:
        return staging.find_run(self.kwargs["id"], Reader(self.actor))


def _runs(body: dict[str, Any]) -> Iterator[ReportedRun]:
    if upload := body.get("file"):
        yield from read_runs(upload.read())
    elif "trajectories" not in body:
        raise Invalid("Send `trajectories` as JSON, or `file` as multipart.")
    yield from parse_batch(body.get("trajectories", []), parse_run, "Run")


class ReportSerializer(serializers.Serializer):
    exposure = serializers.CharField(default="", help_text="As `resolve` gave it.")
    trajectory = serializers.CharField(source="run", default="", help_text="Your own id for a run that you have sent.")
    success = serializers.BooleanField(default=None, allow_null=True)
    safety_incident = serializers.BooleanField(default=False)
    feedback = serializers.JSONField(default="", allow_null=True, help_text="On a run: text, or a thumb.")

    def validate_feedback(self, feedback: object) -> str:
        return feedback_text(feedback)


class ReportsSerializer(serializers.Serializer):
    outcomes = ReportSerializer(many=True)

    def validate_outcomes(self, reports: Any) -> Any:
        return within_batch_limit(reports)


class AcceptedSerializer(serializers.Serializer):
    accepted = serializers.IntegerField()
    ignored = serializers.ListField(child=serializers.CharField(), help_text="Fields that were sent and not kept.")


class Outcomes(Resource):
    serializer_class = ReportsSerializer
    textless_actions = ("create",)

    @extend_schema(responses=AcceptedSerializer)
    def create(self, request: Request) -> Response:
        """Report outcomes, all or none. A canary that they show to be harmful is quarantined at once."""
        self.actor.require(Right.REPORT)
        reports = [outcomes.Report(**report) for report in self.body(ReportsSerializer)["outcomes"]]
        ignored = self.ignore(outcomes.take_reports(reports, actor=self.actor))
        return self.reply({"accepted": len(reports), "ignored": ignored}, AcceptedSerializer)


class RulesSerializer(serializers.ModelSerializer):
    class Meta:
        model = Rules
        fields = rules.SETTINGS


class RunRules(Resource):
    """The project's rules for runs: retention, redaction patterns, and how outcomes are read."""

    serializer_class = RulesSerializer

    def retrieve(self, request: Request) -> Response:
        self.actor.require(Right.GOVERN)
        return self.reply(rules.rules_of(self.actor.project))

    def partial_update(self, request: Request) -> Response:
        return self.reply(rules.change_rules(self.body(RulesSerializer, partial=True), actor=self.actor))
