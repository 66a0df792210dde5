from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from memoryhub.audit import checkpoints
from memoryhub.ops.management.base import RefusingCommand


class Command(RefusingCommand):
    help = "Check the audit log's hash chain against its signed checkpoints. Exits with 0 when it holds."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--checkpoints", dest="files", type=Path, action="append", default=[], help="a copy that you kept"
        )

    def handle(self, *, files: list[Path], **_: Any) -> None:
        verification = checkpoints.verify(files)
        if not verification.holds:
            raise CommandError(verification.summary)
        self.stdout.write(verification.summary)
