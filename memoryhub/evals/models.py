from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.evals.checks import parse_check
from memoryhub.evals.specs import CaseSpec, Role, input_text
from memoryhub.llm.models import Endpoint
from memoryhub.records import Record
from memoryhub.trajectories.models import Trajectory

ROLE_CHOICES = [(role.value, role.value.capitalize()) for role in Role]


class Suite(Record):
    """The cases of one thing under test."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="+")
    name = models.CharField(max_length=64)
    # Digests of the cases' content, rewritten on each change, so that noticing a change reads no case.
    safety_digest = models.CharField(max_length=64, blank=True)
    protected_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="evals_one_suite_a_name")]

    def __str__(self) -> str:
        return self.name


class CaseContent(Record):
    key = models.CharField(max_length=100)
    role = models.CharField(max_length=16, choices=ROLE_CHOICES)
    input = models.JSONField()
    expected = models.TextField(blank=True)
    checks = models.JSONField(default=list)
    fingerprint = models.CharField(max_length=64)
    # Of the input, the reference answer and the checks together.
    digest = models.CharField(max_length=64)
    # Of the run that it was made from, and that run's subject. Erasure finds it by these after the run has gone.
    run_hash = models.CharField(max_length=64, blank=True)
    subject_hash = models.CharField(max_length=64, blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def spec(self) -> CaseSpec:
        return CaseSpec(self.key, Role(self.role), self.input, self.expected, tuple(map(parse_check, self.checks)))

    @property
    def text(self) -> str:
        return input_text(self.input)


class Case(CaseContent):
    suite = models.ForeignKey(Suite, on_delete=models.CASCADE, related_name="cases")
    # Its digest as it came inside a bundle, if it did.
    bundled_digest = models.CharField(max_length=64, blank=True)
    trajectory = models.ForeignKey(Trajectory, null=True, on_delete=models.SET_NULL, related_name="cases")

    class Meta:
        ordering = ["created_at", "key"]
        constraints = [models.UniqueConstraint(fields=["suite", "key"], name="evals_one_case_a_key")]

    @property
    def from_bundle(self) -> bool:
        return bool(self.bundled_digest)


class HeldUpload(Record):
    """A file of cases that waits while its owner looks at the preview."""

    suite = models.ForeignKey(Suite, on_delete=models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    filename = models.CharField(max_length=255)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.filename


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    INCOMPLETE = "incomplete"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class Evaluation(Record):
    """Two prompts run on the same cases. It holds its own copy of all that it needs, bar the API key."""

    suite = models.ForeignKey(Suite, on_delete=models.PROTECT, related_name="evaluations")
    started_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    endpoint = models.ForeignKey(Endpoint, null=True, on_delete=models.SET_NULL, related_name="+")
    endpoint_name = models.CharField(max_length=64, blank=True)
    behaviour = models.JSONField(default=dict)
    input_price = models.DecimalField(max_digits=10, decimal_places=4, null=True)
    output_price = models.DecimalField(max_digits=10, decimal_places=4, null=True)
    baseline_prompt = models.TextField(blank=True)
    candidate_prompt = models.TextField(blank=True)
    repeats = models.PositiveSmallIntegerField(default=1)
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    message = models.TextField(blank=True)
    # The worker that may claim trials, and when it was last heard from.
    driver = models.UUIDField(null=True)
    heartbeat_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def compared_nothing(self) -> bool:
        """It finished with no case that both arms answered: there were none, or every call failed."""
        return self.status == Status.DONE and not self.cases.filter(shown_repeat__isnull=False).exists()

    def prompt(self, arm: str) -> str:
        return self.candidate_prompt if arm == Arm.CANDIDATE else self.baseline_prompt


class Outcome(models.TextChoices):
    """What one case says of the candidate."""

    LOSS = "loss"
    WIN = "win"
    BOTH_FAIL = "both_fail", "Both fail"
    BOTH_PASS = "both_pass", "Both pass"
    UNSCORED = "unscored"
    UNVOTED = "unvoted", "Needs votes"


class FrozenCase(CaseContent):
    """A case as it stood when its evaluation began."""

    evaluation = models.ForeignKey(Evaluation, on_delete=models.CASCADE, related_name="cases")
    vote_only = models.BooleanField()
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.UNSCORED)
    # The first repeat that both arms answered, and whether those two answers differ.
    shown_repeat = models.PositiveSmallIntegerField(null=True)
    differs = models.BooleanField(default=False)


class Arm(models.TextChoices):
    BASELINE = "baseline"
    CANDIDATE = "candidate"


class TrialStatus(models.TextChoices):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    ANSWERED = "answered"  # The case is vote-only.
    UNSCORED = "unscored"


GRADED = (TrialStatus.PASSED, TrialStatus.FAILED, TrialStatus.ANSWERED)


class Trial(models.Model):
    """One call to the model. Pending trials are the work list."""

    evaluation = models.ForeignKey(Evaluation, on_delete=models.CASCADE, related_name="trials")
    case = models.ForeignKey(FrozenCase, on_delete=models.CASCADE, related_name="trials")
    arm = models.CharField(max_length=16, choices=Arm)
    repeat = models.PositiveSmallIntegerField()
    status = models.CharField(max_length=16, choices=TrialStatus, default=TrialStatus.PENDING)
    leased_by = models.UUIDField(null=True)
    leased_until = models.DateTimeField(null=True)
    output = models.TextField(blank=True)
    flaw = models.TextField(blank=True)
    # What each code check said, in the case's order.
    grades = models.JSONField(default=list)
    input_tokens = models.PositiveIntegerField(null=True)
    output_tokens = models.PositiveIntegerField(null=True)
    latency_ms = models.PositiveIntegerField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["case", "arm", "repeat"], name="evals_each_trial_once")]
        indexes = [
            models.Index(fields=["evaluation", "id"], condition=models.Q(status="pending"), name="evals_pending"),
            models.Index(fields=["leased_until"], condition=models.Q(leased_by__isnull=False), name="evals_leased"),
        ]

    def __str__(self) -> str:
        return f"{self.arm}, run {self.repeat + 1}"
