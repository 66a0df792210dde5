"""An experiment, what it froze, and its trials."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import models

from memoryhub.accounts.models import User
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record
from memoryhub.evals.confirming import Finding, TrialCounts
from memoryhub.evals.models.cases import CaseContent, Suite
from memoryhub.evals.reported_work import ProducedFile
from memoryhub.harness.architecture import Architecture, architecture_in
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import GUARDRAIL_KINDS, Trigger
from memoryhub.harness.model import LENGTHS, SETTINGS
from memoryhub.harness.steps import Step, StepKind
from memoryhub.lib.files.structured import as_text
from memoryhub.llm.models import Endpoint

if TYPE_CHECKING:
    from memoryhub.evals.models.judges import JudgeVersion


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    INCOMPLETE = "incomplete"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class Job(Leased, Record):
    """Calls to a model that a worker goes through. Only the worker that has leased the job may lease its calls."""

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    message = models.TextField(blank=True)

    class Meta:
        abstract = True

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE


@dataclass(frozen=True)
class ArmModel:
    """The model that an arm's harness names, and the endpoint that reaches it, as they were when it began."""

    endpoint_id: str
    endpoint_name: str
    behaviour: dict[str, Any]
    settings: dict[str, Any]
    input_price: float | None
    output_price: float | None

    @classmethod
    def on(cls, endpoint: Endpoint, settings: dict[str, Any]) -> "ArmModel":
        # An endpoint's prices are those of its own model.
        prices = (endpoint.input_price, endpoint.output_price) if endpoint.model == settings["model"] else (None, None)
        read, written = (None if each is None else float(each) for each in prices)
        return cls(str(endpoint.id), endpoint.name, endpoint.behaviour, settings, read, written)

    @property
    def intact_endpoint(self) -> Endpoint | None:
        """Its endpoint with these settings in place of its own, not to be saved. None if it was changed or removed."""
        endpoint = Endpoint.objects.filter(id=self.endpoint_id).first()
        if endpoint is None or endpoint.behaviour != self.behaviour:
            return None
        extra = dict(self.settings)
        endpoint.model = extra.pop("model")
        # Agents send none of the endpoint's settings. Its limit on length stays if there is no other.
        has_a_limit = any(name in extra for name in LENGTHS)
        dropped = {*SETTINGS} - {*(() if has_a_limit else LENGTHS)}
        endpoint.temperature, endpoint.max_tokens = None, None if has_a_limit else endpoint.max_tokens
        endpoint.extra_body = {
            name: value for name, value in endpoint.extra_body.items() if name not in dropped
        } | extra
        return endpoint


