import pytest

from memoryhub.llm.models import Endpoint
from tests.support.model import Raw

KEY = "key-that-must-stay-secret"


@pytest.fixture
def admin(team):
    api = team.api(team.admin)
    reply = api.post("endpoints/", {"name": "paid", "base_url": team.model.url, "model": "m", "api_key": KEY})
    assert (reply.status_code, reply.json()["has_key"]) == (201, True)
    return api


def test_a_key_is_used_but_never_stored_plain_or_shown(team, admin):
    assert admin.post("endpoints/paid/test/").json()["ok"]

    assert team.model.calls[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in str(Endpoint.objects.values().get(name="paid"))
    edit_page = team.web(team.admin).get("/p/default/settings/endpoints/paid/edit/")
    assert KEY not in admin.get("endpoints/").text + admin.get("audit/").text + edit_page.text


def test_a_stored_key_does_not_follow_a_new_address(team, admin):
    moved = {"base_url": f"{team.model.url}/other"}

    assert admin.patch("endpoints/paid/", {"concurrency": 9}).json()["has_key"]
    assert admin.patch("endpoints/paid/", moved).status_code == 400
    assert admin.patch("endpoints/paid/", moved | {"api_key": ""}).json()["has_key"] is False


def test_a_key_sealed_under_another_secret_key_says_what_to_do(admin, settings):
    settings.SECRET_KEY = "rotated"

    assert "enter it again" in admin.post("endpoints/paid/test/").json()["message"]


def test_a_failed_test_says_what_the_server_said(team, admin):
    team.model.script = lambda call: Raw(404, b"no model named m")

    result = admin.post("endpoints/paid/test/").json()

    assert result["ok"] is False
    assert "no model named m" in result["message"]


@pytest.mark.parametrize(
    "change",
    [
        {"base_url": "file:///etc/hosts"},
        {"base_url": "http://user:secret@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1:port/v1"},
        {"extra_body": {"messages": []}},
        {"extra_body": [1]},
        {"api_key": "two\nlines"},
        {"concurrency": 0},
        {"name": "a/b"},
    ],
)
def test_bad_settings_are_refused(team, admin, change):
    reply = admin.post("endpoints/", {"name": "new", "base_url": team.model.url, "model": "m"} | change)

    assert reply.status_code == 400
    assert not Endpoint.objects.filter(name="new").exists()


def test_only_admins_see_an_endpoint_s_settings(team, admin):
    listed = team.api(team.author).get("endpoints/").json()["results"]

    assert [set(endpoint) for endpoint in listed] == [{"name", "model", "is_builtin", "is_runner", "is_default"}] * 3


def test_the_built_in_endpoint_is_fixed(admin):
    assert admin.patch("endpoints/built-in/", {"model": "other"}).status_code == 409
    assert admin.delete("endpoints/built-in/").status_code == 409
    assert admin.delete("endpoints/paid/").status_code == 204
