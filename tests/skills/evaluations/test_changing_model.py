"""The model is a component: a change of it meets every skill's cases, on the old model and on the new."""

import pytest

from memoryhub.client.folders import layouts
from memoryhub.evolution import playground
from memoryhub.harness.model import model_in
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm import endpoints
from reviews import results
from reviews.blinding import Reader
from reviews.pair_sampling import mask
from skills.evaluations import starting
from skills.gating import policy
from skills.gating.staleness import why_stale
from skills.releases import canaries, publishing
from skills.serving import resolving
from tests.skills.components import adopted, component_md, draft
from tests.support.model import answer_what_the_skill_knows, completion
from tests.support.releases import add_cases, drafts
from tests.support.team import case, fresh


def model_md(name, settings=""):
    return component_md("model", f"kind: model\nconfig:\n  model: {name}\n  {settings}", "Why, for reviewers.")


def add_endpoint(team, model, price, **more):
    fields = {"name": model, "base_url": team.model.url, "model": model, "input_price": price, "output_price": price}
    return endpoints.save_endpoint(fields | more, actor=team.admin)


@pytest.fixture
def asked(team, pair):
    """The bodies of the requests. `small` forgets what `answer` knows."""
    bodies = []

    def script(call):
        bodies.append(call.body)
        forgets = call.body["model"] == "small" and "answer" in call.question
        return completion("No idea." if forgets else answer_what_the_skill_knows(call), usage=(90, 10))

    team.model.script = script
    adopted(team, model_md("large", "temperature: 0.5"))
    return bodies


def test_a_switch_is_answered_by_skill_with_quality_cost_and_latency(team, pair, asked):
    add_endpoint(team, "large", 10)
    add_endpoint(team, "small", 1)
    add_cases(team, pair[0], case("t0", "train"))

    version = team.evaluate(draft(team, model_md("small", "top_p: 0.9")))

    assert {(each["model"], each.get("temperature"), each.get("top_p")) for each in asked} == {
        ("large", 0.5, None),
        ("small", None, 0.9),
    }
    assert not any("for reviewers" in str(each) for each in asked)
    assert version.state == "rejected"
    reply = team.api(team.author).get(f"evaluations/{version.evaluation_id}/").data
    assert reply["models"] == ["large", "small"]
    assert [(each["skill"], each["cases"]["n"], each["cases"]["losses"]) for each in reply["by_skill"]] == [
        ("answer", 2, 1),
        ("ask", 3, 0),
    ]
    usage = [reply["by_skill"][0][arm] for arm in ("baseline_usage", "candidate_usage")]
    assert [each["cost_of_1000"] for each in usage] == pytest.approx([1, 0.1])
    assert all(each["mean_latency_ms"] is not None for each in usage)
    page = team.web(team.author).get("/p/default/skills/model/versions/2/").text
    assert "Can we switch from large to small?" in page
    assert "It loses cases of <b>answer</b> (1 lost, 0 won)." in page


def test_a_model_is_canaried_served_and_rolled_back(team, asked):
    version = team.approve(team.evaluate(draft(team, model_md("other", "max_tokens: 50"))))

    def models(*subjects):
        return {model_in(resolving.resolve_all(actor=team.agent, subject=each))["model"] for each in subjects}

    canaries.start(version, actor=team.reviewer, percent=50)
    assert models(*map(str, range(30))) == {"large", "other"}
    publishing.publish(version, actor=team.reviewer, reason="Go.", waive=["canary"])
    harness = resolving.resolve_all(actor=team.agent)
    assert (model_in(harness), layouts.standing_texts(harness)) == ({"model": "other", "max_tokens": 50}, [])
    publishing.roll_back(version.skill, actor=team.reviewer, reason="Back.")
    assert models("") == {"large"}


def test_other_changes_are_evaluated_on_the_live_model_and_go_stale_with_it(team, asked):
    large = add_endpoint(team, "large", 10)
    candidate = team.evaluate(drafts(team, "ask")[0])
    assert {(each["model"], each["temperature"]) for each in asked} == {("large", 0.5)}
    assert results.by_skill(Reader(team.author), candidate.evaluation) == []

    team.release(draft(team, model_md("large", "temperature: 1")))
    assert "model, which both arms ran with, went from v1 to v2" in why_stale(fresh(candidate))

    team.evaluate(candidate)
    endpoints.save_endpoint({"max_tokens": 9}, actor=team.admin, endpoint=large)
    assert "endpoint “large” changed" in why_stale(fresh(candidate))


def test_the_policys_endpoint_is_the_only_one_asked_and_none_of_its_sampling_settings_is_sent(team, asked):
    add_endpoint(team, "small", 1, extra_body={"user": "elsewhere"})
    settings = {"temperature": 0, "extra_body": {"reasoning_effort": "none", "max_completion_tokens": 99}}
    endpoints.save_endpoint(settings, actor=team.admin, endpoint=team.project.endpoints.get(name="scripted"))
    policy.change_policy({"endpoint": "scripted"}, actor=team.admin)

    team.evaluate(draft(team, model_md("small", "max_tokens: 50")))

    assert {frozenset(each) for each in asked if each["model"] == "small"} == {
        frozenset({"model", "messages", "max_tokens"})
    }


def test_an_authors_cases_do_not_make_a_model_stale_and_the_playground_does_not_unblind_it(team, pair, asked):
    add_cases(team, pair[0], case("t0", "train"))
    version = team.evaluate(draft(team, model_md("other")))
    add_cases(team, adopted(team, component_md("bare")), case("t1", "train"))

    assert not why_stale(fresh(version))
    for question in ({"cases": ["t0"]}, {"message": "Question h-ask"}):
        with pytest.raises(Conflict, match="votes"):
            playground.ask(pair[0], actor=team.reviewer, text=component_md("ask"), **question)


def test_the_builtin_endpoint_does_not_pass_for_another_model(team, asked):
    version = draft(team, model_md("elsewhere"))

    with pytest.raises(Conflict, match="No endpoint has the model “large”"):
        starting.evaluate(version, actor=team.author, endpoint_name=team.project.endpoints.get(is_builtin=True).name)


def test_only_one_model_is_live_and_its_name_is_masked(team, asked):
    second = draft(team, model_md("small").replace("name: model", "name: second"))

    assert mask("I am Small.", [second]) == "I am [version]."
    with pytest.raises(Conflict, match="Only one model can be live"):
        publishing.publish(
            team.approve(team.evaluate(draft(team, model_md("x").replace("name: model", "name: x")))),
            actor=team.reviewer,
        )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("temperature: 1", "config.model: it is missing"),
        ("model: m\n  temperature: 3", "from 0 to 2"),
        ("model: m\n  max_tokens: 1.5", "whole number"),
        ("model: m\n  base_url: http://localhost", "no setting “base_url”"),
    ],
)
def test_a_bad_config_is_refused(team, config, message):
    with pytest.raises(Invalid, match=message):
        draft(team, component_md("model", f"kind: model\nconfig:\n  {config}"))
