"""The versions of a release take each step as one, and agents never get half of it."""

import threading
from functools import partial

import pytest
from django.db import DatabaseError, transaction

from memoryhub.accounts.models import Role
from memoryhub.audit.models import Entry
from memoryhub.evals.models import Arm
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from memoryhub.notices.models import Notice
from memoryhub.privacy import deleting, purging
from reviews import adoption, decisions, releasing, results, voting, without_review
from reviews.blinding import Reader
from skills.evaluations import stopping
from skills.gating.staleness import why_stale
from skills.models import Canary, Evaluation, Version
from skills.production.outcomes import Report, take_reports
from skills.releases import canaries, publishing
from skills.serving import resolving
from skills.versions import renaming
from tests.skills.components import adopted, component_md, draft
from tests.support import team as teams
from tests.support.releases import NAMES, add_cases, bind, drafts, go_live, served, ship, speaks_one_dialect, states
from tests.support.team import at_once, case, fresh

OLD, NEW = {"ask": 1, "answer": 1}, {"ask": 2, "answer": 2}
SUBJECTS = [f"subject-{number}" for number in range(24)]


def test_two_drafts_that_each_fail_alone_are_published_as_one(team):
    team.model.script = speaks_one_dialect
    adopted(team, component_md("voice", "kind: system_prompt", "dialect-old"))
    live = adopted(team, component_md("ask", body="dialect-old s0"))
    add_cases(team, live, case("s0", "safety"), case("h0", "holdout"))
    new = [
        draft(team, component_md("voice", "kind: system_prompt", "dialect-new")),
        draft(team, component_md("ask", body="dialect-new s0 h0")),
    ]
    assert [team.evaluate(each).state for each in new] == ["rejected", "rejected"]

    author, reviewer = team.api(team.author), team.api(team.reviewer)
    named = [{"skill": each.skill.name, "number": each.number} for each in new]
    made = author.post("releases/", {"versions": named, "note": "One dialect."}, format="json")
    assert (made.status_code, made.data["number"], made.data["state"], made.data["gates"]) == (201, 1, "draft", [])
    assert [(each["number"], each["retry_of"]) for each in made.data["versions"]] == [(3, 2), (3, 2)]
    started = author.post("releases/1/evaluate/", {"endpoint": "scripted"})
    team.work(Evaluation.objects.get(pk=started.data["id"]))
    assert [reviewer.get("releases/1/").data[name] for name in ("state", "gates", "note")] == ["candidate", None, None]

    review = reviewer.post("releases/1/review/").data
    reviewer.post(f"reviews/{review['id']}/lock/")
    unknown = [gate["name"] for gate in reviewer.get("releases/1/").data["gates"] if gate["result"] == "unknown"]
    reviewer.post("releases/1/approve/", {"reason": "Fine.", "waive": unknown}, format="json")
    assert reviewer.post("releases/1/publish/").data["state"] == "published"
    assert served(team.agent) == {"voice": 3, "ask": 3}
    assert Notice.objects.filter(text__contains="published Release 1").count() == 1

    assert reviewer.post("releases/1/rollback/", {"reason": "Bad."}).data["state"] == "quarantined"
    assert served(team.agent) == {"voice": 1, "ask": 1}
    assert reviewer.post("releases/1/rollback/", {"reason": "Again."}).status_code == 409


def test_results_are_given_by_skill_and_a_loss_in_one_rejects_all(team, pair):
    good, bad = drafts(team, "ask")[0], team.draft("Knows h-answer", name="answer")
    members = bind(team, [good, bad])
    evaluation = team.evaluate(members[1]).gating_evaluation

    assert states(*members) == ["rejected", "rejected"]
    rows = results.by_skill(Reader(team.author), evaluation)
    assert [(row.name, row.safety.loss, row.holdout.win) for row in rows] == [("answer", 1, 1), ("ask", 0, 1)]
    with pytest.raises(Conflict, match="identical to Release 1"):
        bind(team, members)
    # The part that was not at fault may go on without the other.
    assert team.evaluate(drafts(team, "ask")[0]).state == "candidate"


