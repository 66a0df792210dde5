"""What is remembered, of whom, and the index that recall searches."""

import uuid
from datetime import datetime
from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from memoryhub.accounts.models import Project
from memoryhub.db.records import Record, between
from memoryhub.harness.architecture import Form


class Subject(Record):
    """Someone whom an agent remembers."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="subjects")
    external_id = models.TextField()
    hash = models.CharField(max_length=64)
    opted_out = models.BooleanField(default=False)
    # Where their days begin, if not where the project's do.
    time_zone = models.CharField(max_length=64, blank=True, default="")
    # The one link with which they can see their own entries. Only its hash is stored.
    link_digest = models.CharField(max_length=64, blank=True, db_index=True)
    link_expires_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["external_id", "id"]
        constraints = [models.UniqueConstraint(fields=["project", "hash"], name="memory_one_subject_an_id")]

    def __str__(self) -> str:
        """Never their own id: the audit log keeps this name for good."""
        return f"subject {self.id.hex[:8]}"

    @property
    def has_link(self) -> bool:
        return self.link_expires_at is not None and self.link_expires_at > timezone.now()


def zone_of(subject: Subject | None, project: Project) -> ZoneInfo:
    return ZoneInfo(subject.time_zone) if subject and subject.time_zone else project.zone


class Alias(models.Model):
    """The keyed hash of a subject's email address or phone number."""

    subject = models.ForeignKey(Subject, on_delete=models.CASCADE, related_name="aliases")
    hash = models.CharField(max_length=64, db_index=True)

    class Meta:
        verbose_name_plural = "aliases"
        constraints = [models.UniqueConstraint(fields=["subject", "hash"], name="memory_each_alias_once")]

    def __str__(self) -> str:
        return self.hash


class About(models.TextChoices):
    USER = "user"
    TASK = "task"
    ENVIRONMENT = "environment"
    SELF = "self", "The agent itself"


class Type(models.TextChoices):
    ASSERTION = "assertion"
    OBSERVATION = "observation"
    BELIEF = "belief"
    CONSTRAINT = "constraint"
    COMMITMENT = "commitment"


class Source(models.TextChoices):
    USER = "user"
    TOOL = "tool"
    REPOSITORY = "repository"
    DOCUMENT = "document"
    AGENT = "agent"
    EXTERNAL = "external"


class Scope(models.TextChoices):
    TASK = "task"
    USER = "user"
    PROJECT = "project"
    TEAM = "team"


# Entries of these scopes are recalled for every subject of the project.
SHARED = (Scope.PROJECT, Scope.TEAM)


class Status(models.TextChoices):
    PENDING = "pending"
    ACTIVE = "active"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    REVOKED = "revoked"
    ARCHIVED = "archived"


# An entry that has one of these is in use, or may come to be. The others have lapsed.
STANDING = (Status.PENDING, Status.ACTIVE)
# An entry that is stored with one of these was true at some time. Nobody has accepted that of the others.
ONCE_HELD = (Status.ACTIVE, Status.ARCHIVED, Status.SUPERSEDED)


def having(status: str, through: str = "") -> Q:
    """A filter for entries that have this status now. `through` is a lookup prefix, such as `memory__`."""
    past = Q(**{f"{through}expires_at__lte": timezone.now()})
    if status == Status.EXPIRED:
        return Q(**{f"{through}state__in": STANDING}) & past
    stored = Q(**{f"{through}state": status})
    return stored & ~past if status in STANDING else stored


# The name in `metadata` under which an entry from mem0 keeps that store's own fields.
MEM0 = "mem0"

FORM_CHOICES = [(form.value, form.replace("_", " ").capitalize()) for form in Form]