class Experiment(Job):
    """The anonymous arms, cases and trials beneath an evaluation or a campaign. It copies all but the API key."""

    suite = models.ForeignKey(Suite, on_delete=models.PROTECT, related_name="experiments")
    started_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    endpoint = models.ForeignKey(Endpoint, null=True, on_delete=models.SET_NULL, related_name="+")
    endpoint_name = models.CharField(max_length=64, blank=True)
    behaviour = models.JSONField(default=dict)
    input_price = models.DecimalField(max_digits=10, decimal_places=4, null=True)
    output_price = models.DecimalField(max_digits=10, decimal_places=4, null=True)
    # By arm, an `ArmModel`. Such an arm is run on that, and any other on the endpoint above.
    arm_models = models.JSONField(default=dict)
    calls_tools = models.BooleanField(default=False)
    # The format of the file that its results came from. Empty when they were made here.
    imported_from = models.CharField(max_length=64, blank=True)
    # The experiment that this one repeats on another model.
    lead = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="companions")
    repeats = models.PositiveSmallIntegerField(default=1)
    # Whether a case that looks lost is run again, by the rule in `confirming`.
    confirms_losses = models.BooleanField(default=False)
    # Earlier ones whose answers it takes in place of a call, but for the arms in `afresh`.
    reuses: "models.ManyToManyField[Experiment, Any]" = models.ManyToManyField(
        "self", symmetrical=False, related_name="+"
    )
    afresh = models.JSONField(default=list)
    # The most that its trials may use together, and what one is taken to use until it has reported.
    token_limit = models.PositiveBigIntegerField(null=True)
    trial_allowance = models.PositiveIntegerField(default=0)
    # Of its learning cases, in order. Empty when no arm has a memory.
    learning_digest = models.CharField(max_length=64, blank=True)
    # The judges that counted when it began.
    panel: "models.ManyToManyField[JudgeVersion, Any]" = models.ManyToManyField(
        "JudgeVersion", related_name="experiments"
    )
    # None did, so the panel is of judges that are not calibrated. Only a dry run has such a one.
    is_advice = models.BooleanField(default=False)
    # Questions to judges and later looks can be listed only once the outputs before them are in.
    has_unlisted_calls = models.BooleanField(default=False)
    finished_at = models.DateTimeField(null=True)

    @property
    def cases(self) -> models.QuerySet["FrozenCase"]:
        """The cases under test, without those that a memory learns from."""
        return self.frozen_cases.filter(turn=None)

    @property
    def learning_cases(self) -> models.QuerySet["FrozenCase"]:
        """The cases that an arm's memory is made of, in order, but for any that were erased."""
        return self.frozen_cases.exclude(turn=None).exclude(digest="").order_by("turn")

    @property
    def compared_nothing(self) -> bool:
        """Whether it finished with no case that both arms answered: there were none, or every call failed."""
        return self.status == Status.DONE and not self.cases.filter(shown_repeat__isnull=False).exists()

    @property
    def imported_by(self) -> User | None:
        return self.started_by if self.imported_from else None

    @property
    def is_on_a_runner(self) -> bool:
        return "runner" in self.behaviour

    @property
    def intact_endpoint(self) -> Endpoint | None:
        """Its endpoint, or None if that was changed or removed since the experiment began."""
        return self.endpoint if self.endpoint and self.endpoint.behaviour == self.behaviour else None

    def model_of(self, arm: str) -> ArmModel | None:
        return ArmModel(**self.arm_models[arm]) if arm in self.arm_models else None

    @property
    def model_names(self) -> list[str]:
        """The model of the baseline, and that of the candidate."""
        own = self.behaviour.get("model", "")
        return [model.settings["model"] if (model := self.model_of(arm)) else own for arm in Arm]

    @property
    def changed_endpoint(self) -> str:
        """The name of an endpoint of its own that is still there, and has been changed since it began, or nothing."""
        if self.endpoint and not self.intact_endpoint:
            return self.endpoint.name
        for model in filter(None, map(self.model_of, Arm)):
            if (
                endpoint := Endpoint.objects.filter(id=model.endpoint_id).first()
            ) and endpoint.behaviour != model.behaviour:
                return endpoint.name
        return ""

    @cached_property
    def harnesses(self) -> dict[str, list[Component]]:
        """The frozen components of each arm. The one under test bears the suite's name."""
        in_every_case = self.components.filter(is_for_its_own_cases=False)
        frozen = [(each.arm, Component.from_json(each.content)) for each in in_every_case]
        return {arm: [component for its_arm, component in frozen if its_arm in ("", arm)] for arm in Arm}

    def owner_of(self, case: "FrozenCase") -> tuple[str, list[Component]]:
        """The name of the skill that a case belongs to, and the skills that it is given beside its arm's harness.

        Those are its own skill, if that is not the one under test, and for a trigger case the others on offer.
        """
        if case.suite_id not in self._owners:
            self._owners[case.suite_id] = case.suite.name
        owner, is_offered = self._owners[case.suite_id], case.is_trigger_case
        others = self.other_skills
        return owner, [one for one in others if one.name == owner or (is_offered and one.trigger == Trigger.REQUEST)]

    @cached_property
    def _owners(self) -> dict[UUID, str]:
        return {self.suite_id: self.suite.name}

    @cached_property
    def other_skills(self) -> list[Component]:
        return [Component.from_json(each.content) for each in self.components.filter(is_for_its_own_cases=True)]

    @cached_property
    def together(self) -> frozenset[str]:
        """The names of the components under test, if there are several."""
        return frozenset(self.components.filter(is_tested_together=True).values_list("name", flat=True))

    @property
    def tests_a_guardrail(self) -> bool:
        tested = (each for each in self.harnesses[Arm.CANDIDATE] if each.name in {self.suite.name, *self.together})
        return any(each.kind in GUARDRAIL_KINDS for each in tested)

    @cached_property
    def architectures(self) -> dict["Arm", Architecture]:
        """The memory architecture of each arm that has a memory."""
        found = {arm: architecture_in(self.harnesses[arm]) for arm in Arm} if self.learning_digest else {}
        return {arm: each for arm, each in found.items() if each and each.encode}


