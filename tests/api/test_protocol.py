import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client
from rest_framework.test import APIClient

from memoryhub.accounts.models import Role, StoredReply
from memoryhub.evals.models import Trial
from memoryhub.lib import limits
from reviews import voting
from reviews.models import Comment
from tests.support.routes import add_produced_file, every_route, fetch, furnish, probe
from tests.support.team import Team, at_once, skill_md

COMMENTS = "skills/support/versions/1/comments/"
OPEN_TO_ALL = {"healthz", "api-schema", "api-docs", "sign-in", "forgotten-password"}
# The secret in their address is the credential.
OPEN_TO_ALL |= {
    "own-memory",
    "own-entry",
    "own-export",
    "install-index",
    "install-archive",
    "invitation",
    "reset-password",
}
OWNERS_ONLY = {"revoke-token", "import-preview", "withdraw", "api-lifecycle-withdraw", "api-releases-withdraw"}
OWNERS_ONLY |= {"exchange", "keep-exchange", "api-exchanges-detail", "api-exchanges-keep", "import-of-runs"}
LISTS_FOR_ALL = {"api-members-list", "api-endpoints-list", "api-calibration-reviewers"}


@pytest.fixture(params=[1, pytest.param(2, marks=pytest.mark.slow)])
def routes(team, candidate, request):
    voting.start_review(candidate, actor=team.reviewer)
    furnish(team, team.author)
    team.api(team.author)
    return every_route(team, most=request.param)


@pytest.mark.long
def test_a_stranger_is_turned_away_from_every_route(routes):
    api, web = APIClient(), Client()
    for route in routes:
        for method in ("get", "post") if route.name not in OPEN_TO_ALL else ():
            status, text = fetch(api if route.is_api else web, method, route.path)
            assert status == 401 if route.is_api else status == 405 or text.startswith("/sign-in/"), route


@pytest.mark.long
def test_another_project_s_admin_finds_nothing_here(team, routes):
    other = Team(team.model, "other")
    other.go_live()
    api, web = other.api(other.admin), other.web(other.admin)

    for route in routes:
        # Under our slug, and under their own with our ids.
        paths = [route.path] if "/default/" in route.path else []
        # A lease is no id of ours, and only a runner may name one: `test_claims` tries another project's.
        has_our_id = route.path.count("-") >= 4 and not route.name.startswith("api-claims")
        paths += [route.path.replace("/default/", "/other/")] if paths and has_our_id else []
        for path in paths:
            for method in ("get", "post", "patch", "delete") if route.is_api else ("get", "post"):
                assert fetch(api if route.is_api else web, method, path)[0] in (404, 405), (method, path)


@pytest.mark.slow
def test_each_role_reaches_only_what_it_should(team, candidate):
    furnish(team, team.author)
    # Pairs and sides are dealt at random, so every trial needs a file for each voter to find one in the same place.
    for trial in Trial.objects.filter(artifacts=None):
        add_produced_file(trial)
    team.api(team.author)
    for voter in (team.reviewer, team.admin):
        voting.look_early(candidate, actor=voter)
    routes, reach = every_route(team, most=1), {}
    for role in Role.values:
        actor = getattr(team, role)
        api, web = team.api(actor), None if actor.user.is_machine else team.web(actor)
        replies = {
            (route.name, method): status
            for route in routes
            if route.name not in OPEN_TO_ALL and (route.is_api or web)
            for method, (status, _) in probe(api if route.is_api else web, route)
        }
        assert max(replies.values()) < 500
        reach[role] = {key for key, status in replies.items() if status < 400 and key[0] not in OWNERS_ONLY}

    def named(role, *words):
        return {name for name, _ in reach[role] if any(word in name for word in words)}

    assert reach["viewer"] < reach["author"] < reach["reviewer"] < reach["admin"]
    for words, least, below in [
        (("memor", "subject", "conflict", "eras", "webhook", "-member", "-endpoint", "purge"), "admin", "reviewer"),
        (("invit", "group", "resets", "reset-link", "reset-password"), "admin", "reviewer"),
        (("add-environment", "remove-environment"), "admin", "reviewer"),
        (("serve", "reset-environment", "environments-reset", "new-release"), "author", "viewer"),
        (("review", "compare", "look-early", "rollback", "reject", "holdout"), "reviewer", "author"),
        (("pair-file",), "reviewer", "author"),
        (("trajector", "cluster", "card", "campaign", "attempt", "batch", "upload"), "author", "viewer"),
    ]:
        assert named(least, *words) - LISTS_FOR_ALL
        assert named(below, *words) <= LISTS_FOR_ALL
    assert {name for name, method in reach["viewer"] if method == "post"} <= {
        *("home", "set-up", "notice", "read-notices", "api-notices-read", "api-notices-read-all")
    }
    assert {name.split("-")[1] for name, _ in reach["agent"]} == {
        *("projects", "policy", "skills", "versions", "harness", "adoptions", "evaluations", "cases"),
        *("otlp", "extractions"),
    }
    assert {key for key in reach["author"] if key[0].startswith("api-") and key[1] == "get"} >= {
        key for key in reach["ci"] if key[1] == "get"
    }
    assert {name for name, method in reach["ci"] if method == "post"} <= {
        "api-lifecycle-trial",
        "api-versions-resubmit",
    }
    assert {name for name, _ in reach["runner"]} == {"api-projects-list", "api-projects-detail"}


