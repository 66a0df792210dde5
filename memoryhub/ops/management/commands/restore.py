from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.db import transaction

from memoryhub import ledger
from memoryhub.audit import checkpoints
from memoryhub.errors import Conflict
from memoryhub.ops import backups
from memoryhub.ops.home import Home
from memoryhub.ops.management.base import RefusingCommand
from memoryhub.privacy import listing, replaying


class Command(RefusingCommand):
    help = "Fill an empty installation from a backup, and erase again whoever was erased since."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--erasures", type=Path, help="the old installation's ledger/erasures.jsonl")

    def handle(self, *, file: Path, erasures: Path | None, **_: Any) -> None:
        lists = [path for path in (listing.path(),) if path.exists()] + ([erasures] if erasures else [])
        later = [replaying.Listed.read(row) for path in lists for row in ledger.read(path)]
        home = Home.from_environment()
        with backups.opened(file) as backup:
            new_key = _key_to_adopt(backup, home)
            with transaction.atomic():
                backup.restore()
                settings.SECRET_KEY = new_key or settings.SECRET_KEY
                replayed = replaying.replay(later)
                if new_key:
                    home.replace_secret_key(new_key)
        self.stdout.write(f"Restored {backup.manifest.summary}.")
        self.stdout.write(
            f"Erasures replayed: {replayed}."
            if lists
            else "No list of erasures was found. If anyone was erased since the backup, run `manage replay_erasures`."
        )
        if aside := checkpoints.set_aside_if_belied():
            self.stdout.write(f"The checkpoints are of another or a longer chain, and were moved to {aside}.")
        if new_key:
            self.stdout.write("The secret key is now the backup's. If MemoryHub is running, restart it.")


def _key_to_adopt(backup: backups.Backup, home: Home) -> str | None:
    if backups.fingerprint(settings.SECRET_KEY) == backup.manifest.key_fingerprint:
        return None
    if backup.secret_key and home.keeps(settings.SECRET_KEY):
        return backup.secret_key
    where = f"the file {backups.SECRET_KEY} in this zip" if backup.secret_key else "the old installation's key"
    raise Conflict(f"This backup was made under another secret key. Set MEMORYHUB_SECRET_KEY to {where}.")
