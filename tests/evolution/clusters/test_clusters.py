from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone
from scipy.cluster.hierarchy import fcluster, linkage

from memoryhub.evolution.clusters import assigning, grouping
from memoryhub.evolution.models import Card, Cluster
from memoryhub.runs import rules
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.models import Run
from skills.production import intake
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
    seen = shop.run("How long do returns take in Oslo?")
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
    intake.take_runs(read_runs("tau.json", data), actor=team.agent)

    assert assigning.cluster_some(team.project) == 200
    assert 1 < Cluster.objects.count() <= 50
    assert Run.objects.values("task", "member__cluster").distinct().order_by().count() == 50
    for cluster in Cluster.objects.all():
        shop.propose("cards", skill_name="", cluster=cluster)

    assert not Card.objects.exists()
