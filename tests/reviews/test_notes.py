"""Notes on pairs, and comments on lines."""

import pytest

from memoryhub.evals.models import FrozenCase
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from reviews import decisions, pair_notes, voting
from reviews.blinding import Reader
from reviews.models import Pair
from tests.support.team import case

V2 = "skills/support/versions/2/"
SECRET = "Can you refund my zebrafish tanks? 我的鱼缸漏水了 Who are you"


@pytest.fixture
def review(team, live):
    """Of v2, with a pair for a holdout case that has the secret, and one for a source case."""
    team.model.script = lambda call: f"right, says the {'walrus' if 'mended' in call.system else 'otter'}"
    team.add_cases(
        case("secret", "holdout", input=SECRET, expected="Within 45 days"),
        case("c0", "source", input="Where is my refund?", checks=[]),
    )
    return voting.start_review(team.evaluate(team.better("mended")), actor=team.reviewer)


def leave(team, review, key, note, choice=None):
    return voting.vote(review, review.pairs.get(case__key=key).id, choice, actor=team.reviewer, note=note)


def read_by(team, actor):
    return team.api(actor).get(f"{V2}notes/").json()["results"]


def test_a_note_is_kept_until_it_is_changed_and_needs_no_vote(team, review):
    api, pair = team.api(team.reviewer), review.pairs.first()

    def send(**body):
        reply = api.post(f"reviews/{review.id}/votes/", {"pair": pair.id, **body}, format="json")
        shown = api.get(f"reviews/{review.id}/").json()["pairs"][0]
        return reply.status_code, shown["choice"], shown["note"]

    assert send(note="太长了") == (200, None, "太长了")
    assert send(choice="tie") == (200, "tie", "太长了")
    assert send() == send(note="x" * 4001) == (400, "tie", "太长了")
    assert send(note="") == (200, "tie", "")


def test_the_author_gets_it_after_the_decision_with_its_sides_named_and_no_holdout_word(team, review):
    pair = leave(team, review, "secret", "Left is curt about the zebrafish.", "right")
    version, sides = review.evaluation.version, ["v2", "v1"][:: 1 if pair.left.arm == "candidate" else -1]
    assert read_by(team, team.reviewer) == []
    voting.lock(review, actor=team.reviewer)
    assert [read_by(team, who) for who in (team.author, team.admin)] == [[], []]
    assert [(each["text"], each["case"]) for each in read_by(team, team.reviewer)] == [(pair.note, "secret")]

    decisions.request_changes(version, actor=team.reviewer, reason="See the notes.")

    [note] = read_by(team, team.author)
    assert (note["text"], note["case"], [note["left"], note["right"]]) == ("Left is curt about the […].", None, sides)
    assert note["outcome"] == ("win" if note["right"] == "v2" else "loss")
    page = team.web(team.author).get(f"/p/default/{V2}").text
    assert "Left is curt" in page
    assert "zebrafish" not in page
    assert [read_by(team, who) for who in (team.viewer, team.admin)] == [[], []]
    # What it quotes may be deleted later.
    purging.purge(version, actor=team.admin, reason="A secret.")
    assert read_by(team, team.author)[0]["text"] == note["text"]


def test_a_quotation_is_blanked_however_it_is_made(team, review):
    for key, note, shared in (
        ("secret", "The right answer is shorter, and kinder.", "The right answer is shorter, and kinder."),
        ("secret", "ＺＥＢＲＡＦＩＳＨ tank, refunded in 45?", "[…] in […]?"),
        ("secret", "It skips “who are you”.", "It skips “[…]”."),
        ("secret", "Only left names the walrus.", "Only left names the […]."),
        ("secret", "左边没提漏水，太短", "左边没提[…]，太短"),
        ("c0", "No refund from the walrus, as with the zebrafish.", "No refund from the walrus, as with the […]."),
    ):
        assert leave(team, review, key, note).shared_note == shared


def test_the_proposer_gets_only_notes_on_source_cases_once_the_version_is_decided(team, review):
    for key in ("secret", "s0"):
        leave(team, review, key, "Too stiff.")
    side = "left" if leave(team, review, "c0", "Too long.").left.arm == "candidate" else "right"
    assert pair_notes.for_proposer(team.skill) == []

    decisions.reject(review.evaluation.version, actor=team.reviewer, reason="No.")

    assert pair_notes.for_proposer(team.skill) == [f"With the edited skill's answer on the {side}: Too long."]


def test_another_blind_review_holds_a_note_back_with_its_case(team, review):
    leave(team, review, "c0", "Too long.")
    version = decisions.reject(review.evaluation.version, actor=team.reviewer, reason="No.")
    assert len(pair_notes.visible_notes(Reader(team.admin), version)) == 1

    team.evaluate(team.better("mended again"))

    assert pair_notes.visible_notes(Reader(team.admin), version) == []


def test_erasure_reaches_a_note_that_names_the_subject_or_is_on_their_case(team, review):
    leave(team, review, "s0", "It greets customer-4711 twice.")
    FrozenCase.objects.filter(key="c0").update(input="I am customer-4711")
    leave(team, review, "c0", "She sounds ill.")
    leave(team, review, "secret", "Too long.")

    erasing.erase(Request(subject="customer-4711"), actor=team.admin, reason="They asked.")

    notes = Pair.objects.exclude(note="").values_list("note", "shared_note")
    assert sorted(notes) == [("Too long.",) * 2, ("[erased]",) * 2, ("[erased]",) * 2]


def test_a_comment_is_on_a_line_that_exists_on_the_side_that_it_names(team, candidate):
    api = team.api(team.author)

    def comment(**place):
        return api.post(f"{V2}comments/", {"text": "Why?", **place}, format="json")

    for place in ({}, {"path": "SKILL.md", "line": 6}, {"path": "SKILL.md", "line": 6, "side": "old"}):
        assert comment(**place).status_code == 201
    wrong = ({"line": 6}, {"path": "SKILL.md"}, {"path": "SKILL.md", "line": 7}, {"path": "SKILL.md", "line": 0})
    assert [comment(**place).status_code for place in (*wrong, {"path": "nothing.md", "line": 1})] == [400] * 4 + [404]

    listed = [(each["path"], each["line"], each["side"]) for each in api.get(f"{V2}comments/").json()["results"]]
    assert listed == [("", None, None), ("SKILL.md", 6, "new"), ("SKILL.md", 6, "old")]
