"""Canaries, and how each version fared with agents."""

from django.db import models
from django.utils import timezone

from memoryhub.accounts.models import Watched
from memoryhub.db.records import Record
from memoryhub.runs.models import Run
from skills.canary_monitor import STAKES, Monitor, Tally
from skills.models.versions import Version


class Verdict(models.TextChoices):
    COLLECTING = "collecting"
    SAFE = "safe"
    HARMFUL = "harmful"


def even_wealth() -> list[float]:
    """A zero for each stake. Only the first migration uses it, as a default."""
    return [0.0] * len(STAKES)


class Canary(Record):
    """A period in which an approved version is served to a share of subjects, and compared with the live one.

    The versions of a release share one, so a subject gets all of them or none. `version` is then one of them.
    """

    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="canaries")
    control = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="+")
    salt = models.CharField(max_length=32)
    percent = models.PositiveSmallIntegerField()
    expires_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    margin = models.FloatField()
    verdict = models.CharField(max_length=16, choices=Verdict, default=Verdict.COLLECTING)
    # The monitor's running counts, so that a request costs the same however many observations there are.
    tallies = models.JSONField(default=dict)

    class Meta:
        triggers = [Watched.SKILLS.trigger("salt", "percent", "expires_at")]

    @property
    def control_label(self) -> str:
        return "the harness before it" if self.version.release_id else self.control.label

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.margin, **{name: [Tally(*row) for row in rows] for name, rows in self.tallies.items()})

    @monitor.setter
    def monitor(self, monitor: Monitor) -> None:
        self.tallies = {name: rows for name, rows in vars(monitor).items() if name != "margin"}


class Observation(models.Model):
    """A subject's first outcome in a canary: the only one that the monitor counts."""

    canary = models.ForeignKey(Canary, on_delete=models.CASCADE, related_name="observations")
    subject_hash = models.CharField(max_length=64)
    on_canary = models.BooleanField()
    share = models.FloatField()
    failed = models.BooleanField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["canary", "subject_hash"], name="skills_each_subject_once")]

    def __str__(self) -> str:
        return self.subject_hash


class ServedAs(models.TextChoices):
    LIVE = "live"
    PINNED = "pinned"
    CANARY = "canary"
    CONTROL = "control"


class Use(models.Model):
    """One use of a version by an agent, and how it went. It holds no text, and outlives its run."""

    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="uses")
    # A hash of the run's id, or of the exposure when there is no run.
    key = models.CharField(max_length=64)
    run = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="uses")
    at = models.DateTimeField()
    # When MemoryHub first heard of it. Release 0.1.0 did not record that.
    reported_at = models.DateTimeField(null=True, default=timezone.now)
    success = models.BooleanField(null=True)
    safety_incident = models.BooleanField(default=False)
    # From the exposure. They are empty when a run only named the version.
    served_as = models.CharField(max_length=16, choices=ServedAs, blank=True)
    canary = models.ForeignKey(Canary, null=True, on_delete=models.PROTECT, related_name="+")
    share = models.FloatField(null=True)
    subject_hash = models.CharField(max_length=64, blank=True)
    exposure_hash = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "version"], name="skills_each_use_once")]
        indexes = [
            models.Index(fields=["version", "at"], name="skills_use_by_time"),
            models.Index(fields=["version", "reported_at"], name="skills_use_by_report"),
            models.Index(fields=["at"], condition=models.Q(success=False), name="skills_failed_uses"),
            models.Index(fields=["exposure_hash"], name="skills_use_by_exposure"),
        ]

    def __str__(self) -> str:
        return f"use of {self.version}"
