"""`resolve` has a shortcut past DRF, which must never differ from the view."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.accounts import tokens
from memoryhub.accounts.models import Membership, Role, Token, User
from skills.releases import canaries, publishing
from skills.serving import exposures
from tests.support.team import ProjectClient, Team

RESOLVE = "skills/support/resolve/"


def through_the_view(api, path, **query):
    """The shortcut takes the scheme only as `Bearer`."""
    view = ProjectClient("default", "")
    view.credentials(HTTP_AUTHORIZATION=api._credentials["HTTP_AUTHORIZATION"].replace("Bearer", "bearer"))
    return view.get(path, query)


def opened(reply, team):
    body = reply.json()
    return body | {"exposure": replace(exposures.read(body["exposure"], team.project.id), at=0)}


def headers(reply):
    assert int(reply["Content-Length"]) == len(reply.content)
    return {name: value for name, value in reply.items() if name not in ("Allow", "Content-Length", "X-Request-ID")}


def test_it_gives_what_the_view_gives_from_one_query(team, candidate, django_assert_num_queries):
    canaries.start(team.approve(candidate), percent=50, actor=team.reviewer, reason="Try it.")
    api, arms = team.api(team.agent), set()
    api.get(RESOLVE)  # Its first use is recorded.

    for subject in ["", " padded ", "顾客", *map(str, range(20))]:
        # Django does not see the prepared one.
        with django_assert_num_queries(0):
            quick = api.get(RESOLVE, {"subject": subject})
        with django_assert_num_queries(3):
            slow = through_the_view(api, RESOLVE, subject=subject)
        assert opened(quick, team) == opened(slow, team)
        assert headers(quick) == headers(slow)
        assert quick.wsgi_request.resolver_match.view_name == slow.wsgi_request.resolver_match.view_name
        arms.add(opened(quick, team)["exposure"].arm)

    assert arms == {"live", "canary", "control"}


def test_a_rollback_shows_in_the_next_reply(team, candidate):
    team.publish(candidate)
    api = team.api(team.agent)
    assert api.get(RESOLVE).json()["version"] == 2

    publishing.roll_back(team.skill, actor=team.reviewer, reason="Harm.")

    assert api.get(RESOLVE).json()["version"] == 1


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda team: Token.objects.update(revoked_at=timezone.now()), 401),
        (lambda team: Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1)), 401),
        (lambda team: User.objects.filter(id=team.agent.id).update(is_active=False), 401),
        (lambda team: Membership.objects.filter(user=team.agent.user).update(role=Role.RUNNER), 403),
        (lambda team: Membership.objects.filter(user=team.agent.user).delete(), 404),
        (lambda team: Token.objects.update(project=Team(team.model, "other").project), 404),
        (lambda team: Token.objects.update(project=None), 200),
    ],
)
def test_it_refuses_whom_the_view_refuses(team, live, change, status):
    api = team.api(team.agent)
    team.api(team.admin)
    assert api.get(RESOLVE).status_code == 200

    change(team)

    assert (api.get(RESOLVE).status_code, through_the_view(api, RESOLVE).status_code) == (status, status)


def test_it_takes_no_install_link_and_no_foreign_host(team, live):
    _, link = tokens.issue_link(team.admin.user, name="link", opens=["support"], actor=team.admin)

    assert ProjectClient("default", link).get(RESOLVE).status_code == 401
    assert team.api(team.agent).get(RESOLVE, headers={"Host": "elsewhere.example"}).status_code == 400


@pytest.mark.parametrize("path", [RESOLVE, "skills/"])
def test_a_tokens_last_use_is_shown_and_seldom_written(team, live, path):
    admin, agent = team.api(team.admin), team.api(team.agent)
    token = Token.objects.filter(user=team.agent.user)

    def shown():
        return next(each for each in admin.get("tokens/").json()["results"] if each["owner"] == team.agent.name)

    assert shown()["last_used_at"] is None
    assert "no use recorded" in team.web(team.admin).get("/p/default/settings/tokens/").text
    agent.get(path)
    first = shown()["last_used_at"]
    agent.get(path)
    assert first is not None
    assert shown()["last_used_at"] == first
    assert "no use recorded" not in team.web(team.admin).get("/p/default/settings/tokens/").text

    token.update(last_used_at=timezone.now() - tokens.USE_NOTED_EVERY)
    agent.get(path)
    assert shown()["last_used_at"] > first
