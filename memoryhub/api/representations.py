"""How versions and evaluations look in replies. Whatever could unblind a reviewer comes from `reviews.results`."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from memoryhub.accounts.access import Right
from memoryhub.evals.execution import experiments
from memoryhub.evals.judges import panels
from memoryhub.evals.models import Status
from reviews import results
from reviews.findings import visible_findings
from reviews.pushing import strangers_among
from skills.gating.gates import Result
from skills.gating.staleness import has_corrected_cases, why_stale
from skills.models import ON_ITS_WAY, Evaluation, Purpose, Version
from skills.serving.harness import why_over_budget


class ProblemSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField()
    blocking = serializers.BooleanField(help_text="Standard clients could not load the skill.")


class GateSerializer(serializers.Serializer):
    name = serializers.CharField()
    result = serializers.ChoiceField([result.value for result in Result])
    detail = serializers.CharField()
    is_gain = serializers.BooleanField()


class FindingSerializer(serializers.Serializer):
    """A place that the security scan would have a person read. A scan is no proof."""

    id = serializers.CharField()
    rule = serializers.CharField()
    severity = serializers.CharField(help_text="`high` or `medium`; or `low` under evals/, which needs no reviewer.")
    path = serializers.CharField()
    line = serializers.IntegerField()
    message = serializers.CharField()
    new = serializers.BooleanField(help_text="The version that it is compared with does not have it.")
    accepted_by = serializers.CharField(allow_null=True)


class ApprovalSerializer(serializers.Serializer):
    approver = serializers.CharField()
    reason = serializers.CharField()
    waived = serializers.ListField(child=serializers.CharField())
    self_approved = serializers.BooleanField(source="is_own")
    at = serializers.DateTimeField(source="created_at")


class VersionSerializer(serializers.ModelSerializer):
    """One version of a skill. `gates`, `findings` and `note` are null for a reviewer until they lock their votes."""

    skill = serializers.CharField(source="skill.name")
    kind = serializers.CharField(source="skill.kind")
    trigger = serializers.CharField()
    stale = serializers.SerializerMethodField()
    stale_because = serializers.SerializerMethodField()
    corrected = serializers.SerializerMethodField(help_text="A case was corrected, so it may be evaluated again.")
    problems = ProblemSerializer(many=True)
    findings = serializers.SerializerMethodField()
    gates = serializers.SerializerMethodField()
    note = serializers.SerializerMethodField()
    evaluation = serializers.UUIDField(source="evaluation_id", allow_null=True)
    submitted_by = serializers.CharField()
    retry_of = serializers.IntegerField(source="retry_of.number", default=None, allow_null=True)
    answers = serializers.IntegerField(
        source="answers.number", default=None, allow_null=True, help_text="The returned version that it revises."
    )

    release = serializers.IntegerField(
        source="release.number", default=None, allow_null=True, help_text="The release with which it takes each step."
    )

    class Meta:
        model = Version
        fields = [
            *("skill", "number", "state", "state_since", "state_reason", "digest", "stale", "stale_because"),
            *("corrected", "problems", "gates", "note", "evaluation", "submitted_by", "submitter_reads_holdout"),
            *("kind", "trigger", "self_approved", "is_emergency", "is_unevaluated", "retry_of", "is_purged"),
            *("answers", "findings", "branch", "release", "is_removal", "staged_in", "created_at"),
        ]

    def get_stale(self, version: Version) -> bool:
        return bool(self.get_stale_because(version))

    def get_corrected(self, version: Version) -> bool:
        return has_corrected_cases(version)

    def get_stale_because(self, version: Version) -> str:
        return why_stale(version, self.context["production"])

    @extend_schema_field(GateSerializer(many=True, allow_null=True))
    def get_gates(self, version: Version) -> Any:
        gates = results.version_gates(self.context["reader"], version)
        return None if gates is None else GateSerializer(gates, many=True).data

    @extend_schema_field(FindingSerializer(many=True, allow_null=True))
    def get_findings(self, version: Version) -> Any:
        found = visible_findings(self.context["reader"], version)
        return None if found is None else FindingSerializer(found, many=True).data

    def get_note(self, version: Version) -> str | None:
        return results.note(self.context["reader"], version)


class OverlapSerializer(serializers.Serializer):
    """A live skill whose description competes for the same requests."""

    skill = serializers.CharField(source="version.skill.name")
    share = serializers.FloatField(help_text="Of the shorter description's words, those that both have.")
    has_trigger_probes = serializers.BooleanField(help_text="If so, the version must pass them too.")


class VersionDetailSerializer(VersionSerializer):
    overlaps = serializers.SerializerMethodField(help_text="Null for a reviewer until they lock their votes.")
    approvals = serializers.SerializerMethodField()
    authors = serializers.SerializerMethodField(help_text="Of its commits, as a ci account named them.")
    strangers = serializers.SerializerMethodField(help_text="The authors who match no member, and so could approve.")
    coauthors = serializers.ListField(
        source="coauthors.all", child=serializers.CharField(), help_text="Members who cannot approve it either."
    )
    over_budget = serializers.SerializerMethodField(help_text="Why the always-on budget has no room for it, or empty.")

    class Meta(VersionSerializer.Meta):
        fields = [*VersionSerializer.Meta.fields, "approvals", "over_budget", "authors", "coauthors", "strangers"]
        fields += ["overlaps"]

    @extend_schema_field(OverlapSerializer(many=True, allow_null=True))
    def get_overlaps(self, version: Version) -> Any:
        found = results.overlaps(self.context["reader"], version, self.context["production"])
        return None if found is None else OverlapSerializer(found, many=True).data

    def get_strangers(self, version: Version) -> list[str]:
        return strangers_among(version) if self.get_authors(version) else []

    def get_authors(self, version: Version) -> list[str]:
        return version.authors if self.context["reader"].actor.can(Right.INSPECT) else []

    def get_over_budget(self, version: Version) -> str:
        return why_over_budget(version) if version.state in ON_ITS_WAY else ""

    @extend_schema_field(ApprovalSerializer(many=True))
    def get_approvals(self, version: Version) -> Any:
        return ApprovalSerializer(results.approvals(self.context["reader"], version), many=True).data


class DeletionSerializer(serializers.Serializer):
    """What a deletion would do, as counts by kind."""

    deleted = serializers.DictField(child=serializers.IntegerField())
    kept = serializers.DictField(child=serializers.IntegerField(), help_text="Made from it, and not deleted.")


class ServedSerializer(serializers.Serializer):
    """A version as an agent receives it. Send `exposure` back with the outcome."""

    name = serializers.CharField()
    version = serializers.IntegerField()
    digest = serializers.CharField()
    kind = serializers.CharField()
    trigger = serializers.CharField()
    paths = serializers.ListField(child=serializers.CharField(), help_text="The patterns of the trigger `files`.")
    description = serializers.CharField()
    instructions = serializers.CharField()
    config = serializers.JSONField(help_text="What code enforces, for the kinds that have any.")
    variables = serializers.DictField(
        child=serializers.CharField(allow_null=True),
        help_text="Each `{{name}}` of `instructions` that you must fill in, with its default or null.",
    )
    exposure = serializers.CharField()


class TallySerializer(serializers.Serializer):
    """How the candidate did against the baseline on one group of cases."""

    n = serializers.IntegerField(help_text="Cases with a result.")
    wins = serializers.IntegerField(source="win")
    losses = serializers.IntegerField(source="loss")
    unconfirmed = serializers.IntegerField(help_text="Losses that may be chance.")
    both_pass = serializers.IntegerField()
    both_fail = serializers.IntegerField()
    unscored = serializers.IntegerField()
    unvoted = serializers.IntegerField()
    p = serializers.FloatField(allow_null=True, help_text="Exact, one-sided, for a gain.")
    difference = serializers.FloatField(allow_null=True, help_text="The candidate's pass rate less the baseline's.")
    interval = serializers.ListField(child=serializers.FloatField(), allow_null=True, help_text="Tango's, at 95%.")


class TagTallySerializer(TallySerializer):
    """How the candidate did on the cases with one tag."""

    tag = serializers.CharField(help_text="Empty for the cases that have none.")

    def to_representation(self, row: Any) -> dict[str, Any]:
        return {"tag": row.tag, **TallySerializer(row.tally).data}


class TrialCountsSerializer(serializers.Serializer):
    failed = serializers.IntegerField()
    runs = serializers.IntegerField(source="scored")


class DoubtSerializer(serializers.Serializer):
    """A case that the candidate failed, and what further trials showed."""

    case = serializers.UUIDField(
        source="case.id", default=None, allow_null=True, help_text="Null unless you may see it."
    )
    key = serializers.CharField(source="case.key", default=None, allow_null=True)
    skill = serializers.CharField(source="case.suite.name", default=None, allow_null=True)
    role = serializers.CharField(source="doubt.role")
    finding = serializers.CharField(source="doubt.finding", help_text="`regression`, `unconfirmed` or `weakness`.")
    baseline = TrialCountsSerializer(source="doubt.baseline")
    candidate = TrialCountsSerializer(source="doubt.candidate")


class UsageSerializer(serializers.Serializer):
    mean_tokens = serializers.FloatField(allow_null=True)
    mean_latency_ms = serializers.FloatField(allow_null=True)
    cost = serializers.FloatField(allow_null=True)
    cost_of_1000 = serializers.FloatField(allow_null=True, help_text="Of a thousand cases like these.")


class ProgressSerializer(serializers.Serializer):
    done = serializers.IntegerField()
    total = serializers.IntegerField()


class SeatSerializer(serializers.Serializer):
    """A judge version that grades in this evaluation."""

    judge = serializers.CharField(source="judge_version.judge.name")
    edition = serializers.IntegerField(source="judge_version.number")
    model = serializers.CharField(source="judge_version.model")
    is_solver = serializers.BooleanField(help_text="It is the model that wrote the outputs, and may favour its own.")


class SkillTotalsSerializer(serializers.Serializer):
    skill = serializers.CharField(source="name")
    cases = TallySerializer()
    holdout = TallySerializer()
    safety = TallySerializer()
    probes = TallySerializer()
    baseline_usage = UsageSerializer()
    candidate_usage = UsageSerializer()


class EvaluationSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="pk")
    skill = serializers.CharField(source="version.skill.name")
    version = serializers.IntegerField(source="version.number")
    baseline = serializers.IntegerField(source="baseline.number", default=None, allow_null=True)
    release = serializers.IntegerField(
        source="release.number",
        default=None,
        allow_null=True,
        help_text="If so, the three above are of its first version.",
    )
    purpose = serializers.ChoiceField(Purpose.choices)
    status = serializers.ChoiceField(Status.choices, source="experiment.status")
    message = serializers.CharField(source="experiment.message")
    endpoint = serializers.CharField(source="experiment.endpoint_name")
    lead = serializers.UUIDField(
        source="experiment.lead_id", allow_null=True, help_text="The one that it repeats on another model."
    )
    models = serializers.ListField(
        source="experiment.model_names", child=serializers.CharField(), help_text="The baseline's, and the candidate's."
    )
    repeats = serializers.IntegerField(source="experiment.repeats")
    imported_from = serializers.CharField(source="experiment.imported_from")
    imported_by = serializers.CharField(source="experiment.imported_by", allow_null=True)
    started_by = serializers.CharField(source="experiment.started_by", allow_null=True)
    created_at = serializers.DateTimeField(source="experiment.created_at")
    finished_at = serializers.DateTimeField(source="experiment.finished_at", allow_null=True)


class EvaluationDetailSerializer(EvaluationSerializer):
    """An evaluation with its results.

    Totals are null until it is done. Gates and totals are null for a reviewer who has yet to lock their votes.
    """

    progress = ProgressSerializer()
    panel = SeatSerializer(many=True)
    advice = serializers.BooleanField(
        source="experiment.is_advice", help_text="Judges that are not calibrated graded its rubrics. Only in a dry run."
    )
    gates = GateSerializer(many=True, allow_null=True)
    holdout = TallySerializer(source="totals.holdout", default=None, allow_null=True)
    safety = TallySerializer(source="totals.safety", default=None, allow_null=True)
    probes = TallySerializer(source="totals.probes", default=None, allow_null=True)
    target = TallySerializer(source="totals.source", default=None, allow_null=True)
    train = TallySerializer(source="totals.train", default=None, allow_null=True)
    votes = TallySerializer(source="totals.votes", default=None, allow_null=True)
    by_skill = SkillTotalsSerializer(many=True, allow_null=True, help_text="For a release, or a change of model.")
    by_tag = TagTallySerializer(many=True, allow_null=True, help_text="Of the cases that you may see.")
    run_again = DoubtSerializer(many=True, allow_null=True, help_text="Cases that the candidate failed, worst first.")
    baseline_usage = UsageSerializer(source="totals.baseline_usage", default=None, allow_null=True)
    candidate_usage = UsageSerializer(source="totals.candidate_usage", default=None, allow_null=True)

    def to_representation(self, evaluation: Evaluation) -> dict[str, Any]:
        reader = self.context["reader"]
        known = {
            name: getattr(evaluation, name)
            for name in ("pk", "version", "baseline", "release", "purpose", "experiment")
        }
        return super().to_representation(
            known
            | {
                "progress": experiments.progress(evaluation.experiment),
                "panel": panels.judges_of(evaluation.experiment),
                "gates": results.gates(reader, evaluation),
                "run_again": results.doubts(reader, evaluation),
                "by_skill": results.by_skill(reader, evaluation),
                "by_tag": results.by_tag(reader, evaluation),
                "totals": results.totals(reader, evaluation),
            }
        )
