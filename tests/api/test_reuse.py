"""Requests reuse tokens, roles and served versions, which must never differ from what the database holds."""

import random
import time
from datetime import timedelta
from itertools import count

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from memoryhub.accounts import reuse, tokens
from memoryhub.accounts.models import LastChange, Membership, Project, Role, Token, User
from skills.models import Canary
from skills.releases import canaries, publishing
from skills.serving import exposures
from skills.versions import renaming
from tests.support.team import at_once, fresh

RESOLVE = "skills/support/resolve/"


def seen(api, team):
    """What some subjects are served, apart from the time."""

    def opened(served):
        return served | {"exposure": replace(exposures.read(served["exposure"], team.project.id), at=0)}

    def reply_to(path, **query):
        body = (reply := api.get(path, query)).json()
        return [*map(opened, body.get("components", [body]))] if reply.status_code == 200 else body

    return [api.get("").json(), *(reply_to(path, subject=each) for path in (RESOLVE, "harness/") for each in "abc")]


def test_after_any_change_the_next_reply_is_what_the_database_says(committing_team):
    team, dice = committing_team, random.Random(0)
    team.go_live()
    version, api = team.approve(team.evaluate(team.better())), team.api(team.agent)
    token, member = Token.objects.filter(user=team.agent.user), Membership.objects.filter(user=team.agent.user)
    user, now, why = User.objects.filter(id=team.agent.id), timezone.now(), {"actor": team.admin, "reason": "A test."}
    canaries.start(version, percent=50, **why)
    Canary.objects.update(salt="")

    def skill():
        return fresh(version).skill

    # Each of these is undone by the function beside it.
    passing = [
        (lambda: token.update(revoked_at=now), lambda: token.update(revoked_at=None)),
        (lambda: token.update(expires_at=now), lambda: token.update(expires_at=None)),
        (lambda: user.update(is_active=False), lambda: user.update(is_active=True)),
        (lambda: member.update(role=Role.RUNNER), lambda: member.update(role=Role.AGENT)),
        (member.delete, lambda: member.create(user=team.agent.user, project=team.project, role=Role.AGENT)),
        (lambda: Project.objects.update(name="Other"), lambda: Project.objects.update(name=team.project.name)),
        (lambda: Canary.objects.update(percent=1), lambda: Canary.objects.update(percent=50)),
        (lambda: Canary.objects.update(salt="other"), lambda: Canary.objects.update(salt="")),
        (lambda: Canary.objects.update(expires_at=now), lambda: Canary.objects.update(expires_at=now + timedelta(1))),
        (lambda: renaming.rename(skill(), name="help", **why), lambda: renaming.rename(skill(), name="support", **why)),
    ]
    lasting = [
        lambda: publishing.publish(fresh(version), waive=["canary"], **why),
        lambda: publishing.roll_back(skill(), **why),
        lambda: publishing.retire(skill(), **why),
        lambda: publishing.bring_back(skill(), **why),
    ]

    before = seen(api, team)
    for change in [*(each for pair in dice.sample(passing, len(passing)) for each in pair), *lasting]:
        change()
        after = seen(api, team)
        with transaction.atomic():  # Nothing is reused in a transaction.
            assert after == seen(api, team) != before
        before = after


def test_serving_takes_one_small_query_while_outcomes_come_in(committing_team, django_assert_num_queries):
    team = committing_team
    team.go_live()
    canaries.start(team.approve(team.evaluate(team.better())), percent=50, actor=team.admin, reason="Try it.")
    api = team.api(team.agent)
    seen(api, team)
    exposure = api.get(RESOLVE, {"subject": "a"}).json()["exposure"]

    api.post("outcomes/", {"outcomes": [{"exposure": exposure, "success": True}]})

    assert Canary.objects.get().observations.count() == 1
    for path in (RESOLVE, "harness/"):
        with django_assert_num_queries(1):
            assert api.get(path, {"subject": "new"}).status_code == 200


def test_serving_does_not_wait_for_a_commit_that_holds_the_note(committing_team):
    committing_team.go_live()
    api = committing_team.api(committing_team.agent)

    with transaction.atomic():
        LastChange.objects.select_for_update().get()
        [reply] = at_once(lambda: api.get(RESOLVE))

    assert reply.status_code == 200


def test_a_request_shares_no_look_that_began_before_it(monkeypatch):
    looks, numbers = reuse._Looks(), count()
    monkeypatch.setattr(reuse, "_look", lambda: next(numbers))
    earlier = time.monotonic_ns() - 1

    assert [looks.since(earlier), looks.since(earlier), looks.since(time.monotonic_ns())] == [0, 0, 1]


def test_a_request_waits_for_no_look_that_hangs(monkeypatch):
    looks = reuse._Looks()
    monkeypatch.setattr(reuse, "_look", lambda: "its own")

    with looks._turn:
        assert looks.since(time.monotonic_ns()) == "its own"


def test_what_a_request_does_to_its_actor_reaches_no_other(committing_team):
    secret = committing_team.api(committing_team.admin)._credentials["HTTP_AUTHORIZATION"].split()[1]
    tokens.find_token(secret)

    with reuse.reusing():
        first = tokens.act_with(tokens.find_token(secret), "default")
        first.project.name = first.user.username = "altered"
        second = tokens.act_with(tokens.find_token(secret), "default")

    assert "altered" not in (second.project.name, second.user.username)
