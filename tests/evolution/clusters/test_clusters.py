from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone
from scipy.cluster.hierarchy import fcluster, linkage

from memoryhub.evolution.cards.contrasts import successes_like
from memoryhub.evolution.clusters import assigning, grouping
from memoryhub.evolution.models import Card, Cluster, Member, Topic
from memoryhub.privacy import deleting
from memoryhub.runs import rules
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.models import Run
from skills.production import intake
from tests.evolution.conftest import called
from tests.support.team import SKILL


def partition(labels, names=None):
    names = names or range(len(labels))
    return {frozenset(name for name, other in zip(names, labels, strict=True) if other == label) for label in labels}


@pytest.mark.parametrize("seed", range(3))
def test_merging_is_average_linkage(seed):
    points = np.random.default_rng(seed).normal(size=(120, 6))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    expected = fcluster(linkage(points, "average", "cosine"), 1 - 0.4, "distance")

    assert partition(grouping.merge(points, np.ones(120), settled=0, threshold=0.4)) == partition(expected)


def test_runs_cluster_by_task_one_at_a_time_in_english_and_chinese(shop):
    tasks = [
        ["我想申请退款", "请问怎么申请退款？", "订单12345申请退款"],
        ["我的快递到哪里了", "帮我查一下快递到哪了", "快递到哪儿了？"],
        ["忘记密码了怎么办", "我忘记登录密码了", "如何重置密码，我忘记了"],
        ["Cancel my subscription", "I want to cancel the subscription today", "cancel my  subscription"],
    ]
    for requests in zip(*tasks, strict=True):
        for request in requests:
            shop.run(request)

    openings, clusters = zip(*Run.objects.values_list("opening", "member__cluster"), strict=True)
    assert partition(clusters, openings) == set(map(frozenset, tasks))


def test_clusters_are_ranked_by_what_there_is_to_gain(shop, team):
    last_week = (timezone.now() - timedelta(days=10)).isoformat()
    for success in (True, True, True, True, False):
        shop.run("Where is my parcel?", success=success, started_at=last_week)
        shop.run("Where is my parcel?", success=not success)
    shop.run("Reset my password")
    shop.run("Tell a joke", success=None)

    listed = team.api(team.author).get("clusters/").json()["results"]

    assert [(each["label"], each["size"], each["failure_rate"], each["to_gain"]) for each in listed] == [
        ("Where is my parcel?", 10, 0.5, 5),
        ("Reset my password", 1, 1, 1),
        ("Tell a joke", 1, None, 0),
    ]
    assert [each["trend"] for each in listed] == [pytest.approx(0.6), None, None]


def listed(team, query=""):
    results = team.api(team.author).get(f"clusters/{query}").json()["results"]
    return {each["ending"]: (each["size"], each["failures"]) for each in results}


def test_like_requests_are_grouped_by_how_they_ended_whatever_their_outcome(shop, team):
    rules.change_rules({"handoff_tools": "page_staff"}, actor=team.admin)
    broken, mended = called("refund", "Error: no such card"), called("refund")
    for steps, success in (
        ([*called("get_order"), *broken], False),
        ([*broken, *called("transfer_to_human")], False),
        ([*broken, *mended, *called("orders.list")], True),
        ([*called("cancel_order"), *mended], False),
        ([*mended, *called("add_to_list")], True),
        ([*mended, *called("page_staff")], False),
        (called("escalateTicket"), True),
        ([*called("WebSearch"), *called("mcp__shop__get_order")], False),
        ([], None),
    ):
        shop.run("Refund my order", between=steps, success=success)

    assert Topic.objects.count() == 1
    assert listed(team) == {
        "refund gave an error": (2, 2),
        "The last action was refund": (2, 1),
        "The last action was add_to_list": (1, 0),
        "Handed over to a person": (2, 1),
        "Only looked things up": (1, 1),
        "Called no tool": (1, 0),
    }
    assert listed(team, "?q=add_to") == {"The last action was add_to_list": (1, 0)}
    page = team.web(team.author).get(f"/p/default/learning/clusters/{Cluster.objects.get(ending='error').id}/").text
    assert page.index("refund gave an error") < page.index("ended otherwise") < page.index("Handed over to a person")


def test_a_failure_is_compared_with_successes_that_ended_otherwise(shop):
    failed = shop.run("Refund my order", between=called("refund", "Error: no such card"))
    succeeded = shop.run("Refund my order today", between=called("refund"), success=True)
    shop.run("Tell a joke", success=True)

    assert failed.member.cluster != succeeded.member.cluster
    assert list(successes_like(failed)) == [succeeded]


