from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.accounts import members, tokens
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Membership, Role, Scope, Token, User
from tests.support.team import ProjectClient, Team

RESOLVE = "skills/support/resolve/"


@pytest.fixture
def issued(team):
    reply = team.api(team.admin).post("tokens/", {"name": "Bot", "owner": "default-agent", "days": 1}).json()
    return Token.objects.get(id=reply["token"]["id"]), reply["secret"]


def test_a_secret_is_shown_once_and_stored_only_as_a_hash(team, issued):
    token, secret = issued

    assert ProjectClient("default", secret).get("skills/").status_code == 200
    assert secret not in str(Token.objects.values().get(id=token.id))
    assert secret not in team.api(team.admin).get("tokens/").text + team.api(team.admin).get("audit/").text


@pytest.mark.parametrize("end", ["revoke", "expire", "deactivate"])
def test_a_token_stops_working_when_it_ends(team, issued, end):
    token, secret = issued
    if end == "revoke":
        assert team.api(team.admin).delete(f"tokens/{token.id}/").status_code == 204
    elif end == "expire":
        Token.objects.filter(id=token.id).update(expires_at=timezone.now() - timedelta(seconds=1))
    else:
        token.user.is_active = False
        token.user.save()

    assert ProjectClient("default", secret).get("skills/").status_code == 401


def test_a_token_works_only_in_its_project(team, issued):
    other = Team(team.model, "other")
    members.add_member("default-agent", Role.AGENT, actor=Actor.console(other.project))

    assert other.api(team.agent).get("skills/").status_code == 200
    assert ProjectClient("other", issued[1]).get("skills/").status_code == 404


def test_an_admin_cannot_make_a_token_that_acts_as_a_colleague(team):
    reply = team.api(team.admin).post("tokens/", {"name": "Mine now", "owner": "default-reviewer"})

    assert (reply.status_code, reply.json()["error"]["code"]) == (403, "forbidden")


def test_a_member_sees_and_revokes_only_their_own_tokens(team, issued):
    api = team.api(team.author)

    assert [token["owner"] for token in api.get("tokens/").json()["results"]] == ["default-author"]
    assert api.delete(f"tokens/{issued[0].id}/").status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("post", "skills/support/versions/2/review/", {}),
        ("post", "skills/support/versions/2/reject/", {"reason": "No."}),
        ("post", "skills/support/versions/1/quarantine/", {"reason": "No."}),
        ("post", "tokens/", {"name": "Stronger", "scope": "review"}),
        ("post", "members/", {"username": "puppet", "role": "reviewer", "password": "a long password"}),
        ("patch", "endpoints/scripted/", {"model": "kinder"}),
        ("patch", "policy/", {"strict": True}),
        ("patch", "", {"solo_mode": True}),
    ],
)
def test_a_token_handed_to_an_agent_has_no_way_to_a_decision(team, candidate, method, path, body):
    refused = getattr(team.api(team.admin, Scope.WRITE), method)(path, body)
    allowed = getattr(team.api(team.admin, Scope.REVIEW), method)(path, body)

    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "scope")
    assert allowed.status_code in (200, 201)


def test_a_read_token_changes_nothing(team, live):
    api = team.api(team.admin, Scope.READ)

    assert api.get("skills/support/resolve/").status_code == 200
    assert api.post("skills/support/versions/", {"files": {"SKILL.md": "Text"}}).status_code == 403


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
def test_a_token_works_only_while_its_owner_may_read(team, live, change, status):
    api = team.api(team.agent)
    team.api(team.admin)
    assert api.get(RESOLVE).status_code == 200

    change(team)

    assert api.get(RESOLVE).status_code == status


def test_the_api_takes_no_install_link_and_no_foreign_host(team, live):
    _, link = tokens.issue_link(team.admin.user, name="link", opens=["support"], actor=team.admin)

    assert ProjectClient("default", link).get(RESOLVE).status_code == 401
    assert team.api(team.agent).get(RESOLVE, headers={"Host": "elsewhere.example"}).status_code == 400


def test_a_tokens_last_use_is_shown_and_seldom_written(team, live):
    admin, agent = team.api(team.admin), team.api(team.agent)
    token = Token.objects.filter(user=team.agent.user)

    def shown():
        return next(each for each in admin.get("tokens/").json()["results"] if each["owner"] == team.agent.name)

    assert shown()["last_used_at"] is None
    assert "no use recorded" in team.web(team.admin).get("/p/default/settings/tokens/").text
    agent.get(RESOLVE)
    first = shown()["last_used_at"]
    agent.get(RESOLVE)
    assert first is not None
    assert shown()["last_used_at"] == first
    assert "no use recorded" not in team.web(team.admin).get("/p/default/settings/tokens/").text

    token.update(last_used_at=timezone.now() - tokens.USE_NOTED_EVERY)
    agent.get(RESOLVE)
    assert shown()["last_used_at"] > first
