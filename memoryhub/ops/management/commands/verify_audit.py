from typing import Any

from django.core.management.base import BaseCommand, CommandError

from memoryhub.audit import chain


class Command(BaseCommand):
    help = "Check the audit log's hash chain. Exits with 0 when it holds."

    def handle(self, **_: Any) -> None:
        verification = chain.verify()
        if not verification.holds:
            raise CommandError(verification.summary)
        self.stdout.write(verification.summary)
