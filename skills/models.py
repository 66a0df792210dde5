import pgtrigger
from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from memoryhub.accounts.models import Project, User
from memoryhub.evals.models import Case, Evaluation, Suite
from memoryhub.harness.components import Component, file_from_json
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.records import Record
from memoryhub.trajectories.models import Trajectory
from memoryhub.validation import between
from skills.bundles.bundle import Bundle, is_served
from skills.monitor import STAKES, Monitor

MOST_REPEATS = 9
KIND_CHOICES = [(kind.value, kind.replace("_", " ").capitalize()) for kind in Kind]
TRIGGER_CHOICES = [
    (Trigger.ALWAYS.value, "Always"),
    (Trigger.FILES.value, "By file pattern"),
    (Trigger.REQUEST.value, "On request"),
    (Trigger.MANUAL.value, "Manual"),
]


class Skill(Record):
    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="skills")
    name = models.CharField(max_length=64)
    suite = models.OneToOneField(Suite, on_delete=models.PROTECT, related_name="skill")
    # That of its first version, and so of all.
    kind = models.CharField(max_length=32, choices=KIND_CHOICES, default=Kind.SKILL.value)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="skills_one_skill_a_name")]
        triggers = [pgtrigger.ReadOnly(name="fixed_kind", fields=["kind"])]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def published(self) -> list["Version"]:
        """At most one. It is a list so that `prefetch_live` can fill it for many skills at once."""
        return list(self.versions.filter(state=State.PUBLISHED))

    @property
    def live(self) -> "Version | None":
        return self.published[0] if self.published else None


def prefetch_live(through: str = "") -> models.Prefetch:
    published = Version.objects.filter(state=State.PUBLISHED).defer("instructions")
    return models.Prefetch(f"{through}versions", published, to_attr="published")


class State(models.TextChoices):
    DRAFT = "draft"
    EVALUATING = "evaluating"
    CANDIDATE = "candidate"
    APPROVED = "approved"
    CANARY = "canary"
    PUBLISHED = "published"
    DEPRECATED = "deprecated"
    REJECTED = "rejected"
    QUARANTINED = "quarantined"


UNDECIDED = (State.DRAFT, State.EVALUATING, State.CANDIDATE)
ON_ITS_WAY = (*UNDECIDED, State.APPROVED, State.CANARY)
SERVABLE = (State.PUBLISHED, State.DEPRECATED)


class Version(Record):
    """One bundle of a skill. Its content never changes, and only `lifecycle` writes its state."""

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    digest = models.CharField(max_length=64)
    file_count = models.PositiveSmallIntegerField()
    # Read from SKILL.md once, so that serving parses nothing.
    description = models.TextField(blank=True)
    instructions = models.TextField(blank=True)
    trigger = models.CharField(max_length=16, choices=TRIGGER_CHOICES, default=Trigger.REQUEST.value)
    paths = models.JSONField(default=list)
    config = models.JSONField(default=dict)
    declared_version = models.TextField(blank=True)
    problems = models.JSONField(default=list)
    note = models.TextField(blank=True)
    submitted_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    submitter_reads_holdout = models.BooleanField()
    # The rejected version with the same content, if this is a second try.
    retry_of = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    # Those whose words a proposer put into it. It is theirs too.
    coauthors = models.ManyToManyField(User, related_name="+")
    # The failures that a proposer made it to fix. They are no other version's source cases.
    claims = models.ManyToManyField(Case, related_name="claimed_by")

    state = models.CharField(max_length=16, choices=State, default=State.DRAFT)
    state_since = models.DateTimeField(auto_now_add=True)
    state_reason = models.TextField(blank=True)
    # The evaluation that gates it now. Not one-to-one: changing a unique column blocks rows that refer to this one.
    assessment = models.ForeignKey("Assessment", null=True, on_delete=models.PROTECT, related_name="+")
    # Its canary, or its last one.
    rollout = models.ForeignKey("Rollout", null=True, on_delete=models.PROTECT, related_name="+")
    first_published_at = models.DateTimeField(null=True)
    rejected_under = models.JSONField(null=True)
    self_approved = models.BooleanField(default=False)
    is_purged = models.BooleanField(default=False)

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["skill", "number"], name="skills_one_version_a_number"),
            models.UniqueConstraint(
                fields=["skill"], condition=models.Q(state="published"), name="skills_one_live_version"
            ),
            models.UniqueConstraint(fields=["skill"], condition=models.Q(state="canary"), name="skills_one_canary"),
            models.CheckConstraint(
                condition=models.Q(is_purged=False) | models.Q(state="quarantined"), name="skills_purged_is_quarantined"
            ),
        ]
        indexes = [models.Index(fields=["state", "state_since"], name="skills_version_by_state")]
        triggers = [
            pgtrigger.Protect(name="kept_for_good", operation=pgtrigger.Delete),
            pgtrigger.ReadOnly(
                name="fixed_identity", fields=["skill", "number", "digest", "file_count", "submitted_by", "trigger"]
            ),
            pgtrigger.Protect(
                name="fixed_text",
                operation=pgtrigger.Update,
                condition=pgtrigger.Condition(
                    "ROW(OLD.description, OLD.instructions, OLD.paths, OLD.config, OLD.is_purged)"
                    " IS DISTINCT FROM ROW(NEW.description, NEW.instructions, NEW.paths, NEW.config, NEW.is_purged)"
                    " AND NOT (NEW.is_purged AND NEW.description = '' AND NEW.instructions = ''"
                    " AND NEW.paths = '[]' AND NEW.config = '{}')"
                ),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.skill.name} {self.label}"

    @property
    def label(self) -> str:
        return f"v{self.number}"

    @property
    def evidence(self) -> "Assessment":
        """`assessment`, for code that has checked the version to be in a state that has one."""
        assert self.assessment is not None
        return self.assessment

    def bundle(self) -> Bundle | None:
        """Its files, unless they were purged."""
        return bundle_of(files) if (files := self.files.all()) else None

    def component(self, *, with_files: bool = False) -> Component:
        """What an agent is given of it."""
        files = [file for file in self.files.all() if is_served(file.path)] if with_files else []
        return Component(
            name=self.skill.name,
            kind=Kind(self.skill.kind),
            trigger=Trigger(self.trigger),
            paths=tuple(self.paths),
            description=self.description,
            instructions=self.instructions,
            config=self.config,
            version=self.number,
            files={file.path: bytes(file.content) for file in files},
            executable=frozenset(file.path for file in files if file.is_executable),
        )


class File(models.Model):
    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="files")
    path = models.TextField()
    content = models.BinaryField()
    is_executable = models.BooleanField(default=False)

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["version", "path"], name="skills_one_file_a_path")]
        triggers = [
            pgtrigger.Protect(name="fixed_content", operation=pgtrigger.Update),
            pgtrigger.Trigger(
                name="no_late_files",
                when=pgtrigger.Before,
                operation=pgtrigger.Insert,
                func="""
                    IF (SELECT is_purged OR file_count <= (
                            SELECT count(*) FROM skills_file WHERE version_id = NEW.version_id
                        ) FROM skills_version WHERE id = NEW.version_id) THEN
                        RAISE EXCEPTION 'Cannot add a file to a stored version';
                    END IF;
                    RETURN NEW;
                """,
            ),
            pgtrigger.Trigger(
                name="deleted_only_by_purge",
                when=pgtrigger.Before,
                operation=pgtrigger.Delete,
                func="""
                    IF NOT (SELECT is_purged FROM skills_version WHERE id = OLD.version_id) THEN
                        RAISE EXCEPTION 'Cannot delete a file of a version that is not purged';
                    END IF;
                    RETURN OLD;
                """,
            ),
        ]

    def __str__(self) -> str:
        return self.path


