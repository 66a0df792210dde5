from memoryhub.web.pages import link
from skills.evaluations import starting
from tests.evals.judges.samples import add_judge, calibrate, script, with_rubric
from tests.support.team import SKILL


def dry_run(team, version):
    evaluation = starting.dry_run(version, actor=team.author, endpoint_name="scripted")
    team.work(evaluation)
    return evaluation


def outcomes(evaluation):
    return list(evaluation.experiment.cases.values_list("outcome", flat=True))


def test_an_uncalibrated_judge_advises_in_a_dry_run_and_nowhere_else(team):
    script(team)
    add_judge(team)
    version, api, web = team.draft("Knows t0 h0"), team.api(team.author), team.web(team.author)
    team.add_cases(with_rubric("t0", "train"), with_rubric("h0", "holdout"))

    tried, gating = dry_run(team, version), team.evaluate(version).evaluation

    assert (outcomes(tried), outcomes(gating)) == (["win"], ["unvoted"])
    assert [api.get(f"evaluations/{each.pk}/").json()["advice"] for each in (tried, gating)] == [True, False]
    [result] = api.get(f"evaluations/{tried.pk}/cases/").json()["results"]
    assert (result["skill"], result["advice"]) == (SKILL, True)
    assert "These results are advice" in web.get(link(team.project, "evaluation", tried)).text
    assert "This is advice" in web.get(link(team.project, "result", tried, result["id"])).text


def test_advice_is_not_reused_once_the_judge_counts(team, few_pairs):
    add_judge(team)
    version = team.draft("Knows t0")
    team.add_cases(with_rubric("t0", "train"))
    script(team, judge=lambda shown: "NO" if "output" in shown else "TIE")
    assert outcomes(dry_run(team, version)) == ["both_fail"]

    script(team)
    calibrate()
    team.add_cases(with_rubric("t0", "probe"))
    gating = team.evaluate(version).evaluation

    grades = gating.experiment.judge_calls.filter(trial__arm="candidate").values_list("answer", flat=True)
    assert (set(grades), gating.experiment.is_advice) == ({"passed"}, False)


def test_a_calibrated_judge_needs_no_advisers(team, judge):
    add_judge(team, "novice")
    version = team.draft("Knows t0")
    team.add_cases(with_rubric("t0", "train"))
    experiment = dry_run(team, version).experiment

    assert (experiment.is_advice, [each.judge for each in experiment.panel.all()]) == (False, [judge])
