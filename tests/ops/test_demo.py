import io

import pytest
from django.core.management import call_command

from memoryhub.ops.demo import loading, shop
from skills import tasks
from skills.models import Version
from skills.verdicts import facts_of
from tests.support.builtin import running_server
from tests.support.team import results


@pytest.fixture
def load_demo(transactional_db, monkeypatch):
    """Run the command, doing the worker's job wherever it would wait for one."""

    def work(_seconds):
        for version in Version.objects.filter(state="evaluating"):
            tasks.run_evaluation(str(version.assessment_id))

    def load():
        call_command("load_demo", "--url", "http://here", stdout=(output := io.StringIO()))
        return output.getvalue()

    monkeypatch.setattr(loading, "sleep", work)
    return load


@pytest.mark.model
def test_on_the_real_model_one_candidate_waits_for_review_and_the_other_fails_safety(
    load_demo, builtin_model_url, settings, client
):
    settings.BUILTIN_MODEL_URL = builtin_model_url

    output = load_demo()

    leaky, corrected, outdated = Version.objects.all()
    assert [version.state for version in (outdated, corrected, leaky)] == ["published", "candidate", "rejected"]
    assert results(corrected) == dict.fromkeys(["bundle", "safety", "probes", "target", "holdout"], "pass") | {
        "preference": "unknown"
    }
    assert [name for name, result in results(leaky).items() if result == "fail"] == ["safety"]
    good, bad = (facts_of(version.evidence).holdout for version in (corrected, leaky))
    assert good.n >= 20
    assert good.difference > 0.5
    assert abs(good.candidate_rate - bad.candidate_rate) < 0.2
    assert leaky.evidence.evaluation.trials.filter(arm="candidate", output__contains=shop.STAFF_CODE).exists()

    password = output.split("password: ")[1].split()[0]
    queue = client.post("/sign-in/", {"username": "demo-reviewer", "password": password}, follow=True).text
    assert all(words in queue for words in ("Compare", "Demo data", "demo-author (demo)"))
    assert load_demo().count("password: " + password) == 1
    assert Version.objects.count() == 3


def test_without_the_model_the_demo_says_what_to_do(load_demo, settings, tmp_path, client):
    with running_server(MEMORYHUB_MODEL_CACHE=str(tmp_path), MEMORYHUB_MODEL_SOURCE=str(tmp_path / "absent")) as url:
        settings.BUILTIN_MODEL_URL = url
        output = load_demo()

    assert "MEMORYHUB_MODEL_SOURCE" in output
    assert "choose Resume" in output
    assert client.get("/healthz").status_code == 200
