from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.accounts import members
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Role, Scope
from memoryhub.notices import inbox, tasks
from memoryhub.notices.models import Delivery, Kind, Notice, Receipt
from tests.notices.samples import add_webhook, announce
from tests.support.team import Team

DECIDERS = {"reviewer", "admin"}
PEOPLE = {"viewer", "author", *DECIDERS}


@pytest.mark.parametrize(
    ("kind", "roles"),
    [
        (Kind.REVIEW_WANTED, DECIDERS),
        (Kind.SAFETY_INCIDENT, DECIDERS),
        (Kind.PUBLISHED, PEOPLE),
        (Kind.CANARY_STOPPED, PEOPLE),
        (Kind.ROLLED_BACK, PEOPLE),
    ],
)
def test_who_gets_what(team, kind, roles):
    announce(team, kind)
    assert {role for role in Role if inbox.unread_count(getattr(team, role))} == roles


def test_an_inbox_belongs_to_one_person_in_one_project(team, model, django_assert_num_queries):
    other = Team(model, "other")
    members.add_member(team.viewer.user.username, Role.VIEWER, actor=other.admin)
    elsewhere = Actor.of(team.viewer.user, "other", team.viewer.channel)
    notice, _ = announce(team), announce(other)
    inbox.mark_all_read(team.viewer)
    assert [(each, each.is_unread) for each in inbox.notices(team.viewer)] == [(notice, False)]
    assert [(each, each.is_unread) for each in inbox.notices(team.author)] == [(notice, True)]
    with django_assert_num_queries(1):
        assert inbox.unread_count(elsewhere) == 1


def test_following_a_notice_reads_it_and_only_its_audience_can(team):
    notice = announce(team, Kind.REVIEW_WANTED)
    address = f"/p/default/inbox/{notice.id}/"
    assert team.web(team.author).get(address).status_code == 404
    assert team.web(team.reviewer).get(address).url == notice.path
    assert (inbox.unread_count(team.reviewer), inbox.unread_count(team.admin)) == (0, 1)


def test_the_api_filters_and_marks_as_read(team):
    api = team.api(team.viewer, Scope.WRITE)
    published, _ = announce(team, text="first"), announce(team, Kind.ROLLED_BACK, "second")

    def texts(query):
        return [notice["text"] for notice in api.get(f"notices/?{query}").json()["results"]]

    assert (texts(""), texts("kind=published"), texts("q=SEC")) == (["second", "first"], ["first"], ["second"])
    assert api.post(f"notices/{published.id}/read/").status_code == 204
    assert team.api(team.viewer, Scope.READ).post("notices/read-all/").status_code == 403
    assert texts("show=unread") == ["second"]
    assert api.post("notices/read-all/").status_code == 204
    assert texts("show=unread") == []
    assert team.api(team.agent).get("notices/").status_code == 403


def test_old_notices_go_with_their_deliveries(team):
    add_webhook(team)
    Notice.objects.update(created_at=timezone.now() - timedelta(days=91))
    recent = announce(team)
    Notice.objects.filter(id=recent.id).update(created_at=timezone.now() - timedelta(days=89))
    tasks.forget_old()
    assert Notice.objects.get() == Delivery.objects.get().notice == recent
    assert Receipt.objects.count() == len(PEOPLE)
