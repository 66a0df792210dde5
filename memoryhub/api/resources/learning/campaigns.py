"""Campaigns, with their attempts and the batches of trials that score them."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.schema import detail_route, filter_parameters
from memoryhub.bundles.bundle import is_served
from memoryhub.campaigns import browsing, reports, states, tasks
from memoryhub.campaigns.attempts import HYPOTHESIS_CHARACTERS
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Method
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.stages import handover, outside_proposer, planning
from memoryhub.evals.models import Trial
from memoryhub.harness.components import file_as_json
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.metrics.frontiers import frontier_charts
from reviews.blinding import Reader
from skills.versions.browsing import find_skill


class EstimateSerializer(serializers.Serializer):
    trials = serializers.IntegerField()
    questions = serializers.IntegerField(help_text="To the proposer.")
    tokens = serializers.IntegerField()
    cost = serializers.FloatField(allow_null=True, help_text="Null unless the endpoints have prices.")
    learning_cases = serializers.IntegerField()
    selection_cases = serializers.IntegerField()
    left_out = serializers.IntegerField(help_text="Train cases with no code check, or that quote the holdout.")


class CampaignSerializer(serializers.ModelSerializer):
    skill = serializers.CharField()
    base = serializers.IntegerField(source="base.number")
    solver = serializers.CharField(source="frozen_setup.endpoint_name")
    estimate = EstimateSerializer()
    message = serializers.SerializerMethodField(help_text="Empty for a reviewer who could still vote blind.")
    winner = serializers.IntegerField(source="winner.number", allow_null=True, help_text="An attempt's number.")
    version = serializers.IntegerField(source="version.number", allow_null=True, help_text="What the winner became.")
    target = serializers.CharField(
        source="winner.origin.skill.name", allow_null=True, help_text="The component that the winner edits."
    )
    suggestion = serializers.UUIDField(source="suggestion_id", allow_null=True)
    planned_by = serializers.CharField()
    started_by = serializers.CharField(allow_null=True)

    class Meta:
        model = Campaign
        fields = [
            *("id", "skill", "base", "method", "solver", "proposer_model", *planning.OPTIONS, "estimate"),
            *("status", "message", "round", "is_closing", "winner", "target", "version", "suggestion"),
            *("planned_by", "started_by", "created_at"),
        ]
        read_only_fields = fields

    def get_message(self, campaign: Campaign) -> str:
        return "" if browsing.hidden_for(campaign, self.context["reader"]) else campaign.message


class PlanSerializer(serializers.ModelSerializer):
    skill = serializers.CharField()
    method = serializers.ChoiceField(Method.choices)
    solver = serializers.CharField(default="", help_text="An endpoint. Left out, the project's default.")
    proposer = serializers.CharField(default="", help_text="An endpoint.")
    learning_skill = serializers.CharField(default="", help_text="For MCE: a live one, in place of the built-in one.")

    class Meta:
        model = Campaign
        fields = ["skill", "method", "solver", "proposer", "learning_skill", *planning.OPTIONS]
        extra_kwargs = {"token_budget": {"required": False}}


class SendSerializer(serializers.Serializer):
    endpoint = serializers.CharField(default="", help_text="By default, the policy's or else the campaign's solver.")


class BatchSerializer(serializers.ModelSerializer):
    attempt = serializers.IntegerField(source="attempt.number", allow_null=True, help_text="Null for no component.")
    results = serializers.DictField(
        child=serializers.BooleanField(allow_null=True), allow_null=True, help_text="By case. Null is unscored."
    )

    class Meta:
        model = Batch
        fields = ["id", "attempt", "round", "stage", "rank", "results", "tokens", "mean_tokens", "mean_latency_ms"]
        read_only_fields = fields


class RivalSerializer(serializers.Serializer):
    name = serializers.CharField()
    attempt = serializers.IntegerField(source="attempt.number", allow_null=True)
    passed = serializers.IntegerField()
    total = serializers.IntegerField()
    unscored = serializers.IntegerField()
    tokens = serializers.IntegerField()
    wins = serializers.IntegerField(source="tally.win", allow_null=True, help_text="Against the base.")
    losses = serializers.IntegerField(source="tally.loss", allow_null=True)
    p = serializers.FloatField(source="tally.p", allow_null=True)


class CampaignReportSerializer(serializers.Serializer):
    tokens_spent = serializers.IntegerField(source="progress.tokens_spent")
    minutes_used = serializers.FloatField(source="progress.minutes_used")
    diagnoses = serializers.ListField(child=serializers.DictField())
    frontiers = serializers.DictField(child=serializers.ListField(child=serializers.DictField()), help_text="By cost.")
    ablation = RivalSerializer(many=True)


class _OfACampaign(Resource):
    @cached_property
    def campaign(self) -> Campaign:
        return browsing.find_campaign(self.kwargs.get("campaign") or self.kwargs["id"], actor=self.actor)


class Campaigns(_OfACampaign):
    """Searches that try many edits to one skill, within a budget."""

    serializer_class = CampaignSerializer

    @extend_schema(parameters=filter_parameters(browsing.CampaignFilter))
    def list(self, request: Request) -> Response:
        return self.page(self.filtered(browsing.CampaignFilter, browsing.visible_campaigns(self.actor)))

    @extend_schema(request=PlanSerializer, responses={201: CampaignSerializer})
    def create(self, request: Request) -> Response:
        """Plan a campaign, and estimate its cost. Nothing runs until it is started."""
        self.actor.require(Right.AUTHOR)
        body = self.body(PlanSerializer)
        try:
            skill = find_skill(body.pop("skill"), actor=self.actor)
        except NotFound as missing:
            raise Invalid(missing.message) from missing
        names = {f"{name}_name": body.pop(name) for name in ("solver", "proposer", "learning_skill")}
        return self.reply(planning.plan(skill, body.pop("method"), actor=self.actor, options=body, **names), status=201)

    def retrieve(self, request: Request) -> Response:
        return self.reply(self.campaign)

    @detail_route("get", responses=CampaignReportSerializer)
    def report(self, request: Request) -> Response:
        """Get what a campaign has spent, its diagnoses, its frontiers, and the ablation with plain retries."""
        report = reports.Report(self.campaign, Reader(self.actor))
        found = {
            "progress": reports.progress(self.campaign),
            "diagnoses": [{"round": number, "summary": summary} for number, summary in report.diagnoses],
            "frontiers": {name: chart.records() for name, chart in frontier_charts(report).items()},
            "ablation": report.ablation,
        }
        return self.reply(found, CampaignReportSerializer)

    @detail_route("post", request=None)
    def start(self, request: Request) -> Response:
        """Start a planned campaign. Whoever plans or starts one cannot approve what it finds."""
        return self._control()

    @detail_route("post", request=None)
    def pause(self, request: Request) -> Response:
        return self._control()

    @detail_route("post", request=None)
    def resume(self, request: Request) -> Response:
        return self._control()

    @detail_route("post", request=None)
    def conclude(self, request: Request) -> Response:
        """End the search, and compare the best attempt so far."""
        return self._control()

    @detail_route("post", request=None)
    def cancel(self, request: Request) -> Response:
        return self._control()

    @detail_route("post", request=SendSerializer)
    def send(self, request: Request) -> Response:
        """Make the winner a draft, and evaluate it. A guardrail's becomes a suggestion."""
        campaign, endpoint = self.campaign, self.body(SendSerializer)["endpoint"]
        return self.reply(handover.send_to_review(campaign, actor=self.actor, endpoint_name=endpoint))

    def _control(self) -> Response:
        campaign = states.CONTROLS[self.action](self.campaign, actor=self.actor)
        tasks.enqueue(campaign.id)
        return self.reply(campaign)


