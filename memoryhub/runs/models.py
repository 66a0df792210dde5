from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record, between
from memoryhub.runs.formats.annotations import ANNOTATIONS
from memoryhub.runs.formats.reported import ReportedRun

OPENING_CHARACTERS = 1000
# A note can become a card's lesson, which is no longer.
NOTE_CHARACTERS = 1000
# What a `ReportedRun` and its row hold under one name.
AS_REPORTED = (
    *("task", "messages", "format", "parts", "model", "input_tokens", "output_tokens", "cost", "latency_ms"),
    *("feedback", "note", "safety_incident", *ANNOTATIONS),
)


class Source(models.TextChoices):
    """Where an outcome came from, strongest first."""

    PERSON = "person", "Marked by a person"
    AGENT = "agent", "Reported"
    RULE = "rule", "By a project rule"
    DEFAULT = "default", "By default, after a wait"


class Run(Record):
    """One task that an agent did and reported. Everything here was redacted before it was stored."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="runs")
    # The agent's ids are looked up by hash, since what is shown of them may have been redacted.
    id_hash = models.CharField(max_length=64)
    external_id = models.TextField()
    subject_hash = models.CharField(max_length=64, blank=True)
    subject = models.TextField(blank=True)
    # Hashes of the contacts, names, addresses and birth dates that were redacted, by which erasure finds it.
    mentions = ArrayField(models.CharField(max_length=64), default=list)
    task = models.TextField(blank=True)
    # The task, or else the first thing that the user said, cut short for lists.
    title = models.TextField(blank=True)
    # The first thing that the user said, cut short.
    opening = models.TextField(blank=True)
    # Of the task, or else the opening. Both are set once, by the first send that has either.
    task_hash = models.CharField(max_length=64, blank=True)
    is_held_aside = models.BooleanField(default=False)
    # Empty for production, whose runs alone are counted and learnt from.
    environment = models.CharField(max_length=64, blank=True)
    # Elsewhere, the ids of the versions that its exposures name. No use is recorded for those.
    tried_versions = ArrayField(models.UUIDField(), default=list)
    messages = models.JSONField(default=list)
    step_count = models.PositiveIntegerField(default=0)
    skill_names = ArrayField(models.TextField(), default=list)
    format = models.CharField(max_length=20, blank=True)
    parts = models.JSONField(default=dict)

    metadata = models.JSONField(default=dict)
    tags = models.JSONField(default=list)
    session_id = models.TextField(blank=True)
    session_hash = models.CharField(max_length=64, blank=True)
    scores = models.JSONField(default=dict)

    started_at = models.DateTimeField()
    # False if it came in a file that gave no time. `started_at` is then when it was uploaded.
    is_dated = models.BooleanField(default=True)
    received_at = models.DateTimeField(help_text="When it last grew.")
    model = models.TextField(blank=True)
    input_tokens = models.PositiveIntegerField(null=True)
    output_tokens = models.PositiveIntegerField(null=True)
    cost = models.FloatField(null=True)
    latency_ms = models.PositiveIntegerField(null=True)

    feedback = models.TextField(blank=True)
    safety_incident = models.BooleanField(default=False)
    reported_success = models.BooleanField(null=True)
    success = models.BooleanField(null=True)
    source = models.CharField(max_length=16, choices=Source, blank=True)
    # What the person who marked it said.
    note = models.TextField(blank=True)
    # When it was last given a note, attached or detached. What a rule or a model made of it earlier is out of date.
    revised_at = models.DateTimeField(null=True)

    # Set by `browsing.visible_runs`.
    known_cost: float | None

    class Meta:
        ordering = ["-started_at", "id"]
        constraints = [models.UniqueConstraint(fields=["project", "id_hash"], name="trajectories_one_an_id")]
        indexes = [
            models.Index(fields=["project", "-started_at"], name="trajectories_by_time"),
            models.Index(fields=["project", "subject_hash"], name="trajectories_by_subject"),
            models.Index(fields=["project", "session_hash"], name="trajectories_by_session"),
            models.Index(fields=["project", "task_hash"], name="trajectories_by_task"),
            models.Index(fields=["project", "received_at"], name="trajectories_by_arrival"),
        ]

    def __str__(self) -> str:
        return f"run {self.id.hex[:8]}"

    @property
    def outcome(self) -> str:
        return {True: "success", False: "failure", None: "unknown"}[self.success]

    @property
    def cost_is_estimated(self) -> bool:
        return self.cost is None and self.known_cost is not None

    @property
    def attached_to(self) -> list[str]:
        return sorted(each.skill.name for each in self.attachments.all())

    def as_reported(self, run_id: str = "", subject: str = "") -> ReportedRun:
        """What the row holds, in the shape of a send. The id and the subject are not stored as they were sent."""
        shared = {name: getattr(self, name) for name in AS_REPORTED}
        return ReportedRun(run_id, subject=subject, success=self.reported_success, started_at=self.started_at, **shared)


class Import(Leased, Record):
    """Files of runs that were uploaded in the browser, for a worker to store. It stays for a while as their report."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="+")
    started_by = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    # What the runs are attached to.
    skill_name = models.TextField(blank=True)
    version = models.PositiveIntegerField(null=True)
    tries = models.PositiveSmallIntegerField(default=0)
    # Of its runs. Their total is known once the files have been read.
    stored = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(null=True)
    finished_at = models.DateTimeField(null=True)
    # Why nothing was stored.
    problem = models.TextField(blank=True)
    counts = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    ignored = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"import {self.id.hex[:8]}"


class ImportPart(models.Model):
    """A piece of a file that waits to be imported. It is not yet redacted, so no backup holds it."""

    job = models.ForeignKey(Import, on_delete=models.CASCADE, related_name="parts")
    # Its file's place in the upload, from 1.
    file = models.PositiveSmallIntegerField()
    encrypted = models.TextField()

    def __str__(self) -> str:
        return f"a part of file {self.file}"


class Rules(Record):
    """How a project keeps its runs and reads their outcomes. A project that has no row has the defaults."""

    project = models.OneToOneField(Project, on_delete=models.CASCADE, related_name="run_rules")
    retention_days = models.PositiveSmallIntegerField(
        default=90, validators=between(1, 3650), help_text="A run is deleted this long after it last grew."
    )
    redaction_patterns = models.TextField(
        blank=True, help_text="Regular expressions, one a line. Matches are removed from runs that arrive later."
    )
    thumbs_decide = models.BooleanField(default=True, help_text="A thumbs-down is a failure; a thumbs-up, a success.")
    handoff_tools = models.TextField(
        "hand-off tools", blank=True, help_text="Tool names, one a line. A run that calls one is a failure."
    )
    default_outcome = models.CharField(
        max_length=16,
        blank=True,
        choices=[("success", "Success"), ("failure", "Failure")],
        help_text="For a run that still has no outcome after the wait.",
    )
    default_after_hours = models.PositiveSmallIntegerField(
        "hours to wait", default=24, validators=between(1, 8760), help_text="Counted from when the run last grew."
    )
    sample_percent = models.PositiveSmallIntegerField(
        "share to mark (%)",
        default=10,
        validators=between(1, 100),
        help_text="Of the runs with no known outcome, how many wait for a person to mark them.",
    )
    held_aside_percent = models.PositiveSmallIntegerField(
        "share to hold aside (%)",
        default=20,
        validators=between(0, 90),
        help_text="Of tasks. Only reviewers can read their runs, and no proposer, so they can become holdout cases.",
    )

    class Meta:
        verbose_name_plural = "rules"

    def __str__(self) -> str:
        return "run rules"
