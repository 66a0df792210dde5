"""Issue, check and revoke API tokens and install links."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import timedelta

from django.db import DatabaseError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Scope, Token, User, Watched
from memoryhub.accounts.rate_limits import limit_token
from memoryhub.accounts.reuse import reused
from memoryhub.audit import chain, credentials
from memoryhub.audit.models import Channel
from memoryhub.db.records import validate
from memoryhub.lib.errors import Forbidden, Invalid, NotFound

PREFIX = "mh_"
LINK_PREFIX = "mhl_"
MOST_DAYS = 3650
PRODUCTION = "production"
USE_NOTED_EVERY = timedelta(minutes=5)


def visible_tokens(actor: Actor, *, is_link: bool = False) -> QuerySet[Token]:
    """The tokens that work in this project: all of them for an admin, otherwise one's own."""
    actor.require(Right.OWN_TOKENS)
    tokens = Token.objects.select_related("user").filter(
        Q(project=actor.project) | Q(project=None), user__memberships__project=actor.project, is_link=is_link
    )
    return tokens if actor.can(Right.GOVERN) else tokens.filter(user=actor.account)


@transaction.atomic
def issue_token(
    owner: User,
    *,
    name: str,
    scope: Scope,
    actor: Actor,
    days: int | None = None,
    everywhere: bool = False,
    environment: str = PRODUCTION,
    opens: Sequence[str] = (),
) -> tuple[Token, str]:
    """Make a token, and return it with its secret, which cannot be had again. With `opens`, it is an install link."""
    is_link = bool(opens)
    actor.require(Right.OWN_TOKENS if owner == actor.user else Right.GOVERN)
    if actor.channel != Channel.CONSOLE:
        if everywhere:
            raise Forbidden("A token for every project can be made only at the server's console.")
        # An admin with a colleague's token could approve their own version in that colleague's name.
        if owner != actor.user and not owner.is_machine:
            raise Forbidden(f"Only {owner} can make tokens that act as {owner}.")
    if owner.is_machine and scope == Scope.REVIEW:
        raise Invalid("Machines do not review. Give this token the read, write or subjects scope.")
    if environment != PRODUCTION and not actor.project.environments.filter(name=environment).exists():
        raise Invalid(f"The project {actor.project.slug} has no environment “{environment}”. An admin can add one.")
    secret = (LINK_PREFIX if is_link else PREFIX) + secrets.token_urlsafe(32)
    token = Token(
        user=owner,
        project=None if everywhere else actor.project,
        name=name,
        scope=scope,
        environment="" if environment == PRODUCTION else environment,
        is_link=is_link,
        digest=digest_of(secret),
        hint=secret[:8],
        expires_at=timezone.now() + timedelta(days=days) if days else None,
    )
    validate(token)
    token.save()
    _record(token, "issue", actor, from_state="", **({"skills": opens} if is_link else {}))
    return token, secret


def issue_link(
    owner: User, *, name: str, opens: Sequence[str], actor: Actor, days: int | None = None
) -> tuple[Token, str]:
    """Make the read-only token of an install link for the skills named in `opens`, and return it with its secret."""
    if not Actor.of(owner, actor.project.slug, actor.channel).role_allows(Right.READ):
        raise Invalid(f"The role of {owner} may not read skills, so the link would open nothing. Choose another owner.")
    return issue_token(owner, name=name, scope=Scope.READ, actor=actor, days=days, opens=opens)


@transaction.atomic
def revoke_token(token: Token, *, actor: Actor) -> None:
    actor.require(Right.OWN_TOKENS if token.user == actor.user else Right.GOVERN)
    _revoke(token, actor)


@transaction.atomic
def revoke_all(owner: User) -> None:
    """Have MemoryHub itself revoke all of someone's tokens and links, since someone else may have made or kept them."""
    if project := Project.objects.filter(memberships__user=owner).first():
        for token in owner.tokens.filter(revoked_at=None).select_for_update(no_key=True):
            _revoke(token, Actor.system(project))


def _revoke(token: Token, actor: Actor) -> None:
    before, token.revoked_at = token.status, timezone.now()
    if Token.objects.filter(id=token.id, revoked_at=None).update(revoked_at=token.revoked_at):
        _record(token, "revoke", actor, from_state=before)


def find_token(secret: str, *, is_link: bool = False) -> Token | None:
    """The working token with that secret, which counts as a use of it."""
    shared = _stored_token(digest_of(secret))
    if shared is None or shared.is_link != is_link or shared.status != "active":
        return None
    token = copy(shared)
    token.user = copy(shared.user)
    _note_use(token)
    return token


@reused(until_changed=Watched.ACCOUNTS)
def _stored_token(digest: str) -> Token | None:
    return Token.objects.select_related("user").filter(digest=digest, user__is_active=True).first()


def _note_use(token: Token) -> None:
    """Record that a token was used, unless that was done in the last few minutes. It never holds a request up."""
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at >= USE_NOTED_EVERY:
        # Agents must still be served from a database that is full or read-only.
        with suppress(DatabaseError), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = '10ms'")  # A long commit may hold `LastChange`.
            unlocked = Token.objects.filter(id=token.id).select_for_update(no_key=True, skip_locked=True)
            Token.objects.filter(id__in=unlocked).update(last_used_at=now)


def act_with(token: Token, slug: str) -> Actor:
    """The actor that the token is in the project with this slug. Raises `NotFound` if it does not work there."""
    actor = Actor.of(token.user, slug, Channel.API, Scope(token.scope))
    if not token.works_in(actor.project_id):
        raise NotFound(f"This token was made for another project than “{slug}”.")
    return replace(actor, environment=token.environment) if token.environment else actor


def follow_link(secret: str) -> Token:
    """The install link with that secret, while it works and its owner may still read skills."""
    link = find_token(secret, is_link=True)
    if link is None or link.project is None:
        raise NotFound("This install link is unknown, revoked or expired. Ask for a new one.")
    limit_token(link.id)
    act_with(link, link.project.slug).require(Right.READ)
    return link


def _record(token: Token, verb: str, actor: Actor, *, from_state: str, **details: object) -> None:
    details |= {"environment": token.environment} if token.environment else {}
    projects = [token.project] if token.project else Project.objects.filter(memberships__user=token.user)
    for project in projects:
        entry = chain.record(
            replace(actor, project=project),
            f"{'link' if token.is_link else 'token'}.{verb}",
            token,
            from_state=from_state,
            to_state=token.status,
            details={"name": token.name, "scope": token.scope, **details},
        )
        if verb == "issue":
            credentials.list_on_commit(entry, token.label)


def digest_of(secret: str) -> str:
    # A fast hash is enough: the secret is 256 random bits, not something a person chose.
    return hashlib.sha256(secret.encode()).hexdigest()