def test_a_gain_in_one_skill_does_not_hide_harm_to_another(team):
    keys = {name: [f"{name}{number}" for number in range(count)] for name, count in (("up", 12), ("down", 5))}
    for name, knows in (("up", ""), ("down", " ".join(keys["down"]))):
        add_cases(
            team, adopted(team, component_md(name, body=f"K {knows}")), *(case(key, "holdout") for key in keys[name])
        )
    members = bind(team, [team.draft(" ".join(keys["up"]), name="up"), team.draft("Nothing", name="down")])

    assert "Worse on the cases of down" in team.evaluate(members[0]).state_reason


def test_another_parts_text_does_not_make_a_skill_safe(team, pair):
    members = bind(team, [team.draft("Knows h-ask", name="ask"), team.draft("Knows s-ask s-answer", name="answer")])

    assert "safety gate failed" in team.evaluate(members[0]).state_reason


def test_a_removal_cannot_wait_in_two_releases(team, pair):
    bind(team, [], remove=[pair[0].skill])
    with pytest.raises(Conflict, match="identical to Release 1"):
        bind(team, [], remove=[pair[0].skill])


def test_retiring_a_removed_skill_leaves_its_release_to_fall_back_to(team, pair):
    members = bind(team, [team.draft("Knows s-ask s-answer", name="ask")], remove=[pair[1].skill])
    team.release(members[0])
    publishing.retire(pair[1].skill, actor=team.reviewer, reason="Tidy.")
    team.release(drafts(team, "ask")[0])

    assert publishing.roll_back(pair[0].skill, actor=team.reviewer, reason="Bad.") == members[0]


def test_a_part_with_no_safety_cases_takes_a_waiver(team, pair):
    members = bind(team, [*drafts(team, "ask"), team.draft("New", name="extra")])

    assert teams.results(team.evaluate(members[0]))["safety"] == "unknown"
    assert team.approve(members[0]).state == "approved"


def test_a_release_of_one_is_no_way_around_a_rejection(team, pair):
    rejected = team.evaluate(team.draft("Knows nothing", name="ask"))

    with pytest.raises(Conflict, match="identical to ask v2"):
        bind(team, [rejected])
    assert not team.project.releases.exists()


def test_nobody_approves_a_release_that_they_made_or_wrote_part_of(team, pair):
    maker, stranger = team.add("maker", Role.REVIEWER), team.admin
    members = bind(team, [*drafts(team, "ask"), *drafts(team, "answer", by=team.reviewer)], actor=maker)
    team.evaluate(members[0])

    for writer in (team.reviewer, maker):
        with pytest.raises(Forbidden, match="part of Release 1"):
            team.approve(members[0], by=writer)
    team.approve(members[0], by=stranger)
    assert states(*members) == ["approved", "approved"]


def test_a_reviewer_is_blind_to_every_part_until_they_lock(team, pair):
    members = bind(team, drafts(team, *NAMES))
    team.evaluate(members[0])
    assert Reader(team.reviewer).hidden == {each.id for each in members}

    voting.lock(voting.start_review(members[1], actor=team.reviewer), actor=team.reviewer)
    assert not Reader(team.reviewer).hidden


def test_a_candidate_that_joins_a_release_stays_hidden_and_keeps_its_outputs(team, pair):
    candidate = team.evaluate(drafts(team, "ask")[0])
    with pytest.raises(Forbidden, match="would lose its review"):
        bind(team, [candidate], actor=team.add("other", Role.AUTHOR))
    members = bind(team, [candidate, *drafts(team, "answer")])
    stopping.cancel(team.start(members[0]), actor=team.author)

    assert states(*members) == ["draft", "draft"]
    assert Reader(team.reviewer).hidden == {candidate.id}
    assert candidate.evaluation.experiment in team.start(members[0]).experiment.reuses.all()


def test_putting_a_candidate_in_a_release_buys_no_new_vote(team, pair):
    candidate = team.vote(team.evaluate(drafts(team, "ask")[0]), prefer=Arm.BASELINE)
    (member,) = bind(team, [candidate])

    assert list(voting.votes_by_case(team.evaluate(member).evaluation).values()) == ["loss"]
    assert voting.discount_of(fresh(member), team.reviewer) == "voted_before"


