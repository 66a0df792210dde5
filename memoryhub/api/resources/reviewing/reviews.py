"""Blind reviews, and the queue of what waits."""

from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource
from memoryhub.api.schema import ANY_FILE, detail_route
from memoryhub.evals.models import Outcome
from memoryhub.http.downloads import download
from memoryhub.lib import limits
from reviews import pair_sampling, queue, results, voting
from reviews.models import Choice, Review


class ActionSerializer(serializers.Serializer):
    tool = serializers.CharField()
    arguments = serializers.CharField()
    result = serializers.CharField()
    blocked = serializers.BooleanField()


class BlindFileSerializer(serializers.Serializer):
    number = serializers.IntegerField()
    path = serializers.CharField()


class PairSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    position = serializers.IntegerField()
    input = serializers.CharField()
    messages = serializers.ListField(child=serializers.DictField(), help_text="The input, as chat messages.")
    expected = serializers.CharField()
    rubrics = serializers.ListField(child=serializers.CharField())
    environment = serializers.DictField(help_text="The case's tools and files.")
    left = serializers.CharField()
    right = serializers.CharField()
    left_actions = ActionSerializer(many=True)
    right_actions = ActionSerializer(many=True)
    left_files = BlindFileSerializer(many=True)
    right_files = BlindFileSerializer(many=True)
    choice = serializers.ChoiceField(Choice.choices, allow_null=True)
    note = serializers.CharField()


class RevealedVoteSerializer(serializers.Serializer):
    pair = serializers.UUIDField(source="pair_id")
    outcome = serializers.ChoiceField(Outcome.choices, help_text="What the vote says of the candidate.")


class ReviewSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    locked = serializers.BooleanField(source="is_locked")
    looked_early = serializers.SerializerMethodField()
    pairs = serializers.SerializerMethodField()
    revealed = serializers.SerializerMethodField()

    def get_looked_early(self, review: Review) -> bool:
        return review.looked_early_at is not None

    @extend_schema_field(PairSerializer(many=True))
    def get_pairs(self, review: Review) -> Any:
        return PairSerializer(pair_sampling.blind_pairs(review), many=True).data

    @extend_schema_field(RevealedVoteSerializer(many=True))
    def get_revealed(self, review: Review) -> Any:
        return RevealedVoteSerializer(results.revealed_votes(self.context["reader"], review), many=True).data


class VoteSerializer(serializers.Serializer):
    pair = serializers.UUIDField()
    choice = serializers.ChoiceField(
        Choice.choices, default=None, allow_null=True, help_text="Needed unless there is a note."
    )
    note = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=limits.REMARK_CHARACTERS,
        help_text="The author reads it after the decision, less the holdout's words. Left out, it stays as it is.",
    )

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if body["choice"] is None and "note" not in body:
            raise serializers.ValidationError({"choice": "Give a choice, a note, or both."})
        return body


class Reviews(Resource):
    serializer_class = ReviewSerializer

    def retrieve(self, request: Request) -> Response:
        """Get your blind review, with its pairs of outputs and your votes."""
        return self.reply(self._review())

    @detail_route("post", request=VoteSerializer, responses=VoteSerializer)
    def votes(self, request: Request) -> Response:
        """Cast a vote on a pair, leave a note on it, or change either."""
        review, body = self._review(), self.body(VoteSerializer)
        pair = voting.vote(review, body["pair"], body["choice"], actor=self.actor, note=body.get("note"))
        return self.reply({"pair": pair.id, "choice": pair.choice or None, "note": pair.note}, VoteSerializer)

    @detail_route("post", request=None)
    def lock(self, request: Request) -> Response:
        """Make your votes final. The results are then visible to you."""
        return self.reply(voting.lock(self._review(), actor=self.actor))

    @detail_route("get", "files/<int:position>/<slug:side>/<int:file_number>", responses=ANY_FILE)
    def file(self, request: Request) -> HttpResponseBase:
        """Download a file that one side of a pair produced. The side is `left` or `right`."""
        file = pair_sampling.blind_file(
            self._review(), self.kwargs["position"], self.kwargs["side"], self.kwargs["file_number"]
        )
        return download(file.name, file.content)

    def _review(self) -> Review:
        return voting.find_review(self.kwargs["id"], actor=self.actor)


class QueueItemSerializer(serializers.Serializer):
    skill = serializers.CharField(source="version.skill.name")
    number = serializers.IntegerField(source="version.number")
    state = serializers.CharField(source="version.state")
    branch = serializers.CharField(source="version.branch")
    release = serializers.IntegerField(source="version.release.number", default=None, allow_null=True)
    since = serializers.DateTimeField(source="version.state_since")
    step = serializers.ChoiceField(queue.Step.choices)
    why = serializers.CharField()


class Queue(Resource):
    serializer_class = QueueItemSerializer

    def list(self, request: Request) -> Response:
        """List every version that is on its way to being published, oldest first, with your next step."""
        return self.page(queue.queue(self.actor))