@pytest.mark.slow
def test_a_body_of_the_wrong_shape_is_never_a_server_error(team, routes):
    api, bodies = team.api(team.admin), [[], {"reason": {"a": 1}, "files": 3, "cases": [[]], "waive": 5, "to": 10**30}]
    one_each = {route.name: route for route in routes if route.is_api}.values()

    statuses = {
        fetch(api, method, route.path, body)[0] for route in one_each for method in ("post", "patch") for body in bodies
    }

    assert 400 in statuses
    assert max(statuses) < 500


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{", 400), (b'{"text": "a\\u0000b"}', 400), (b'{"text": "\\ud800"}', 400), (b"[" * 9999 + b"]" * 9999, 413)],
    ids=["broken", "NUL", "lone surrogate", "deep"],
)
def test_json_that_cannot_be_stored_gets_a_clear_error(team, live, body, status):
    reply = team.api(team.author).post(COMMENTS, body, content_type="application/json")

    assert (reply.status_code, set(reply.json()["error"])) == (status, {"code", "message"})


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("nothing/here/", 404),
        ("skills/a%00b/", 400),
        ("audit/?q=%00", 400),
        ("audit/?since=yesterday", 400),
        ("skills/?page=9", 404),
        (f"skills/support/versions/{10**30}/", 404),
        ("skills/support/resolve/?version=latest", 400),
    ],
)
def test_every_error_has_the_same_shape(team, live, path, status):
    reply = team.api(team.author).get(path)

    assert (reply.status_code, set(reply.json()["error"])) == (status, {"code", "message"})


def test_an_upload_past_the_limit_is_refused_unread(team):
    reply = team.api(team.author).post("skills/", {}, CONTENT_LENGTH=str(limits.UPLOAD_BYTES + 1))

    assert (reply.status_code, reply.json()["error"]["message"]) == (413, "An upload can be 100 MiB at most.")


def test_a_stored_file_is_never_rendered_by_a_browser(team):
    team.draft("Text", **{'page "1".html': "<script>alert(1)</script>"})

    reply = team.api(team.viewer).get('skills/support/versions/1/files/page "1".html', HTTP_ACCEPT="text/html")

    assert (reply["Content-Type"], reply["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
    assert reply["Content-Disposition"] == 'attachment; filename="page \\"1\\".html"'


def test_a_repeated_key_repeats_the_reply_and_not_the_work(team, live):
    api, key = team.api(team.author), {"headers": {"Idempotency-Key": "k1"}}

    assert api.post(COMMENTS, {"text": ""}, **key).status_code == 400
    first, second, other = (api.post(COMMENTS, {"text": text}, **key) for text in ("Hello", "Hello", "Bye"))

    assert (second.status_code, second.json()) == (201, first.json())
    assert (other.status_code, Comment.objects.count()) == (409, 1)
    assert team.api(team.reviewer).post(COMMENTS, {"text": "Hello"}, **key).json() != first.json()


def test_a_key_covers_a_file_and_does_not_store_a_secret_in_the_clear(team):
    api, key = team.api(team.author), {"headers": {"Idempotency-Key": "k1"}}

    def upload(text):
        file = SimpleUploadedFile("SKILL.md", skill_md(text).encode())
        return api.post("skills/support/versions/", {"file": file}, format="multipart", **key).status_code

    assert [upload("One"), upload("One"), upload("Two")] == [201, 201, 409]
    secret = api.post("tokens/", {"name": "New"}, headers={"Idempotency-Key": "k2"}).json()["secret"]
    assert secret not in str(list(StoredReply.objects.values()))


def test_twins_sent_at_once_do_the_work_once(committing_team):
    committing_team.draft("Text")
    credentials = committing_team.api(committing_team.author)._credentials | {"HTTP_IDEMPOTENCY_KEY": "k1"}

    def send():
        return APIClient().post(f"/api/v1/projects/default/{COMMENTS}", {"text": "Hello"}, **credentials).json()["id"]

    assert set(at_once(*[send] * 6)) == {str(Comment.objects.get().id)}


def test_the_openapi_document_is_valid_and_names_every_route(team, routes):
    call_command("spectacular", validate=True, fail_on_warn=True, stdout=io.StringIO())

    paths = Client().get("/api/v1/schema/").json()["paths"]

    assert len(paths) == len({route.name for route in routes if route.is_api} - {"api-schema"})
