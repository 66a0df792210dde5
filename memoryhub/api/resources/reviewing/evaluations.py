"""Evaluations and their results, and the schedule of safety reruns."""

from functools import partial
from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import ReasonSerializer, Resource
from memoryhub.api.representations import EvaluationDetailSerializer, EvaluationSerializer, TrialCountsSerializer
from memoryhub.api.schema import ANY_FILE, detail_route, filter_parameters
from memoryhub.evals.judges import panels
from memoryhub.evals.models import FrozenCase, Trial
from memoryhub.http.downloads import download
from memoryhub.http.filters import ResultFilter
from memoryhub.lib.errors import Conflict
from reviews import decisions, results
from reviews.blinding import Reader
from skills.evaluations import safety_reruns, starting
from skills.models import Evaluation, Purpose, RerunSchedule
from skills.versions import browsing


class ArtifactSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    path = serializers.CharField()


class RecalledNoteSerializer(serializers.Serializer):
    case = serializers.CharField(source="case.key", help_text="The train case that it was made of.")
    form = serializers.CharField()
    score = serializers.FloatField()


class TrialSerializer(serializers.ModelSerializer):
    recalled = RecalledNoteSerializer(many=True, help_text="What its arm's memory architecture gave it.")
    files = ArtifactSerializer(many=True)
    reading = serializers.CharField(help_text="Such as “Never loaded” or “Loaded but not followed”. Empty if unknown.")

    class Meta:
        model = Trial
        fields = ["arm", "repeat", "status", "output", "flaw", "grades", "input_tokens", "output_tokens", "latency_ms"]
        fields += ["steps", "is_traced", "files", "marks", "reading", "recalled"]


class JudgeCallSerializer(serializers.Serializer):
    judge = serializers.CharField()
    question = serializers.CharField()
    answer = serializers.CharField()
    flaw = serializers.CharField()


class CaseResultSerializer(serializers.ModelSerializer):
    trials = TrialSerializer(many=True)
    judged = serializers.CharField(help_text="The outcome by the judges, if any were asked.")
    advice = serializers.SerializerMethodField(help_text="Its judges were not calibrated.")
    rulings = serializers.SerializerMethodField()
    skill = serializers.CharField(source="suite.name")
    finding = serializers.CharField(help_text="What all its trials show, if a gate could have rejected on it.")
    baseline = TrialCountsSerializer()
    candidate = TrialCountsSerializer()

    class Meta:
        model = FrozenCase
        fields = ["id", "key", "role", "input", "expected", "checks", "vote_only", "outcome", "trials"]
        fields += ["environment", "tags", "judged", "advice", "rulings", "skill", "finding", "baseline", "candidate"]
        fields += ["written_by", "is_accepted"]

    def get_advice(self, case: FrozenCase) -> bool:
        return bool(case.judged) and case.experiment.is_advice

    @extend_schema_field(JudgeCallSerializer(many=True))
    def get_rulings(self, case: FrozenCase) -> Any:
        return JudgeCallSerializer(panels.statements(case), many=True).data


class ShareSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    of = serializers.IntegerField()
    rate = serializers.FloatField(allow_null=True)


class MeasureSerializer(serializers.Serializer):
    key = serializers.CharField()
    name = serializers.CharField()
    meaning = serializers.CharField()
    baseline = ShareSerializer()
    candidate = ShareSerializer()


class ReportSerializer(serializers.Serializer):
    measures = MeasureSerializer(many=True, help_text="Those that some case could measure.")
    update_quality = ShareSerializer()
    instructions = serializers.IntegerField(help_text="How many of the candidate's instructions the cases quote.")


class EvaluationQuerySerializer(serializers.Serializer):
    skill = serializers.CharField(required=False, source="version__skill__name")
    purpose = serializers.ChoiceField(Purpose.choices, required=False)
    lead = serializers.UUIDField(required=False, source="experiment__lead")


class Evaluations(Resource):
    """Tests of versions against their baselines."""

    serializer_class = EvaluationDetailSerializer

    @extend_schema(parameters=[EvaluationQuerySerializer], responses=EvaluationSerializer)
    def list(self, request: Request) -> Response:
        found = browsing.project_evaluations(self.actor).filter(**self.query(EvaluationQuerySerializer))
        return self.page(found, EvaluationSerializer)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self._evaluation())

    @detail_route("get", responses=CaseResultSerializer(many=True), parameters=filter_parameters(ResultFilter))
    def cases(self, request: Request) -> Response:
        """List the cases that you may see, with outcomes and outputs. Fetching an unconfirmed loss opens it."""
        visible = results.cases(Reader(self.actor), self._evaluation()).visible
        found = self.filtered(ResultFilter, visible).select_related("suite").prefetch_related("trials")
        return self.page(found, CaseResultSerializer, each=partial(decisions.open_case, actor=self.actor))

    @detail_route("get", "files/<uuid:file_id>", responses=ANY_FILE)
    def file(self, request: Request) -> HttpResponseBase:
        """Download a file that an agent produced in one of the trials."""
        file = results.produced_file(Reader(self.actor), self._evaluation(), self.kwargs["file_id"])
        return download(file.name, file.content)

    @detail_route("get", responses=ReportSerializer)
    def measures(self, request: Request) -> Response:
        """Get a finished evaluation's activation, grounding, adherence, and safety against utility."""
        evaluation, reader = self._evaluation(), Reader(self.actor)
        reader.require_sight_of(evaluation.version)
        if (report := results.report(reader, evaluation)) is None:
            raise Conflict(f"This evaluation is {evaluation.experiment.status}, so it has no results.")
        return self.reply(report, ReportSerializer)

    @detail_route("post", request=ReasonSerializer)
    def cancel(self, request: Request) -> Response:
        """Stop an evaluation. Its version is a draft again, and what was graded is reused next time."""
        starting.cancel(self._evaluation(), actor=self.actor, **self.body(ReasonSerializer))
        return self.reply(self._evaluation())

    @detail_route("post", request=None, responses={202: EvaluationDetailSerializer})
    def resume(self, request: Request) -> Response:
        """Go on with an evaluation that is incomplete."""
        starting.resume(self._evaluation(), actor=self.actor)
        return self.reply(self._evaluation(), status=202)

    def _evaluation(self) -> Evaluation:
        return browsing.find_evaluation(self.kwargs["id"], actor=self.actor)


class RerunScheduleSerializer(serializers.ModelSerializer):
    class Meta:
        model = RerunSchedule
        fields = ["every_hours", "endpoint", "due_at"]


class SafetyReruns(Resource):
    serializer_class = RerunScheduleSerializer

    def retrieve(self, request: Request) -> Response:
        """Get the schedule of safety reruns. The reruns themselves are evaluations with the purpose `rerun`."""
        self.actor.require(Right.INSPECT)
        return self.reply(safety_reruns.schedule_of(self.actor.project))

    def partial_update(self, request: Request) -> Response:
        """Change how often live versions' safety cases are rerun, and on which endpoint."""
        changes = self.body(RerunScheduleSerializer, partial=True)
        return self.reply(safety_reruns.change_schedule(changes, actor=self.actor))

    @extend_schema(request=None, responses={202: RerunScheduleSerializer})
    def create(self, request: Request) -> Response:
        """Start the safety reruns within seconds, whatever the schedule."""
        return self.reply(safety_reruns.run_soon(actor=self.actor), status=202)
