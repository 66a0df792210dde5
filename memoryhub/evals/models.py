from typing import Any

from django.db import models

from memoryhub.accounts.erasures import ERASED
from memoryhub.accounts.models import Project, User
from memoryhub.evals.checks import parse_check
from memoryhub.evals.judges.agreement import Side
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


class Job(Record):
    """Calls to a model that a worker goes through."""

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    message = models.TextField(blank=True)
    # The worker that may claim its calls, and when it was last heard from.
    driver = models.UUIDField(null=True)
    heartbeat_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE


class Call(models.Model):
    """A row of a work list, which one worker at a time may lease."""

    leased_by = models.UUIDField(null=True)
    leased_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Evaluation(Job):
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
    # The judges that counted when it began. Their questions can be listed only once the outputs are in.
    panel: "models.ManyToManyField[Edition, Any]" = models.ManyToManyField("Edition", related_name="evaluations")
    has_unlisted_rulings = models.BooleanField(default=False)
    finished_at = models.DateTimeField(null=True)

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
    # What `outcome` rests on: the code checks, those with the panel, and blind votes. Empty where none was asked.
    checked = models.CharField(max_length=16, choices=Outcome, blank=True)
    judged = models.CharField(max_length=16, choices=Outcome, blank=True)
    voted = models.CharField(max_length=16, choices=Outcome, blank=True)
    # The first repeat that both arms answered, and whether those two answers differ.
    shown_repeat = models.PositiveSmallIntegerField(null=True)
    differs = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["evaluation"], condition=~models.Q(voted=""), name="evals_voted")]


class Arm(models.TextChoices):
    BASELINE = "baseline"
    CANDIDATE = "candidate"


class TrialStatus(models.TextChoices):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    ANSWERED = "answered"  # The case has no code check.
    UNSCORED = "unscored"


GRADED = (TrialStatus.PASSED, TrialStatus.FAILED, TrialStatus.ANSWERED)


class Trial(Call):
    """One call to the model. Pending trials are the work list."""

    evaluation = models.ForeignKey(Evaluation, on_delete=models.CASCADE, related_name="trials")
    case = models.ForeignKey(FrozenCase, on_delete=models.CASCADE, related_name="trials")
    arm = models.CharField(max_length=16, choices=Arm)
    repeat = models.PositiveSmallIntegerField()
    status = models.CharField(max_length=16, choices=TrialStatus, default=TrialStatus.PENDING)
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


class Judge(Record):
    """A model that grades outputs, or the name under which another tool's recorded verdicts were imported."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="judges")
    name = models.CharField(max_length=64)
    is_recorded = models.BooleanField(default=False)
    is_enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["is_recorded", "name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="evals_one_judge_a_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def edition(self) -> "Edition":
        return self.editions.select_related("endpoint").latest("number")


class Edition(Job):
    """A judge with one model and one text of instructions. Its job is its calibration, which no other inherits."""

    judge = models.ForeignKey(Judge, on_delete=models.CASCADE, related_name="editions")
    number = models.PositiveIntegerField()
    endpoint = models.ForeignKey(Endpoint, null=True, blank=True, on_delete=models.SET_NULL, related_name="+")
    behaviour = models.JSONField(default=dict)
    instructions = models.TextField(blank=True)

    class Meta:
        ordering = ["judge__name", "-number"]
        constraints = [models.UniqueConstraint(fields=["judge", "number"], name="evals_one_edition_a_number")]

    def __str__(self) -> str:
        return f"{self.judge}, edition {self.number}"

    @property
    def model(self) -> str:
        return str(self.behaviour.get("model", ""))

    @property
    def is_intact(self) -> bool:
        """Whether asking it today would be asking the judge that was calibrated."""
        return self.endpoint is not None and self.endpoint.behaviour == self.behaviour and self.instructions != ERASED

    def is_the_model_of(self, evaluation: Evaluation) -> bool:
        return self.model.casefold() == str(evaluation.behaviour.get("model", "")).casefold()


class LabelledPair(Record):
    """Two outputs, and which of them people found better. It came from a file."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="labelled_pairs")
    source = models.CharField(max_length=255)
    # The same whichever output comes first.
    digest = models.CharField(max_length=64)
    input = models.TextField()
    first = models.TextField(blank=True)
    second = models.TextField(blank=True)
    expected = models.TextField(blank=True)
    rubric = models.TextField(blank=True)
    label = models.CharField(max_length=16, choices=[(side.value, side.value) for side in Side])

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="evals_each_labelled_pair_once")]

    def __str__(self) -> str:
        return f"a pair of {self.source}"


class Answer(models.TextChoices):
    """The values of `Side` and some of `TrialStatus`."""

    PENDING = "pending"
    UNSCORED = "unscored"
    FIRST = "first"
    SECOND = "second"
    TIE = "tie"
    PASSED = "passed"
    FAILED = "failed"


class Ruling(Call):
    """One question to a judge: a pair in one order, or one rubric of one trial. It holds none of their text.

    A case's pair has the baseline's output first, and a side names an output however it was shown.
    """

    edition = models.ForeignKey(Edition, on_delete=models.CASCADE, related_name="rulings")
    # The evaluation that waits for it. None when it is asked only to calibrate.
    evaluation = models.ForeignKey(Evaluation, null=True, on_delete=models.CASCADE, related_name="rulings")
    pair = models.ForeignKey(LabelledPair, null=True, on_delete=models.CASCADE, related_name="rulings")
    case = models.ForeignKey(FrozenCase, null=True, on_delete=models.CASCADE, related_name="rulings")
    is_swapped = models.BooleanField(default=False)
    trial = models.ForeignKey(Trial, null=True, on_delete=models.CASCADE, related_name="rulings")
    # Its place among the case's rubrics.
    rubric = models.PositiveSmallIntegerField(default=0)
    # A hash of the request, so that asking the same again cannot bring another answer.
    request = models.CharField(max_length=64, blank=True)
    answer = models.CharField(max_length=16, choices=Answer, default=Answer.PENDING)
    # Always our own words, since an endpoint's can quote the request.
    flaw = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["edition", "pair", "is_swapped"], name="evals_each_pair_ruled_once"),
            models.UniqueConstraint(
                fields=["edition", "case", "is_swapped"], condition=models.Q(trial=None), name="evals_each_case_once"
            ),
            models.UniqueConstraint(fields=["edition", "trial", "rubric"], name="evals_each_rubric_ruled_once"),
        ]
        indexes = [
            models.Index(fields=["edition", "id"], condition=models.Q(answer="pending"), name="evals_unruled"),
            models.Index(fields=["edition", "request"], name="evals_ruling_requests"),
            models.Index(fields=["leased_until"], condition=models.Q(leased_by__isnull=False), name="evals_in_ruling"),
        ]

    def __str__(self) -> str:
        return f"ruling of {self.edition}"
