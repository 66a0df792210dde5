"""Take a draft that comes from git: its branch keeps one open version, and its commits' authors own it."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Role, User
from memoryhub.bundles.bundle import Bundle
from memoryhub.lib.errors import passes
from reviews import decisions
from skills.models import ON_ITS_WAY, Version
from skills.versions import submissions


@transaction.atomic
def push(bundle: Bundle, *, actor: Actor, branch: str = "", authors: Collection[str] = (), **options: Any) -> Version:
    """Submit a bundle, and withdraw the actor's own open version of that skill from the same branch."""
    # Anyone else could shut the reviewers out by naming them.
    authors = authors if actor.role == Role.CI else ()
    people = people_among(authors, actor)
    version = submissions.submit(bundle, actor=actor, coauthors=people, branch=branch, authors=list(authors), **options)
    for earlier in (
        version.skill.versions.filter(branch=branch, state__in=ON_ITS_WAY).exclude(id=version.id) if branch else ()
    ):
        if passes(partial(decisions.check_withdrawal, earlier, actor)):
            decisions.withdraw(earlier, actor=actor, reason=f"Replaced by {version.label}, a later push to its branch.")
    return version


def people_among(authors: Collection[str], actor: Actor) -> list[User]:
    """The members whom git's names or addresses could mean. One too many only has to leave approving to another."""
    members = User.objects.filter(memberships__project=actor.project, is_machine=False) if authors else ()
    return [member for member in members if any(_could_mean(author, member) for author in authors)]


def strangers_among(version: Version) -> list[str]:
    """The addresses among its commits' authors that match no member, so that nothing stops their owners approving."""
    people = version.coauthors.all() if version.authors else ()
    addresses = [each for each in version.authors if "@" in each] or version.authors
    return [each for each in addresses if not any(_could_mean(each, person) for person in people)]


def _could_mean(author: str, member: User) -> bool:
    author = author.strip().casefold()
    # The part before the @, less the number that GitHub puts before a user's name.
    spellings = {author, re.sub(r"^\d+\+", "", author.partition("@")[0])} - {""}
    return not spellings.isdisjoint({member.username.casefold(), member.email.casefold()})
