from typing import Any

from django.core.management.base import BaseCommand, CommandError

from memoryhub.errors import Refusal


class RefusingCommand(BaseCommand):
    """Prints a refusal as one line, with no traceback."""

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from refusal
