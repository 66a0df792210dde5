"""Notices, and the rows that carry them to inboxes, email and webhooks.

`notify` writes rows that point only at rows which are never deleted: projects, users and webhooks. Otherwise removing a
member or a webhook at the wrong moment would break a foreign key, and with it a rollback.
"""

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from memoryhub.accounts.models import Membership, Project, User
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record


class Kind(models.TextChoices):
    REVIEW_WANTED = "review_wanted", "Review wanted"
    CHANGES_REQUESTED = "changes_requested", "Changes requested"
    PUBLISHED = "published", "Published"
    CANARY_STOPPED = "canary_stopped", "Canary stopped"
    ROLLED_BACK = "rolled_back", "Rolled back"
    SAFETY_INCIDENT = "safety_incident", "Safety incident"
    SAFETY_DECAY = "safety_decay", "Safety decayed"
    CAMPAIGN_ENDED = "campaign_ended", "Campaign ended"
    LIVE_FAILING = "live_failing", "Live version failing"
    REPORTS_STOPPED = "reports_stopped", "Reports stopped"
    EVALUATION_STUCK = "evaluation_stuck", "Evaluation stuck"
    CANARY_BETTER = "canary_better", "Canary is better"


# Sent to one webhook on request. It is no `Kind`, since nobody can subscribe to it.
TEST_KIND = "test"


class DeliveryStatus(models.TextChoices):
    QUEUED = "queued", "Queued"
    DONE = "done", "Delivered"
    FAILED = "failed", "Failed"


class Notice(Record):
    """Something that happened in a project."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="notices")
    kind = models.CharField(max_length=20, choices=[*Kind.choices, (TEST_KIND, "Test")])
    text = models.TextField()
    path = models.TextField()
    # Where to go next, each as `{label, path}`.
    next_steps = models.JSONField(default=list)

    class Meta:
        ordering = ["-created_at", "id"]

    def __str__(self) -> str:
        return self.text

    @property
    def url(self) -> str:
        return f"{settings.SITE_URL}{self.path}"

    @property
    def links(self) -> list[dict[str, str]]:
        return [{"label": step["label"], "url": f"{settings.SITE_URL}{step['path']}"} for step in self.next_steps]

    @property
    def addresses(self) -> str:
        """Its address and its links, a line each, for plain text."""
        return "\n".join([self.url, *(f"{link['label']}: {link['url']}" for link in self.links)])


class Receipt(models.Model):
    """A notice in one person's inbox."""

    notice = models.ForeignKey(Notice, on_delete=models.CASCADE, related_name="receipts")
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    is_unread = models.BooleanField(default=True)

    class Meta:
        # The header counts these on every page.
        indexes = [models.Index(fields=["user"], condition=Q(is_unread=True), name="notices_unread")]

    def __str__(self) -> str:
        return f"{self.notice} (to {self.user})"


class Subscription(Record):
    """What a member wants by email."""

    member = models.OneToOneField(Membership, on_delete=models.CASCADE, related_name="+")
    address = models.EmailField(blank=True)
    kinds = ArrayField(models.CharField(max_length=20, choices=Kind), default=list, blank=True)

    def __str__(self) -> str:
        return f"email to {self.member}"


class Webhook(Record):
    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="webhooks")
    name = models.CharField(max_length=64)
    kinds = ArrayField(models.CharField(max_length=20, choices=Kind), default=list, blank=True)
    host = models.TextField(editable=False)
    encrypted_url = models.TextField(editable=False)
    encrypted_secret = models.TextField(editable=False)
    is_removed = models.BooleanField(default=False, editable=False)

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def kind_labels(self) -> list[str]:
        return [kind.label for kind in Kind if kind in self.kinds]


class Delivery(Leased, Record):
    """A notice on its way to a webhook, or by email to a person. These rows are both the work list and the log."""

    notice = models.ForeignKey(Notice, on_delete=models.CASCADE, related_name="deliveries")
    webhook = models.ForeignKey(Webhook, null=True, on_delete=models.CASCADE, related_name="deliveries")
    user = models.ForeignKey(User, null=True, on_delete=models.CASCADE, related_name="+")
    status = models.CharField(max_length=8, choices=DeliveryStatus, default=DeliveryStatus.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    last_result = models.TextField(blank=True)
    due_at = models.DateTimeField(null=True, default=timezone.now)

    class Meta:
        ordering = ["-created_at", "id"]
        indexes = [models.Index(fields=["due_at"], condition=Q(status="queued"), name="notices_due")]
        constraints = [
            models.CheckConstraint(
                condition=Q(webhook__isnull=True) ^ Q(user__isnull=True), name="notices_one_receiver"
            )
        ]

    def __str__(self) -> str:
        return f"delivery to {self.receiver}"

    @property
    def channel(self) -> str:
        return "webhook" if self.webhook_id else "email"

    @property
    def receiver(self) -> str:
        return str(self.webhook or self.user)

    @property
    def is_due(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()
