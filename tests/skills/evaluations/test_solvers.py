import pytest

from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm import endpoints
from memoryhub.metrics import benefit
from memoryhub.metrics.selection import Selection
from skills.evaluations import safety_reruns, starting
from skills.gating import policy
from skills.models import Evaluation, RerunSchedule
from tests.support import runners
from tests.support.agents import component
from tests.support.model import answer_what_the_skill_knows
from tests.support.team import fresh


@pytest.fixture
def started(team, live):
    """The weak model can use only two of the six things that the skill says."""
    endpoints.save_endpoint({"name": "weak", "base_url": team.model.url, "model": "weak-1"}, actor=team.admin)
    team.model.script = lambda call: (
        "No idea" if call.body["model"] == "weak-1" and call.question[-1] > "1" else answer_what_the_skill_knows(call)
    )
    team.better()
    reply = team.api(team.author).post(
        "skills/support/versions/2/evaluate/", {"endpoint": "scripted", "also": ["weak"]}
    )
    return Evaluation.objects.get(pk=reply.json()["id"]), Evaluation.objects.get(experiment__lead=reply.json()["id"])


def test_one_evaluation_on_two_solvers_fills_the_gain_matrix(team, started):
    lead, other = started
    team.work(other)
    assert fresh(lead.version).state == "evaluating"
    team.work(lead)

    seen = team.api(team.author).get(f"evaluations/{other.pk}/").json()
    assert (seen["holdout"]["wins"], seen["safety"]["n"], seen["gates"]) == (2, 0, [])
    assert team.api(team.reviewer).get(f"evaluations/{other.pk}/").json()["holdout"] is None
    page = "/p/default/skills/support/versions/2/evidence/"
    assert ["On each model" in team.web(each).get(page).text for each in (team.author, team.reviewer)] == [True, False]
    # v1 changed nothing on the first model, and v2 all six cases.
    assert benefit.gain_matrix(Selection.of(team.author)).records() == [
        {
            "proposer": "People",
            "on scripted-1": 0.5,
            "on weak-1": pytest.approx(1 / 3),
            "updating": pytest.approx(5 / 12),
        },
        {"proposer": "Benefit", "on scripted-1": 0.5, "on weak-1": pytest.approx(1 / 3), "updating": None},
    ]
    [_, row] = benefit.safety_and_utility(Selection.of(team.author)).rows
    assert (row["attack_success"], row["benign_completion"], row["utility_under_attack"]) == (0, 1, None)


def test_cancelling_an_evaluation_cancels_it_on_every_solver(team, started):
    lead, other = started
    starting.cancel(lead, actor=team.author)
    assert team.work(other).status == "cancelled"


def test_an_unknown_solver_starts_nothing(team, live):
    draft = team.better()
    reply = team.api(team.author).post(
        "skills/support/versions/2/evaluate/", {"endpoint": "scripted", "also": ["none"]}
    )
    assert (reply.status_code, fresh(draft).state) == (400, "draft")


def test_a_runner_can_be_a_further_solver(team, live):
    runners.add_runner(team)
    lead = starting.evaluate_across(team.better(), actor=team.author, endpoint_name="scripted", also=[runners.NAME])

    runners.run_all(team, lambda task: {"output": "right" if "h0" in str(task["components"]) else "wrong"})

    other = team.work(Evaluation.objects.get(experiment__lead=lead.pk))
    assert (other.status, [case.outcome for case in other.cases.all()]) == ("done", ["win"] * 6)


def test_the_policy_can_let_only_a_runner_gate(team, live):
    runners.add_runner(team)
    assert f'<option value="{runners.NAME}"' in team.web(team.admin).get("/p/default/settings/policy/").text
    policy.change_policy({"endpoint": runners.NAME}, actor=team.admin)
    draft = team.better()

    with pytest.raises(Conflict, match=runners.NAME):
        team.start(draft)
    assert starting.evaluate(draft, actor=team.author).experiment.is_on_a_runner


def test_a_script_runs_on_no_model_as_a_further_solver_or_in_a_rerun(team):
    runner, script = runners.add_runner(team), component(team, "totals", "Adds up.", kind="script")

    with pytest.raises(Invalid, match="Only a runner"):
        starting.evaluate_across(script, actor=team.author, endpoint_name=runners.NAME, also=["scripted"])
    chosen = [safety_reruns.endpoint_for(script, RerunSchedule(endpoint=name)) for name in ("scripted", runners.NAME)]
    assert chosen == [None, runner]
