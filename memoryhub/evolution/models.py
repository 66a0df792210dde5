from django.contrib.postgres.fields import ArrayField
from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.db.leases import Leased
from memoryhub.db.records import Record, between
from memoryhub.evals.models import Experiment, FrozenCase, Job
from memoryhub.llm.models import Endpoint
from memoryhub.runs.models import Run
from skills.models import Skill, Version

TOOL_CHARACTERS = 200


class Topic(Record):
    """Like tasks. It holds no text."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="topics")
    # The embedder that made its vectors, or "terms". Topics of two spaces are never compared.
    space = models.TextField()
    mean = models.BinaryField()
    tasks = models.PositiveIntegerField(help_text="How many distinct tasks the mean is of.")

    def __str__(self) -> str:
        return f"topic {self.id.hex[:8]}"


class Ending(models.TextChoices):
    ERROR = "error", "{tool} gave an error"
    HANDOFF = "handoff", "Handed over to a person"
    ACTION = "action", "The last action was {tool}"
    NO_ACTION = "no_action", "Only looked things up"


class Cluster(Record):
    """The runs of a topic that ended alike. Its label is read from a run."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="clusters")
    topic = models.ForeignKey(Topic, on_delete=models.CASCADE, related_name="clusters")
    # Empty for runs that called no tool, and for those that release 0.1.0 clustered.
    ending = models.CharField(max_length=16, choices=Ending, blank=True)
    tool = models.CharField(max_length=TOOL_CHARACTERS, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "ending", "tool"], name="evolution_each_ending_once")]

    def __str__(self) -> str:
        return f"cluster {self.id.hex[:8]}"


class Member(models.Model):
    """A run's membership of a cluster."""

    run = models.OneToOneField(Run, primary_key=True, on_delete=models.CASCADE, related_name="member")
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, related_name="members")
    # To the topic's mean when it joined.
    closeness = models.FloatField()
    # How many steps the run had then, since one that grows may end otherwise. Release 0.1.0 did not record that.
    step_count = models.PositiveIntegerField(null=True)

    def __str__(self) -> str:
        return f"member of {self.cluster}"


class Cause(models.TextChoices):
    MISSING = "skill_missing", "No skill covers it"
    NOT_LOADED = "not_loaded", "The skill was not loaded"
    NOT_APPLICABLE = "not_applicable", "The skill did not apply"
    NOT_FOLLOWED = "not_followed", "The skill was not followed"
    WRONG = "skill_wrong", "The skill is wrong or incomplete"
    STALE_MEMORY = "stale_memory", "A memory was stale"
    TOOL = "tool", "A tool failed"
    POLICY = "policy", "A policy stood in the way"
    UNKNOWN = "unknown", "The cause is not known"


class Maker(models.TextChoices):
    RULE = "rule"
    MODEL = "model"
    PERSON = "person"


class Diagnosis(Record):
    """Why a run failed."""

    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="diagnosis")
    cause = models.CharField(max_length=20, choices=Cause)
    component = models.CharField(max_length=200, blank=True, help_text="The skill, tool or memory at fault.")
    steps = ArrayField(models.PositiveIntegerField())
    explanation = models.TextField(max_length=2000, blank=True)
    made_by = models.CharField(max_length=8, choices=Maker)

    class Meta:
        verbose_name_plural = "diagnoses"

    def __str__(self) -> str:
        return f"diagnosis of {self.run}"


def up_to_date_diagnoses() -> models.QuerySet[Diagnosis]:
    """People's diagnoses, and the others unless their run was given a note, attached or detached since."""
    return Diagnosis.objects.filter(
        models.Q(made_by=Maker.PERSON)
        | models.Q(run__revised_at=None)
        | models.Q(created_at__gte=models.F("run__revised_at"))
    )


class Card(Record):
    """A lesson, when it applies, and the contrasts that taught it."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="cards")
    skill = models.ForeignKey(Skill, null=True, blank=True, on_delete=models.PROTECT, related_name="cards")
    cue = models.TextField(max_length=500, help_text="When it applies.")
    lesson = models.TextField(max_length=1000, help_text="What to do.")
    # A hash of what the lesson says, by which another wording of it is found.
    gist = models.CharField(max_length=64, db_index=True)
    stands_alone = models.BooleanField(default=False, help_text="The lesson can be read without its cue.")
    made_by = models.CharField(max_length=8, choices=Maker)
    # Why it was archived. Empty while it is active.
    archived = models.TextField(blank=True)
    last_used_at = models.DateTimeField()

    class Meta:
        ordering = ["-created_at", "id"]

    def __str__(self) -> str:
        return f"card {self.id.hex[:8]}"

    @property
    def status(self) -> str:
        return "archived" if self.archived else "active"


class Kind(models.TextChoices):
    RUNS = "runs", "A failed and a successful run"
    CORRECTION = "correction", "A failure and its correction"
    ARMS = "arms", "Two arms of an evaluation"


class Contrast(Record):
    """A card's evidence. Its runs are kept past retention for as long as the card is active."""

    card = models.ForeignKey(Card, on_delete=models.CASCADE, related_name="contrasts")
    kind = models.CharField(max_length=16, choices=Kind)
    failed = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="contrasts_as_failed")
    successful = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="contrasts_as_successful")
    case = models.ForeignKey(FrozenCase, null=True, on_delete=models.CASCADE, related_name="+")
    # How the two differed. For a correction, the correction.
    difference = models.TextField(max_length=2000)
    # Hashes of its runs and their subjects, by which erasure finds it after the runs have gone.
    origins = ArrayField(models.CharField(max_length=64), default=list)

    class Meta:
        ordering = ["created_at", "id"]


