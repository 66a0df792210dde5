"""Skills, the versions of each with their files, and the releases in which versions go together."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.utils.functional import cached_property

from memoryhub.accounts.models import Project, Token, User, Watched
from memoryhub.bundles.bundle import Bundle, is_served
from memoryhub.db.records import Record
from memoryhub.evals.models import Case, Suite
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind, Trigger

if TYPE_CHECKING:
    from skills.models.evaluations import Evaluation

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
    # They still find it, so that a rename breaks no agent.
    former_names = ArrayField(models.CharField(max_length=64), default=list)
    is_retired = models.BooleanField(default=False)
    suite = models.OneToOneField(Suite, on_delete=models.PROTECT, related_name="skill")
    # That of its first version, and so of all.
    kind = models.CharField(max_length=32, choices=KIND_CHOICES, default=Kind.SKILL.value)
    # The install links that open it.
    links = models.ManyToManyField(Token, related_name="skills")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="skills_one_skill_a_name")]
        indexes = [GinIndex(fields=["former_names"], name="skills_skill_by_former_name", fastupdate=False)]
        triggers = [pgtrigger.ReadOnly(name="fixed_kind", fields=["kind"]), Watched.SKILLS.trigger()]

    def __str__(self) -> str:
        return self.name

    @property
    def names(self) -> list[str]:
        return [self.name, *self.former_names]

    @cached_property
    def published(self) -> list["Version"]:
        """Its live version, if any, in a list so that `prefetch_live` can fill it for many skills at once."""
        return list(self.versions.filter(state=State.PUBLISHED))

    @property
    def live(self) -> "Version | None":
        return self.published[0] if self.published else None


def named(name: str, through: str = "") -> models.Q:
    """A filter for the skill that has this name, or had it before a rename."""
    return models.Q((f"{through}name", name)) | models.Q((f"{through}former_names__contains", [name]))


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
    # It was live when its skill was retired, and will be again if that is brought back.
    RETIRED = "retired"
    # A removal that was published, so that its skill has no live version.
    REMOVED = "removed"
    # A reviewer requested changes, which its author makes in a new draft.
    RETURNED = "returned"
    WITHDRAWN = "withdrawn"
    REJECTED = "rejected"
    QUARANTINED = "quarantined"


UNDECIDED = (State.DRAFT, State.EVALUATING, State.CANDIDATE)
ON_ITS_WAY = (*UNDECIDED, State.APPROVED, State.CANARY)
# A returned or withdrawn version's outputs are shown to reviewers again if its content is submitted again.
MAY_GET_VOTES = (*UNDECIDED, State.RETURNED, State.WITHDRAWN)
# A release waits until any part of it is answered, since the parts that stay are submitted again with that one.
AWAITS_CHANGES = models.Q(state=State.RETURNED, answered_by=None) & ~models.Q(
    release__versions__answered_by__isnull=False
)
SERVABLE = (State.PUBLISHED, State.DEPRECATED)
# It failed no gate, and is not yet live.
PASSED = (State.CANDIDATE, State.APPROVED, State.CANARY)
# A skill has at most one version in these. It decides what agents receive: itself, or nothing.
IN_EFFECT = (State.PUBLISHED, State.REMOVED)


class Environment(Record):
    """A place beside production, such as staging, whose tokens are served some versions of its own."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="environments")
    name = models.CharField(max_length=64)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="skills_one_environment_a_name")]

    def __str__(self) -> str:
        return self.name