def bundle_of(files: models.QuerySet[File]) -> Bundle:
    executable = frozenset(file.path for file in files if file.is_executable)
    return Bundle({file.path: bytes(file.content) for file in files}, executable=executable)


class Purpose(models.TextChoices):
    GATING = "gating", "Evaluation"
    TRIAL = "trial", "Trial run"
    ADOPTION = "adoption", "Adoption"
    SOLVER = "solver", "Further evaluation"
    RERUN = "rerun", "Safety rerun"


# Those that have gates, and move their version.
DECIDING = (Purpose.GATING, Purpose.ADOPTION)


class Assessment(models.Model):
    """What an evaluation's anonymous arms stand for, and what the gates made of it."""

    evaluation = models.OneToOneField(Evaluation, primary_key=True, on_delete=models.PROTECT, related_name="assessment")
    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="assessments")
    baseline = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="baseline_of")
    purpose = models.CharField(max_length=16, choices=Purpose)
    # Frozen at the start.
    policy = models.JSONField()
    safety_digest = models.CharField(max_length=64, blank=True)
    protected_digest = models.CharField(max_length=64, blank=True)
    bundle_faults = models.JSONField(default=list)
    holdout_uses = models.PositiveIntegerField(default=0)
    # Written at the end, and again whenever votes are locked.
    gates = models.JSONField(default=list)
    votes = models.JSONField(default=dict)
    report = models.JSONField(default=dict)

    class Meta:
        ordering = ["-evaluation__created_at"]

    def __str__(self) -> str:
        return f"{self.get_purpose_display()} of {self.version}"

    @property
    def baseline_label(self) -> str:
        if self.purpose == Purpose.RERUN:
            return f"{self.version.label} as reviewed"
        return self.baseline.label if self.baseline else "no skill"


