"""Users, projects and memberships, their credentials, and what erasures leave behind."""

import uuid
from enum import StrEnum
from zoneinfo import ZoneInfo

import pgtrigger
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from memoryhub.db.records import Record

# What the audit log calls the server itself.
SYSTEM_NAME = "MemoryHub"


class Role(models.TextChoices):
    VIEWER = "viewer"
    AUTHOR = "author"
    REVIEWER = "reviewer"
    ADMIN = "admin"
    AGENT = "agent", "Agent (machine)"
    RUNNER = "runner", "Runner (machine)"
    CI = "ci", "CI (machine)"


MACHINE_ROLES = frozenset({Role.AGENT, Role.RUNNER, Role.CI})
# Each may do all that the one before it may.
PERSON_ROLES = [(role.value, role.label) for role in Role if role not in MACHINE_ROLES]


class Scope(models.TextChoices):
    """How much an API token may do, within its owner's role."""

    READ = "read", "Read: changes nothing"
    WRITE = "write", "Write: also submits, reports and evaluates"
    SUBJECTS = "subjects", "Subjects: also lists, corrects, deletes and erases the memory of a subject whom it names"
    REVIEW = "review", "Review: also votes, decides and reads holdout cases"


class Watched(StrEnum):
    """The groups of tables whose rows requests `reuse`. Each is a column of `LastChange`."""

    ACCOUNTS = "accounts"
    SKILLS = "skills"

    def trigger(self, *only: str) -> pgtrigger.Trigger:
        """Notes any change of a table, or of `only` these columns. It waits for the commit, so its lock comes last."""
        return pgtrigger.Trigger(
            name="note_change",
            when=pgtrigger.After,
            operation=pgtrigger.Insert | pgtrigger.Delete | (pgtrigger.UpdateOf(*only) if only else pgtrigger.Update),
            timing=pgtrigger.Deferred,
            func=f"""
                INSERT INTO accounts_lastchange AS noted (id, {self}) VALUES (1, txid_current())
                ON CONFLICT (id) DO UPDATE SET {self} = txid_current()
                WHERE noted.{self} IS DISTINCT FROM txid_current();
                RETURN NULL;
            """,
        )


class LastChange(models.Model):
    """One row, with the id of the last transaction that changed each group of watched tables."""

    accounts = models.BigIntegerField(null=True)
    skills = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return f"{self.accounts}, {self.skills}"


class User(AbstractUser):
    """A person or a machine account. What it may do is in its memberships."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    is_machine = models.BooleanField(default=False)
    is_demo = models.BooleanField(default=False)
    added_by = models.ForeignKey("self", null=True, blank=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="accounts_one_user_a_name")]
        triggers = [Watched.ACCOUNTS.trigger()]

    def __str__(self) -> str:
        return f"{self.username} (demo)" if self.is_demo else self.username

    def clean(self) -> None:
        super().clean()
        if self._state.adding and is_reserved(self.username):
            raise ValidationError(f"“{self.username}” cannot be an account's name. Choose another.")


def is_reserved(username: str) -> bool:
    """Whether nobody may have this username: it is `.`, `..` or the name under which MemoryHub itself acts."""
    # A client drops `.` and `..` from an address, so no admin could reach such a member to remove them.
    return username in (".", "..") or username.lower() == SYSTEM_NAME.lower()


def users_named(name: str) -> models.QuerySet[User]:
    """The user with this name in any letter case, as a query of one row at most.

    `iexact` folds case upwards, unlike the constraint, and would take a dotless i for an i.
    """
    return User.objects.alias(folded=Lower("username")).filter(
        folded=Lower(models.Value(User.normalize_username(name)))
    )


class Project(Record):
    slug = models.SlugField(unique=True, help_text="Part of every address. It cannot be changed later.")
    name = models.CharField(max_length=100)
    solo_mode = models.BooleanField(default=False)
    is_demo = models.BooleanField(default=False)
    time_zone = models.CharField(max_length=64, default="UTC", help_text="Where a day begins, in charts and filters.")

    class Meta:
        ordering = ["name"]
        triggers = [Watched.ACCOUNTS.trigger()]

    def __str__(self) -> str:
        return self.slug

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)


class Membership(Record):
    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    # Given, and taken away, by the person's groups at each single sign-on.
    from_groups = models.BooleanField(default=False)

    class Meta:
        ordering = ["user__username"]
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="accounts_one_role_a_project")]
        triggers = [Watched.ACCOUNTS.trigger()]

    def __str__(self) -> str:
        return str(self.user)


class Identity(Record):
    """Who a person is to the sign-in provider. Names and email addresses there can be changed, so neither is used."""

    user = models.OneToOneField(User, on_delete=models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="accounts_one_user_an_identity")]

    def __str__(self) -> str:
        return str(self.user)


class GroupRole(Record):
    """The role that a group at the sign-in provider has in a project."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="group_roles")
    group = models.CharField(max_length=255)
    role = models.CharField(max_length=16, choices=PERSON_ROLES)

    class Meta:
        ordering = ["group"]
        constraints = [models.UniqueConstraint(fields=["project", "group"], name="accounts_one_role_a_group")]

    def __str__(self) -> str:
        return f"group {self.group}"


