from typing import Any

import httpx2
from django.core.management.base import CommandParser

from memoryhub.accounts import projects
from memoryhub.client import MemoryHubError
from memoryhub.lib.errors import Refusal
from memoryhub.llm.chat import EndpointDown
from memoryhub.ops.demo import accounts, aisles, loading, memories, traffic
from memoryhub.ops.management.base import RefusingCommand
from skills.models import State, Version


class Command(RefusingCommand):
    help = "Load the demo project, and make its traffic. `memoryhub demo` runs it once the site is up."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--url", required=True)

    def handle(self, *, url: str, **_: Any) -> None:
        loading.prepare()
        memories.prepare()
        aisles.prepare()
        self._say(f"\nThe MemoryHub demo is running at {url}\n\nSign in with one of these demo accounts:")
        for username in accounts.LOGINS:
            self._say(f"  {username:<14} password: {accounts.password_for(username)}")
        self._say("As demo-admin, open Memory to see what is remembered of three made-up customers.")
        self._say("As demo-author, start the campaign under Learning, and watch MemEvolve mend a forgetful memory.")
        if projects.needs_first_admin():
            self._say(f"For a project of your own, create this server's admin at {projects.set_up_link(url)}")
        try:
            if self._make_candidates(url):
                self._say("\nThe demo is ready. Press Ctrl-C to stop it.")
                self._make_traffic(url)
        except (EndpointDown, MemoryHubError, httpx2.HTTPError) as error:
            self._say(f"\nThe demo's agent stopped. {error}\nThe site is still up. Start the demo again to go on.")

    def _make_candidates(self, url: str) -> bool:
        self._say("\nAn agent answers made-up customers with an out-of-date skill. The site can be used meanwhile.")
        loading.wait_for_the_model(report=self._progress)
        traffic.make_traffic(url, [*traffic.complaints()], report=self._progress)
        proposal = loading.learn()
        self._say(
            f"MemoryHub drafted {proposal.version} from its corrected failures."
            if proposal.version
            else proposal.message
        )
        # One at a time, so that the first can be reviewed while the second is evaluated.
        for candidate in filter(None, [proposal.version, loading.leaky_draft()]):
            loading.start(candidate)
            if not self._is_evaluated(candidate):
                return False
            waits = " Sign in as demo-reviewer to compare it." if candidate.state == State.CANDIDATE else ""
            self._say(f"{candidate} is in state “{candidate.state}”. {candidate.state_reason}".strip() + waits)
        return True

    def _make_traffic(self, url: str) -> None:
        self._say("\nMeanwhile, a second skill gets a release and a canary, while the agent answers made-up customers.")
        loading.prepare_traffic()
        visits = [*traffic.visits()]
        steps = ((loading.draft_to_publish, loading.take_live), (loading.draft_for_canary, loading.take_to_canary))
        # A third of the customers come before each step, and the rest after both.
        for thirds, (draft, release) in enumerate(steps, start=1):
            traffic.make_traffic(url, visits[: len(visits) * thirds // 3], report=self._progress)
            loading.start(version := draft())
            if not self._is_evaluated(version):
                return
            try:
                version = release(version)
            except Refusal as refusal:  # A visitor may have changed the policy.
                self._say(f"{version} goes no further. {refusal.message}")
            else:
                self._say(f"{version} is in state “{version.state}”.")
        traffic.make_traffic(url, visits, report=self._progress)
        self._say("The traffic is in. See Metrics, Runs, Learning, and the canary in the Queue.")

    def _is_evaluated(self, version: Version) -> bool:
        """Wait for it, and say what to do if it stops."""
        loading.follow(version, report=self._progress)
        if version.state == State.EVALUATING:
            self._say(f"\nThe evaluation stopped. {version.gating_evaluation.experiment.message}")
            self._say("The site is still up. Start the demo again to go on, or choose Resume in the queue.")
        return version.state != State.EVALUATING

    def _progress(self, line: str) -> None:
        self._say(f"  {line}")

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
