"""Who is acting, and what their role and token let them do."""

from copy import copy
from dataclasses import dataclass
from enum import Enum
from uuid import UUID

from memoryhub.accounts.models import SYSTEM_NAME, Membership, Project, Role, Scope, User, Watched
from memoryhub.accounts.reuse import reused
from memoryhub.audit.models import Channel
from memoryhub.lib.errors import Forbidden, NotFound

_ADMINS = frozenset({Role.ADMIN})
_REVIEWERS = _ADMINS | {Role.REVIEWER}
_AUTHORS = _REVIEWERS | {Role.AUTHOR}
_PEOPLE = _AUTHORS | {Role.VIEWER}
_WIDTH = {scope: width for width, scope in enumerate(Scope)}


class Right(Enum):
    """What can be done, the roles that may do it, and the least token scope that it takes."""

    READ = "read skills and their totals", _PEOPLE | {Role.AGENT, Role.CI}, Scope.READ
    INSPECT = "read unpublished text, comments and the audit log", _PEOPLE | {Role.CI}, Scope.READ
    READ_CASES = "read cases, outputs and runs", _AUTHORS | {Role.CI}, Scope.READ
    SUBMIT = "submit versions", _AUTHORS | {Role.AGENT, Role.CI}, Scope.WRITE
    REPORT = "send runs and outcomes", _AUTHORS | {Role.AGENT}, Scope.WRITE
    RUN = "claim trials and report their outputs", frozenset({Role.RUNNER}), Scope.WRITE
    EVALUATE = "start evaluations", _AUTHORS | {Role.CI}, Scope.WRITE
    AUTHOR = "edit cases, draft fixes and comment", _AUTHORS, Scope.WRITE
    REVIEW = "vote, decide, publish, roll back or manage protected cases", _REVIEWERS, Scope.REVIEW
    CONFIGURE = "add and test endpoints", _ADMINS, Scope.WRITE
    # These take the review scope because each is a way to a decision: a new member, a kinder model.
    GOVERN = (
        "take an admin’s steps, such as to delete, publish in an emergency or change settings",
        _ADMINS,
        Scope.REVIEW,
    )
    RECALL = "recall memory", _ADMINS | {Role.AGENT}, Scope.READ
    REMEMBER = "write memory", _ADMINS | {Role.AGENT}, Scope.WRITE
    ACT_FOR_SUBJECT = (
        "list, correct, delete or erase a subject's memory for them",
        _ADMINS | {Role.AGENT},
        Scope.SUBJECTS,
    )
    READ_MEMORY = "look through memory", _ADMINS, Scope.READ
    EDIT_MEMORY = "edit, delete or erase memory", _ADMINS, Scope.WRITE
    DECIDE_MEMORY = "confirm memory, resolve its conflicts or change what every subject shares", _ADMINS, Scope.REVIEW
    OWN_INBOX = "change an inbox", _PEOPLE, Scope.WRITE
    OWN_TOKENS = "manage tokens", _PEOPLE, Scope.REVIEW

    def __init__(self, phrase: str, roles: frozenset[Role], scope: Scope) -> None:
        self.phrase, self.roles, self.scope = phrase, roles, scope


@dataclass(frozen=True)
class Actor:
    """Someone at work in one project. Every domain function that changes something takes one."""

    project: Project
    channel: Channel
    user: User | None
    role: Role | None
    # A browser session has every scope.
    scope: Scope = Scope.REVIEW
    # Set for a subject who came by their own link, and has no role, or for an app that acts for them.
    subject_id: UUID | None = None
    # That of the token in use. Empty for production.
    environment: str = ""

    @classmethod
    def of(cls, user: User, slug: str, channel: Channel, scope: Scope = Scope.REVIEW) -> "Actor":
        """The user as a member of the project with this slug. Raises `NotFound` if they are not one."""
        if (member := _membership(user.id, slug)) is None:
            raise NotFound(f"There is no project “{slug}”, or you are not a member of it.")
        return cls(copy(member.project), channel, user, Role(member.role), scope)

    @classmethod
    def console(cls, project: Project, channel: Channel = Channel.CONSOLE) -> "Actor":
        """The actor for whoever runs a management command. They hold the database, so they count as an admin."""
        return cls(project, channel, user=None, role=Role.ADMIN)

    @classmethod
    def system(cls, project: Project, channel: Channel = Channel.WORKER) -> "Actor":
        """The actor for MemoryHub itself. It has no role, so it can take only the steps that no person may."""
        return cls(project, channel, user=None, role=None)

    @property
    def id(self) -> UUID | None:
        return self.user.id if self.user else None

    @property
    def name(self) -> str:
        if self.user:
            return str(self.user)
        if self.subject_id:
            return "The subject"
        return SYSTEM_NAME if self.is_system else "Server console"

    @property
    def project_id(self) -> UUID:
        return self.project.id

    @property
    def is_system(self) -> bool:
        return self.role is None and self.subject_id is None

    @property
    def account(self) -> User:
        """The acting user, for work that must bear a name. Raises `Forbidden` if there is none."""
        if self.user is None:
            raise Forbidden("This needs a signed-in account.")
        return self.user

    def role_allows(self, right: Right) -> bool:
        """Whether the role has the right, whatever the scope of the token in use."""
        return self.role in right.roles

    def can(self, right: Right) -> bool:
        """Whether both the role and the token's scope allow it."""
        return self.role_allows(right) and _WIDTH[self.scope] >= _WIDTH[right.scope]

    def require(self, right: Right) -> None:
        if not self.role_allows(right):
            raise Forbidden(f"The {self.role or 'system'} role may not {right.phrase}. Ask a project admin.")
        if not self.can(right):
            raise Forbidden(f"To {right.phrase}, use a token made with the {right.scope} scope.", code="scope")


@reused(until_changed=Watched.ACCOUNTS)
def _membership(user_id: UUID, slug: str) -> Membership | None:
    return Membership.objects.select_related("project").filter(user=user_id, project__slug=slug).first()
