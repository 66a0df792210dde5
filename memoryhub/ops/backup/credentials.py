"""Name the tokens and keys that worked before a restore, and no longer do."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from memoryhub.accounts.models import Membership, Token
from memoryhub.audit.credentials import Credential
from memoryhub.llm.chat import EndpointDown
from memoryhub.llm.endpoints import connection_to
from memoryhub.llm.models import Endpoint


def working_tokens(at: datetime) -> set[Token]:
    """The tokens and install links that the database has as working, if the time were `at`."""
    member = Membership.objects.filter(user=OuterRef("user"))
    is_member = Exists(member.filter(project=OuterRef("project"))) | (Q(project=None) & Exists(member))
    tokens = Token.objects.filter(is_member, revoked_at=None, user__is_active=True).exclude(expires_at__lte=at)
    return set(tokens.select_related("user", "project"))


def broken(
    worked: set[Token], listed: Iterable[Credential], *, backed_up_at: datetime, withdrawn: Collection[UUID]
) -> Iterator[str]:
    """A line for each, given the tokens that `worked` in the backup, and what the ledger has `listed` and withdrawn."""
    later = {each.object_id: each for each in listed if each.at > backed_up_at and each.object_id not in withdrawn}
    for each in later.values():
        yield f"{each.label}: it was made after the backup. Make or enter it again."
    for token in sorted(worked - working_tokens(timezone.now()), key=lambda each: each.label):
        yield f"{token.label}: it has {'expired' if token.status == 'expired' else 'been taken away'} since the backup."
    for endpoint in Endpoint.objects.exclude(encrypted_key="").select_related("project"):
        try:
            connection_to(endpoint)
        except EndpointDown as down:
            yield f"{endpoint.key_label}: {down}"
