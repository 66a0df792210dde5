"""Another environment serves candidates to its own tokens, and nothing of it reaches production."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from memoryhub.accounts.models import Token
from memoryhub.evolution.clusters import assigning
from memoryhub.lib.errors import Conflict
from memoryhub.notices.models import Notice
from memoryhub.runs.models import Run
from reviews import decisions, voting
from skills.models import Observation, Use
from skills.releases import canaries, environments, publishing
from tests.support.releases import NAMES, bind, drafts
from tests.support.team import ProjectClient, fresh

RESOLVE, V2 = "skills/support/resolve/", {"versions": [{"skill": "support", "number": 2}], "reason": "Try it."}


def token_in(environment, actor):
    call_command("add_token", actor.user.username, "--environment", environment, stdout=(printed := StringIO()))
    return ProjectClient("default", printed.getvalue().split()[-1])


def run(run_id, **fields):
    messages = [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "content": "A telling phrase."},
    ]
    return {"trajectories": [{"id": run_id, "messages": messages, "success": False, **fields}]}


def harness(api):
    return {each["name"]: each["version"] for each in api.get("harness/").json()["components"]}


@pytest.fixture
def staging(team):
    return environments.add_environment("staging", actor=team.admin)


def test_a_candidate_is_served_only_to_the_environments_own_tokens(team, candidate):
    author, production = team.api(team.author), team.api(team.agent)
    assert author.post("environments/", {"name": "staging"}).status_code == 403
    assert team.api(team.admin).post("environments/", {"name": "staging"}).status_code == 201
    staged = token_in("staging", team.agent)
    assert staged.get(RESOLVE).json()["version"] == 1

    reply = author.post("environments/staging/serve/", V2, format="json")

    assert reply.data["versions"] == [{"skill": "support", "number": 2, "live": 1}]
    assert staged.get(RESOLVE).json()["version"] == 2
    assert (harness(staged), harness(production)) == ({"support": 2}, {"support": 1})
    for query in ({}, {"environment": "staging"}, {"subject": "staging"}):
        assert production.get(RESOLVE, query, headers={"Environment": "staging"}).json()["version"] == 1
    assert production.get(RESOLVE, {"version": 2}).status_code == 404
    files = [api.get("skills/support/versions/2/files/SKILL.md").status_code for api in (staged, production)]
    assert files == [200, 404]

    author.post("environments/staging/reset/")
    assert harness(staged) == {"support": 1}


def test_production_drafts_and_unknown_environments_are_refused(team, candidate, staging):
    author, admin = team.api(team.author), team.api(team.admin)
    draft = {"versions": [{"skill": "support", "number": team.better("more").number}]}

    assert author.post("environments/production/serve/", V2, format="json").status_code == 409
    assert author.post("environments/staging/serve/", draft, format="json").status_code == 409
    assert author.post("environments/nowhere/serve/", V2, format="json").status_code == 404
    names = ("production", "staging", "Not a name")
    assert [admin.post("environments/", {"name": name}).status_code for name in names] == [409, 409, 400]
    with pytest.raises(CommandError, match="no environment “nowhere”"):
        token_in("nowhere", team.agent)


def test_a_version_leaves_staging_when_it_is_rejected_or_its_skill_retired(team, candidate, staging):
    staged = token_in("staging", team.agent)
    environments.serve(staging, [candidate], actor=team.author)
    decisions.reject(candidate, actor=team.reviewer, reason="No.")
    assert harness(staged) == {"support": 1}

    environments.serve(staging, [team.evaluate(team.better("more"))], actor=team.author)
    publishing.retire(team.skill, actor=team.reviewer, reason="Old.")
    assert staged.get(RESOLVE).status_code == 404


def test_a_release_is_staged_and_replaced_whole(team, pair, staging):
    members, staged = bind(team, drafts(team, *NAMES)), token_in("staging", team.agent)
    environments.serve(staging, [team.evaluate(members[0])], actor=team.author)
    assert harness(staged) == {"ask": 2, "answer": 2}
    assert (
        "They differ from production in 2 components"
        in team.web(team.viewer).get("/p/default/harness/environments/").text
    )

    other = team.evaluate(drafts(team, "ask", mark="other")[0])
    team.web(team.author).post("/p/default/harness/environments/staging/serve/", {"versions": [other.id]})
    assert harness(staged) == {"ask": 3, "answer": 1}


def test_nothing_from_staging_counts_in_production(team, candidate, staging):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=50)
    environments.serve(staging, [candidate], actor=team.author)
    staged, production, author = token_in("staging", team.agent), team.api(team.agent), team.api(team.author)
    production.post("trajectories/", run("real", success=True), format="json")
    before = (author.get("metrics/").data, Notice.objects.count())
    harm = {"success": False, "safety_incident": True}

    # Either a token or an exposure of staging's is enough.
    for number, (asker, reporter) in enumerate([(staged, staged), (staged, production), (production, staged)]):
        exposure = asker.get(RESOLVE, {"subject": f"subject-{number}"}).json()["exposure"]
        assert (
            reporter.post("outcomes/", {"outcomes": [{"exposure": exposure, **harm}]}, format="json").status_code < 300
        )
        assert reporter.post("trajectories/", run(f"r{number}", exposure=exposure, **harm), format="json").data[
            "created"
        ]
    assert staged.post("trajectories/", run("real", **harm), format="json").data["conflicts"] == 1
    assert staged.post("outcomes/", {"outcomes": [{"trajectory": "real", **harm}]}, format="json").status_code == 404
    author.post("trajectories/attach/?environment=staging", {"skill": "support"}, format="json")
    assigning.cluster_some(team.project)

    assert (fresh(candidate).state, Use.objects.count(), Observation.objects.count()) == ("canary", 0, 0)
    assert (author.get("metrics/").data, Notice.objects.count()) == before
    assert list(Run.objects.exclude(member=None).values_list("external_id", "success")) == [("real", True)]
    assert [author.get("trajectories/", query).data["count"] for query in ({}, {"environment": "staging"})] == [1, 3]


def test_a_blind_reviewer_can_neither_run_a_staged_candidate_nor_read_its_runs(team, candidate, staging):
    environments.serve(staging, [candidate], actor=team.author)
    token_in("staging", team.agent).post("trajectories/", run("tried"), format="json")
    environments.reset(staging, actor=team.author)
    api, web, run_id = team.api(team.reviewer), team.web(team.reviewer), Run.objects.get().id

    def statuses():
        paths = (
            f"trajectories/{run_id}/",
            "trajectories/?environment=staging",
            "trajectories/export/?environment=staging",
        )
        pages = (f"/p/default/runs/{run_id}/", "/p/default/runs/?environment=staging")
        return {*(api.get(path).status_code for path in paths), *(web.get(page).status_code for page in pages)}

    assert statuses() == {409}
    assert "Where is my order" not in web.get("/p/default/search/", {"q": "telling phrase"}).text
    staged = token_in("staging", team.reviewer)
    assert staged.get(RESOLVE).json()["version"] == 1
    environments.serve(staging, [candidate], actor=team.author)
    assert staged.get(RESOLVE).status_code == 403
    voting.lock(voting.start_review(candidate, actor=team.reviewer), actor=team.reviewer)
    assert statuses() == {200}


def test_a_run_in_staging_gives_way_to_productions_of_the_same_id(team, live, staging):
    token_in("staging", team.agent).post("trajectories/", run("ticket-1", success=True), format="json")
    assert b"ticket-1" in team.web(team.author).get("/p/default/runs/export/?environment=staging").getvalue()

    production = team.api(team.agent)
    assert production.post("trajectories/", run("ticket-1"), format="json").data["conflicts"] == 1
    exposure = production.get(RESOLVE).json()["exposure"]
    production.post("trajectories/", run("ticket-1", exposure=exposure, safety_incident=True), format="json")
    assert list(Run.objects.values_list("environment", "reported_success", "safety_incident")) == [("", False, True)]


def test_staging_serves_no_bundled_cases(team, live, staging):
    version = team.evaluate(team.better(**{"evals/notes.txt": "The answers."}))
    environments.serve(staging, [version], actor=team.author)

    listed = token_in("staging", team.agent).get("skills/support/versions/2/files/").data["results"]

    assert [each["path"] for each in listed] == ["SKILL.md"]


def test_an_environment_is_removed_once_its_tokens_are_revoked(team, candidate, staging):
    environments.serve(staging, [candidate], actor=team.author)
    admin = team.api(team.admin)
    made = admin.post("tokens/", {"name": "s", "owner": team.agent.name, "environment": "staging"}).data["token"]
    with pytest.raises(Conflict, match="First revoke"):
        environments.remove_environment(staging, actor=team.admin)

    admin.delete(f"tokens/{made['id']}/")
    assert admin.delete("environments/staging/").status_code == 204
    assert (fresh(candidate).staged_in, Token.objects.get(id=made["id"]).environment) == ([], "staging")
