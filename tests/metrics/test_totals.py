"""The charts of production read totals. Here each is worked out again from single rows, in plain Python."""

import random
from collections import Counter, defaultdict
from datetime import timedelta
from importlib import import_module
from statistics import fmean
from types import SimpleNamespace

from django.db import connection, transaction
from django.utils import timezone

from memoryhub.accounts import projects
from memoryhub.llm.models import Endpoint
from memoryhub.metrics.catalog import every_chart, find_chart
from memoryhub.metrics.selection import Selection
from memoryhub.privacy import deleting, erasing, retention
from memoryhub.privacy.subject_data import Request
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.models import Run
from skills.models import Attachment, Skill, StaleQuarter, Total, Use, Version
from skills.production import attaching, intake, outcomes, totals
from skills.production.outcomes import Report
from skills.serving.resolving import resolve
from skills.versions import renaming
from tests.metrics.conftest import MARCH, chart, columns, march, run
from tests.metrics.test_releases import billing, versions  # noqa: F401
from tests.support.team import at_once

# For a million tokens read, and written.
PRICES = 2, 10
AMOUNTS = ("tokens", "cost", "latency")


def shown(actor, skill):
    selection = Selection.of(actor, skill, **MARCH)

    def rows(name, *names):
        return columns(find_chart(name, selection), *names)

    return {
        "success": [row for row in rows("success", "day", "successes", "failures", "unknown") if any(row[1:])],
        "needs-work": sorted(rows("needs-work", "version", "failures", "outcomes")),
        "releases": sorted(rows("releases", "version", "outcomes_before", "before", "outcomes_after", "after")),
        **{name: [(day, round(mean, 8), n) for day, mean, n in rows(name, "day", "mean", "runs")] for name in AMOUNTS},
    }


def from_rows(project, skill, hidden=None):
    uses, runs = defaultdict(list), {each.id_hash: each for each in Run.objects.all()}
    by_id = Version.objects.select_related("skill").in_bulk()
    for use in Use.objects.order_by("id"):
        use.version = by_id[use.version_id]
        uses[use.key].append(use)
    attached = set(Attachment.objects.values_list("run__id_hash", "skill"))
    seen = {key for key in {*runs, *uses} if all(use.version != hidden for use in uses[key])}
    days, of_live, amounts = defaultdict(Counter), defaultdict(Counter), defaultdict(list)
    for key in seen:
        own, used = runs.get(key), [use.version for use in uses[key]]
        at, success = (own.started_at, own.success) if own else (uses[key][-1].at, uses[key][-1].success)
        day = at.astimezone(project.zone).date()
        if not MARCH["since"] <= day <= MARCH["until"] or (own and own.environment):
            continue
        names_it = skill and own and set(own.skill_names) & set(skill.names)
        if skill and not (names_it or (key, skill.id) in attached or any(each.skill == skill for each in used)):
            continue
        days[str(day)][success] += 1
        for version in used:
            if version.state == "published" and skill in (None, version.skill):
                of_live[str(version)][success] += 1
        for name, amount in zip(AMOUNTS, amounts_of(own), strict=True) if own else ():
            amounts[name, str(day)] += [] if amount is None else [amount]
    known = [use for key in seen for use in uses[key] if use.success is not None]
    return {
        "success": sorted((day, each[True], each[False], each[None]) for day, each in days.items()),
        "needs-work": sorted((name, n[False], n[False] + n[True]) for name, n in of_live.items() if n[False]),
        "releases": sorted(release_from(known, each, project) for each in ([skill] if skill else Skill.objects.all())),
        **{
            name: sorted(
                (day, round(fmean(each), 8), len(each)) for (of, day), each in amounts.items() if of == name and each
            )
            for name in AMOUNTS
        },
    }


def amounts_of(row):
    has_tokens = None not in (row.input_tokens, row.output_tokens)
    cost = row.cost
    if cost is None and has_tokens and row.model == "scripted-1":
        cost = (row.input_tokens * PRICES[0] + row.output_tokens * PRICES[1]) / 1e6
    return row.input_tokens + row.output_tokens if has_tokens else None, cost, row.latency_ms


