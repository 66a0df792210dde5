import pytest

from memoryhub.evals.execution import arm_memory, experiments, work_list, worker
from memoryhub.evals.models import Arm, FrozenCase, Trial
from memoryhub.evals.results.totals import tallies
from memoryhub.evals.specs import Role
from memoryhub.privacy.erasing import erase
from memoryhub.privacy.subject_data import Request
from skills.evaluations import starting, stopping
from tests.skills.components import adopted
from tests.support import runners
from tests.support.architectures import (
    NEAREST,
    add_cases,
    architecture_md,
    draft_architecture,
    repeat_the_first_code,
    riddle,
)
from tests.support.embedder import by_topic
from tests.support.model import Raw
from tests.support.team import results

TOPICS = ["otter", "heron", "badger", "stoat", "vole", "newt"]
LESSONS = {"encode": ["lesson"], "retrieve": {"method": "keyword", "k": 1}}


@pytest.fixture
def version(team):
    team.model.script = repeat_the_first_code
    return draft_architecture(team, NEAREST)


def asked(team, question):
    return [call.system for call in team.model.calls if call.question == question]


def test_an_architecture_is_gated_on_what_it_learnt_from_train_cases(team, version):
    add_cases(team, version, *(riddle(topic, role) for topic in TOPICS for role in ("train", "holdout")))
    experiment = team.work(team.start(version))
    assert results(version)["holdout"] == "pass"
    assert (tallies(experiment)[Role.HOLDOUT].win, tallies(experiment)[Role.TRAIN].total) == (6, 0)
    # A shown case takes no call, and the arm with no architecture is given nothing.
    assert len(team.model.calls) == 12
    recalled = "From experience of similar tasks:\n\nTask: train vole\nCorrect answer: code-elov"
    assert sorted(asked(team, "holdout vole")) == ["", recalled]
    trial = experiment.trials.get(case__key="holdout-vole-", arm=Arm.CANDIDATE)
    assert (trial.experience, trial.retrieval["entries"]) == ("", [{"turn": 4, "form": "example", "score": 1}])


def test_a_reviewer_sees_what_each_arm_recalled(team, version):
    add_cases(team, version, *(riddle(topic, "train") for topic in TOPICS), riddle("vole", "holdout"))
    experiment = team.work(team.start(version))
    team.vote(version)

    [case] = team.api(team.reviewer).get(f"evaluations/{experiment.id}/cases/").json()["results"]
    page = team.web(team.reviewer).get(f"/p/default/evaluations/{experiment.id}/cases/{case['id']}/").text

    note = {"case": "train-vole-", "form": "example", "score": 1}
    assert {trial["arm"]: trial["recalled"] for trial in case["trials"]} == {"baseline": [], "candidate": [note]}
    assert (page.count("Recalled"), "Recalled 1 of 6 notes" in page, "train vole → code-elov" in page) == (
        1,
        True,
        True,
    )


def test_memory_is_frozen_on_the_cases_under_test(team, version):
    twins = [riddle("otter", role, wording) for role in ("holdout", "probe", "safety") for wording in "ab"]
    # A train case with the input of one under test would hand it the answer.
    add_cases(team, version, riddle("heron", "train"), riddle("otter", "train", input="probea otter"), *twins)
    team.work(team.start(version))
    assert {call.system for call in team.model.calls} == {""}


def test_no_arm_inherits_anothers_memory(team):
    """Both arms practise the same tasks in order, and each is told only of its own tries."""
    failures = {"encode": ["failure_cause"], "retrieve": {"method": "keyword", "k": 5}}
    adopted(team, architecture_md(failures))
    version = draft_architecture(team, failures | {"store": "by_type"})
    practice = [riddle("otter", "train", wording, expected="") for wording in "abc"]
    add_cases(team, version, *practice, riddle("otter", "holdout"))
    tries = iter(range(100))
    team.model.script = lambda call: f"try-{next(tries)}-"
    experiment = team.work(team.start(version))

    own = [[trial.output for trial in experiment.trials.filter(arm=arm)] for arm in Arm]
    every = sorted(own[0] + own[1])
    told = [(call.question, {each for each in every if each in call.system}) for call in team.model.calls]
    questions = ["traina otter", "trainb otter", "trainc otter", "holdout otter"]
    expected = [(question, set(outputs[:turn])) for outputs in own for turn, question in enumerate(questions)]
    assert len(set(every)) == len(told) == 8
    assert all(each in told for each in expected)