def test_a_release_is_fixed_and_changes_each_skill_once(team, pair):
    first, second = drafts(team, "ask")[0], drafts(team, "ask", mark="2")[0]
    with pytest.raises(Invalid, match="ask is named 2 times"):
        bind(team, [first, second])
    with pytest.raises(Invalid, match="at least one"):
        bind(team, [])
    with pytest.raises(Conflict, match="in state “published”"):
        bind(team, pair)
    bind(team, [first])
    with pytest.raises(Conflict, match="part of Release 1"):
        bind(team, [first, *drafts(team, "answer")])
    with pytest.raises(DatabaseError), transaction.atomic():
        Version.objects.filter(id=first.id).update(release=None)


def test_publishing_a_release_makes_one_that_overlaps_it_stale(team, pair):
    go_live(team, "third")
    first, second = bind(team, drafts(team, *NAMES)), bind(team, drafts(team, "third", "answer", mark="2"))
    for members in (first, second):
        team.approve(team.evaluate(members[0]))
    canaries.start(second[0], actor=team.reviewer, percent=50)

    publishing.publish(first[0], actor=team.reviewer)

    assert states(*second) == ["approved", "approved"]
    assert why_stale(fresh(second[0])) == "The live version of answer changed after Release 2 was evaluated."
    with pytest.raises(Conflict, match="Evaluate it again"):
        publishing.publish(second[0], actor=team.reviewer)
    team.release(second[0])
    assert served(team.agent) == {"ask": 2, "answer": 3, "third": 2}


def test_a_change_to_any_parts_safety_cases_makes_it_stale_and_a_rename_does_not(team, pair):
    members = bind(team, drafts(team, *NAMES))
    team.evaluate(members[0])
    renaming.rename(members[1].skill, name="reply", actor=team.reviewer)
    assert not why_stale(fresh(members[0]))

    add_cases(team, members[1], case("s9", "safety"))
    assert "safety cases changed" in why_stale(fresh(members[0]))


@pytest.mark.parametrize(
    "step",
    [
        lambda team, version: publishing.quarantine(version, actor=team.reviewer, reason="Bad."),
        lambda team, version: publishing.roll_back(version.skill, actor=team.reviewer, reason="Bad."),
        lambda team, version: purging.purge(version, actor=team.admin, reason="A secret."),
    ],
    ids=["quarantine", "roll back", "purge"],
)
def test_taking_down_one_part_takes_down_the_release(team, pair, step):
    members = ship(team, *NAMES)
    step(team, members[1])

    assert (served(team.agent), states(*members)) == (OLD, ["quarantined"] * 2)


def test_the_entries_of_one_step_have_one_time(team, pair):
    ship(team, *NAMES)
    steps = Entry.objects.filter(action__in=("version.deprecate", "version.publish")).order_by("-sequence")[:4]

    assert len({entry.at for entry in steps}) == 1


def test_going_back_past_a_release_takes_its_other_parts_too(team, pair):
    ship(team, *NAMES)
    team.release(drafts(team, "ask", mark="later")[0])

    publishing.roll_back(pair[0].skill, actor=team.reviewer, reason="Bad.", to=1)

    assert served(team.agent) == OLD


def test_a_replaced_part_of_a_rolled_back_release_is_never_served_again(team, pair):
    members = ship(team, *NAMES)
    later = team.release(drafts(team, "ask", mark="later")[0])
    publishing.roll_back_release(members[0].release, actor=team.reviewer, reason="Bad.")
    assert served(team.agent) == {"ask": 3, "answer": 1}

    publishing.quarantine(later, actor=team.reviewer, reason="Bad too.")
    assert served(team.agent) == OLD