class Release(Record):
    """Versions of several skills that take each step together. They hold its state, and a lone version needs no row."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="releases")
    number = models.PositiveIntegerField()
    note = models.TextField(blank=True)
    created_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["project", "number"], name="skills_one_release_a_number")]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return f"Release {self.number}"

    @property
    def members(self) -> list["Version"]:
        """Its versions as they stand now, always in the same order."""
        versions = self.versions.select_related("skill__suite", "skill__project", "submitted_by")
        return list(versions.prefetch_related(prefetch_live("skill__")).order_by("is_removal", "created_at", "id"))

    @cached_property
    def lead(self) -> "Version":
        """The version that stands for it: one that is still in effect, or else the first."""
        members = self.members
        return next((each for each in members if each.state in IN_EFFECT), members[0])

    @property
    def state(self) -> str:
        return State.PUBLISHED if self.lead.state in IN_EFFECT else self.lead.state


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
    variables = models.JSONField(default=dict)
    declared_version = models.TextField(blank=True)
    problems = models.JSONField(default=list)
    # What the security scan found. Null for a version from before there was one, until it is first asked for.
    findings = models.JSONField(null=True)
    # By a finding's id, the name of the reviewer who accepted it. The audit log has their reason.
    accepted_findings = models.JSONField(default=dict)
    note = models.TextField(blank=True)
    submitted_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    submitter_reads_holdout = models.BooleanField()
    # The latest earlier version with the same content, if there is one.
    retry_of = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    # The returned version whose requested changes it makes.
    answers = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="answered_by")
    # The git branch that it was pushed from, and the commits' authors as a `ci` account named them.
    branch = models.CharField(max_length=255, blank=True)
    authors = models.JSONField(default=list)
    # The people among those authors, and those whose words a proposer put into it. It is theirs too.
    coauthors = models.ManyToManyField(User, related_name="+")
    # The failures that a proposer made it to fix. They are no other version's source cases.
    claims = models.ManyToManyField(Case, related_name="claimed_by")

    release = models.ForeignKey(Release, null=True, on_delete=models.PROTECT, related_name="versions")
    # It has no files, and takes its skill out of the harness. Only a release has such a version.
    is_removal = models.BooleanField(default=False)

    # The names of the environments that serve it in place of production's. Here, so that resolving joins nothing.
    staged_in = ArrayField(models.CharField(max_length=64), default=list)

    state = models.CharField(max_length=16, choices=State, default=State.DRAFT)
    state_since = models.DateTimeField(auto_now_add=True)
    state_reason = models.TextField(blank=True)
    # The evaluation that gates it now. Not one-to-one: changing a unique column blocks rows that refer to this one.
    evaluation = models.ForeignKey("Evaluation", null=True, on_delete=models.PROTECT, related_name="+")
    # Its canary, or its last one.
    canary = models.ForeignKey("Canary", null=True, on_delete=models.PROTECT, related_name="+")
    first_published_at = models.DateTimeField(null=True)
    rejected_under = models.JSONField(null=True)
    self_approved = models.BooleanField(default=False)
    # It was published with no evaluation or review. It is unevaluated until one has followed.
    is_emergency = models.BooleanField(default=False)
    is_unevaluated = models.BooleanField(default=False)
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
            Watched.SKILLS.trigger(),
            pgtrigger.Protect(name="kept_for_good", operation=pgtrigger.Delete),
            pgtrigger.ReadOnly(
                name="fixed_identity", fields=["skill", "number", "digest", "file_count", "submitted_by", "trigger"]
            ),
            pgtrigger.Protect(
                name="fixed_release",
                operation=pgtrigger.Update,
                condition=pgtrigger.Condition(
                    "OLD.is_removal <> NEW.is_removal"
                    " OR OLD.release_id IS NOT NULL AND OLD.release_id IS DISTINCT FROM NEW.release_id"
                ),
            ),
            pgtrigger.Protect(
                name="fixed_text",
                operation=pgtrigger.Update,
                condition=pgtrigger.Condition(
                    "ROW(OLD.description, OLD.instructions, OLD.paths, OLD.config, OLD.variables, OLD.is_purged)"
                    " IS DISTINCT FROM"
                    " ROW(NEW.description, NEW.instructions, NEW.paths, NEW.config, NEW.variables, NEW.is_purged)"
                    " AND NOT (NEW.is_purged AND NEW.description = '' AND NEW.instructions = ''"
                    " AND NEW.paths = '[]' AND NEW.config = '{}' AND NEW.variables = '{}')"
                ),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.skill.name} {self.label}"

    @property
    def label(self) -> str:
        return f"v{self.number}"

    @property
    def whole(self) -> "Release | Version":
        """What a step on it moves, to name in a message: its release, or itself."""
        return self.release or self

    @property
    def together(self) -> list["Version"]:
        """It and the other versions of its release, which are read anew each time."""
        return [self if each == self else each for each in self.release.members] if self.release else [self]

    @property
    def has_files(self) -> bool:
        return not (self.is_purged or self.is_removal)

    @property
    def why_no_files(self) -> str:
        return "is a removal" if self.is_removal else "was purged"

    @property
    def gating_evaluation(self) -> "Evaluation":
        """The evaluation that gates it, for code that has checked the version to be in a state that has one."""
        assert self.evaluation is not None
        return self.evaluation

    def bundle(self) -> Bundle | None:
        """Its files, unless it has none."""
        return bundle_of(files) if (files := self.files.all()) else None

    def component(self, *, with_files: bool = False) -> Component:
        """The version as an agent is given it."""
        files = [file for file in self.files.all() if is_served(file.path)] if with_files else []
        return Component(
            name=self.skill.name,
            kind=Kind(self.skill.kind),
            trigger=Trigger(self.trigger),
            paths=tuple(self.paths),
            description=self.description,
            instructions=self.instructions,
            config=self.config,
            variables=self.variables,
            version=self.number,
            files={file.path: bytes(file.content) for file in files},
            executable=frozenset(file.path for file in files if file.is_executable),
        )


def has_a_model(versions: Iterable[Version]) -> bool:
    return any(each.skill.kind == Kind.MODEL for each in versions)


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
