import json
from collections import Counter

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.evolution.cards import library
from memoryhub.evolution.cards.contrasts import contrast_of
from memoryhub.evolution.clusters import assigning, summaries
from memoryhub.evolution.corrections import correction_of
from memoryhub.evolution.diagnosis import diagnosis_of
from memoryhub.evolution.guesses import is_guess
from memoryhub.evolution.models import Card, Diagnosis
from memoryhub.lib.errors import Invalid
from memoryhub.privacy import erasing
from memoryhub.privacy.subject_data import Request
from memoryhub.runs import rules
from memoryhub.web.pages import link
from skills.production import attaching, outcomes
from tests.evolution.conftest import called
from tests.skills.production.test_exporting import assert_comes_back
from tests.support.team import SKILL, Team

NOTE = "The agent should look the parcel up before it answers."


def diagnosed(run):
    run.refresh_from_db()
    found = diagnosis_of(run)
    return found.cause, found.component


def test_attaching_and_detaching_bring_a_stored_diagnosis_up_to_date(shop, team):
    run = shop.corrected(version=None)
    shop.propose("cards", skill_name="", cluster=run.member.cluster)
    assert diagnosed(run) == Diagnosis.objects.values_list("cause", "component").get() == ("skill_missing", "")

    attaching.attach(team.project.runs.all(), team.skill, actor=team.author)
    assert (diagnosed(run), summaries.causes_in(run.member.cluster)) == (("skill_wrong", SKILL), [])
    attaching.detach(team.project.runs.all(), team.skill, actor=team.author)
    assert diagnosed(run) == ("skill_missing", "")


def test_with_nothing_to_say_nothing_is_proposed_until_a_note_says_it(shop, team):
    assert "no failed run" in shop.propose().message
    run = shop.run("Track my parcel", version=None)
    shop.run("Track my parcel", "In Oslo.", between=called("find_parcel"), success=True, version=None)
    team.project.runs.update(is_dated=False)
    attaching.attach(team.project.runs.all(), team.skill, actor=team.author)

    proposal = shop.propose()
    assert (proposal.status, Card.objects.count(), diagnosed(run)) == ("no_draft", 0, ("unknown", SKILL))
    assert all(help in proposal.message for help in ("1 failure ", "note", "corrections", "endpoint"))
    assert summaries.usual_skill(run.member.cluster) == SKILL

    page = team.web(team.reviewer).post(
        link(team.project, "run", run.id),
        {"outcome": "failure", "note": f"{NOTE} Maybe the parcel was late."},
        follow=True,
    )
    version = shop.propose().version
    assert NOTE in page.text
    assert version.instructions.strip().endswith(NOTE)
    assert version.claims.get().checks == [{"type": "llm-rubric", "value": f"The answer agrees with this: {NOTE}"}]


def test_a_note_on_a_run_that_already_taught_a_card_is_learnt_too(shop, team):
    run = shop.corrected()
    shop.propose("cards")
    outcomes.mark(run, False, actor=team.reviewer, note="Always apologise for slow returns.")
    shop.propose("cards")
    assert Card.objects.count() == 2


def test_a_note_corrects_the_answer_that_it_is_about(shop, team):
    later = [{"role": "assistant", "content": "Baggage costs 20 dollars."}, {"role": "user", "content": "Thanks"}]
    run = shop.run("What does baggage cost?", "Goodbye.", between=later)

    def corrected(note):
        return correction_of(outcomes.mark(run, False, actor=team.reviewer, note=note))

    found = corrected("Baggage costs 50 dollars.")
    assert (found.asked_at, found.answered_at, found.telling) == (1, 2, ("50",))
    assert corrected("It wrongly priced baggage.").telling == ()
    assert corrected("That was useless.") is corrected("I guess baggage costs 50 dollars.") is None


def test_a_note_is_redacted_and_lasts_as_long_as_its_mark(shop, team):
    address, reviewer = f"trajectories/{shop.run('Refund me').id}/mark/", team.api(team.reviewer)

    def note(**body):
        return reviewer.post(address, body).json().get("note")

    assert note(success=False, note="Write to ann@example.com") == note(success=False) == "Write to [email]"
    assert reviewer.post(address, {"success": False, "note": "x" * 1001}).status_code == 400
    assert note(success=True) == ""


