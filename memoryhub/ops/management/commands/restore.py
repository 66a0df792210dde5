from datetime import datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.db import transaction

from memoryhub.audit import checkpoints
from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Conflict
from memoryhub.ops.backup import archive, credentials, ledgers
from memoryhub.ops.launcher.home import Home
from memoryhub.ops.management.base import RefusingCommand

_NO_LEDGER = (
    "No ledger lists anything to replay, so whatever was erased, revoked or rolled back since the backup is back. "
    "If you have the old ledger, run `manage replay_ledger FOLDER`."
)


class Command(RefusingCommand):
    help = "Fill an empty installation from a backup, and erase or withdraw again whatever was since."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--ledger", type=Path, help="the old installation's ledger, a folder")

    def handle(self, *, file: Path, ledger: Path | None, **_: Any) -> None:
        own = [Path(settings.LEDGER)] if ledgers.is_ledger(Path(settings.LEDGER)) else []
        backlog = ledgers.Backlog.read([*own, *([ledger] if ledger else [])])
        home = Home.from_environment()
        with archive.opened(file) as backup:
            new_key = _key_to_adopt(backup, home)
            with transaction.atomic():
                backup.restore()
                settings.SECRET_KEY = new_key or settings.SECRET_KEY
                newest = Entry.objects.order_by("sequence").last()
                backed_up_at = newest.at if newest else datetime.fromisoformat(backup.manifest.made_at)
                worked = credentials.working_tokens(datetime.fromisoformat(backup.manifest.made_at))
                replayed = backlog.replay()
                if new_key:
                    home.replace_secret_key(new_key)
        self.stdout.write(f"Restored {backup.manifest.summary}.")
        self.stdout.write(replayed if ledger or backlog.erasures or backlog.withdrawals else _NO_LEDGER)
        withdrawn = {each.object_id for each in backlog.withdrawals}
        if broken := list(
            credentials.broken(worked, backlog.credentials, backed_up_at=backed_up_at, withdrawn=withdrawn)
        ):
            self.stdout.write("\n- ".join(["These tokens and keys no longer work:", *broken]))
        if not backlog.credentials:
            self.stdout.write(f"Any token made or key entered after {backup.manifest.made_at} must be made again.")
        if aside := checkpoints.set_aside_if_contradicted():
            self.stdout.write(f"The checkpoints are of another or a longer chain, and were moved to {aside}.")
        if new_key:
            self.stdout.write("The secret key is now the backup's. If MemoryHub is running, restart it.")


def _key_to_adopt(backup: archive.Backup, home: Home) -> str | None:
    if archive.fingerprint(settings.SECRET_KEY) == backup.manifest.key_fingerprint:
        return None
    if backup.secret_key and home.has_secret_key(settings.SECRET_KEY):
        return backup.secret_key
    where = f"the file {archive.SECRET_KEY} in this zip" if backup.secret_key else "the old installation's key"
    raise Conflict(f"This backup was made under another secret key. Set MEMORYHUB_SECRET_KEY to {where}.")