class Method(models.TextChoices):
    LESSONS = "lessons", "Lesson appending"
    REFLECTIVE = "reflective", "Reflective edit"
    CARDS = "cards", "Diagnoses and cards only"


class Progress(models.TextChoices):
    RUNNING = "running"
    DRAFTED = "drafted"
    NO_DRAFT = "no_draft", "No draft"
    FAILED = "failed"


class Proposal(Leased, Record):
    """One attempt to learn from failures. Running ones are the work list."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="proposals")
    # The skill need not exist yet.
    skill_name = models.CharField(max_length=64, blank=True)
    cluster = models.ForeignKey(Cluster, null=True, on_delete=models.SET_NULL, related_name="proposals")
    of_a_cluster = models.BooleanField()
    method = models.CharField(max_length=16, choices=Method)
    endpoint = models.ForeignKey(Endpoint, null=True, on_delete=models.SET_NULL, related_name="+")
    # Who started it, or who set up the schedule that did.
    asked_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    is_scheduled = models.BooleanField(default=False)
    status = models.CharField(max_length=16, choices=Progress, default=Progress.RUNNING, db_index=True)
    message = models.TextField(blank=True)
    tokens = models.PositiveIntegerField(default=0)
    # Its hypothesis is this version's note, so that a purge takes it along.
    version = models.OneToOneField(Version, null=True, on_delete=models.PROTECT, related_name="proposal")
    # The version that its draft is an edit of.
    base = models.ForeignKey(Version, null=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        ordering = ["-created_at", "id"]

    def __str__(self) -> str:
        return f"proposal {self.id.hex[:8]}"


class Edit(models.Model):
    """One changed passage of a proposal's draft. Its text is in the version, between these offsets."""

    proposal = models.ForeignKey(Proposal, on_delete=models.CASCADE, related_name="edits")
    cards = models.ManyToManyField(Card, related_name="edits")
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    # Offsets too, so that a purge leaves no text here: of what it replaced in the base, if anything, and of each
    # statement in the draft that it may contradict.
    old_start = models.PositiveIntegerField(default=0)
    old_end = models.PositiveIntegerField(default=0)
    doubts = models.JSONField(default=list)
    # Of the old and the new text, folded, so that the same edit is not offered twice.
    digest = models.CharField(max_length=64, db_index=True)

    class Meta:
        ordering = ["start", "id"]

    def __str__(self) -> str:
        return self.digest

    @property
    def text(self) -> str:
        return _passage(self.proposal.version, self.start, self.end)

    @property
    def replaced(self) -> str:
        return _passage(self.proposal.base, self.old_start, self.old_end)

    @property
    def contradicts(self) -> list[str]:
        """The statements in the draft that this edit may contradict."""
        return [_passage(self.proposal.version, start, end) for start, end in self.doubts]


def _passage(version: Version | None, start: int, end: int) -> str:
    return version.instructions[start:end] if version else ""


class Level(models.TextChoices):
    L0 = "L0", "L0: people write"
    L1 = "L1", "L1: it proposes, and a person starts the evaluation"
    L2 = "L2", "L2: it proposes and evaluates"


class Autonomy(Record):
    """What MemoryHub does for a skill unasked. A skill that has no row is at L0."""

    skill = models.OneToOneField(Skill, on_delete=models.CASCADE, related_name="autonomy")
    level = models.CharField(max_length=2, choices=Level, default=Level.L0)
    method = models.CharField(max_length=16, choices=Method.choices[:2], default=Method.LESSONS)
    endpoint = models.CharField(
        max_length=64, blank=True, help_text="The proposer's model. Lesson appending can do without one."
    )
    every_hours = models.PositiveSmallIntegerField("every (hours)", default=24, validators=between(1, 720))
    token_budget = models.PositiveIntegerField(
        default=1_000_000, help_text="For any 30 days. It covers proposing, and the evaluations that L2 starts."
    )
    set_by = models.ForeignKey(User, null=True, blank=True, on_delete=models.PROTECT, related_name="+")
    last_run_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "autonomies"

    def __str__(self) -> str:
        return f"autonomy of {self.skill}"


class CaseWriting(Job):
    """The work of proposing a suite for a skill. A skill keeps only its latest, and the cases are in its suite."""

    skill = models.OneToOneField(Skill, on_delete=models.CASCADE, related_name="case_writing")
    asked_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    # What a reviewer said that the skill is for, in place of the live version's description.
    purpose = models.TextField(blank=True)
    # The endpoint that writes, by name. Empty for only the cases that need no model.
    endpoint = models.CharField(max_length=64, blank=True)
    token_budget = models.PositiveIntegerField()
    tokens = models.PositiveIntegerField(default=0)
    # How many of its steps are done, and how many it has.
    step = models.PositiveSmallIntegerField(default=0)
    steps = models.PositiveSmallIntegerField()
    proposed = models.PositiveIntegerField(default=0)
    # How many were left out, by the reason.
    left_out = models.JSONField(default=dict)
    # It tries the proposed cases, and is deleted once they have their results.
    experiment = models.ForeignKey(Experiment, null=True, on_delete=models.SET_NULL, related_name="+")

    def __str__(self) -> str:
        return f"writing of cases for {self.skill}"
