"""The steps of a version's life."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import ReasonSerializer
from memoryhub.api.representations import EvaluationSerializer
from memoryhub.api.resources.reviewing.reviews import ReviewSerializer
from memoryhub.api.resources.skills.cases import PreviewSerializer
from memoryhub.api.resources.skills.versions import VersionResource
from memoryhub.api.schema import detail_route
from memoryhub.evals.execution.imported_results import Upload
from memoryhub.privacy import purging
from reviews import decisions, findings, imported_results, voting, without_review
from skills.evaluations import estimates, solvers, starting
from skills.models import Verdict
from skills.releases import canaries, canary_report, publishing


class DryRunSerializer(serializers.Serializer):
    endpoint = serializers.CharField(
        source="endpoint_name",
        default="",
        allow_blank=True,
        help_text="By default the policy's, or else the project's default endpoint.",
    )
    repeats = serializers.IntegerField(default=None, allow_null=True, help_text="Trials of each case on each arm.")


class EvaluateSerializer(DryRunSerializer):
    also = serializers.ListField(
        child=serializers.CharField(),
        default=list,
        help_text="Further endpoints that run the holdout. They do not gate.",
    )


class CostSerializer(serializers.Serializer):
    calls = serializers.IntegerField()
    tokens = serializers.IntegerField()
    cost = serializers.FloatField(source="money", allow_null=True, help_text="Null unless the endpoints have prices.")


class EvaluationEstimateSerializer(serializers.Serializer):
    endpoint = serializers.CharField()
    calls = serializers.IntegerField(source="total.calls")
    tokens = serializers.IntegerField(source="total.tokens")
    cost = serializers.FloatField(source="total.money", allow_null=True)
    first_look = CostSerializer(help_text="Every case on both arms.")
    later_looks = CostSerializer(help_text="What confirming losses usually adds on a model whose answers vary.")
    cases = serializers.IntegerField()
    other_cases = serializers.IntegerField(help_text="Of those, other skills' safety cases and probes.")
    holdout_cases = serializers.IntegerField()
    smallest_gain = serializers.FloatField(allow_null=True, help_text="0.25 is 25 points. Null if none can be shown.")
    what_it_can_show = serializers.CharField()


class ResultsSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="Both arms' results, or the candidate's.")
    baseline_file = serializers.FileField(default=None, help_text="The baseline's, if they are not in `file`.")
    baseline = serializers.CharField(default="", allow_blank=True, help_text="What its file calls the baseline.")
    candidate = serializers.CharField(default="", allow_blank=True, help_text="What its file calls the candidate.")
    create_as = serializers.ChoiceField(
        [role.value for role in imported_results.NEW_ROLES],
        default=None,
        allow_null=True,
        help_text="Create a case of this role for each result that has none.",
    )
    preview = serializers.BooleanField(default=False, help_text="Show the matching, and store nothing.")


class UnmatchedSerializer(serializers.Serializer):
    place = serializers.CharField()
    key = serializers.CharField()


class MatchingSerializer(serializers.Serializer):
    format = serializers.CharField()
    paired = serializers.IntegerField(help_text="Cases with results for both arms.")
    unpaired = serializers.IntegerField(help_text="Cases without, which are unscored.")
    created = serializers.IntegerField()
    left_out = UnmatchedSerializer(many=True, help_text="Results that match no case that gates.")
    warnings = serializers.ListField(child=serializers.CharField())


class ImportedResultsSerializer(EvaluationSerializer):
    matching = MatchingSerializer()


class ApproveSerializer(ReasonSerializer):
    waive = serializers.ListField(child=serializers.CharField(), default=list, help_text="Names of unknown gates.")


class AcceptSerializer(ReasonSerializer):
    findings = serializers.ListField(source="ids", child=serializers.CharField(), help_text="Their ids.")


class ShareSerializer(ReasonSerializer):
    percent = serializers.IntegerField(help_text="From 1 to 50.")
    days = serializers.IntegerField(default=None, allow_null=True, help_text="Until it stops by itself; 14 at first.")


class ArmReadingSerializer(serializers.Serializer):
    subjects = serializers.IntegerField()
    failures = serializers.IntegerField()
    failure_rate = serializers.FloatField(allow_null=True)
    interval = serializers.ListField(child=serializers.FloatField(), allow_null=True, help_text="Wilson's, at 95%.")


class CanaryGainSerializer(serializers.Serializer):
    estimate = serializers.FloatField(help_text="The fall in the failure rate; 0.25 is 25 points.")
    low = serializers.FloatField(help_text="With `high`, a 95% interval that holds however often it is read.")
    high = serializers.FloatField()


class CanarySerializer(serializers.Serializer):
    verdict = serializers.ChoiceField(Verdict.choices, source="canary.verdict")
    percent = serializers.IntegerField(source="canary.percent")
    control_version = serializers.IntegerField(source="canary.control.number")
    started_at = serializers.DateTimeField(source="canary.created_at")
    expires_at = serializers.DateTimeField(source="canary.expires_at")
    ended_at = serializers.DateTimeField(source="canary.ended_at", allow_null=True)
    evidence_of_harm = serializers.FloatField(source="canary.monitor.evidence_of_harm")
    evidence_of_safety = serializers.FloatField(source="canary.monitor.evidence_of_safety")
    canary = ArmReadingSerializer(source="new")
    control = ArmReadingSerializer()
    gain = CanaryGainSerializer(allow_null=True, help_text="Null until the canary is shown to be better.")
    known = serializers.CharField()
    unknown = serializers.CharField()
    warning = serializers.CharField()


class Steps(VersionResource):
    """The steps that a lone version and a release take alike. One that is asked of a part moves the whole."""

    @detail_route("post", request=EvaluateSerializer, responses={202: EvaluationSerializer})
    def evaluate(self, request: Request) -> Response:
        """Test a version against the live one, and put the results through the gates."""
        evaluation = solvers.evaluate_across(self.this_version, actor=self.actor, **self.body(EvaluateSerializer))
        return self.reply(evaluation, EvaluationSerializer, status=202)

    @detail_route("get", parameters=[EvaluateSerializer], responses=EvaluationEstimateSerializer)
    def estimate(self, request: Request) -> Response:
        """Estimate what evaluating a version would cost, and the smallest gain that its holdout could show."""
        found = estimates.estimate(self.this_version, actor=self.actor, **self.query(EvaluateSerializer))
        return self.reply(found, EvaluationEstimateSerializer)

    @detail_route("post", request=DryRunSerializer, responses={202: EvaluationSerializer})
    def trial(self, request: Request) -> Response:
        """Start a dry run: an evaluation on the train cases, which changes no state."""
        evaluation = starting.dry_run(self.this_version, actor=self.actor, **self.body(DryRunSerializer))
        return self.reply(evaluation, EvaluationSerializer, status=202)

    @detail_route("post", request=None, responses=ReviewSerializer)
    def review(self, request: Request) -> Response:
        """Start your blind review of a version, or get the one that you have started."""
        return self.reply(voting.start_review(self.this_version, actor=self.actor), ReviewSerializer)

    @detail_route("post", "look-early", request=None)
    def look_early(self, request: Request) -> Response:
        """See the results before voting. It is recorded, and your votes will not count."""
        voting.look_early(self.this_version, actor=self.actor)
        return self.reply(self.this_version)

    @detail_route("post", request=ApproveSerializer)
    def approve(self, request: Request) -> Response:
        """Add your approval. The version is approved once it has as many as the policy asks for."""
        return self.reply(decisions.approve(self.this_version, actor=self.actor, **self.body(ApproveSerializer)))

    @detail_route("post", "request-changes", request=ReasonSerializer)
    def request_changes(self, request: Request) -> Response:
        """Return a version to its author, with your reason and its comments. They answer with a new draft."""
        return self.reply(decisions.request_changes(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def reject(self, request: Request) -> Response:
        """Reject a version. It is kept, with your reason, and can never be published."""
        return self.reply(decisions.reject(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def withdraw(self, request: Request) -> Response:
        """Take your own version out of the queue. Its results follow its content, if that is submitted again."""
        return self.reply(decisions.withdraw(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ShareSerializer)
    def canary(self, request: Request) -> Response:
        """Serve a version to a share of subjects, or change that share."""
        return self.reply(canaries.start(self.this_version, actor=self.actor, **self.body(ShareSerializer)))

    @extend_schema(responses=CanarySerializer)
    @canary.mapping.get
    def canary_reading(self, request: Request) -> Response:
        """Get what a version's canary, or its last one, has shown."""
        return self.reply(canary_report.read_canary(canary_report.last_canary(self.this_version)), CanarySerializer)

    @detail_route("post", request=ReasonSerializer)
    def stop(self, request: Request) -> Response:
        """End a version's canary. The version stays approved."""
        return self.reply(canaries.stop(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ApproveSerializer)
    def publish(self, request: Request) -> Response:
        """Serve a version to everyone. A canary that has not shown it to be safe needs the waiver `canary`."""
        return self.reply(publishing.publish(self.this_version, actor=self.actor, **self.body(ApproveSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def reinstate(self, request: Request) -> Response:
        """Undo a rollback: publish a version again on its old approval, if a person took it down and it is fresh."""
        body = self.body(ReasonSerializer)
        return self.reply(without_review.reinstate(self.this_version, actor=self.actor, **body))


class Transitions(Steps):
    slow_actions = ("results",)

    @detail_route(
        "post", request=ResultsSerializer, responses={200: MatchingSerializer, 201: ImportedResultsSerializer}
    )
    def results(self, request: Request) -> Response:
        """Put results that were made elsewhere through the gates, in place of an evaluation."""
        imported_results.check_import(version := self.this_version, self.actor)
        body = self.body(ResultsSerializer)
        baseline_file = body["baseline_file"] and body["baseline_file"].read()
        upload = Upload(body["file"].read(), baseline_file, body["baseline"], body["candidate"])
        options = {"actor": self.actor, "create_as": body["create_as"]}
        matching = self.reply(imported_results.preview(version, upload, **options), MatchingSerializer)
        if body["preview"] or self.query(PreviewSerializer)["preview"]:
            return matching
        response = self.reply(
            imported_results.import_results(version, upload, **options), EvaluationSerializer, status=201
        )
        response.data["matching"] = matching.data
        return response

    @detail_route("post", "accept-findings", request=AcceptSerializer)
    def accept_findings(self, request: Request) -> Response:
        """Accept some of what the security scan newly found. With none left, the `security` gate passes."""
        return self.reply(findings.accept(self.this_version, actor=self.actor, **self.body(AcceptSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def quarantine(self, request: Request) -> Response:
        """Take a version out of service. If it was live, the one before it is served, or nothing."""
        return self.reply(publishing.quarantine(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))

    @detail_route("post", request=ReasonSerializer)
    def emergency(self, request: Request) -> Response:
        """Publish someone else's version now, as an admin. It is evaluated afterwards, and rolled back if unsafe."""
        body = self.body(ReasonSerializer)
        return self.reply(without_review.publish_in_emergency(self.this_version, actor=self.actor, **body))

    @detail_route("post", request=ReasonSerializer)
    def purge(self, request: Request) -> Response:
        """Quarantine a version and delete its files, for a secret or personal data in its text."""
        return self.reply(purging.purge(self.this_version, actor=self.actor, **self.body(ReasonSerializer)))
