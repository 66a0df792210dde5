"""Hypothesis takes releases that overlap through any steps, in any order."""

import itertools
from collections import Counter
from contextlib import suppress

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from memoryhub.audit import checkpoints
from memoryhub.lib.errors import Refusal
from memoryhub.privacy import purging
from reviews import decisions, releasing, without_review
from skills.gating.staleness import why_stale
from skills.models import Version
from skills.production.outcomes import Report, take_reports
from skills.releases import canaries, environments, history, publishing
from skills.serving import resolving
from tests.support.releases import go_live, served
from tests.support.team import fresh

SKILLS = ("a", "b", "c")
skills, picks = st.sampled_from(SKILLS), st.integers(0, 7)
some_skills = st.lists(skills, min_size=1, max_size=3, unique=True)
ends = st.sampled_from(["draft", "candidate", "approved", "canary", "published", "published"])


@pytest.mark.slow
def test_no_order_of_steps_serves_half_a_release_or_an_unapproved_version(team):
    go_live(team, *SKILLS)
    staging, api = environments.add_environment("staging", actor=team.admin), team.api(team.agent)
    marks, reached = itertools.count(), Counter()

    class Releases(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            # Kept here, apart from the code under test. A release gives a number by skill, or None for a removal.
            self.approved, self.releases = {(name, 1) for name in SKILLS}, []
            self.published_as, self.moments = dict.fromkeys(self.approved, 0), [timezone.now()]

        def teardown(self):
            assert checkpoints.verify().holds
            transaction.savepoint_rollback(self.savepoint)

        def pick(self, index):
            versions = list(Version.objects.order_by("-created_at"))
            return versions[index % len(versions)]

        @initialize()
        def begin(self):
            for names, end in self.history:
                self.make(names, removes=len(names) == len(SKILLS), end=end)
            self.publish(0)

        @rule(names=some_skills, removes=st.sampled_from([False, False, True]), end=ends)
        def make(self, names, removes, end):
            kept, gone = (names[:-1], names[-1:]) if removes and names[1:] else (names, [])
            with suppress(Refusal):
                members = [team.draft(f"Knows s-a s-b s-c m{next(marks)}", name=name) for name in kept]
                if names[1:]:
                    remove = list(team.project.skills.filter(name__in=gone))
                    members = releasing.make_release(members, remove=remove, actor=team.author).members
                    self.releases.append(members)
                self.advance(members[0], end)

        @rule(index=picks, end=ends)
        def go_on(self, index, end):
            self.advance(self.pick(index), end)

        def advance(self, version, end):
            keys = {(each.skill.name, each.number) for each in version.together}
            with suppress(Refusal):
                if end != "draft":
                    team.evaluate(version)
                    self.approved -= keys
            with suppress(Refusal):
                if end not in ("draft", "candidate"):
                    team.approve(version)
                    self.approved |= keys
                if end == "canary":
                    canaries.start(version, actor=team.reviewer, percent=50)
            if end == "published":
                self.go_live(version, publishing.publish, waive=["canary"])

        @rule(index=picks)
        def publish(self, index):
            self.go_live(self.pick(index), publishing.publish, waive=["canary"])

        @rule(index=picks)
        def reinstate(self, index):
            self.go_live(self.pick(index), without_review.reinstate)

        def go_live(self, version, step, **options):
            waiting = Version.objects.filter(state__in=("candidate", "approved", "canary"))
            touched = [each.skill for each in version.together]
            rivals = [each for each in waiting.filter(skill__in=touched) if each not in version.together]
            with suppress(Refusal):
                step(version, actor=team.reviewer, reason="Go.", **options)
                turn = next(marks) + 1
                self.published_as |= {(each.skill.name, each.number): turn for each in version.together}
                self.moments.append(timezone.now())
                for rival in map(fresh, rivals):
                    # Unless it was compared with this very release, before a rollback.
                    now = next(each for each in version.together if each.skill == rival.skill)
                    if rival.evaluation.baseline_for(rival) != (None if now.is_removal else now):
                        assert why_stale(rival)
                        reached["made stale"] += 1

        @rule(
            index=picks, step=st.sampled_from([decisions.reject, publishing.quarantine, purging.purge, canaries.stop])
        )
        def take_down(self, index, step):
            with suppress(Refusal):
                step(self.pick(index), actor=team.admin, reason="No.")

        @rule(name=skills, to=st.none() | st.integers(1, 3))
        def roll_back(self, name, to):
            with suppress(Refusal):
                publishing.roll_back(team.project.skills.get(name=name), actor=team.reviewer, reason="Bad.", to=to)
                reached["rolled back"] += 1

        @rule(index=picks)
        def roll_the_harness_back(self, index):
            moment = self.moments[index % len(self.moments)]
            with suppress(Refusal):
                history.roll_back_to(moment, actor=team.reviewer, reason="Bad day.")
                then = history.live_at(moment, actor=team.reviewer)
                assert served(team.agent) == {each.version.skill.name: each.version.number for each in then}
                reached["harness rolled back"] += 1

        @rule(name=skills)
        def retire_or_bring_back(self, name):
            skill = team.project.skills.get(name=name)
            with suppress(Refusal):
                (publishing.bring_back if skill.is_retired else publishing.retire)(
                    skill, actor=team.admin, reason="So."
                )

        @rule(subject=st.sampled_from("wxyz"))
        def report_an_incident(self, subject):
            given = resolving.resolve_all(actor=team.agent, subject=subject)
            take_reports([Report(each.exposure, safety_incident=True) for each in given[:1]], actor=team.agent)

        @rule(index=picks)
        def stage(self, index):
            with suppress(Refusal):
                environments.serve(staging, [self.pick(index)], actor=team.author)
                reached["staged"] += 1

        @invariant()
        def production_gets_only_approved_versions_whatever_it_asks(self):
            for name, number in Version.objects.values_list("skill__name", "number"):
                for query in ({"version": number}, {"environment": "staging", "subject": str(number)}):
                    if (reply := api.get(f"skills/{name}/resolve/", query)).status_code == 200:
                        assert (name, reply.json()["version"]) in self.approved
            reached.update(Version.objects.values_list("state", flat=True))

        @invariant()
        def whoever_gets_part_of_a_release_gets_the_rest_or_something_later(self):
            in_canary = set(Version.objects.filter(state="canary").values_list("skill__name", "number"))
            removed = dict(Version.objects.filter(state="removed").values_list("skill__name", "number"))
            for subject in ["", *"wxyz"]:
                harness = served(team.agent, subject)
                for members in self.releases:
                    has = [harness.get(each.skill.name) == each.number for each in members]
                    for each in (
                        each for each, is_there in zip(members, has, strict=True) if any(has) and not is_there
                    ):
                        name, number = each.skill.name, harness.get(each.skill.name) or removed.get(each.skill.name)
                        is_gone = each.is_removal and name not in harness
                        if (name, each.number) in in_canary:
                            assert is_gone
                        elif not (is_gone or {key for key in in_canary if key[0] == name}):
                            assert self.published_as.get((name, number), -1) > self.published_as[name, each.number]

    search = settings(max_examples=5, stateful_step_count=20, suppress_health_check=list(HealthCheck), database=None)
    for past in (
        [(["a", "b"], "canary"), (["b", "c"], "approved")],
        [(["a", "b"], "published"), (["b", "c"], "published"), (["a"], "published"), (["a", "c"], "canary")],
        [(["a", "c"], "published"), (["a", "b", "c"], "published"), (["c", "b"], "canary")],
    ):
        Releases.history = past
        run_state_machine_as_test(Releases, settings=search)

    # A search that never got far would prove nothing.
    assert {"made stale", "rolled back", "harness rolled back", "staged", "removed", "quarantined"} <= set(reached)