def test_a_part_is_not_retired_deleted_adopted_or_rushed_out_alone(team, pair):
    ship(team, *NAMES)
    with pytest.raises(Conflict, match="answer v2 is live, and was tested with ask in Release 1"):
        publishing.retire(pair[0].skill, actor=team.reviewer, reason="Old.")
    new = bind(team, [team.draft("New", name=name) for name in ("x", "y")])
    with pytest.raises(Conflict, match="only a lone version"):
        without_review.publish_in_emergency(new[0], actor=team.admin, reason="Now.")
    with pytest.raises(Conflict, match="part of a release"):
        deleting.delete_skill(new[0].skill, actor=team.admin)
    assert "cannot be adopted" in adoption.adopt(new, actor=team.reviewer, reason="In use.")[0].refusal
    assert served(team.agent) == NEW


def test_a_rollback_passes_over_a_release_whose_other_skill_is_retired(team, pair):
    ship(team, *NAMES)
    later = team.release(drafts(team, "answer", mark="later")[0])
    publishing.retire(pair[0].skill, actor=team.reviewer, reason="Old.")
    publishing.quarantine(later, actor=team.reviewer, reason="Bad.")
    assert served(team.agent) == {"answer": 1}

    publishing.bring_back(pair[0].skill, actor=team.reviewer)
    assert served(team.agent) == OLD


def test_purging_a_part_of_an_open_release_rejects_the_rest(team, pair):
    members = bind(team, drafts(team, *NAMES))
    team.start(members[0])
    purging.purge(members[1], actor=team.admin, reason="A secret.")

    assert states(*members) == ["rejected", "quarantined"]


def test_a_removal_is_evaluated_published_and_rolled_back(team, pair):
    merged = team.draft("Knows s-ask s-answer h-answer", name="ask")
    members = bind(team, [merged], remove=[pair[1].skill])
    experiment = team.evaluate(members[0]).gating_evaluation.experiment
    assert [each.name for each in experiment.harnesses[Arm.CANDIDATE]] == ["ask"]

    team.publish(members[0])
    assert (served(team.agent), states(*members)) == ({"ask": 2}, ["published", "removed"])
    web = team.web(team.reviewer)
    for tab in ("", "changes/", "cases/", "evidence/", "history/", "report/"):
        assert web.get(f"/p/default/skills/answer/versions/2/{tab}").status_code == 200
    assert web.get("/p/default/skills/answer/").status_code == 200

    # What was live before a later version is nothing, not the version before the removal.
    again = team.release(drafts(team, "answer")[0])
    with pytest.raises(NotFound):
        resolving.resolve("answer", actor=team.agent, number=2)
    publishing.quarantine(again, actor=team.reviewer, reason="Bad.")
    assert served(team.agent) == {"ask": 2}

    publishing.roll_back(pair[1].skill, actor=team.reviewer, reason="It was needed.")
    assert served(team.agent) == OLD


def test_a_removal_that_loses_a_safety_case_is_rejected(team, pair):
    (removal,) = bind(team, [], remove=[pair[0].skill])

    assert "safety gate failed" in team.evaluate(removal).state_reason


def test_a_subject_in_the_canary_gets_all_of_it_and_counts_once(team, pair):
    (gone,) = go_live(team, "gone")
    new = [*drafts(team, *NAMES), team.draft("Knows s-gone", name="added")]
    members = bind(team, new, remove=[gone.skill])
    canaries.start(team.approve(team.evaluate(members[0])), actor=team.reviewer, percent=50)

    harnesses = [served(team.agent, subject) for subject in SUBJECTS * 2]
    assert {tuple(sorted(each.items())) for each in harnesses} <= {
        tuple(sorted(each.items())) for each in (OLD | {"gone": 1}, NEW | {"added": 1})
    }
    given = [each for subject in SUBJECTS for each in resolving.resolve_all(actor=team.agent, subject=subject)]
    one_sided = [Report(each.exposure, success=False) for each in given if each.name not in NAMES]
    take_reports(one_sided, actor=team.agent)
    take_reports([Report(each.exposure, success=True) for each in given if each.name in NAMES], actor=team.agent)
    assert list(Canary.objects.get().observations.values_list("failed", flat=True)) == [False] * len(SUBJECTS)

    added = next(each for each in given if each.name == "added")
    take_reports([Report(added.exposure, safety_incident=True)], actor=team.agent)
    assert set(states(*members)) == {"quarantined"}
    assert Canary.objects.get().ended_at


