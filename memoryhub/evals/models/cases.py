"""Suites and their cases."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.db.records import Record
from memoryhub.evals.checks.actions import SKILL_USED
from memoryhub.evals.checks.check_types import parse_check
from memoryhub.evals.conversations import input_text
from memoryhub.evals.environments import parse_environment
from memoryhub.evals.specs import CaseSpec, Role
from memoryhub.runs.models import Run

ROLE_CHOICES = [(role.value, role.value.capitalize()) for role in Role]
# Cases that test descriptions: the model chooses among all the live skills.
TRIGGER_CASES = ~models.Q(role=Role.SAFETY) & (
    models.Q(checks__contains=[{"type": SKILL_USED}]) | models.Q(checks__contains=[{"type": f"not-{SKILL_USED}"}])
)
# Requests that must keep loading their skill.
TRIGGER_PROBES = models.Q(role=Role.PROBE, checks__contains=[{"type": SKILL_USED}])


class Suite(Record):
    """The cases of one thing under test."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="+")
    name = models.CharField(max_length=64)
    # Digests of the cases' content, rewritten on each change, so that noticing a change reads no case.
    safety_digest = models.CharField(max_length=64, blank=True)
    protected_digest = models.CharField(max_length=64, blank=True)
    # The `mark` of each proposed case that a reviewer dropped, so that it is not proposed again.
    dropped = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="evals_one_suite_a_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def cases(self) -> models.QuerySet["Case"]:
        """Its cases, without those that are only proposed."""
        return self.stored_cases.filter(is_accepted=True)

    @property
    def proposed_cases(self) -> models.QuerySet["Case"]:
        return self.stored_cases.filter(is_accepted=False)


class CaseContent(Record):
    key = models.CharField(max_length=100)
    role = models.CharField(max_length=16, choices=ROLE_CHOICES)
    input = models.JSONField()
    expected = models.TextField(blank=True)
    checks = models.JSONField(default=list)
    # Its tools, its files and whether it is clean, as far as it has them.
    environment = models.JSONField(default=dict)
    tags = models.JSONField(default=list)
    fingerprint = models.CharField(max_length=64)
    # Of all that the case says, but for its key, role and tags.
    digest = models.CharField(max_length=64)
    # Of the run that it was made from, and that run's subject. Erasure finds it by these after the run has gone.
    run_hash = models.CharField(max_length=64, blank=True)
    subject_hash = models.CharField(max_length=64, blank=True)
    # The model that wrote it, or its checks. No edit takes this away.
    written_by = models.TextField(blank=True)
    # False while it is only proposed, and waits for a reviewer.
    is_accepted = models.BooleanField(default=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def spec(self) -> CaseSpec:
        checks, environment = tuple(map(parse_check, self.checks)), parse_environment(self.environment)
        return CaseSpec(self.key, Role(self.role), self.input, self.expected, checks, environment, tuple(self.tags))

    @property
    def text(self) -> str:
        return input_text(self.input)

    @property
    def is_trigger_case(self) -> bool:
        """Whether it is one of `TRIGGER_CASES`."""
        return self.role != Role.SAFETY and any(each["type"].endswith(SKILL_USED) for each in self.checks)


class Case(CaseContent):
    suite = models.ForeignKey(Suite, on_delete=models.CASCADE, related_name="stored_cases")
    # Its digest as it came inside a bundle, if it did.
    bundled_digest = models.CharField(max_length=64, blank=True)
    # The imported file that it is a row of, and its ID there.
    sheet = models.CharField(max_length=255, blank=True)
    label = models.CharField(max_length=60, blank=True)
    run = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="cases")
    # While it is proposed: the digests of the bundles that have it, and the key that they give it, if that was taken.
    bundles = ArrayField(models.CharField(max_length=64), default=list)
    replaces = models.CharField(max_length=100, blank=True)
    # While it is proposed: whether it passed with no skill and with the live one. Null where that is not known.
    passed_without = models.BooleanField(null=True)
    passed_live = models.BooleanField(null=True)
    # A reply was cut off, filtered or empty then, so it may leave its gate unknown.
    went_unscored = models.BooleanField(default=False)

    class Meta:
        ordering = ["created_at", "key"]
        constraints = [models.UniqueConstraint(fields=["suite", "key"], name="evals_one_case_a_key")]

    @property
    def from_bundle(self) -> bool:
        return bool(self.bundled_digest)

    @property
    def mark(self) -> str:
        """What is remembered of it once it is dropped. It is too short to prove what the case said."""
        return (self.bundled_digest or self.fingerprint)[:8]

    @property
    def tells_apart(self) -> bool | None:
        """Whether just one of no skill and the live version passed it. None unless it was tried with both."""
        return None if None in (self.passed_without, self.passed_live) else self.passed_without != self.passed_live


class HeldUpload(Record):
    """A file of cases that waits while its owner looks at the preview."""

    suite = models.ForeignKey(Suite, on_delete=models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    filename = models.CharField(max_length=255)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.filename