class Outcome(models.TextChoices):
    """What one case says of the candidate."""

    LOSS = "loss"
    UNCONFIRMED = "unconfirmed"
    WIN = "win"
    BOTH_FAIL = "both_fail", "Both fail"
    BOTH_PASS = "both_pass", "Both pass"
    UNSCORED = "unscored"
    UNVOTED = "unvoted", "Needs votes"


class FrozenCase(CaseContent):
    """A case as it stood when its experiment began, and the outcome that it got there."""

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="frozen_cases")
    # The experiment's own, or that of another skill which the one under test reaches or competes with.
    suite = models.ForeignKey(Suite, on_delete=models.PROTECT, related_name="+")
    # A learning case's place in the order. Such a case has no outcome, and counts toward nothing.
    turn = models.PositiveIntegerField(null=True)
    vote_only = models.BooleanField()
    # It has a manual check, or a rubric and no judge. So it can fail by its other checks, and pass only by a vote.
    has_open_checks = models.BooleanField(default=False)
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.UNSCORED)
    # What `outcome` rests on: the code checks, those with the panel, and blind votes. Empty where none was asked.
    checked = models.CharField(max_length=16, choices=Outcome, blank=True)
    judged = models.CharField(max_length=16, choices=Outcome, blank=True)
    voted = models.CharField(max_length=16, choices=Outcome, blank=True)
    # What all its trials show, if a gate could have rejected on it. Other cases are run only as often as was asked.
    finding = models.CharField(max_length=16, choices=[(each.value, each.value) for each in Finding], blank=True)
    # Each arm's scored trials, and how many of those failed.
    baseline_failed = models.PositiveSmallIntegerField(default=0)
    baseline_runs = models.PositiveSmallIntegerField(default=0)
    candidate_failed = models.PositiveSmallIntegerField(default=0)
    candidate_runs = models.PositiveSmallIntegerField(default=0)
    # The first repeat that both arms answered, and whether those two answers differ.
    shown_repeat = models.PositiveSmallIntegerField(null=True)
    differs = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["experiment"], condition=~models.Q(voted=""), name="evals_voted")]

    @property
    def baseline(self) -> TrialCounts:
        return TrialCounts(self.baseline_failed, self.baseline_runs)

    @property
    def candidate(self) -> TrialCounts:
        return TrialCounts(self.candidate_failed, self.candidate_runs)

    @property
    def other_skill(self) -> str:
        """The name of the skill that it belongs to, unless that is the only one under test."""
        return "" if self.suite_id == self.experiment.suite_id and not self.experiment.together else self.suite.name


class Arm(models.TextChoices):
    BASELINE = "baseline"
    CANDIDATE = "candidate"


class FrozenComponent(models.Model):
    """A part of an arm's harness, as it stood when the experiment began."""

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="components")
    # Empty when both arms have it.
    arm = models.CharField(max_length=16, choices=Arm, blank=True)
    # Another skill, which only its own cases and trigger cases are given.
    is_for_its_own_cases = models.BooleanField(default=False)
    is_tested_together = models.BooleanField(default=False)
    # A purge finds its copies by these.
    name = models.CharField(max_length=64)
    version = models.PositiveIntegerField(null=True)
    content = models.JSONField()

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["name", "version"], name="evals_component_copies")]

    def __str__(self) -> str:
        return self.name


class TrialStatus(models.TextChoices):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    ANSWERED = "answered"  # The case has no code check.
    UNSCORED = "unscored"


GRADED = (TrialStatus.PASSED, TrialStatus.FAILED, TrialStatus.ANSWERED)


@dataclass(frozen=True)
class Recalled:
    """A note that a trial was given, by the learning case that it was made of."""

    case: FrozenCase
    form: str
    score: float

    @property
    def form_in_words(self) -> str:
        return self.form.replace("_", " ")