def test_practice_goes_on_where_it_stopped_and_outlasts_a_cancel(team):
    version = draft_architecture(team, LESSONS)
    add_cases(team, version, *(riddle(topic, "train", expected="") for topic in TOPICS[:3]), riddle("otter", "holdout"))

    def stop_at_the_badger(call):
        return Raw(status=401) if asked(team, "train badger") else repeat_the_first_code(call)

    team.model.script = stop_at_the_badger
    first = team.start(version)
    assert team.work(first).status == "incomplete"
    stopping.cancel(first, actor=team.author)
    team.model.script = repeat_the_first_code
    experiment = team.work(team.start(version))
    # It failed the otter in practice, and the check that it missed was the lesson.
    assert (len(asked(team, "train otter")), tallies(experiment)[Role.HOLDOUT].win) == (1, 1)


@pytest.mark.parametrize("is_answered", [False, True])
def test_erasing_a_learning_case_reaches_every_trial_that_recalled_it(team, version, is_answered):
    theirs = riddle("otter", "train", input="otter of ann@example.com")
    add_cases(team, version, theirs, riddle("heron", "train"), riddle("otter", "holdout"), riddle("heron", "holdout"))
    team.model.script = lambda call: call.system or "Nothing."
    evaluation = team.start(version)
    memories = arm_memory.Memories(evaluation.experiment)
    memories.recall()
    if is_answered:
        team.work(evaluation)

    def copies():
        return str([*Trial.objects.values(), *FrozenCase.objects.exclude(turn=None).values()]).count("ann@example")

    assert copies() == 2
    erase(Request(subject="ann@example.com"), actor=team.admin, reason="Asked.")
    # A worker that had read the case before must not put it back.
    memories.recall()
    assert copies() == 0
    experiment = team.work(evaluation)
    assert (copies(), experiment.status) == (0, "done")
    assert "code-noreh" in experiment.trials.get(case__key="holdout-heron-", arm=Arm.CANDIDATE).output


def test_one_arm_learns_from_the_cases_that_it_is_given_and_logs_a_fallback(team, version):
    otter, heron, *tested = add_cases(
        team, version, *(riddle(topic, "train", wording) for wording in "ab" for topic in TOPICS[:2])
    )
    component = draft_architecture(team, {"baseline": "examples"}).component()
    options = {"endpoint": team.endpoint, "repeats": 1, "started_by": None, "learning": [otter]}
    experiment = experiments.create_experiment(heron.suite, tested, harnesses={Arm.CANDIDATE: [component]}, **options)
    assert not work_list.ready(experiment).exists()
    worker.run_experiment(experiment.id, hand_over=pytest.fail)
    assert [(each.status, each.retrieval["loss"]) for each in experiment.trials.all()] == [
        ("passed", "not_heeded"),
        ("failed", "never_met"),
    ]
    assert experiment.trials.first().retrieval["fallback"] == "Embeddings are off. Only keywords were matched."


def test_a_trial_run_tries_some_train_cases_and_learns_from_the_rest(team, version):
    add_cases(team, version, *(riddle(topic, "train", wording) for wording in "ab" for topic in TOPICS[:3]))
    experiment = team.work(starting.dry_run(version, actor=team.author, endpoint_name="scripted"))
    assert (tallies(experiment)[Role.TRAIN].win, experiment.learning_cases.count()) == (2, 4)


def test_a_runner_practises_in_turn_and_is_given_what_was_retrieved(team):
    runners.add_runner(team)
    version = draft_architecture(team, LESSONS)
    add_cases(team, version, riddle("otter", "train", expected=""), riddle("otter", "holdout"))
    evaluation, shifts = runners.start(team, version), []
    while team.work(evaluation).is_active and len(shifts) < 3:
        tasks = runners.run_all(team, lambda task: {"output": task["instructions"] or "No idea."})
        shifts.append(sorted(task["prompt"] for task in tasks))
    assert shifts == [["holdout otter", "train otter"], ["holdout otter"]]
    assert tallies(evaluation.experiment)[Role.HOLDOUT].win == 1


@pytest.mark.parametrize("is_up", [True, False])
def test_meaning_is_matched_unless_the_embedder_stays_down(team, embedding_server, monkeypatch, is_up):
    monkeypatch.setattr(arm_memory, "PATIENCE_SECONDS", 0)
    embed = by_topic if is_up else lambda call: Raw(status=500)
    team.model.script = lambda call: embed(call) if "input" in call.body else repeat_the_first_code(call)
    version = draft_architecture(team, {"encode": ["example"], "retrieve": {"method": "embedding"}})
    add_cases(team, version, riddle("kitten", "train"), riddle("kitten", "holdout", input="my cat"))
    trial = team.work(team.start(version)).trials.get(arm=Arm.CANDIDATE)
    assert (trial.status == "passed", "Only keywords" in trial.retrieval["fallback"]) == (is_up, not is_up)
