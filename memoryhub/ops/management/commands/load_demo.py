from typing import Any

from django.core.management.base import CommandParser

from memoryhub.ops.demo import loading
from memoryhub.ops.management.base import RefusingCommand
from skills.models import State


class Command(RefusingCommand):
    help = "Load the demo project, and follow its evaluations. `memoryhub demo` runs it once the site is up."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--url", required=True)

    def handle(self, *, url: str, **_: Any) -> None:
        candidates = loading.prepare()
        for candidate in candidates:
            loading.start(candidate)
        self._say(f"\nThe MemoryHub demo is running at {url}\n\nSign in with one of these demo accounts:")
        for username in loading.ACCOUNTS:
            self._say(f"  {username:<14} password: {loading.password_for(username)}")
        self._say("\nThe built-in model evaluates two candidates. The site can be used meanwhile.")
        for candidate in candidates:
            version = loading.follow(candidate, report=lambda line: self._say(f"  {line}"))
            if version.state == State.EVALUATING:
                self._say(f"\nThe evaluation stopped. {version.evidence.evaluation.message}")
                self._say("The site is still up. Start the demo again to go on, or choose Resume in the queue.")
                return
            waits = " Sign in as demo-reviewer to compare it." if version.state == State.CANDIDATE else ""
            self._say(f"{version} is in state “{version.state}”. {version.state_reason}".strip() + waits)
        self._say("\nThe demo is ready. Press Ctrl-C to stop it.")

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