class Memory(Record):
    """One entry: a fact that an agent remembers. Its secrets were redacted before it was stored."""

    # Whose it is. These never change.
    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="memories")
    subject = models.ForeignKey(Subject, null=True, on_delete=models.PROTECT, related_name="memories")
    scope = models.CharField(max_length=16, choices=Scope)
    thread = models.TextField(blank=True)
    key = models.TextField(blank=True)
    # Set for a note of task experience, whose conditions are its task. Only a memory architecture recalls it.
    form = models.CharField(max_length=16, choices=FORM_CHOICES, blank=True)

    # What it says. Each change is a revision.
    content = models.TextField()
    conditions = models.TextField(blank=True)
    about = models.CharField(max_length=16, choices=About, default=About.USER)
    type = models.CharField(max_length=16, choices=Type)
    source = models.CharField(max_length=16, choices=Source)
    confidence = models.FloatField(default=1, validators=between(0, 1))
    core = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    # Of its scope, key, conditions and content, folded. Two entries with one digest state the same fact.
    digest = models.CharField(max_length=64, db_index=True)

    # The writer's own labels, to filter by.
    metadata = models.JSONField(default=dict, blank=True)
    tags = ArrayField(models.TextField(), default=list, blank=True)

    occurred_at = models.DateTimeField()
    # It came in a file that gave no date, so `occurred_at` is only when it was imported.
    is_undated = models.BooleanField(default=False)
    # When it was said again or corrected. Whoever moves back home repeats their old address.
    last_said_at = models.DateTimeField(null=True)
    # The run and the step that it came from. A hash, since the run may arrive later or be deleted sooner.
    run_hash = models.CharField(max_length=64, blank=True)
    step = models.PositiveIntegerField(null=True)

    # Never `expired`: that is read from the clock, so that it holds from the very instant.
    state = models.CharField(max_length=16, choices=Status)
    state_reason = models.TextField(blank=True)
    # The date of the entry that superseded it. It means nothing in any other state.
    superseded_at = models.DateTimeField(null=True)
    # The entry that its writer said it takes the place of, or that it will on its date. It is not recalled before.
    replaces = models.ForeignKey("self", null=True, on_delete=models.SET_NULL, related_name="+")
    confirmed_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    # Flags that no person has dealt with yet.
    doubts = models.PositiveIntegerField(default=0)
    # How the tasks went that a note was recalled for.
    helped = models.PositiveIntegerField(default=0)
    misled = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["-created_at", "id"]
        verbose_name_plural = "memories"
        indexes = [
            models.Index(fields=["project", "-created_at"], name="memory_by_project"),
            models.Index(fields=["project"], condition=Q(scope__in=SHARED), name="memory_shared"),
            models.Index(fields=["project", "thread"], condition=Q(scope="task"), name="memory_by_task"),
            models.Index(fields=["project"], condition=Q(state="pending"), name="memory_pending"),
            models.Index(fields=["run_hash"], condition=~Q(run_hash=""), name="memory_by_run"),
        ]
        constraints = [
            models.CheckConstraint(condition=~Q(scope="user", subject=None), name="memory_user_scope_has_a_subject"),
            models.CheckConstraint(condition=~Q(scope="task", thread=""), name="memory_task_scope_has_a_thread"),
        ]

    def __str__(self) -> str:
        return f"memory {self.id.hex[:8]}"

    @property
    def reason_for_replaced(self) -> str:
        """The reason stored on an entry that this one supersedes. Profiles find that entry by these words."""
        return f"Replaced by {self}."

    @property
    def status(self) -> Status:
        is_past = self.expires_at is not None and self.expires_at <= timezone.now()
        return Status.EXPIRED if is_past and self.state in STANDING else Status(self.state)

    @property
    def is_ahead(self) -> bool:
        """Whether it is dated in the future."""
        return self.occurred_at > max(self.created_at, timezone.now())

    @property
    def is_shared(self) -> bool:
        return self.scope in SHARED

    @property
    def is_unconfirmed(self) -> bool:
        return self.type == Type.BELIEF and self.confirmed_at is None

    @property
    def is_inferred(self) -> bool:
        """Whether nobody but the agent vouches for it."""
        return (self.type == Type.BELIEF or self.source == Source.AGENT) and self.confirmed_at is None

    @property
    def said_at(self) -> datetime:
        return self.last_said_at or self.occurred_at

    def outranks(self, other: "Memory") -> bool:
        """Whether the user said this, and only the agent the other."""
        return self.source == Source.USER and not self.is_inferred and other.is_inferred

    def unmark(self) -> None:
        """Take back the guesses that it is outdated, as someone has vouched for it since."""
        self.conflicts_as_older.filter(resolution="", outdates=True).delete()

    def give_way_to(self, successor: "Memory") -> None:
        self.state, self.state_reason = Status.SUPERSEDED, successor.reason_for_replaced
        self.superseded_at = successor.said_at


class Revision(Record):
    """What an entry said, from this moment until its next revision."""

    memory = models.ForeignKey(Memory, on_delete=models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    author = models.TextField()
    content = models.TextField()
    conditions = models.TextField(blank=True)
    about = models.CharField(max_length=16, choices=About)
    type = models.CharField(max_length=16, choices=Type)
    source = models.CharField(max_length=16, choices=Source)
    confidence = models.FloatField()
    core = models.BooleanField()
    expires_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["memory", "number"], name="memory_one_revision_a_number")]


class Rules(Record):
    """How a project keeps its memory. A project that has no row has the defaults."""

    project = models.OneToOneField(Project, on_delete=models.CASCADE, related_name="memory_rules")
    budget = models.PositiveIntegerField(
        "entries a subject",
        default=2000,
        validators=between(1, 20_000),
        help_text="Past this many active entries, those unused for longest are archived.",
    )
    half_life_days = models.PositiveSmallIntegerField(
        "half-life (days)",
        default=180,
        validators=between(1, 3650),
        help_text="The age at which an entry has lost half of the rank that recency can give it.",
    )
    update_endpoint = models.CharField(
        "compare entries with",
        max_length=100,
        blank=True,
        default="",
        help_text="It is sent each new entry and its nearest ones, and says which the new one replaces.",
    )
    extraction_endpoint = models.CharField(
        "extract from each new run with",
        max_length=100,
        blank=True,
        default="",
        help_text="It is sent the user's turns and their related entries.",
    )
    # Runs that were received before this are not extracted unasked.
    extracting_since = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name_plural = "rules"

    def __str__(self) -> str:
        return "memory rules"


class Passage(models.Model):
    """An entry's text in searchable form. Ids rise, so they order the turns of a thread that share a time."""

    memory = models.OneToOneField(Memory, on_delete=models.CASCADE, related_name="passage")
    # New with each text, so that a vector of an earlier text finds no row to go into.
    stamp = models.UUIDField(default=uuid.uuid4)
    # Separated by spaces.
    terms = models.TextField()
    # The terms of “Ann” in “Ann: I moved to Oslo”.
    speaker = models.TextField(blank=True)
    is_question = models.BooleanField()
    tells_when = models.BooleanField()
    # A signed byte for each dimension, and the name of the model that made them.
    vector = models.BinaryField(default=bytes)
    embedder = models.TextField(blank=True, db_index=True)
    # It has yet to be compared with its nearest entries, of which it may replace one.
    is_new = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(is_new=True), name="memory_to_compare")]

    def __str__(self) -> str:
        return f"passage {self.id}"