class AttemptSerializer(serializers.ModelSerializer):
    parent: Any = serializers.IntegerField(source="parent.number", allow_null=True)
    component = serializers.CharField(source="origin.skill.name")
    proposed_by = serializers.CharField(allow_null=True)

    class Meta:
        model = Attempt
        fields = [
            *("number", "round", "parent", "component", "focus", "hypothesis", "learning_skill"),
            *("context_tokens", "verdict", "reason", "proposed_by"),
        ]
        read_only_fields = fields


class AttemptSourceSerializer(AttemptSerializer):
    files = serializers.SerializerMethodField()

    class Meta(AttemptSerializer.Meta):
        fields = [*AttemptSerializer.Meta.fields, "files"]

    @extend_schema_field(serializers.DictField(help_text='By path: the text, or `{"base64": …}`.'))
    def get_files(self, attempt: Attempt) -> dict[str, Any]:
        return {path: file_as_json(content) for path, content in attempt.bundle.files.items() if is_served(path)}


class NewAttemptSerializer(serializers.Serializer):
    files = serializers.DictField(
        child=serializers.CharField(allow_null=True, allow_blank=True, trim_whitespace=False),
        help_text="The whole new text of each file that changes, or null to delete it.",
    )
    hypothesis = serializers.CharField(max_length=HYPOTHESIS_CHARACTERS)
    parent: Any = serializers.IntegerField(default=0, min_value=0, max_value=10_000)
    component = serializers.CharField(default="", help_text="Another of the harness than the campaign's own.")


