from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviews.queue import queue
from tests.support.model import Raw


def test_each_person_is_told_their_own_next_step_oldest_first(team, live):
    team.evaluate(team.better("waits for votes"))
    team.vote(team.evaluate(team.better("voted on")))
    team.approve(team.evaluate(team.better("approved")))
    team.evaluate(team.better("the reviewer's own", by=team.reviewer))
    team.better("a draft")
    team.start(team.better("running"))
    team.model.script = lambda call: Raw(401)
    team.evaluate(team.better("stopped"))

    def steps(actor):
        return " ".join(item.step for item in queue(actor))

    assert steps(team.reviewer) == "compare decide publish wait evaluate wait resume"
    assert steps(team.author) == "wait wait wait wait evaluate wait resume"
    assert set(steps(team.viewer).split()) == {"wait"}


def test_the_queue_takes_as_many_queries_for_five_versions_as_for_one(team, candidate):
    client = team.web(team.reviewer)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            client.get("/p/default/queue/")
        return len(captured)

    few = queries()
    for mark in "abcd":
        team.evaluate(team.better(mark))

    assert queries() == few


def test_an_empty_queue_refreshes_itself_only_in_the_demo_whose_drafts_are_on_their_way(team, live):
    project, client = team.reviewer.project, team.web(team.reviewer)
    assert 'hx-trigger="every 2s"' not in client.get(f"/p/{project.slug}/").text

    project.is_demo = True
    project.save()

    assert 'hx-trigger="every 2s"' in client.get(f"/p/{project.slug}/").text
