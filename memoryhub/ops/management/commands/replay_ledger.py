from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from memoryhub import ledger
from memoryhub.ops.management.base import RefusingCommand
from memoryhub.privacy import replaying


class Command(RefusingCommand):
    help = "After a restore, erase again whoever was erased since the backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="the old installation's ledger/erasures.jsonl")

    def handle(self, *, file: Path, **_: Any) -> None:
        replayed = replaying.replay([replaying.Listed.read(row) for row in ledger.read(file)])
        self.stdout.write(f"Erasures replayed: {replayed}.")
