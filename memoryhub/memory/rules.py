"""A project's rules for its memory."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor
from memoryhub.accounts.projects import change_settings, setting_names
from memoryhub.audit import chain
from memoryhub.llm.endpoints import chosen_endpoint
from memoryhub.memory.models import Rules

SETTINGS = setting_names(Rules)


def rules_of(project_id: UUID) -> Rules:
    """The project's memory settings, or unsaved defaults."""
    return Rules.objects.filter(project=project_id).first() or Rules()


@transaction.atomic
def change_rules(values: Mapping[str, Any], *, actor: Actor) -> Rules:
    rules, changes = change_settings(Rules, values, actor=actor)
    for name in ("update_endpoint", "extraction_endpoint"):
        if name in changes and getattr(rules, name):
            chosen_endpoint(actor.project, getattr(rules, name))
    if "extraction_endpoint" in changes:
        rules.extracting_since = timezone.now()
        rules.save(update_fields=["extracting_since"])
    if changes:
        chain.record(actor, "memory.rules", rules, details=changes)
    return rules
