import html
import re
from datetime import timedelta

import pytest

from memoryhub.metrics.catalog import CHARTS
from memoryhub.web.screens.metrics import TABS
from reviews import voting
from tests.metrics.conftest import march, run
from tests.reviews.test_blinding import flip
from tests.support.routes import fetch
from tests.support.team import fresh

HOMES = ["/p/default/metrics/", "/p/default/skills/support/metrics/"]
PAGES = [f"{home}?tab={tab}" for home in HOMES for tab in TABS]


def page(client, path):
    status, text = fetch(client, "get", path)
    assert status == 200
    return re.sub(r'csrfmiddlewaretoken" value="[^"]+', "", text)


def test_nothing_tells_a_blind_reviewer_how_a_candidate_did(team, history, travel):
    web, api = team.web(team.reviewer), team.api(team.reviewer)

    def replies():
        exports = [f"/p/default/metrics/{name}.csv" for name in CHARTS]
        return [page(web, path) for path in PAGES + exports] + [page(api, "metrics/")]

    before = replies()
    flip(history[6])
    # As from a canary that it had before it was evaluated again.
    run(team, march(13), False, history[6], cost=1)
    travel(march(14) + timedelta(minutes=1))

    assert fresh(history[6]).state == "candidate"
    assert replies() == before
    assert "yet to vote on are left out" in before[0]
    assert "support v6" not in " ".join(before)
    voting.lock(voting.start_review(history[6], actor=team.reviewer), actor=team.reviewer)
    assert '"support v6","v1","Not shown",-0.5' in page(web, "/p/default/metrics/holdout.csv")


@pytest.mark.parametrize("path", HOMES)
def test_every_link_opens_and_only_those_who_may_read_runs_are_sent_to_them(team, history, path):
    run(team, march(4), True, history[2], cost=1)
    run(team, march(7), False, history[1])

    for actor, reads_runs in ((team.viewer, False), (team.author, True)):
        client = team.web(actor)
        charts = "".join(page(client, f"{path}?tab={tab}").partition('class="charts')[2] for tab in TABS)
        links = {html.unescape(link) for link in re.findall(r'href="([^"]+)"', charts)}

        assert {fetch(client, "get", link)[0] for link in links} == {200}
        assert any("/runs/?" in link and "since=2025-02-13&until=2025-03-14" in link for link in links) == reads_runs
        assert any("/runs/?" in link and "since=2025-03-04&until=2025-03-04" in link for link in links) == reads_runs


def test_each_chart_is_under_one_tab_and_a_tab_keeps_the_dates(team):
    web = team.web(team.viewer)

    assert sorted(name for names in TABS.values() for name in names) == sorted(CHARTS)
    assert 'href="?since=2025-03-01&amp;tab=cost"' in page(web, f"{HOMES[0]}?since=2025-03-01")
    assert web.get(HOMES[0], {"tab": "costs"}).status_code == 404


def test_the_api_and_both_exports_give_the_same_rows(team, history):
    api, query = team.api(team.viewer), "?skill=support&since=2025-03-11"

    reply = api.get(f"metrics/regressions/{query}").json()

    assert (reply["since"], reply["until"]) == ("2025-03-11", "2025-03-14")
    assert reply["rows"] == [{"version": "support v5", "safety": 0, "probes": 1}]
    assert reply in api.get(f"metrics/{query}").json()["results"]
    for text in (
        page(api, f"metrics/regressions/{query}&format=csv"),
        page(team.web(team.viewer), f"/p/default/metrics/regressions.csv{query}"),
    ):
        assert text.partition("\ufeff")[2].splitlines() == ['"version","safety","probes"', '"support v5",0,1']


@pytest.mark.parametrize(
    "query",
    ["since=soon", "since=2025-03-02&until=2025-03-01", "until=0001-01-01", "since=2000-01-01&until=9000-01-01"],
)
def test_a_range_that_makes_no_sense_is_refused(team, query):
    web = team.web(team.viewer)

    assert web.get(f"/p/default/metrics/?{query}").status_code == 400
    assert web.get(f"/p/default/metrics/cost.csv?{query}").status_code == 400
    assert team.api(team.viewer).get(f"metrics/?{query}").status_code == 400


def test_unknown_names_and_agents_are_refused(team):
    api = team.api(team.viewer)

    assert api.get("metrics/cost/").status_code == 200
    assert api.get("metrics/costs/").status_code == 404
    assert api.get("metrics/cost/?skill=nothing").status_code == 404
    assert team.api(team.agent).get("metrics/cost/").status_code == 403


def test_an_empty_project_explains_itself(team):
    summary = page(team.web(team.viewer), PAGES[0])

    assert "No release to compare yet" in summary
    assert "Agents send them with their runs" in summary
