from datetime import timedelta
from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from memoryhub.accounts.models import User
from memoryhub.bundles.bundle import Bundle
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record, between
from memoryhub.evals.models import Experiment
from memoryhub.harness.components import file_from_json
from memoryhub.llm.models import Endpoint
from skills.models import MOST_REPEATS, Skill, Suggestion, Version


class Method(models.TextChoices):
    LESSONS = "lessons", "Lesson appending"
    REFLECTIVE = "reflective", "Reflective edit"
    HARNESS2 = "harness2", "Harness²"
    META_HARNESS = "meta_harness", "Meta-Harness"
    MCE = "mce", "MCE"
    SHE = "she", "SHE"
    RECURIS = "recuris", "Recuris"
    MEMEVOLVE = "memevolve", "MemEvolve"


class Status(models.TextChoices):
    PLANNED = "planned"
    RUNNING = "running"
    PAUSED = "paused"
    FOUND = "found", "Found a change"
    NOTHING_FOUND = "nothing_found", "Nothing found"
    CANCELLED = "cancelled"
    FAILED = "failed"


OPEN = (Status.PLANNED, Status.RUNNING, Status.PAUSED)


class Campaign(Leased, Record):
    """A search for a better version. Running ones are the work list."""

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="campaigns")
    base = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="+")
    method = models.CharField(max_length=16, choices=Method)
    proposer = models.ForeignKey(Endpoint, null=True, on_delete=models.SET_NULL, related_name="+")
    # Empty when it has none: its method works by rule, or an outside agent proposes.
    proposer_model = models.CharField(max_length=200, blank=True)
    learning_skill = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="+")

    rounds = models.PositiveSmallIntegerField(default=3, validators=between(1, 20))
    candidates = models.PositiveSmallIntegerField(default=3, validators=between(1, 8), help_text="Designs a round.")
    batch = models.PositiveSmallIntegerField(
        default=20, validators=between(1, 1000), help_text="Learning cases that a round runs."
    )
    finalists = models.PositiveSmallIntegerField(
        default=2, validators=between(1, 8), help_text="Candidates that join the base in the finals."
    )
    extra = models.PositiveSmallIntegerField(
        default=20, validators=between(1, 1000), help_text="Further cases for the finals."
    )
    creativity = models.FloatField(
        default=0.5, validators=between(0, 1), help_text="How far a design may stray from its base, from 0 to 1."
    )
    repeats = models.PositiveSmallIntegerField(
        default=3, validators=between(2, MOST_REPEATS), help_text="Runs of each case that the proposer compares."
    )
    selection_percent = models.PositiveSmallIntegerField(
        "selection set (%)",
        default=30,
        validators=between(10, 70),
        help_text="The share of train cases that is kept from the proposer, to choose by.",
    )
    seed = models.PositiveIntegerField(default=0, help_text="It fixes the split, the batches and any design by rule.")
    token_budget = models.PositiveBigIntegerField(
        validators=between(1, 10**12), help_text="By default, twice the estimate."
    )
    minutes = models.PositiveIntegerField("time budget (minutes)", default=120, validators=between(1, 43_200))

    # An experiment with no trials, which holds the cases, the harness and the solver as they were at the start.
    frozen_setup = models.OneToOneField(Experiment, on_delete=models.CASCADE, related_name="campaign")
    selection_keys = ArrayField(models.CharField(max_length=100))
    estimate = models.JSONField()

    status = models.CharField(max_length=16, choices=Status, default=Status.PLANNED, db_index=True)
    message = models.TextField(blank=True)
    round = models.PositiveSmallIntegerField(default=0)
    # The search is over, and its best attempt is being compared.
    is_closing = models.BooleanField(default=False)
    # The best so far. It is the winner once the status is `found`.
    best = models.ForeignKey("Attempt", null=True, on_delete=models.SET_NULL, related_name="+")
    time_before = models.DurationField(default=timedelta)
    running_since = models.DateTimeField(null=True)
    planned_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    started_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    # What its winner became. If that changes several components, the first of their release or of their suggestions.
    version = models.OneToOneField(Version, null=True, on_delete=models.PROTECT, related_name="campaign")
    learning_draft = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="+")
    suggestion = models.ForeignKey(Suggestion, null=True, on_delete=models.SET_NULL, related_name="+")

    class Meta:
        ordering = ["-created_at", "id"]

    def __str__(self) -> str:
        return f"campaign {self.id.hex[:8]}"

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def elapsed(self) -> timedelta:
        """How long it has been running, without its pauses."""
        return self.time_before + (timezone.now() - self.running_since if self.running_since else timedelta())

    @property
    def winner(self) -> "Attempt | None":
        return self.best if self.status == Status.FOUND else None

    def origin_named(self, name: str) -> Version:
        """The version that its frozen harness has of this component."""
        number = self.frozen_setup.components.get(name=name).version
        assert number is not None, "A campaign's frozen setup is made of stored versions."
        return Version.objects.get(skill__project=self.skill.project_id, skill__name=name, number=number)

    @property
    def takes_proposals(self) -> bool:
        """Whether its proposer is an outside agent."""
        return self.method == Method.META_HARNESS and not self.proposer_model