class Trial(Leased):
    """One execution of one case on one arm. Pending trials are the work list."""

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="trials")
    case = models.ForeignKey(FrozenCase, on_delete=models.CASCADE, related_name="trials")
    arm = models.CharField(max_length=16, choices=Arm)
    repeat = models.PositiveSmallIntegerField()
    # False for one that a later look asked for. How many there are hints at the results.
    is_of_first_look = models.BooleanField(default=True)
    status = models.CharField(max_length=16, choices=TrialStatus, default=TrialStatus.PENDING)
    # What was recalled from memory for it. It is dropped when the experiment ends, so no copy of an entry stays.
    context = models.TextField(blank=True)
    # What its arm's memory architecture gives it, until it has answered. It cannot begin until that is known.
    experience = models.TextField(blank=True)
    awaits_recall = models.BooleanField(default=False)
    # It has its output, and stays pending until `work_list.grade_waiting` has graded it.
    awaits_embedder = models.BooleanField(default=False)
    # The log of its memory's retrieval, which names learning cases by their turn. It shows which arm this is.
    retrieval = models.JSONField(default=dict)
    # A digest of all that it was given, so that the same is not asked twice. It is set with the answer.
    request = models.CharField(max_length=64, blank=True)
    output = models.TextField(blank=True)
    steps = models.JSONField(default=list)
    # False when an agent elsewhere did not say what it did, which is not the same as doing nothing.
    is_traced = models.BooleanField(default=True)
    # How often it has been begun.
    tries = models.PositiveSmallIntegerField(default=0)
    # A digest of what it did and wrote beside answering. Empty when it only answered.
    deeds = models.CharField(max_length=64, blank=True)
    # What `grading.marks_of` made of it.
    marks = models.JSONField(default=dict)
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
            models.Index(fields=["experiment", "id"], condition=models.Q(status="pending"), name="evals_pending"),
            models.Index(fields=["leased_until"], condition=models.Q(leased_by__isnull=False), name="evals_leased"),
        ]

    def __str__(self) -> str:
        return f"{self.arm}, trial {self.repeat + 1}"

    @property
    def path(self) -> list[Step]:
        """Its steps, parsed."""
        return [Step.from_json(step) for step in self.steps]

    @property
    def actions(self) -> list[Step]:
        """Its calls to the task's tools. The other steps show the skill's text, and so which arm this is."""
        return [step for step in self.path if step.kind == StepKind.ACTION]

    @property
    def files(self) -> list["Artifact"]:
        """The files that the agent wrote. Each one's content is read only when it is asked for."""
        return list(self.artifacts.defer("content")) if self.deeds else []

    @property
    def recalled(self) -> list[Recalled]:
        """What its arm's memory gave it, but for the notes of cases that were erased since."""
        if not (notes := self.retrieval.get("entries")):
            return []
        learnt = self.experiment.learning_cases.filter(turn__in=[note["turn"] for note in notes])
        cases = {case.turn: case for case in learnt}
        return [Recalled(cases[note["turn"]], note["form"], note["score"]) for note in notes if note["turn"] in cases]

    @property
    def reading(self) -> str:
        """In words, whether the agent loaded and followed the skill. Empty where that is not known."""
        match self.marks:
            case {"loaded": False, "wanted": True}:
                return "Never loaded"
            case {"loaded": True, "wanted": False}:
                return "Loaded where it should not be"
            case {"followed": followed}:
                return "Loaded and followed" if followed else "Loaded but not followed"
        return ""

    @property
    def account(self) -> str:
        """Its tool calls, files and output as one text, for a judge."""
        calls = [f"[Called {step.name} with {as_text(step.arguments)}]" for step in self.actions if not step.blocked]
        files = [f"[Wrote {file.path}]\n{file.excerpt}" for file in self.files]
        return "\n".join([*calls, *files, self.output])


class Artifact(Record):
    """A file that an agent wrote during a trial."""

    trial = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="artifacts")
    path = models.TextField()
    content = models.BinaryField()
    digest = models.CharField(max_length=64)

    class Meta:
        ordering = ["path"]

    def __str__(self) -> str:
        return self.path

    @property
    def file(self) -> ProducedFile:
        return ProducedFile(self.path, bytes(self.content))

    @property
    def excerpt(self) -> str:
        return self.file.excerpt
