"""The writing of a skill's cases, and the cases that wait for a reviewer."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.accounts.access import Right
from memoryhub.api.base import Resource
from memoryhub.api.resources.skills.cases import CaseSerializer, changed
from memoryhub.api.schema import list_route
from memoryhub.evals.cases import suites
from memoryhub.evolution.case_writing import requesting
from memoryhub.evolution.models import CaseWriting
from memoryhub.lib import limits
from memoryhub.lib.errors import NotFound
from skills.evaluations.accepting import decide_on_cases, edit_and_accept


class ProposedCaseSerializer(CaseSerializer):
    tells_apart = serializers.BooleanField(
        allow_null=True, help_text="Just one of no skill and the live version passed it."
    )

    class Meta(CaseSerializer.Meta):
        fields = [
            *CaseSerializer.Meta.fields,
            "passed_without",
            "passed_live",
            "went_unscored",
            "tells_apart",
            "replaces",
        ]


class CaseDecisionsSerializer(serializers.Serializer):
    """The ids of proposed cases."""

    accept = serializers.ListField(child=serializers.UUIDField(), default=list, max_length=limits.BATCH_ITEMS)
    drop = serializers.ListField(child=serializers.UUIDField(), default=list, max_length=limits.BATCH_ITEMS)


class CasesLeftSerializer(serializers.Serializer):
    proposed = serializers.IntegerField(help_text="How many cases still wait.")


class WritingBudgetSerializer(serializers.Serializer):
    token_budget = serializers.IntegerField(
        required=False,
        min_value=requesting.LEAST_TOKENS,
        max_value=requesting.MOST_TOKENS,
        help_text=f"For writing and trying together. At first it is {requesting.TOKEN_BUDGET:,}.",
    )


class NewWritingSerializer(WritingBudgetSerializer):
    endpoint = serializers.CharField(
        default="", allow_blank=True, help_text="The model that writes. Without it, only cases that need no model."
    )
    purpose = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=requesting.PURPOSE_CHARACTERS,
        help_text="What the skill is for. By default the live version's description. Never copy a draft's.",
    )


class WritingSerializer(serializers.ModelSerializer):
    status = serializers.CharField(help_text="queued, running, done, or incomplete, which can be resumed.")
    tokens = serializers.SerializerMethodField()
    left_out = serializers.DictField(child=serializers.IntegerField(), help_text="Counts, by the reason.")

    class Meta:
        model = CaseWriting
        fields = ["status", "message", "endpoint", "step", "steps", "proposed", "left_out", "tokens", "token_budget"]

    def get_tokens(self, writing: CaseWriting) -> int:
        return requesting.tokens_used(writing)


class ProposedCases(Resource):
    """The cases that wait for a reviewer: those written for a skill, and the safety cases and probes in its bundles."""

    serializer_class = ProposedCaseSerializer

    def list(self, request: Request) -> Response:
        return self.page(suites.proposed_cases(self.skill.suite, self.actor))

    @extend_schema(responses=CaseSerializer)
    def partial_update(self, request: Request) -> Response:
        """Change some fields of a proposed case, and accept it."""
        case = get_object_or_404(suites.proposed_cases(self.skill.suite, self.actor), id=self.kwargs["id"])
        edit_and_accept(self.skill, case, changed(case, request.data), actor=self.actor)
        return self.reply(self.skill.suite.cases.get(id=case.id), CaseSerializer)

    @list_route("post", request=CaseDecisionsSerializer, responses=CasesLeftSerializer)
    def decide(self, request: Request) -> Response:
        """Accept some and drop others, all or none. A dropped case is not proposed again."""
        self.actor.require(Right.REVIEW)
        decide_on_cases(self.skill, **self.body(CaseDecisionsSerializer), actor=self.actor)
        return self.reply({"proposed": self.skill.suite.proposed_cases.count()}, CasesLeftSerializer)


class Writing(Resource):
    """The writing of a skill's cases."""

    serializer_class = WritingSerializer

    @extend_schema(request=NewWritingSerializer, responses={202: WritingSerializer})
    def create(self, request: Request) -> Response:
        """Have a suite proposed for the skill."""
        self.actor.require(Right.REVIEW)
        return self.reply(requesting.start(self.skill, **self.body(NewWritingSerializer), actor=self.actor), status=202)

    @list_route("get", responses=WritingSerializer)
    def latest(self, request: Request) -> Response:
        """How far the latest writing is."""
        return self._latest()

    @list_route("post", request=None, responses=WritingSerializer)
    def stop(self, request: Request) -> Response:
        """Stop it. What it has proposed stays."""
        requesting.stop(self.skill, actor=self.actor)
        return self._latest()

    @list_route("post", request=WritingBudgetSerializer, responses=WritingSerializer)
    def resume(self, request: Request) -> Response:
        """Go on from where it stopped."""
        self.actor.require(Right.REVIEW)
        requesting.resume(self.skill, **self.body(WritingBudgetSerializer), actor=self.actor)
        return self._latest()

    def _latest(self) -> Response:
        if (writing := requesting.writing_of(self.skill, self.actor)) is None:
            raise NotFound(f"No cases have been written for {self.skill}.")
        return self.reply(writing)
