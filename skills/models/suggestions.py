"""Guardrails that wait for a person to adopt them."""

from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.bundles.bundle import Bundle
from memoryhub.db.records import Record
from memoryhub.harness.components import file_from_json
from memoryhub.runs.models import Run
from skills.models.versions import KIND_CHOICES, Version


class Fate(models.TextChoices):
    OPEN = "open"
    ADOPTED = "adopted"
    DISMISSED = "dismissed"


class Suggestion(Record):
    """A guardrail as a machine would have it. It is no version until a person adopts it."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="suggestions")
    name = models.CharField(max_length=64)
    kind = models.CharField(max_length=32, choices=KIND_CHOICES)
    # Those that share one were tested together, and are adopted as one release.
    group = models.UUIDField(null=True)
    digest = models.CharField(max_length=64)
    # Emptied once it is decided, so that purging the adopted version leaves no copy behind.
    files = models.JSONField()
    executable = models.JSONField(default=list)
    reason = models.TextField(blank=True)
    runs = models.ManyToManyField(Run, related_name="+")
    # Nobody, when it was MemoryHub itself.
    suggested_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")

    status = models.CharField(max_length=16, choices=Fate, default=Fate.OPEN)
    decided_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    version = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["project", "name", "digest"], name="skills_suggested_once")]

    def __str__(self) -> str:
        return f"suggestion for {self.name}"

    def bundle(self) -> Bundle:
        """The files of an open suggestion."""
        files = {path: file_from_json(content) for path, content in self.files.items()}
        return Bundle(files, executable=frozenset(self.executable))