def test_a_release_is_made_and_decided_in_the_browser(team, pair):
    new, author, reviewer = drafts(team, *NAMES), team.web(team.author), team.web(team.reviewer)
    assert b"Release several as one" in author.get("/p/default/queue/").content

    page = author.post("/p/default/harness/releases/new/", {"versions": [each.id for each in new]}, follow=True)
    assert b"Release 1 is a draft" in page.content
    assert author.get("/p/default/queue/").content.count(b">Release 1<") == 1
    team.evaluate(new[0])
    assert b"By skill" not in reviewer.get("/p/default/harness/releases/1/", follow=True).content
    team.publish(new[0])
    assert b"By skill" in reviewer.get("/p/default/skills/answer/versions/2/").content

    reviewer.post("/p/default/harness/releases/1/rollback/", {"reason": "Bad."})
    assert served(team.agent) == OLD


def test_one_skill_is_led_to_no_release_or_environment(team, candidate):
    web = team.web(team.reviewer)
    team.publish(candidate)
    team.better("next")

    for page in (
        "",
        "queue/",
        "skills/",
        "skills/support/",
        "skills/support/versions/2/",
        "skills/support/versions/3/",
    ):
        text = web.get(f"/p/default/{page}").content.decode().lower()
        assert "/releases/" not in text
        assert "environment" not in text


def test_of_two_overlapping_releases_published_at_once_one_goes_live(committing_team):
    team = committing_team
    go_live(team, *NAMES, "third")
    # They begin at different ends of the skills that they share.
    rivals = [bind(team, drafts(team, *NAMES)), bind(team, drafts(team, "third", "answer", "ask", mark="2"))]
    for members in rivals:
        team.approve(team.evaluate(members[0]))

    outcomes = at_once(*(partial(publishing.publish, each[0], actor=team.reviewer) for each in rivals))

    assert sorted(getattr(each, "code", "published") for each in outcomes) == ["published", "stale"]
    assert served(team.agent) in (NEW | {"third": 1}, {"ask": 3, "answer": 3, "third": 2})


def test_a_draft_joins_one_of_two_releases_made_at_once(committing_team):
    team = committing_team
    shared, *others = (team.draft("New", name=name) for name in "abc")

    *made, withdrawal = at_once(
        *(partial(releasing.make_release, [other, shared], actor=team.author) for other in others),
        partial(decisions.reject, others[0], actor=team.reviewer, reason="No."),
    )

    assert all(isinstance(each, Refusal) or not isinstance(each, Exception) for each in (*made, withdrawal))
    for release in team.project.releases.all():
        assert len({each.state for each in release.members}) == 1
    assert Version.objects.filter(skill=shared.skill, state="draft").count() <= 1


@pytest.mark.parametrize(("rounds", "readers"), [(1, 1), pytest.param(100, 3, marks=pytest.mark.slow)])
def test_no_reply_holds_half_of_a_release_that_comes_and_goes_under_load(committing_team, rounds, readers):
    team = committing_team
    go_live(team, *NAMES)
    done, clients = threading.Event(), [team.api(team.agent) for _ in range(readers)]

    def come_and_go():
        try:
            for mark in range(rounds):
                lead, _ = bind(team, drafts(team, *NAMES, mark=f"m{mark}"))
                canaries.start(team.approve(team.evaluate(lead)), actor=team.reviewer, percent=50)
                publishing.publish(lead, actor=team.reviewer, reason="Go.", waive=["canary"])
                publishing.roll_back_release(lead.release, actor=team.reviewer, reason="Back.")
        finally:
            done.set()

    def read(client):
        replies = []
        while not done.wait(0.02):
            subject = SUBJECTS[len(replies) % len(SUBJECTS)]
            components = client.get("harness/", {"subject": subject}).json()["components"]
            replies.append([each["version"] for each in components])
        return replies

    failure, *seen = at_once(come_and_go, *(partial(read, client) for client in clients))

    replies = [reply for each in seen for reply in each]
    assert failure is None
    assert all(len(reply) == 2 and reply[0] == reply[1] for reply in replies)
    assert any(reply != [1, 1] for reply in replies)
