"""What the gates demand, and what they made of an evaluation."""

from collections.abc import Iterable

from django.core.validators import MinValueValidator
from django.db import models

from memoryhub.accounts.models import Project
from memoryhub.db.records import Record, between
from memoryhub.evals.models import Experiment
from skills.models.versions import Release, Version, has_a_model

MOST_REPEATS = 9


class Purpose(models.TextChoices):
    GATING = "gating", "Evaluation"
    DRY_RUN = "trial", "Dry run"
    ADOPTION = "adoption", "Adoption"
    EMERGENCY = "emergency", "Emergency publish"
    SOLVER = "solver", "Further evaluation"
    RERUN = "rerun", "Safety rerun"


# Those that run no case, and decide only the gates that read the version's files.
FILES_ONLY = (Purpose.ADOPTION, Purpose.EMERGENCY)
# Those that have gates, and move their version.
DECIDING = (Purpose.GATING, *FILES_ONLY)


class Evaluation(models.Model):
    """A test of a version against its baseline, and what the gates made of it. Its experiment holds the trials."""

    experiment = models.OneToOneField(Experiment, primary_key=True, on_delete=models.PROTECT, related_name="evaluation")
    version = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="evaluations")
    baseline = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="baseline_of")
    # If it is of a release, `version` is the first of that, and these are the baselines of the others.
    release = models.ForeignKey(Release, null=True, on_delete=models.PROTECT, related_name="evaluations")
    other_baselines = models.ManyToManyField(Version, related_name="+")
    purpose = models.CharField(max_length=16, choices=Purpose)
    # Frozen at the start.
    policy = models.JSONField()
    safety_digest = models.CharField(max_length=64, blank=True)
    protected_digest = models.CharField(max_length=64, blank=True)
    # `arms.Surroundings.summary`, of what both arms ran with.
    surroundings = models.JSONField(default=dict)
    bundle_faults = models.JSONField(default=list)
    holdout_uses = models.PositiveIntegerField(default=0)
    # Written at the end, and again whenever votes are locked.
    gates = models.JSONField(default=list)
    votes = models.JSONField(default=dict)
    report = models.JSONField(default=dict)

    class Meta:
        ordering = ["-experiment__created_at"]

    def __str__(self) -> str:
        return f"{self.get_purpose_display()} of {self.release or self.version}"

    @property
    def versions(self) -> list[Version]:
        return self.release.members if self.release else [self.version]

    @property
    def baselines(self) -> list[Version]:
        return [*filter(None, [self.baseline]), *(self.other_baselines.all() if self.release_id else ())]

    def baseline_for(self, version: Version) -> Version | None:
        """What the baseline arm had of this version's skill."""
        return next((each for each in self.baselines if each.skill_id == version.skill_id), None)

    @property
    def spans_skills(self) -> bool:
        """Whether it tests several skills in their own right, so that its results are also given for each."""
        return self.release_id is not None or self.changes_model

    @property
    def changes_model(self) -> bool:
        return self.purpose != Purpose.RERUN and has_a_model(self.versions)

    @property
    def candidate_label(self) -> str:
        return (self.release or self.version).label

    @property
    def baseline_heading(self) -> str:
        return "Baseline" if self.release_id else self.baseline.label if self.baseline else "No skill"

    @property
    def baseline_label(self) -> str:
        if self.purpose == Purpose.RERUN:
            return f"{self.version.label} as reviewed"
        if self.release_id:
            return "the harness before it"
        return self.baseline.label if self.baseline else "no skill"


def evaluations_of(versions: Iterable[Version]) -> models.QuerySet[Evaluation]:
    """The evaluations of these versions, alone or in their releases."""
    releases = Release.objects.filter(versions__in=versions)
    return Evaluation.objects.filter(models.Q(version__in=versions) | models.Q(release__in=releases))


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
        default=1, validators=between(1, MOST_REPEATS), help_text="The fewest trials of each case on each arm."
    )
    pairs = models.PositiveSmallIntegerField(
        default=10, validators=between(1, 200), help_text="Pairs a reviewer is given, beside vote-only cases."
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


def policy_of(project: Project) -> Policy:
    return Policy.objects.filter(project=project).first() or Policy()
