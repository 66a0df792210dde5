from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memoryhub.accounts.models import Project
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


def test_an_empty_project_refreshes_itself_only_while_the_demo_may_be_loading(team, live):
    def is_polling(page=""):
        return 'hx-trigger="every' in team.web(team.reviewer).get(f"/p/default/{page}").text

    assert not is_polling()
    Project.objects.update(is_demo=True)
    assert (is_polling(), is_polling("queue/")) == (True, False)
    Project.objects.update(created_at=timezone.now() - timedelta(hours=1))
    assert not is_polling()
