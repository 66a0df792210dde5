import pytest

from memoryhub.llm import endpoints
from skills.gating import policy

V2 = "skills/support/versions/2/"


@pytest.fixture
def second(team):
    return endpoints.save_endpoint({"name": "second", "base_url": team.model.url, "model": "other"}, actor=team.admin)


def default(team):
    [name] = [each["name"] for each in team.api(team.viewer).get("endpoints/").json()["results"] if each["is_default"]]
    return name


def test_the_default_is_the_first_real_endpoint_until_an_admin_chooses(team, second):
    assert default(team) == "scripted"
    assert team.api(team.reviewer).post("endpoints/second/default/").status_code == 403
    assert team.api(team.admin, "write").post("endpoints/second/default/").status_code == 403
    assert team.api(team.admin).post("endpoints/built-in/default/").json()["is_default"]

    page = team.web(team.admin).post("/p/default/settings/endpoints/", {"default": "second"}, follow=True)
    assert "names no endpoint runs on “second”" in page.text

    for removed, heir in ((second, "scripted"), (team.endpoint, "built-in")):
        endpoints.remove_endpoint(removed, actor=team.admin)
        assert default(team) == heir


@pytest.mark.parametrize(("gating", "used"), [("", "scripted"), ("second", "second")])
def test_an_evaluation_that_names_no_endpoint_gets_the_policys_or_the_default(team, live, second, gating, used):
    policy.change_policy({"endpoint": gating}, actor=team.admin)
    team.better()
    api = team.api(team.author)

    assert team.web(team.author).get(f"/p/default/{V2}evaluate/").context["form"].initial["endpoint_name"] == used
    assert api.get(f"{V2}estimate/").json()["endpoint"] == used
    assert api.post(f"{V2}evaluate/").json()["endpoint"] == used


def test_asking_for_another_endpoint_is_refused_with_a_way_that_works(team, live, second):
    def ask():
        return team.api(team.author).post(f"{V2}evaluate/", {"endpoint": "second"})

    evaluation = team.start(team.better())
    assert "being evaluated on “scripted”, not on “second”. Cancel" in ask().json()["error"]["message"]

    team.work(evaluation)
    error = ask().json()["error"]
    assert error["code"] == "other_endpoint"
    assert "once an admin makes “second” the policy's gating endpoint" in error["message"]

    policy.change_policy({"endpoint": "second"}, actor=team.admin)
    assert ask().json()["endpoint"] == "second"


def test_nor_is_an_emergency_publish_evaluated_elsewhere_than_asked(team, live, second):
    team.better()
    assert team.api(team.admin).post(f"{V2}emergency/", {"reason": "The model is down."}).status_code == 200
    api = team.api(team.author)
    assert api.post(f"{V2}evaluate/").json()["endpoint"] == "scripted"

    replies = [each.post(f"{V2}evaluate/", {"endpoint": "second"}) for each in (api, team.api(team.reviewer))]
    assert [each.json()["error"]["code"] for each in replies] == ["forbidden", "other_endpoint"]