class Policy(Record):
    """What a project's gates demand. A project that has no row has the defaults."""

    project = models.OneToOneField(Project, on_delete=models.CASCADE, related_name="policy")
    approvers = models.PositiveSmallIntegerField(
        default=1, validators=between(1, 10), help_text="How many people must approve a version."
    )
    strict = models.BooleanField(default=False, help_text="No unknown gate can be waived.")
    endpoint = models.CharField(
        "gating endpoint", max_length=64, blank=True, help_text="If set, only this endpoint's results count."
    )
    repeats = models.PositiveSmallIntegerField(
        default=1, validators=between(1, MOST_REPEATS), help_text="The fewest runs of each case on each arm."
    )
    pairs = models.PositiveSmallIntegerField(
        default=10, validators=between(1, 200), help_text="Pairs a reviewer is dealt, beside vote-only cases."
    )
    alpha = models.FloatField(
        "significance level",
        default=0.05,
        validators=between(0.0001, 0.2),
        help_text="The largest one-sided p that counts as a gain or as harm.",
    )
    margin = models.FloatField(
        "no-worse margin",
        default=0.05,
        validators=between(0.001, 0.5),
        help_text="How far below the baseline still counts as no worse; 0.05 is 5 points.",
    )
    least_cases = models.PositiveIntegerField(
        "cases for no worse",
        default=60,
        validators=between(1, 20_000),
        help_text="The fewest scored holdout cases that can show it.",
    )
    token_saving = models.FloatField(
        default=0.1,
        validators=between(0.01, 1),
        help_text="The fall in tokens that makes no worse worth having; 0.1 is 10%.",
    )
    most_unscored = models.FloatField(
        "unscored share",
        default=0.05,
        validators=between(0, 0.5),
        help_text="Past this share of holdout cases with no result, the gate is unknown.",
    )
    most_holdout_uses = models.PositiveSmallIntegerField(
        "holdout uses",
        default=10,
        validators=between(1, 1000),
        help_text="Evaluations that a holdout can take before half its cases must be new.",
    )
    token_limit = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1)], help_text="Mean tokens a case, in and out."
    )
    latency_limit_ms = models.PositiveIntegerField(
        "latency limit", null=True, blank=True, validators=[MinValueValidator(1)], help_text="Mean milliseconds a case."
    )
    always_on_tokens = models.PositiveIntegerField(
        "always-on budget",
        null=True,
        blank=True,
        default=8000,
        validators=[MinValueValidator(1)],
        help_text="Estimated tokens that all always-on components may add to a request. Empty for no limit.",
    )

    class Meta:
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        return "gate policy"


class RerunSchedule(Record):
    """When a project's safety cases are run again on what is live. A project that has no row has none."""

    project = models.OneToOneField(Project, on_delete=models.CASCADE, related_name="+")
    every_hours = models.PositiveSmallIntegerField(
        "every (hours)", null=True, blank=True, validators=between(1, 720), help_text="Leave it empty for never."
    )
    endpoint = models.CharField(
        max_length=64, blank=True, help_text="By default, the one on which each live version was evaluated."
    )
    due_at = models.DateTimeField(null=True, blank=True, editable=False)

    def __str__(self) -> str:
        return "schedule of safety reruns"


class Verdict(models.TextChoices):
    COLLECTING = "collecting"
    SAFE = "safe"
    HARMFUL = "harmful"


def _even() -> list[float]:
    return [0.0] * len(STAKES)


class Rollout(Record):
    """One canary, from its start to its end."""

    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="rollouts")
    control = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="+")
    salt = models.CharField(max_length=32)
    percent = models.PositiveSmallIntegerField()
    expires_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    margin = models.FloatField()
    verdict = models.CharField(max_length=16, choices=Verdict, default=Verdict.COLLECTING)
    harm_wealth = models.JSONField(default=_even)
    safety_wealth = models.JSONField(default=_even)

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.margin, tuple(self.harm_wealth), tuple(self.safety_wealth))


class Observation(models.Model):
    """A subject's first outcome in a canary: the only one that the monitor counts."""

    rollout = models.ForeignKey(Rollout, on_delete=models.CASCADE, related_name="observations")
    subject_hash = models.CharField(max_length=64)
    on_canary = models.BooleanField()
    share = models.FloatField()
    failed = models.BooleanField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rollout", "subject_hash"], name="skills_each_subject_once")]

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
    trajectory = models.ForeignKey(Trajectory, null=True, on_delete=models.SET_NULL, related_name="uses")
    at = models.DateTimeField()
    success = models.BooleanField(null=True)
    safety_incident = models.BooleanField(default=False)
    # From the exposure. They are empty when a run only named the version.
    served_as = models.CharField(max_length=16, choices=ServedAs, blank=True)
    rollout = models.ForeignKey(Rollout, null=True, on_delete=models.PROTECT, related_name="+")
    share = models.FloatField(null=True)
    subject_hash = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "version"], name="skills_each_use_once")]
        indexes = [models.Index(fields=["version", "at"], name="skills_use_by_time")]

    def __str__(self) -> str:
        return f"use of {self.version}"


class Fate(models.TextChoices):
    OPEN = "open"
    ADOPTED = "adopted"
    DISMISSED = "dismissed"


class Suggestion(Record):
    """A guardrail as a machine would have it. It is no version until a person adopts it."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="suggestions")
    name = models.CharField(max_length=64)
    kind = models.CharField(max_length=32, choices=KIND_CHOICES)
    digest = models.CharField(max_length=64)
    # Emptied once it is decided, so that purging the adopted version leaves no copy behind.
    files = models.JSONField()
    executable = models.JSONField(default=list)
    reason = models.TextField(blank=True)
    runs = models.ManyToManyField(Trajectory, related_name="+")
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
