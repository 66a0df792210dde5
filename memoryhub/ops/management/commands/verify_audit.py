from typing import Any

from django.core.management.base import CommandError

from memoryhub.audit import chain
from memoryhub.ops.management.base import RefusingCommand


class Command(RefusingCommand):
    help = "Check the audit log's hash chain. Exits with 0 when it holds."

    def handle(self, **_: Any) -> None:
        verification = chain.verify()
        if not verification.holds:
            raise CommandError(verification.summary)
        self.stdout.write(verification.summary)
