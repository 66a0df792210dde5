import json
from dataclasses import asdict
from typing import Any

from memoryhub.audit import checkpoints
from memoryhub.ops.management.base import RefusingCommand


class Command(RefusingCommand):
    help = "Sign the audit log's newest entry, and print the checkpoint as a line of JSON."

    def handle(self, **_: Any) -> None:
        self.stdout.write(json.dumps(asdict(checkpoints.sign_head())))
