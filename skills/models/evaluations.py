"""What the gates demand, and what they made of an evaluation."""

from django.core.validators import MinValueValidator
from django.db import models

from memoryhub.accounts.models import Project
from memoryhub.db.records import Record, between
from memoryhub.evals.models import Experiment
from skills.models.versions import Version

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
