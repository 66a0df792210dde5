"""Judges, the labelled pairs that calibrate them, and the questions that they are asked."""

from django.db import models

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import ERASED
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record
from memoryhub.evals.models.experiments import Experiment, FrozenCase, Job, Trial
from memoryhub.evals.specs import Side
from memoryhub.llm.models import Endpoint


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
    def judge_version(self) -> "JudgeVersion":
        return self.judge_versions.select_related("endpoint").latest("number")


class JudgeVersion(Job):
    """A judge with one model and one text of instructions. Its job is its calibration, which no other inherits."""

    judge = models.ForeignKey(Judge, on_delete=models.CASCADE, related_name="judge_versions")
    number = models.PositiveIntegerField()
    endpoint = models.ForeignKey(Endpoint, null=True, blank=True, on_delete=models.SET_NULL, related_name="+")
    behaviour = models.JSONField(default=dict)
    instructions = models.TextField(blank=True)

    class Meta:
        ordering = ["judge__name", "-number"]
        constraints = [models.UniqueConstraint(fields=["judge", "number"], name="evals_one_edition_a_number")]

    def __str__(self) -> str:
        return f"{self.judge}, version {self.number}"

    @property
    def model(self) -> str:
        return str(self.behaviour.get("model", ""))

    @property
    def is_intact(self) -> bool:
        """Whether asking it today would be asking the judge that was calibrated."""
        return self.endpoint is not None and self.endpoint.behaviour == self.behaviour and self.instructions != ERASED

    def is_the_model_of(self, experiment: Experiment) -> bool:
        return self.model.casefold() in map(str.casefold, experiment.model_names)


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
    """What a judge said: the better `Side` of a pair, or the `TrialStatus` that a rubric gives a trial."""

    PENDING = "pending"
    UNSCORED = "unscored"
    FIRST = "first"
    SECOND = "second"
    TIE = "tie"
    PASSED = "passed"
    FAILED = "failed"


class JudgeCall(Leased):
    """One question to a judge: a pair in one order, or one rubric of one trial. It holds none of their text.

    A case's pair has the baseline's output first, and a side names an output however it was shown.
    """

    judge_version = models.ForeignKey(JudgeVersion, on_delete=models.CASCADE, related_name="judge_calls")
    # The experiment that waits for it. None when it is asked only to calibrate.
    experiment = models.ForeignKey(Experiment, null=True, on_delete=models.CASCADE, related_name="judge_calls")
    pair = models.ForeignKey(LabelledPair, null=True, on_delete=models.CASCADE, related_name="judge_calls")
    case = models.ForeignKey(FrozenCase, null=True, on_delete=models.CASCADE, related_name="judge_calls")
    is_swapped = models.BooleanField(default=False)
    trial = models.ForeignKey(Trial, null=True, on_delete=models.CASCADE, related_name="judge_calls")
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
            models.UniqueConstraint(fields=["judge_version", "pair", "is_swapped"], name="evals_each_pair_ruled_once"),
            models.UniqueConstraint(
                fields=["judge_version", "case", "is_swapped"],
                condition=models.Q(trial=None),
                name="evals_each_case_once",
            ),
            models.UniqueConstraint(fields=["judge_version", "trial", "rubric"], name="evals_each_rubric_ruled_once"),
        ]
        indexes = [
            models.Index(fields=["judge_version", "id"], condition=models.Q(answer="pending"), name="evals_unruled"),
            models.Index(fields=["judge_version", "request"], name="evals_ruling_requests"),
            models.Index(fields=["leased_until"], condition=models.Q(leased_by__isnull=False), name="evals_in_ruling"),
        ]

    def __str__(self) -> str:
        return f"call to {self.judge_version}"