def test_a_run_that_grows_moves_to_its_new_ending_unless_an_earlier_release_placed_it(shop, team):
    def send(*steps):
        messages = [{"role": "user", "content": "Refund my order"}, *steps]
        runs = [{"id": name, "messages": messages} for name in ("old", "new")]
        team.api(team.agent).post("trajectories/", {"trajectories": runs})
        assigning.cluster_waiting()

    send()
    Member.objects.filter(run__external_id="old").update(step_count=None)
    send(*called("refund"))

    assert listed(team) == {"": (1, 0), "The last action was refund": (1, 0)}
    assert not assigning.unclustered().exists()


def test_when_topics_are_joined_so_are_their_clusters_of_one_ending(shop, team):
    for request, tool in (("red green black", "paint"), ("blue yellow grey", "paint"), ("blue yellow grey", "mix")):
        shop.run(request, between=called(tool))
    first, second = Topic.objects.order_by("created_at")
    Topic.objects.update(mean=first.mean)

    shop.run("red green black white", between=called("paint"))

    assert Topic.objects.get().id in (first.id, second.id)
    assert listed(team) == {"The last action was paint": (3, 3), "The last action was mix": (1, 1)}


def test_a_deleted_run_takes_its_topic_s_mean_with_it(shop, team):
    kept, gone = (shop.run("Refund my order", between=called(tool)) for tool in ("refund", "cancel"))

    deleting.delete_run(gone, actor=team.admin)

    assert (Topic.objects.count(), list(assigning.unclustered())) == (0, [kept])


def test_the_tool_of_runs_that_are_all_held_aside_is_not_named(shop, team):
    shop.run("Refund my order", between=called("refund"), held_aside=True)

    assert (listed(team), listed(team, "?q=refund")) == ({"": (1, 1)}, {})


def test_a_task_is_held_aside_by_its_text_alone(team):
    def send(prefix, texts):
        runs = [{"id": f"{prefix}{n}", "messages": [{"role": "user", "content": text}]} for n, text in enumerate(texts)]
        team.api(team.agent).post("trajectories/", {"trajectories": runs})
        held = Run.objects.filter(external_id__startswith=prefix, is_held_aside=True)
        return {name[1:] for name in held.values_list("external_id", flat=True)}

    first = send("a", [f"Question {n}" for n in range(300)])
    assert 40 < len(first) < 80
    assert send("b", [f" QUESTION  {n}" for n in range(300)]) == first
    rules.change_rules({"held_aside_percent": 50}, actor=team.admin)
    assert send("c", [f"Question {n}" for n in range(300)]) > first


def test_a_held_aside_run_counts_for_an_author_but_cannot_be_searched(shop, team):
    shop.run("About zebrafish", held_aside=True)

    def counts(actor):
        return [
            team.api(actor).get(path).json()["count"]
            for path in ("trajectories/", "trajectories/?q=zebra", "clusters/?q=zebra")
        ]

    assert (counts(team.author), counts(team.reviewer)) == ([1, 0, 0], [1, 1, 0])


def test_a_reviewer_turns_held_aside_tasks_into_holdout_cases(shop, team):
    seen = shop.run("How long do returns take in Oslo?", between=called("transfer_to_human"))
    for city in ("Oslo", "Rome", "Rome", "Lima"):
        shop.run(f"How long do returns take in {city}?", feedback="Returns take 45 days.", held_aside=True)
    address, body = f"clusters/{seen.member.cluster_id}/holdout/", {"skill": SKILL, "count": 1}
    reviewer = team.api(team.reviewer)

    assert team.api(team.author).post(address, body).status_code == 403
    assert [reviewer.post(address, body | {"count": count}).json().get("created") for count in (1, 5, 5)] == [
        1,
        1,
        None,
    ]
    made = team.skill.suite.cases.filter(role="holdout", run__isnull=False)
    assert {(case.input[-5:], case.checks[0]["type"]) for case in made} == {("Rome?", "regex"), ("Lima?", "regex")}


def test_tau_bench_clusters_by_task_and_without_a_model_no_lesson_is_guessed(shop, team, corpus):
    rules.change_rules({"held_aside_percent": 20}, actor=team.admin)
    data = (corpus / "trajectories/tau-bench/gpt-4o-airline.json").read_bytes()
    intake.take_runs(read_runs(data), actor=team.agent)

    assert assigning.cluster_some(team.project) == 200
    assert max(cluster.members.count() for cluster in Cluster.objects.all()) <= 50
    assert Run.objects.values("task", "member__cluster__topic").distinct().order_by().count() == 50
    for cluster in Cluster.objects.all():
        shop.propose("cards", skill_name="", cluster=cluster)

    assert not Card.objects.exists()
