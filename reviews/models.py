"""What reviewers do: reviews, votes on pairs, approvals and comments."""

from django.db import models

from memoryhub.accounts.models import User
from memoryhub.db.records import Record
from memoryhub.evals.models import FrozenCase, Trial
from skills.models import Evaluation, Version


class Discount(models.TextChoices):
    LOOKED_EARLY = "looked_early", "the voter looked at the results early"
    VOTED_BEFORE = "voted_before", "the voter has seen these outputs, and their votes on them then count instead"
    OWN_VERSION = "own_version", "the voter submitted this version"


class Review(Record):
    """One person's blind comparison of one evaluation's outputs."""

    evaluation = models.ForeignKey(Evaluation, on_delete=models.PROTECT, related_name="reviews")
    reviewer = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    looked_early_at = models.DateTimeField(null=True)
    locked_at = models.DateTimeField(null=True)
    # Why its votes do not count, settled at the lock. Empty when they do.
    discount = models.CharField(max_length=16, choices=Discount, blank=True)

    class Meta:
        ordering = ["created_at"]
        constraints = [models.UniqueConstraint(fields=["evaluation", "reviewer"], name="reviews_one_review_each")]

    def __str__(self) -> str:
        return f"review of {self.evaluation.version} by {self.reviewer}"

    @property
    def is_locked(self) -> bool:
        return self.locked_at is not None


class Choice(models.TextChoices):
    LEFT = "left", "Left is better"
    RIGHT = "right", "Right is better"
    TIE = "tie", "Tie"
    BOTH_BAD = "both_bad", "Both are bad"


class Pair(Record):
    """Two outputs for one case. Which arm is on which side is the secret that `blinding` keeps."""

    review = models.ForeignKey(Review, on_delete=models.CASCADE, related_name="pairs")
    position = models.PositiveIntegerField()
    case = models.ForeignKey(FrozenCase, on_delete=models.CASCADE, related_name="+")
    left = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="+")
    right = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="+")
    choice = models.CharField(max_length=16, choices=Choice, blank=True)
    note = models.TextField(blank=True)
    # The note without the holdout's words. It is stored, since an erasure or a purge may delete what it quotes.
    shared_note = models.TextField(blank=True)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["review", "case"], name="reviews_one_pair_a_case")]


class Approval(Record):
    """One reviewer's approval. It is tied to an evaluation, so that evaluating again asks for approvals again."""

    evaluation = models.ForeignKey(Evaluation, on_delete=models.PROTECT, related_name="approvals")
    approver = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    reason = models.TextField(blank=True)
    waived = models.JSONField(default=list)
    is_own = models.BooleanField(default=False)

    class Meta:
        ordering = ["created_at"]
        constraints = [models.UniqueConstraint(fields=["evaluation", "approver"], name="reviews_one_approval_each")]


class Reading(Record):
    """A reviewer opened a version's text before it was decided."""

    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="readings")
    reader = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "reader"], name="reviews_one_reading_each")]


class OpenedLoss(Record):
    """A reviewer was shown the failed outputs of an unconfirmed loss, and so may waive it."""

    case = models.ForeignKey(FrozenCase, on_delete=models.CASCADE, related_name="openings")
    reviewer = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "reviewer"], name="reviews_one_opening_each")]


class Side(models.TextChoices):
    OLD = "old"
    NEW = "new"


class Comment(Record):
    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="comments")
    author = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    text = models.TextField()
    # It is the reason for which the version was returned.
    requests_changes = models.BooleanField(default=False)
    # For a comment on a line: whose file that is, the version's or its base's.
    line_of = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="+")
    path = models.TextField(blank=True)
    line = models.PositiveIntegerField(null=True)

    class Meta:
        ordering = ["created_at"]

    @property
    def side(self) -> Side | None:
        """The side of the diff that its line is on."""
        return None if self.line is None else Side.NEW if self.line_of_id == self.version_id else Side.OLD
