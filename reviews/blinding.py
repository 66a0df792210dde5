"""Who may know which output is the candidate's.

`Reader.is_blind_to` is the one decision. Pages and the API get results, diffs, comments and audit notes only
from functions that take a `Reader`, so no template or serializer has to remember the rule.
"""

from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from memoryhub.accounts.access import Actor, Right
from memoryhub.lib.errors import Conflict
from reviews.models import Review
from skills.models import MAY_GET_VOTES, State, Version


@dataclass(frozen=True)
class Reader:
    """An actor's view of a project. It remembers what is hidden, so make a new one after a change."""

    actor: Actor

    @cached_property
    def hidden(self) -> frozenset[UUID]:
        """The ids of the versions that this person could still vote on blind, and so may not see the results of."""
        # The role decides, not the token's scope: otherwise a reviewer could peek with a lesser token.
        if not self.actor.role_allows(Right.REVIEW):
            return frozenset()
        revealed = Review.objects.filter(
            Q(locked_at__isnull=False) | Q(looked_early_at__isnull=False),
            reviewer=self.actor.user,
            evaluation=OuterRef("evaluation"),
        )
        versions = Version.objects.filter(
            ~Exists(revealed), skill__project=self.actor.project, state__in=MAY_GET_VOTES, evaluation__isnull=False
        )
        # Its author must read what was asked of them.
        returned_to_me = Q(state=State.RETURNED) & (Q(submitted_by=self.actor.user) | Q(coauthors=self.actor.user))
        returned_to_me |= Q(state=State.RETURNED, release__in=Version.objects.filter(returned_to_me).values("release"))
        return frozenset(versions.exclude(returned_to_me).values_list("id", flat=True))

    def is_blind_to(self, version: Version) -> bool:
        """Whether the version's results are hidden from this person, who could still vote on it."""
        return version.id in self.hidden

    def require_sight_of(self, version: Version) -> None:
        if self.is_blind_to(version):
            raise Conflict(
                f"This could tell you which outputs are {version.whole.label}'s. Lock your votes first, or look early.",
                code="blind",
            )
