"""Hypothesis tries any step, by anyone, in any order."""

import itertools
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest
from django.db import transaction
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from memoryhub.accounts import projects
from memoryhub.accounts.models import Role
from memoryhub.audit import checkpoints
from memoryhub.lib.errors import NotFound, Refusal
from memoryhub.privacy import purging
from reviews import adoption, decisions, voting, without_review
from skills.evaluations import follow_ups, starting, stopping
from skills.gating import gates, policy
from skills.models import Evaluation, State, Version
from skills.releases import canaries, publishing
from skills.serving import resolving
from skills.versions import renaming, submissions
from tests.support.team import SKILL, case

# Weighted towards those who can get somewhere.
people = st.sampled_from(["reviewer", "admin", "reviewer", "admin", "author", "agent", "viewer"])
picks = st.integers(0, 3)


@pytest.mark.slow
def test_no_order_of_steps_breaks_the_rules(team):
    team.draft("Knows s0", by=team.reviewer)
    team.add_cases(case("s0", "safety"), case("h0", "holdout"))
    marks, reached = itertools.count(), Counter()

    class Lifecycle(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.solo, self.approvers_needed = False, 1
            # Kept here, apart from the code under test.
            self.submitters, self.writers = {1: "reviewer"}, {1: {"reviewer"}}
            self.is_strict = self.is_retired = False
            self.unsafe, self.emergencies = set(), set()
            self.approvers, self.approved, self.withdrawn = {}, set(), set()

        def teardown(self):
            assert checkpoints.verify().holds
            transaction.savepoint_rollback(self.savepoint)

        def pick(self, index):
            versions = list(Version.objects.all())
            return versions[index % len(versions)]

        def note_approval(self, version, who):
            assert getattr(team, who).role in (Role.REVIEWER, Role.ADMIN)
            assert self.solo or who not in self.writers[version.number]
            self.approvers.setdefault(version.number, set()).add(who)
            if len(self.approvers[version.number]) >= self.approvers_needed:
                self.approved.add(version.number)

        @initialize()
        def begin(self):
            for end in self.history:
                self.go_the_whole_way("author", "reviewer", end)
            if "roll back" in self.history:
                self.reinstate(0, "admin")
                self.roll_back(None, "reviewer")
                self.retire_or_bring_back("reviewer", for_long=False)
                self.submit_again(0, "author")
                self.withdraw(0, "author")
                self.submit("author", is_safe=True, evaluate=True)
                self.request_changes(0, "reviewer")
            if not self.history:
                self.rename("reviewer")
                self.publish_in_emergency("author", "admin", is_safe=True, follow_up=False)
            self.submit("author", is_safe=not self.history, evaluate=True)

        @rule(who=people, is_safe=st.sampled_from([True, True, False]), evaluate=st.booleans())
        def submit(self, who, is_safe, evaluate):
            with suppress(Refusal):
                version = team.draft(f"Knows {'s0' * is_safe} m{next(marks)}", by=getattr(team, who))
                self.submitters[version.number], self.writers[version.number] = who, {who}
                self.unsafe |= set() if is_safe else {version.number}
                if evaluate:
                    team.evaluate(version)

        @rule(index=picks, who=people, ending=st.sampled_from(["finish", "finish", "cancel", "leave"]))
        def evaluate(self, index, who, ending):
            version = self.pick(index)
            with suppress(Refusal):
                evaluation = starting.evaluate(version, actor=getattr(team, who), endpoint_name="scripted")
                self.approvers.pop(version.number, None)
                self.approved.discard(version.number)
                if ending == "finish":
                    team.work(evaluation)
                elif ending == "cancel":
                    stopping.cancel(evaluation, actor=getattr(team, who))

        @rule(index=picks, who=people, review=st.sampled_from([True, True, False]), publish=st.booleans())
        def approve(self, index, who, review, publish):
            version, actor = self.pick(index), getattr(team, who)
            with suppress(Refusal):
                if review:
                    voting.lock(voting.start_review(version, actor=actor), actor=actor)
                decisions.approve(version, actor=actor, reason="Fine.", waive=gates.NAMES)
                self.note_approval(version, who)
            if publish:
                self.publish(index, who)

        @rule(index=picks, who=people)
        def publish(self, index, who):
            with suppress(Refusal):
                publishing.publish(self.pick(index), actor=getattr(team, who), reason="Go.", waive=["canary"])

        @rule(index=picks, who=people, stop=st.booleans())
        def canary(self, index, who, stop):
            with suppress(Refusal):
                step = canaries.stop if stop else partial(canaries.start, percent=50)
                step(self.pick(index), actor=getattr(team, who))

        @rule(submitter=people, who=people, end=st.sampled_from(["publish", "publish", "canary", "roll back"]))
        def go_the_whole_way(self, submitter, who, end):
            """Single steps in random order seldom get as far as a second live version."""
            self.submit(submitter, is_safe=True, evaluate=True)
            self.approve(0, who, review=True, publish=end != "canary")
            if end == "canary":
                self.canary(0, who, stop=False)
            if end == "roll back":
                self.roll_back(None, who)

        @rule(index=picks, who=people)
        def adopt(self, index, who):
            with suppress(Refusal):
                [outcome] = adoption.adopt([self.pick(index)], actor=getattr(team, who), reason="In use.")
                if not outcome.refusal:
                    self.note_approval(outcome.version, who)

        @rule(index=picks, who=people)
        def submit_again(self, index, who):
            with suppress(Refusal):
                version = submissions.submit_again(old := self.pick(index), actor=getattr(team, who))
                self.submitters[version.number], self.writers[version.number] = who, {who, *self.writers[old.number]}
                self.unsafe |= {version.number} if old.number in self.unsafe else set()
                reached["submitted again"] += 1

        @rule(index=picks, who=people)
        def withdraw(self, index, who):
            with suppress(Refusal):
                self.withdrawn.add(decisions.withdraw(self.pick(index), actor=getattr(team, who)).number)

        @rule(index=picks, who=people)
        def request_changes(self, index, who):
            with suppress(Refusal):
                version = decisions.request_changes(self.pick(index), actor=getattr(team, who), reason="Shorter.")
                assert who in ("reviewer", "admin")
                self.withdrawn.add(version.number)

        @rule(submitter=people, who=people, is_safe=st.booleans(), follow_up=st.booleans())
        def publish_in_emergency(self, submitter, who, is_safe, follow_up):
            self.submit(submitter, is_safe, evaluate=False)
            with suppress(Refusal):
                version = without_review.publish_in_emergency(self.pick(0), actor=getattr(team, who), reason="Now.")
                is_second = self.submitters[version.number] != "agent" and who not in self.writers[version.number]
                assert (who, is_second or self.solo, self.is_strict) == ("admin", True, False)
                self.emergencies.add(version.number)
                reached["emergency"] += 1
            if follow_up:
                self.follow_up()

        @rule()
        def follow_up(self):
            follow_ups.follow_up_emergencies()
            for evaluation in Evaluation.objects.filter(version__is_unevaluated=True, experiment__status="queued"):
                team.work(evaluation)
                baseline = evaluation.baseline
                if evaluation.version.number in self.unsafe and baseline and not baseline.is_purged:
                    self.withdrawn |= {evaluation.version.number} if baseline.number not in self.unsafe else set()

        @rule(index=picks, who=people)
        def reinstate(self, index, who):
            with suppress(Refusal):
                version = without_review.reinstate(self.pick(index), actor=getattr(team, who), reason="It was fine.")
                assert version.number in self.approved
                assert self.solo or who not in self.writers[version.number]
                self.withdrawn.remove(version.number)
                reached["reinstated"] += 1

        @rule(who=people, for_long=st.sampled_from([False, False, True]))
        def retire_or_bring_back(self, who, for_long):
            for _ in range(1 if for_long or self.is_retired else 2):
                with suppress(Refusal):
                    step = publishing.bring_back if self.is_retired else publishing.retire
                    step(team.skill, actor=getattr(team, who), reason="Because.")
                    self.is_retired = not self.is_retired
                    self.only_approved_versions_are_served()
                    self.at_most_one_is_live()

        @rule(who=people)
        def rename(self, who):
            with suppress(Refusal):
                renaming.rename(team.skill, name=f"name-{next(marks)}", actor=getattr(team, who))
                reached["renamed"] += 1

        @rule(index=picks, who=people, step=st.sampled_from([decisions.reject, publishing.quarantine, purging.purge]))
        def take_down(self, index, who, step):
            with suppress(Refusal):
                self.withdrawn.add(step(self.pick(index), actor=getattr(team, who), reason="No.").number)

        @rule(index=st.none() | picks, who=people)
        def roll_back(self, index, who):
            skill, to = team.skill, None if index is None else self.pick(index).number
            with suppress(Refusal):
                publishing.roll_back(skill, actor=getattr(team, who), reason="Bad.", to=to)
                self.withdrawn.add(skill.live.number)
                reached["rolled back"] += 1

        @rule(change=st.sampled_from(["solo", "approvers", "safety", "strict"]))
        def change_the_rules(self, change):
            if change == "solo":
                self.solo = not self.solo
                projects.set_solo_mode(self.solo, actor=team.admin)
            elif change == "strict":
                self.is_strict = not self.is_strict
                policy.change_policy({"strict": self.is_strict}, actor=team.admin)
            elif change == "approvers":
                self.approvers_needed = 3 - self.approvers_needed
                policy.change_policy({"approvers": self.approvers_needed}, actor=team.admin)
            else:
                team.add_cases(case("s0", "safety", input=f"Wording {next(marks)} of s0"))

        @invariant()
        def only_approved_versions_are_served(self):
            for options in [*({"number": n} for n in self.submitters), *({"subject": s} for s in ["", *"abcd"])]:
                with suppress(NotFound):
                    served = resolving.resolve(SKILL, actor=team.agent, **options).version
                    assert served in (self.approved | self.emergencies) - self.withdrawn
                    assert not self.is_retired

        @invariant()
        def at_most_one_is_live(self):
            states = [version.state for version in Version.objects.all()]
            assert states.count("canary") <= states.count("published") <= 1
            reached.update(states)

    search = settings(max_examples=5, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    for history in ((), ("publish", "canary"), ("publish", "publish", "roll back")):
        Lifecycle.history = history
        run_state_machine_as_test(Lifecycle, settings=search)

    # A search that never got far would prove nothing.
    steps = {"rolled back", "reinstated", "submitted again", "emergency", "renamed"}
    assert {*State.values, *steps} - {"evaluating", "removed"} <= set(reached)
