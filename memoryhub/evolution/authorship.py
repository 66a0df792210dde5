"""Who or what proposed a version."""

from uuid import UUID

from django.db.models import QuerySet

from memoryhub.evolution.models import Method
from skills.models import Version


def proposers_of(versions: QuerySet[Version]) -> dict[UUID, str]:
    """A method with its model, or else “People” or “Agents”."""
    rows = versions.values_list("id", "submitted_by__is_machine", "proposal__method", "proposal__endpoint__model")
    return {
        version: " by ".join(filter(None, [Method(method).label, model]))
        if method
        else "Agents"
        if is_machine
        else "People"
        for version, is_machine, method, model in rows
    }