def release_from(uses, skill, project):
    old, new = (skill.versions.get(number=number) for number in (1, 2))
    at = new.first_published_at
    before = [use.success for use in uses if use.version == old and at - timedelta(days=30) <= use.at < at]
    after = [use for use in uses if use.version == new and use.at >= at]
    after = [use.success for use in after if use.at.astimezone(project.zone).date() <= MARCH["until"]]
    return str(new), *(each for side in (before, after) for each in (len(side), fmean(side) if side else None))


class Traffic:
    """An agent that reports at random, through the functions that the API calls."""

    def __init__(self, team, seed):
        self.team, self.draw = team, random.Random(seed)

    def exposure(self, subject):
        name, number = self.draw.choice(("support", "billing")), self.draw.choice((1, 2, 2))
        return resolve(name, actor=self.team.agent, subject=subject, number=number).exposure

    def send(self, numbers, **fields):
        intake.take_runs([parse_run(self.run(number) | fields) for number in numbers], actor=self.team.agent)

    def run(self, number):
        pick, subject = self.draw.choice, f"customer-{number % 7}"
        skills = pick(([], [], [{"name": "billing"}], [{"name": "support", "version": 2}]))
        # Within half an hour of a midnight, in UTC or in Kathmandu.
        minutes = pick((0, -345)) + self.draw.randint(-30, 30)
        return {
            "id": f"run-{number}",
            "subject": subject,
            "started_at": (march(pick((1, 8, 15, 32))) + timedelta(minutes=minutes)).isoformat(),
            "messages": [{"role": "user", "content": "Hello", "skills": skills}],
            "exposures": [self.exposure(subject) for _ in range(pick((0, 1, 2)))],
            "success": pick((True, False, None)),
            "model": pick(("scripted-1", "other")),
            "usage": pick(({}, {"input_tokens": 9}, {"input_tokens": number, "output_tokens": 40})),
            "cost": pick((None, None, 0, number / 64)),
            "latency_ms": pick((None, number)),
        }

    def report(self, runs=(), exposures=()):
        about = [*({"run": f"run-{number}"} for number in runs), *({"exposure": each} for each in exposures)]
        reports = [Report(**each, success=self.draw.random() < 0.5) for each in about]
        outcomes.take_reports(reports, actor=self.team.agent)


def test_every_figure_equals_that_from_single_rows_after_each_kind_of_change(team, billing, travel, monkeypatch):  # noqa: F811
    traffic, project = Traffic(team, seed=1), team.project
    candidate = team.evaluate(team.better("third"))
    Endpoint.objects.update(input_price=PRICES[0], output_price=PRICES[1])
    travel(march(33))
    monkeypatch.setattr("skills.serving.resolving.time", SimpleNamespace(time=march(20).timestamp))
    early = [traffic.exposure("customer-1") for _ in range(4)]

    def some(first, last):
        return Run.objects.filter(external_id__in=[f"run-{number}" for number in range(first, last)])

    def outcomes_with_no_run():
        traffic.report(exposures=[*early, *(traffic.exposure("customer-2") for _ in range(5))])

    def expire(runs):
        runs.update(received_at=march(-100))
        retention.delete_expired()

    def meet_the_candidate():
        # As in a canary that it had before it was evaluated again. One of the runs has expired since.
        for success in (True, False, False):
            last = run(team, march(15), success, candidate, billing[1], cost=5, latency_ms=5)
        last.delete()

    def erase():
        erasing.erase(Request(subject="customer-3"), actor=team.admin, reason="Asked.")

    changes = {
        "runs": lambda: traffic.send(range(60)),
        "late outcomes": lambda: traffic.report(runs=range(0, 60, 3)),
        "outcomes with no run": outcomes_with_no_run,
        "the run of an earlier outcome": lambda: traffic.send([64], exposures=early[:1], started_at=str(march(15))),
        "a mark": lambda: outcomes.mark(
            some(0, 60).filter(success=True, started_at__range=(march(2), march(30)))[0], False, actor=team.admin
        ),
        "attaching": lambda: attaching.attach(some(0, 30), billing[1].skill, actor=team.author),
        "detaching": lambda: attaching.detach(some(0, 15), billing[1].skill, actor=team.author),
        "a hidden version": meet_the_candidate,
        "a time zone": lambda: projects.set_time_zone("Asia/Kathmandu", actor=team.admin),
        "retention": lambda: expire(some(20, 45)),
        "expired runs sent again": lambda: traffic.send(range(20, 35)),
        "retention again": lambda: expire(some(20, 30)),
        "an erasure": erase,
        "a deletion": lambda: deleting.delete_run(
            some(0, 60).filter(started_at__range=(march(2), march(30)))[0], actor=team.admin
        ),
        "a rename": lambda: renaming.rename(billing[1].skill, name="invoices", actor=team.admin),
    }
    before = None
    for name, change in changes.items():
        change()
        skill, viewer, reviewer = Version.objects.get(id=billing[1].id).skill, team.viewer, team.reviewer
        viewer.project.time_zone = reviewer.project.time_zone = project.time_zone = team.admin.project.time_zone

        now = [shown(viewer, None), shown(reviewer, skill)]

        assert now == [from_rows(project, None), from_rows(project, skill, hidden=candidate)], name
        assert now != before, name
        before = now


