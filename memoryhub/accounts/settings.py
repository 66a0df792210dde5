"""Tables that hold one row of settings for each project. A project that has no row has the defaults."""

from collections.abc import Mapping
from typing import Any, TypeVar

from memoryhub.accounts.access import Actor, Right
from memoryhub.records import Record
from memoryhub.validation import assign

Row = TypeVar("Row", bound=Record)


def setting_names(table: type[Record]) -> list[str]:
    return [field.name for field in table._meta.fields if field.editable and field.name != "project"]


def change_settings(table: type[Row], values: Mapping[str, Any], *, actor: Actor) -> tuple[Row, dict[str, str]]:
    """The row, and each change as "old → new". Call it inside the transaction that audits them."""
    actor.require(Right.GOVERN)
    row, _ = table._default_manager.select_for_update().get_or_create(project=actor.project)
    changes = assign(row, values, setting_names(table))
    row.save()
    return row, changes
