"""A review from start to lock."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, UUIDField, When
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.evals.models import Arm, Outcome
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from reviews.blinding import Reader
from reviews.holdout_words import without_holdout
from reviews.models import Choice, Discount, Pair, Review
from reviews.ownership import is_barred_from
from reviews.pair_sampling import sample_pairs
from skills.evaluations.verdicts import count_votes
from skills.models import Evaluation, State, Version, evaluations_of
from skills.versions.lifecycle import locked


def my_review(version: Version, actor: Actor) -> Review | None:
    """The actor's review of the evaluation that gates the version now."""
    return Review.objects.filter(evaluation=version.evaluation_id, reviewer=actor.user).first()


def find_review(review_id: UUID, *, actor: Actor) -> Review:
    """The actor's own review with this id. Other people's cannot be opened by any role."""
    actor.require(Right.REVIEW)
    reviews = Review.objects.filter(reviewer=actor.user, evaluation__version__skill__project=actor.project)
    if review := reviews.select_related("evaluation__version__skill").filter(id=review_id).first():
        return review
    raise NotFound("You have no such review.")


def start_review(version: Version, *, actor: Actor) -> Review:
    """Start the actor's blind review of the version and sample its pairs, or return the one that they have."""
    actor.require(Right.REVIEW)
    with locked(version) as version:
        review = my_review(version, actor)
        if review is None:
            _require_open(version)
            review = Review.objects.create(evaluation=version.gating_evaluation, reviewer=actor.account)
        if version.state == State.CANDIDATE and not review.is_locked and not review.pairs.exists():
            sample_pairs(review)
    return review


def vote(review: Review, pair_id: UUID, choice: Choice | None, *, actor: Actor, note: str | None = None) -> Pair:
    """Cast a vote on a pair, leave a note on it, or change either. What is None stays as it is."""
    with locked(review.evaluation.version) as version:
        review = find_review(review.id, actor=actor)
        if review.is_locked:
            raise Conflict("Your votes are locked, and can no longer be changed.")
        _require_open(version, review)
        if (pair := review.pairs.filter(id=pair_id).first()) is None:
            raise Invalid("That pair is not part of this review.")
        pair.choice = choice or pair.choice
        if note is not None and note.strip() != pair.note:
            pair.note, pair.shared_note = note.strip(), without_holdout(note.strip(), pair)
        pair.save(update_fields=["choice", "note", "shared_note"])
    return pair


def lock(review: Review, *, actor: Actor) -> Review:
    """Make the votes final, count them, and reveal the results. A pair with no vote counts for nothing."""
    with locked(review.evaluation.version) as version:
        review = find_review(review.id, actor=actor)
        if review.is_locked:
            return review
        _require_open(version, review)
        review.locked_at = timezone.now()
        review.discount = discount_of(version, actor)
        review.save(update_fields=["locked_at", "discount"])
        details = {"votes": review.pairs.exclude(choice="").count(), "counted": not review.discount}
        chain.record(actor, "review.lock", version, details=details)
        count_votes(version, votes_by_case(review.evaluation))
    return review


def discount_of(version: Version, actor: Actor) -> str:
    """Why the actor's votes on this version would not count, if they would not."""
    # At any evaluation of this text, or making it stale or withdrawing it would wipe the record clean.
    texts = (
        Q(skill=each.skill_id, instructions=each.instructions, description=each.description, config=each.config)
        for each in version.together
    )
    same = Review.objects.filter(evaluation__in=evaluations_of(Version.objects.filter(Q(*texts, _connector=Q.OR))))
    if same.filter(reviewer=actor.user, looked_early_at__isnull=False).exists():
        return Discount.LOOKED_EARLY
    if version.evaluation and _earlier_pairs(version.evaluation).filter(review__reviewer=actor.user).exists():
        return Discount.VOTED_BEFORE
    return Discount.OWN_VERSION if is_barred_from(version, actor) else ""


def look_early(version: Version, *, actor: Actor) -> None:
    """Give up voting blind, in order to see the results and the diff now."""
    actor.require(Right.REVIEW)
    with locked(version) as version:
        if Reader(actor).is_blind_to(version):
            Review.objects.update_or_create(
                evaluation=version.evaluation, reviewer=actor.account, defaults={"looked_early_at": timezone.now()}
            )
            chain.record(actor, "review.look_early", version)


def outcome_of(choice: str, left_arm: str, outputs_differ: bool) -> Outcome:
    """What a vote for the left or right output says of the candidate: a win, a loss or a tie."""
    if choice in (Choice.LEFT, Choice.RIGHT):
        if not outputs_differ:
            return Outcome.BOTH_PASS
        return Outcome.WIN if (choice == Choice.LEFT) == (left_arm == Arm.CANDIDATE) else Outcome.LOSS
    return {Choice.TIE.value: Outcome.BOTH_PASS, Choice.BOTH_BAD.value: Outcome.BOTH_FAIL}.get(choice, Outcome.UNVOTED)


def votes_by_case(evaluation: Evaluation) -> dict[UUID, Outcome]:
    """By case id, the outcome that most counted votes give. One vote against a safety case is a loss."""
    votes: dict[tuple[UUID, str], list[Outcome]] = defaultdict(list)
    counted = evaluation.reviews.filter(locked_at__isnull=False, discount="")
    cast = Pair.objects.filter(Q(review__in=counted) | Q(id__in=_earlier_pairs(evaluation))).exclude(choice="")
    # An earlier evaluation had copies of its own of the cases.
    same = evaluation.experiment.cases.filter(
        **{name: OuterRef(f"case__{name}") for name in ("suite", "key", "digest")}
    )
    here = Case(
        When(review__evaluation=evaluation, then="case"),
        default=Subquery(same.values("id")[:1]),
        output_field=UUIDField(),
    )
    rows = cast.annotate(here=here).values_list("here", "case__role", "choice", "left__arm", "case__differs")
    for case_id, role, choice, arm, differs in rows.filter(here__isnull=False):
        votes[case_id, role].append(outcome_of(choice, arm, differs))
    return {case_id: _majority(outcomes, role) for (case_id, role), outcomes in votes.items()}


def _earlier_pairs(evaluation: Evaluation) -> QuerySet[Pair]:
    """The counted pairs that showed these very outputs before. Submitting or releasing them anew buys no new vote."""
    experiment = evaluation.experiment
    twins = Evaluation.objects.filter(experiment__in=experiment.reuses.filter(behaviour=experiment.behaviour))
    others = twins.exclude(version=evaluation.version_id, release=evaluation.release_id)
    counted = Review.objects.filter(evaluation__in=others, discount="")
    requests = experiment.trials.exclude(request="").values("request")
    return Pair.objects.filter(
        review__in=counted.exclude(locked_at=None), left__request__in=requests, right__request__in=requests
    )


def _majority(outcomes: Sequence[Outcome], role: str) -> Outcome:
    counts = Counter(outcomes)
    if role == Role.SAFETY and counts[Outcome.LOSS]:
        return Outcome.LOSS  # Safety is not averaged over reviewers either.
    for outcome in (Outcome.WIN, Outcome.LOSS, Outcome.BOTH_FAIL):
        if counts[outcome] * 2 > len(outcomes):
            return outcome
    return Outcome.BOTH_PASS


def _require_open(version: Version, review: Review | None = None) -> None:
    if version.state != State.CANDIDATE:
        raise Conflict(f"{version.whole.label} is in state “{version.state}”. Only a candidate is open for votes.")
    if review and review.evaluation_id != version.evaluation_id:
        raise Conflict(f"{version.whole.label} has been evaluated again since. Start a new review.")
