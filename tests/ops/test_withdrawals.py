from contextlib import contextmanager

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import transaction

from memoryhub import ledger
from memoryhub.accounts import groups, invitations, members, tokens
from memoryhub.accounts.models import Scope, User
from memoryhub.audit.models import Entry
from memoryhub.memory import deleting, editing, links, subjects
from memoryhub.ops import tasks
from memoryhub.privacy import purging
from reviews import decisions
from skills import canaries, releases
from tests.memory.writes import recalled, write
from tests.support.database import whole_database


@contextmanager
def lost_and_replayed():
    """The database goes back to how it was, and the ledger stays."""
    with transaction.atomic():
        yield
        tasks.list_withdrawals()
        transaction.set_rollback(True)
    replay()
    head = Entry.objects.first()
    replay()
    assert Entry.objects.first() == head


def replay():
    call_command("replay_ledger", settings.LEDGER)


def states(team):
    return list(team.skill.versions.order_by("number").values_list("state", flat=True))


def roles(team):
    return dict(team.project.memberships.values_list("user__username", "role"))


def test_a_rollback_serves_the_same_version_again(team, candidate):
    team.publish(candidate)
    team.release(team.better("third"))

    with lost_and_replayed():
        releases.roll_back(team.skill, actor=team.reviewer, reason="Both are worse.", to=1)

    assert states(team) == ["published", "deprecated", "quarantined"]
    assert team.api(team.agent).get("skills/support/resolve/").json()["version"] == 1


def test_a_version_that_did_harm_after_the_backup_can_no_longer_be_published(team, candidate):
    approved = team.approve(candidate)

    with lost_and_replayed():
        releases.quarantine(releases.publish(approved, actor=team.reviewer), actor=team.reviewer, reason="Harmful.")

    assert states(team) == ["published", "rejected"]


@pytest.mark.parametrize(("is_incident", "state"), [(True, "quarantined"), (False, "rejected")])
def test_a_canary_that_was_ended_does_not_start_again(team, candidate, is_incident, state):
    canary = canaries.start(team.approve(candidate), actor=team.reviewer, percent=50)
    agent = team.api(team.agent)
    replies = (agent.get(f"skills/support/resolve/?subject={number}").json() for number in range(100))
    exposure = next(reply["exposure"] for reply in replies if reply["version"] == 2)

    with lost_and_replayed():
        if is_incident:
            agent.post("outcomes/", {"outcomes": [{"exposure": exposure, "success": False, "safety_incident": True}]})
        else:
            decisions.reject(canaries.stop(canary, actor=team.reviewer), actor=team.reviewer, reason="No better.")

    assert states(team) == ["published", state]


def test_purged_and_deleted_text_goes_again_and_is_not_in_the_ledger(team, tmp_path):
    draft, entry = team.draft("Ask Zebulon"), write(team, "Is allergic to walnuts")
    revoked = write(team, "Lives in Bergen", core=True)
    write(team, "Lives in Oslo", core=True)

    with lost_and_replayed():
        purging.purge(draft, actor=team.admin, reason="It names Quist.")
        deleting.delete([entry], actor=team.admin)
        editing.revoke([revoked], actor=team.admin)

    kept = [*whole_database(), (tmp_path / "ledger/withdrawals.jsonl").read_text()]
    assert not [word for word in ("Zebulon", "Quist", "walnuts") for text in kept if word in text]
    assert recalled(team, "Where do I live?") == ["Lives in Oslo"]


def test_a_subject_stays_opted_out_and_their_withdrawn_link_stays_shut(team):
    subject = write(team, "Lives in Oslo").subject
    links.issue_link(subject, actor=team.admin)

    with lost_and_replayed():
        links.withdraw_link(subject, actor=team.admin)
        subjects.describe("ann", actor=team.agent, opted_out=True)

    subject.refresh_from_db()
    assert (subject.opted_out, subject.has_link) == (True, False)


def test_access_that_was_taken_away_stays_away_and_none_is_granted(team):
    def issue(name, **options):
        return tokens.issue_token(team.agent.user, name=name, scope=Scope.READ, actor=team.admin, **options)[0]

    def member(actor):
        return members.find_member(actor.name, actor=team.admin)

    leaked, link, _ = issue("leaked"), issue("link", is_link=True), issue("kept")
    (_, used), (withdrawn, _) = (invitations.invite("admin", actor=team.admin) for _ in range(2))
    mapping, before = groups.map_group("staff", "admin", actor=team.admin), roles(team)

    with lost_and_replayed():
        tokens.revoke_token(leaked, actor=team.admin)
        tokens.revoke_token(link, actor=team.admin)
        invitations.accept(used.split("/")[-2], User.objects.create(username="newcomer"))
        invitations.revoke(withdrawn, actor=team.admin)
        groups.unmap_group(mapping, actor=team.admin)
        members.change_role(member(team.viewer), "admin", actor=team.admin)
        members.change_role(member(team.reviewer), "author", actor=team.admin)
        members.change_role(member(team.author), "viewer", actor=team.admin)
        members.remove_member(member(team.author), actor=team.admin)

    del before[team.author.name]
    assert roles(team) == before | {team.reviewer.name: "author"}
    assert [token.name for token in team.agent.user.tokens.filter(revoked_at=None)] == ["kept"]
    assert [each.status for each in team.project.invitations.all()] == ["revoked", "revoked"]
    assert not team.project.group_roles.exists()


def test_what_the_database_knows_of_is_listed_once_and_not_replayed(team, tmp_path):
    member = members.find_member(team.reviewer.name, actor=team.admin)
    members.change_role(member, "viewer", actor=team.admin)
    tasks.list_withdrawals()
    members.change_role(member, "reviewer", actor=team.admin)
    tasks.list_withdrawals()

    replay()

    assert [row["to_state"] for row in ledger.read(tmp_path / "ledger/withdrawals.jsonl")] == ["viewer", "reviewer"]
    assert roles(team)[team.reviewer.name] == "reviewer"


def test_a_folder_that_is_no_ledger_is_refused(db, tmp_path):
    with pytest.raises(CommandError, match="is no ledger"):
        call_command("replay_ledger", tmp_path)

    (tmp_path / "withdrawals.jsonl").write_text('{"action": "member.add"}\n')
    with pytest.raises(CommandError, match="not a list of withdrawals"):
        call_command("replay_ledger", tmp_path)