def test_erasure_reaches_notes_and_what_they_taught(shop, team):
    theirs = shop.run("Track my parcel", subject="customer-7731")
    others = shop.run("Track my order", subject="someone-else")
    outcomes.mark(theirs, False, actor=team.reviewer, note=NOTE)
    outcomes.mark(others, False, actor=team.reviewer, note="It must not show the order of customer-7731.")
    shop.propose("cards")
    assert Card.objects.count() == 2

    erasing.erase(Request(subject="customer-7731"), actor=team.admin, reason="They asked.")
    assert (team.project.runs.get().note, Card.objects.count()) == ("[erased]", 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Consider calling `find_order`. That this decides the outcome is a guess.", True),
        ("Look it up first (guess: the id was stale).", True),
        ("Returns probably take 45 days.", True),
        ("我猜退货要 45 天。", True),
        ("Do not guess the order number.", False),
        ("Say so if the date is a guess.", False),
        ("Never answer with maybe.", False),
        ("Treat “probably” as a no.", False),
        ("Customers may return a kettle.", False),
    ],
)
def test_a_guess_is_known_by_its_own_words(text, expected):
    assert is_guess(text) == expected


def test_no_card_takes_a_guess_and_one_from_an_earlier_release_is_not_used(shop, team):
    failed, successful = shop.run("Track my parcel"), shop.run("Track my parcel", success=True)
    contrast = contrast_of(failed=failed, successful=successful)
    card, _ = library.write_card(contrast, cue="Parcels", lesson="Look it up.", skill=team.skill, actor=team.author)
    guess = "Look it up. That this decides the outcome is a guess."

    with pytest.raises(Invalid, match="calls itself a guess"):
        library.reword(card, {"lesson": guess}, actor=team.author)
    Card.objects.update(lesson=guess)
    assert shop.propose().status == "no_draft"


@pytest.mark.parametrize(("lesson", "cards"), [("Look the parcel up.", 1), ("Perhaps look the parcel up.", 0)])
def test_a_model_s_lesson_is_no_rubric_and_its_guess_no_card(shop, team, lesson, cards):
    shop.run("Track my parcel"), shop.run("Track my parcel", success=True)
    team.model.script = lambda call: json.dumps({"cue": "Parcels", "lesson": lesson, "difference": "It looked."})

    shop.propose(endpoint_name="scripted")
    assert Card.objects.count() == cards
    assert list(team.skill.suite.cases.filter(role="source").values_list("checks", flat=True)) == [[]] * cards


@pytest.mark.slow
def test_tau_bench_runs_lead_to_diagnoses_that_name_their_skill_and_to_no_guess(shop, team, model, corpus):
    rules.change_rules({"held_aside_percent": 20}, actor=team.admin)
    file = SimpleUploadedFile("runs.json", (corpus / "trajectories/tau-bench/gpt-4o-airline.json").read_bytes())
    reply = team.api(team.author).post("trajectories/", {"file": file, "skill": SKILL}, format="multipart").json()
    assigning.cluster_some(team.project)
    proposals = [shop.propose(), shop.propose()]

    failed = team.project.runs.filter(success=False)
    found = [diagnosis_of(run) for run in failed]
    assert (reply["created"], reply["attachment"]["attached"], len(found)) == (200, 200, 116)
    assert all(SKILL in each.explanation for each in found)
    assert Counter((each.cause, each.component == SKILL) for each in found) == {
        ("unknown", True): 110,
        ("tool", False): 6,
    }
    assert Diagnosis.objects.count() == failed.filter(is_held_aside=False).count()
    assert [proposal.status for proposal in proposals] == ["no_draft"] * 2
    assert (Card.objects.count(), team.skill.suite.cases.filter(role="source").count()) == (0, 0)

    other = Team(model, "other")
    other.draft("New")
    assert_comes_back(team, other)
