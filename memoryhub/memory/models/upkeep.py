"""How entries were used, and what about them waits for a person."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q

from memoryhub.accounts.models import Project
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record
from memoryhub.llm.models import Endpoint
from memoryhub.memory.models.entries import Memory, Subject
from memoryhub.runs.models import Run


class Recall(Record):
    """What one recall returned. It holds ids only, and never the query."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="recalls")
    subject_hash = models.CharField(max_length=64, blank=True)
    run_hash = models.CharField(max_length=64, blank=True)
    caller = models.TextField()
    memory_ids = ArrayField(models.UUIDField(), default=list)
    # Its run's outcome has been counted for the notes that it returned.
    is_credited = models.BooleanField(default=False)

    class Meta:
        ordering = ["-created_at", "id"]
        indexes = [
            models.Index(fields=["project", "subject_hash"], name="memory_recalls_by_subject"),
            models.Index(fields=["project", "created_at"], name="memory_recalls_by_time"),
            models.Index(fields=["run_hash"], condition=~Q(run_hash=""), name="memory_recalls_by_run"),
            GinIndex(fields=["memory_ids"], name="memory_recalls_by_entry"),
        ]


class Resolution(models.TextChoices):
    REPLACE = "replace", "The newer replaces the older"
    KEEP_OLDER = "keep_older", "The older stands"
    KEEP_BOTH = "keep_both", "Keep both"
    SPLIT = "split", "Each holds under its own conditions"


class MemoryConflict(Record):
    """Two entries that may contradict each other. The name `Conflict` belongs to an error."""

    newer = models.ForeignKey(Memory, on_delete=models.CASCADE, related_name="conflicts_as_newer")
    older = models.ForeignKey(Memory, on_delete=models.CASCADE, related_name="conflicts_as_older")
    resolution = models.CharField(max_length=16, choices=Resolution, blank=True)
    # Set if a model found it. These are our own words, and never the model's or an entry's.
    reason = models.TextField(blank=True, default="")
    # Until it is resolved, recall marks the older entry as outdated, and puts it after the newer.
    outdates = models.BooleanField(default=False)

    class Meta:
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["newer", "older"], name="memory_one_clash_a_pair")]

    def __str__(self) -> str:
        return f"conflict {self.id.hex[:8]}"


class Complaint(models.TextChoices):
    STALE = "stale"
    WRONG_SCOPE = "wrong_scope", "Wrong scope"
    UNRELIABLE = "unreliable"


class Flag(Record):
    """A complaint about an entry, which lowers its rank until a person deals with it."""

    memory = models.ForeignKey(Memory, on_delete=models.CASCADE, related_name="flags")
    kind = models.CharField(max_length=16, choices=Complaint)
    author = models.TextField()
    is_open = models.BooleanField(default=True)

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            models.UniqueConstraint(fields=["memory", "kind"], condition=Q(is_open=True), name="memory_one_open_flag")
        ]


class Progress(models.TextChoices):
    RUNNING = "running"
    DONE = "done"
    INCOMPLETE = "incomplete"


class Extraction(Leased, Record):
    """A model reading a run's turns for facts. Running ones are the work list."""

    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="extraction")
    subject = models.ForeignKey(Subject, on_delete=models.CASCADE, related_name="+")
    endpoint = models.ForeignKey(Endpoint, null=True, on_delete=models.SET_NULL, related_name="+")
    status = models.CharField(max_length=16, choices=Progress, db_index=True)
    message = models.TextField(blank=True)
    steps_read = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"extraction from {self.run}"