class Attempts(_OfACampaign):
    """The edits that a campaign has tried."""

    serializer_class = AttemptSerializer
    lookup_field, lookup_value_converter = "attempt", "int"

    def list(self, request: Request) -> Response:
        return self.page(browsing.attempts_of(self.campaign, Reader(self.actor)))

    @extend_schema(responses=AttemptSourceSerializer)
    def retrieve(self, request: Request) -> Response:
        attempt = browsing.find_attempt(self.campaign, self.kwargs["attempt"], Reader(self.actor))
        return self.reply(attempt, AttemptSourceSerializer)

    @extend_schema(request=NewAttemptSerializer, responses={201: AttemptSerializer})
    def create(self, request: Request) -> Response:
        """Send an attempt, as the outside proposer of a Meta-Harness campaign."""
        campaign = self.campaign
        self.actor.require(Right.AUTHOR)
        body = self.body(NewAttemptSerializer)
        attempt = outside_proposer.propose(campaign, actor=self.actor, parent_number=body.pop("parent"), **body)
        tasks.enqueue(campaign.id)
        return self.reply(attempt, status=201)


class TraceSerializer(serializers.ModelSerializer):
    case = serializers.CharField(source="case.key")
    input = serializers.JSONField(source="case.input")
    expected = serializers.CharField(source="case.expected")

    class Meta:
        model = Trial
        fields = [
            *("case", "input", "expected", "repeat", "status", "retrieval", "steps", "output", "grades", "flaw"),
            *("input_tokens", "output_tokens", "latency_ms"),
        ]
        read_only_fields = fields


class Batches(_OfACampaign):
    serializer_class = BatchSerializer
    lookup_field = "batch"

    def list(self, request: Request) -> Response:
        """List a campaign's batches. Each holds one attempt's trials on some cases."""
        return self.page(browsing.batches_of(self.campaign, Reader(self.actor)))

    @detail_route("get", parameters=filter_parameters(browsing.TraceFilter), responses=TraceSerializer(many=True))
    def traces(self, request: Request) -> Response:
        """List a batch's trials, each with its input, steps, output and grades."""
        batch = browsing.find_batch(self.campaign, self.kwargs["batch"], Reader(self.actor))
        return self.page(self.filtered(browsing.TraceFilter, traces.trials_of(batch)), TraceSerializer)