class Verdict(models.TextChoices):
    """What an attempt's edit did, compared with the attempt before it."""

    HELPED = "helped"
    HURT = "hurt"
    NO_EFFECT = "no_effect", "No effect"
    CONFOUNDED = "confounded"
    # It was never executed: there was no edit, or it was not allowed, or it had been tried.
    DROPPED = "dropped"


class Attempt(Record):
    """One changed component, on top of what its ancestors changed in others. Attempt 0 is the base, unchanged."""

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="attempts")
    key = models.CharField(max_length=200)
    number = models.PositiveIntegerField()
    round = models.PositiveSmallIntegerField()
    parent = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="children")
    # The version that it edits, and the files in which it differs from that. A deleted file is null.
    origin = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="+")
    changes = models.JSONField(default=dict)
    digest = models.CharField(max_length=64, blank=True)
    context_tokens = models.PositiveIntegerField(default=0)
    # What it works on: a module, a part of a component, or a side of the skill.
    focus = models.CharField(max_length=200, blank=True)
    hypothesis = models.TextField(blank=True)
    # The instructions by which its text was built.
    learning_skill = models.TextField(blank=True)
    # Its name in the ablation, if it stands in that.
    stands_for = models.CharField(max_length=64, blank=True)
    proposed_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    verdict = models.CharField(max_length=16, choices=Verdict, blank=True)
    reason = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["campaign", "key"], name="campaigns_one_attempt_a_key"),
            models.UniqueConstraint(fields=["campaign", "number"], name="campaigns_one_attempt_a_number"),
        ]

    def __str__(self) -> str:
        return f"attempt {self.number}" if self.number else "the base"

    @property
    def is_dropped(self) -> bool:
        return self.verdict == Verdict.DROPPED

    @cached_property
    def edits(self) -> list["Attempt"]:
        """For each component that it or an ancestor changed, the last attempt that did. It is the first."""
        if self.parent is None:
            return []
        inherited = [each for each in self.parent.edits if self.is_dropped or each.origin_id != self.origin_id]
        return inherited if self.is_dropped else [self, *inherited]

    def bundle_of(self, origin: Version) -> Bundle:
        """The files that it has for the component of which `origin` is the frozen version."""
        edit = next((each for each in self.edits if each.origin_id == origin.id), None)
        return (edit or Attempt(origin=origin)).bundle

    @cached_property
    def bundle(self) -> Bundle:
        original = self.origin.bundle()
        assert original is not None, "A purge deletes the campaigns that used the version."
        changed = {path: file_from_json(content) for path, content in self.changes.items() if content is not None}
        kept = {path: content for path, content in original.files.items() if path not in self.changes}
        return Bundle(kept | changed, executable=original.executable)


class Stage(models.TextChoices):
    """Why a batch was executed."""

    COLLECT = "collect", "Runs to learn from"
    PROBE = "probe"
    TOURNAMENT = "tournament"
    FINALS = "finals"
    SELECTION = "selection"
    ABLATION = "ablation"
    RETRY = "retry", "Plain retry"


class Batch(Record):
    """One attempt, tried on some cases. Its trials are the traces."""

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="batches")
    key = models.CharField(max_length=200)
    # None for the harness without the component.
    attempt = models.ForeignKey(Attempt, null=True, on_delete=models.CASCADE, related_name="batches")
    experiment = models.OneToOneField(Experiment, on_delete=models.CASCADE, related_name="batch")
    stage = models.CharField(max_length=16, choices=Stage)
    round = models.PositiveSmallIntegerField()
    # The rest is written when its last trial is in. By case key: passed, failed, or null if unscored.
    results = models.JSONField(null=True)
    tokens = models.PositiveBigIntegerField(default=0)
    mean_tokens = models.FloatField(null=True)
    mean_latency_ms = models.FloatField(null=True)
    # Its place in a tournament or in the finals, from 1.
    rank = models.PositiveSmallIntegerField(null=True)

    class Meta:
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["campaign", "key"], name="campaigns_one_batch_a_key")]
        verbose_name_plural = "batches"

    def __str__(self) -> str:
        return self.key

    @property
    def passed(self) -> int:
        return sum(result is True for result in (self.results or {}).values())

    @property
    def total(self) -> int:
        return len(self.results or {})

    @property
    def unscored(self) -> int:
        return sum(result is None for result in (self.results or {}).values())

    @property
    def success(self) -> float:
        """The share of all its cases that passed, so an attempt gains nothing by breaking off on hard ones."""
        return self.passed / max(self.total, 1)


class Memo(Record):
    """A proposer's answer or a diagnosis, kept so that it is asked for or worked out once."""

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="memos")
    key = models.CharField(max_length=200)
    round = models.PositiveSmallIntegerField()
    # What the proposer was sent. None for a diagnosis.
    request = models.JSONField(null=True)
    # None until the proposer has answered.
    value = models.JSONField(null=True)
    tokens = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["campaign", "key"], name="campaigns_one_memo_a_key")]

    def __str__(self) -> str:
        return self.key