def test_a_blind_reviewer_learns_nothing_from_a_run_that_met_the_candidate_even_once_it_has_expired(team, billing):  # noqa: F811
    def charts(actor):
        return {name: (each.records(), each.headline) for name, each in every_chart(Selection.of(actor)).items()}

    candidate = team.evaluate(team.better("third"))
    run(team, march(15), False, billing[1], cost=1)
    blind, sighted = charts(team.reviewer), charts(team.viewer)

    met = run(team, march(15), False, candidate, billing[1], cost=3)
    assert (charts(team.reviewer), charts(team.viewer) != sighted) == (blind, True)
    met.delete()
    assert (charts(team.reviewer), charts(team.viewer) != sighted) == (blind, True)


def test_the_worker_counts_the_newest_first_and_leaves_a_reader_nothing_to_count(team, monkeypatch):
    monkeypatch.setattr(totals, "QUARTERS_AT_ONCE", 2)
    for day in (1, 2, 3):
        run(team, march(day), True)

    assert (totals.count_some(), sorted(Total.objects.values_list("quarter__day", flat=True))) == (True, [2, 3])
    assert (totals.count_some(), Total.objects.count(), StaleQuarter.objects.count()) == (False, 3, 0)


def test_an_erasure_leaves_no_total_that_names_the_model_of_an_erased_run(team, live):
    sent = {"id": "1", "subject": "ann", "model": "tuned-for-her", "messages": [{"role": "user", "content": "Hello"}]}
    intake.take_runs([parse_run(sent)], actor=team.agent)
    totals.count_some()
    assert Total.objects.get().model == "tuned-for-her"

    erasing.erase(Request(subject="ann"), actor=team.admin, reason="Asked.")

    assert not Total.objects.exists()


def test_an_upgrade_counts_the_runs_and_outcomes_that_were_stored_before(team, live):
    run(team, march(4), True)
    run(team, march(5), False, live).delete()
    StaleQuarter.objects.all().delete()

    connection.cursor().execute(import_module("skills.migrations.0021_totals").NOTE_EVERY_QUARTER)

    assert columns(chart(team.viewer, "success"), "successes", "failures") == [(1, 0), (0, 1)]


def test_a_write_that_commits_after_a_count_is_not_lost_and_holds_nobody_up(committing_team):
    team = committing_team

    def successes():
        return columns(chart(team.viewer, "success"), "successes")

    with transaction.atomic():
        run(team, march(4), True)
        at_once(lambda: run(team, march(4), True))
        assert at_once(successes, successes) == [[(1,)], [(1,)]]

    assert successes() == [(2,)]


def test_a_second_task_leaves_a_project_to_the_first(committing_team):
    StaleQuarter.objects.create(project=committing_team.project, quarter=timezone.now())

    with transaction.atomic():
        totals.count_some()
        assert at_once(totals.count_some) == [False]

    assert not StaleQuarter.objects.exists()