class Invitation(Record):
    """A link that gives one person a role. Only the hash of its secret is stored."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=16, choices=PERSON_ROLES)
    email = models.EmailField(blank=True)
    invited_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    emailed_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    accepted_by = models.ForeignKey(User, null=True, blank=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"invitation as {self.role}"

    @property
    def status(self) -> str:
        if self.accepted_by_id:
            return "accepted"
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at <= timezone.now() else "active"


class ResetLink(Record):
    """A link that sets one person's password. Only the hash of its secret is stored."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="reset_links")
    # None when it came from the console, or by email.
    admin = models.ForeignKey(User, null=True, on_delete=models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    # Of the password that it replaces, so that any change of password ends it.
    fingerprint = models.CharField(max_length=64)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"reset link of {self.user}"


class Token(Record):
    """An API credential, or the secret in an install link. Only its hash is stored."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="tokens")
    # Without a project, it works wherever its owner is a member.
    project = models.ForeignKey(Project, null=True, blank=True, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=100, help_text="Where it will be used, so you know when to revoke it.")
    scope = models.CharField(max_length=16, choices=Scope, default=Scope.WRITE)
    # The name of the environment whose versions it is served. Empty for production.
    environment = models.CharField(max_length=64, blank=True)
    # A link ends up in files that people commit, so it opens the index of published skills and never the API.
    is_link = models.BooleanField(default=False)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=8)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True, help_text="To within five minutes.")

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(is_link=False) | models.Q(scope="read", project__isnull=False),
                name="accounts_a_link_reads_one_project",
            )
        ]
        triggers = [Watched.ACCOUNTS.trigger()]

    def __str__(self) -> str:
        return f"{'install link' if self.is_link else 'token'} {self.hint}… of {self.user}"

    @property
    def label(self) -> str:
        return f"The {self} (“{self.name}”) in {self.project or 'all projects'}"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    def works_in(self, project_id: uuid.UUID) -> bool:
        return self.project_id in (None, project_id)


class StoredReply(models.Model):
    """The reply to a POST that carried an `Idempotency-Key`."""

    token = models.ForeignKey(Token, on_delete=models.CASCADE, related_name="+")
    key_digest = models.CharField(max_length=64)
    request_digest = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(default=0)
    # Encrypted, because a reply can hold a new token's secret. Empty once it was erased.
    encrypted_body = models.TextField()
    # The project whose text it may quote. None for a reply of ids and counts.
    quotes = models.ForeignKey(Project, null=True, on_delete=models.CASCADE, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["token", "key_digest"], name="accounts_one_reply_a_key")]

    def __str__(self) -> str:
        return self.key_digest


class Tombstone(models.Model):
    """The keyed hash of an erased subject or run, which keeps what was erased from being sent again."""

    project = models.ForeignKey(Project, on_delete=models.PROTECT, related_name="tombstones")
    hash = models.CharField(max_length=64)
    erased_at = models.DateTimeField()
    # A wish not to be remembered outlives the erasure.
    opted_out = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "hash"], name="accounts_one_tombstone_a_hash")]

    def __str__(self) -> str:
        return self.hash
