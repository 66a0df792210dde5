from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.utils import timezone

from memoryhub.accounts import invitations, members, passwords, single_sign_on, tokens
from memoryhub.accounts.models import Project, Scope, User
from memoryhub.audit import tasks
from memoryhub.audit.models import Entry
from memoryhub.audit.withdrawals import ACTIONS
from memoryhub.lib import ledger
from memoryhub.memory.curation import conflicts, deleting, editing, subject_links
from memoryhub.memory.models import MemoryConflict
from memoryhub.memory.writing import subjects
from memoryhub.notices import webhooks
from memoryhub.ops.backup.withdrawals import STEPS
from memoryhub.privacy import purging
from memoryhub.privacy.deleting import delete_run
from memoryhub.runs.formats.reported import parse_run
from reviews import decisions
from skills.production import intake
from skills.releases import canaries, publishing
from tests.memory.writes import recalled, write
from tests.support.database import undone, whole_database
from tests.support.team import PASSWORD


@contextmanager
def lost_and_replayed():
    """The database goes back to how it was, and the ledger stays."""
    with undone():
        yield
        tasks.list_withdrawals()
    replay()
    head = Entry.objects.first()
    tasks.list_withdrawals()
    replay()
    assert Entry.objects.first() == head


def replay():
    call_command("replay_ledger", settings.LEDGER)


def states(team):
    return list(team.skill.versions.order_by("number").values_list("state", flat=True))


def roles(team):
    return dict(team.project.memberships.values_list("user__username", "role"))


def set_role(team, role):
    members.change_role(members.find_member(team.reviewer.name, actor=team.admin), role, actor=team.admin)


def test_a_rollback_serves_the_same_version_again(team, candidate):
    team.publish(candidate)
    team.release(team.better("third"))

    with lost_and_replayed():
        publishing.roll_back(team.skill, actor=team.reviewer, reason="Both are worse.", to=1)

    assert states(team) == ["published", "deprecated", "quarantined"]
    assert team.api(team.agent).get("skills/support/resolve/").json()["version"] == 1


def test_a_rollback_that_passed_over_the_backup_s_live_version_does_so_again_but_only_once(team, candidate):
    team.publish(candidate)

    with lost_and_replayed():
        team.release(team.better("third"))
        publishing.roll_back(team.skill, actor=team.reviewer, reason="Both are worse.", to=1)

    assert states(team) == ["published", "deprecated"]
    team.release(team.better("mended"))
    replay()
    assert states(team) == ["deprecated", "deprecated", "published"]


def test_of_several_rollbacks_only_the_last_is_served(team, candidate):
    team.publish(candidate)
    team.release(team.better("third"))

    with lost_and_replayed():
        for earlier in (2, 1):
            team.release(team.better(f"worse than {earlier}"))
            publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.", to=earlier)

    assert states(team) == ["published", "deprecated", "deprecated"]


def test_what_was_retired_withdrawn_or_deleted_does_not_come_back(team, candidate):
    intake.take_runs([parse_run({"id": "1", "messages": [{"role": "user", "content": "Hello"}]})], actor=team.agent)

    with lost_and_replayed():
        decisions.withdraw(candidate, actor=team.author)
        publishing.retire(team.skill, actor=team.reviewer, reason="Unused.")
        delete_run(team.project.runs.get(), actor=team.admin)

    assert (states(team), team.project.runs.count()) == (["retired", "withdrawn"], 0)
    publishing.bring_back(team.skill, actor=team.reviewer)
    replay()
    assert team.skill.live


def test_a_version_that_was_approved_since_the_restore_is_not_rejected(team, candidate):
    with undone():
        decisions.reject(candidate, actor=team.reviewer, reason="Unsure.")
        tasks.list_withdrawals()
    team.approve(candidate)

    replay()

    assert states(team) == ["published", "approved"]


def test_a_canary_that_was_started_since_the_restore_goes_on(team, candidate):
    approved = team.approve(candidate)
    with lost_and_replayed():
        canaries.stop(canaries.start(approved, actor=team.reviewer, percent=5), actor=team.reviewer)
    canaries.start(approved, actor=team.reviewer, percent=5)

    replay()

    assert states(team) == ["published", "canary"]


def test_a_version_that_did_harm_after_the_backup_can_no_longer_be_published(team, candidate):
    approved = team.approve(candidate)

    with lost_and_replayed():
        publishing.quarantine(publishing.publish(approved, actor=team.reviewer), actor=team.reviewer, reason="Harmful.")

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


def test_the_loser_of_a_conflict_is_revoked_again(team):
    older, newer = (write(team, f"Lives in {town}", core=True) for town in ("Oslo", "Bergen"))
    conflict, _ = MemoryConflict.objects.get_or_create(older=older, newer=newer)

    with lost_and_replayed():
        conflicts.resolve(conflict, "keep_older", actor=team.admin)

    assert recalled(team, "Where do I live?") == ["Lives in Oslo"]


@pytest.mark.parametrize("end", [subject_links.withdraw_link, subject_links.issue_link])
def test_a_subject_stays_opted_out_and_their_ended_link_stays_shut(team, end):
    subject = write(team, "Lives in Oslo").subject
    subject_links.issue_link(subject, actor=team.admin)

    with lost_and_replayed():
        end(subject, actor=team.admin)
        subjects.describe("ann", actor=team.agent, opted_out=True)

    subject.refresh_from_db()
    assert (subject.opted_out, subject.has_link) == (True, False)


def test_access_that_was_taken_away_stays_away_and_none_is_granted(team):
    def issue(name, **options):
        return tokens.issue_token(team.agent.user, name=name, scope=Scope.READ, actor=team.admin, **options)[0]

    def member(actor):
        return members.find_member(actor.name, actor=team.admin)

    leaked, link, _ = issue("leaked"), issue("link", opens=["support"]), issue("kept")
    (_, used), (withdrawn, _) = (invitations.invite("admin", actor=team.admin) for _ in range(2))
    mapping, before = single_sign_on.map_group("staff", "admin", actor=team.admin), roles(team)
    single_sign_on.map_group("owners", "admin", actor=team.admin)
    reset = passwords.issue_link(team.viewer.user, actor=team.admin).split("/")[-2]

    with lost_and_replayed():
        tokens.revoke_token(leaked, actor=team.admin)
        tokens.revoke_token(link, actor=team.admin)
        invitations.accept(used.split("/")[-2], User.objects.create(username="newcomer"))
        invitations.revoke(withdrawn, actor=team.admin)
        passwords.reset(reset, "another long password")
        single_sign_on.unmap_group(mapping, actor=team.admin)
        single_sign_on.map_group("owners", "viewer", actor=team.admin)
        members.change_role(member(team.viewer), "admin", actor=team.admin)
        members.change_role(member(team.reviewer), "author", actor=team.admin)
        members.change_role(member(team.author), "viewer", actor=team.admin)
        members.remove_member(member(team.author), actor=team.admin)

    del before[team.author.name]
    assert roles(team) == before | {team.reviewer.name: "author"}
    assert [token.name for token in team.agent.user.tokens.filter(revoked_at=None)] == ["kept"]
    assert [each.status for each in team.project.invitations.all()] == ["revoked", "revoked"]
    assert list(team.project.group_roles.values_list("group", "role")) == [("owners", "viewer")]
    assert not team.viewer.user.reset_links.exists()


def test_a_demotion_that_was_undone_is_not_replayed(team):
    with lost_and_replayed():
        set_role(team, "viewer")
        set_role(team, "reviewer")

    assert roles(team)[team.reviewer.name] == "reviewer"


def test_a_withdrawal_is_in_the_ledger_when_it_is_acknowledged_with_no_worker(committing_team, tmp_path):
    team = committing_team
    team.go_live()
    team.release(team.better())
    token, _ = tokens.issue_token(team.agent.user, name="Leaked", scope=Scope.WRITE, actor=team.admin)

    assert team.api(team.reviewer).post("skills/support/rollback/", {"reason": "Bad."}).status_code == 200
    assert team.api(team.admin).delete(f"tokens/{token.id}/").status_code == 204

    listed = [row["action"] for row in ledger.read(tmp_path / "ledger/withdrawals.jsonl")]
    assert listed == ["version.quarantine", "version.restore", "token.revoke"]


def test_a_rollback_works_while_the_ledger_cannot_be_written_and_is_listed_later(committing_team, tmp_path):
    team = committing_team
    team.go_live()
    team.release(team.better())
    (tmp_path / "ledger").write_text("A file where the folder should be.")

    assert team.api(team.reviewer).post("skills/support/rollback/", {"reason": "Bad."}).json()["number"] == 1

    (tmp_path / "ledger").unlink()
    tasks.list_withdrawals()
    assert len(list(ledger.read(tmp_path / "ledger/withdrawals.jsonl"))) == 2


def test_a_password_or_address_that_was_changed_does_not_come_back(team, capsys):
    passwords.set_email(team.viewer.user, "old@example.com")
    with lost_and_replayed():
        passwords.change(team.viewer.user, "another long password")
        passwords.set_email(team.viewer.user, "new@example.com")

    viewer = User.objects.get(id=team.viewer.id)
    assert (viewer.check_password(PASSWORD), viewer.email) == (False, "")
    assert User.objects.get(id=team.author.id).check_password(PASSWORD)
    assert "no longer works: default-viewer." in capsys.readouterr().out

    passwords.reset(passwords.issue_link(viewer, actor=team.admin).split("/")[-2], "a third long password")
    replay()
    assert User.objects.get(id=viewer.id).check_password("a third long password")


def test_a_password_does_not_come_back_though_the_backup_lacks_one_of_its_owner_s_projects(team):
    with lost_and_replayed():
        Project.objects.create(slug="zeta", name="Zeta").memberships.create(user=team.viewer.user, role="viewer")
        passwords.change(team.viewer.user, "another long password")
    assert not User.objects.get(id=team.viewer.user.id).has_usable_password()


def test_a_password_that_single_sign_on_ended_does_not_come_back(team):
    with lost_and_replayed():
        single_sign_on.connect(
            team.viewer.user, single_sign_on.Claims("https://id.example", "1", "viewer", frozenset())
        )
    assert not User.objects.get(id=team.viewer.user.id).has_usable_password()


def test_a_webhook_that_was_removed_is_not_posted_to_again(team):
    webhook, _ = webhooks.add_webhook("Old", "https://old.example/hook", ["published"], actor=team.admin)
    with lost_and_replayed():
        webhooks.remove_webhook(webhook, actor=team.admin)
    assert not webhooks.webhooks(team.admin).exists()


def test_every_listed_action_can_be_replayed():
    assert set(STEPS) == ACTIONS


def test_a_fuller_ledger_counts_after_one_that_a_crash_cut_short(team, tmp_path):
    with undone():
        set_role(team, "author")
        set_role(team, "viewer")
        tasks.list_withdrawals()
    whole = (path := tmp_path / "ledger/withdrawals.jsonl").read_text()

    for text, role in [(whole[:-20], "author"), (whole, "viewer")]:
        path.write_text(text)
        replay()
        assert roles(team)[team.reviewer.name] == role


def test_a_clock_that_is_ahead_hides_no_later_withdrawal(team, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        tomorrow = timezone.now() + timedelta(days=1)
        patch.setattr(timezone, "now", lambda: tomorrow)
        set_role(team, "author")
    tasks.list_withdrawals()
    set_role(team, "viewer")
    tasks.list_withdrawals()

    assert [row["to_state"] for row in ledger.read(tmp_path / "ledger/withdrawals.jsonl")] == ["author", "viewer"]


def test_what_the_database_knows_of_is_listed_once_and_not_replayed(team, tmp_path):
    passwords.reset(passwords.issue_link(team.viewer.user, actor=team.admin).split("/")[-2], "another long password")
    set_role(team, "viewer")
    tasks.list_withdrawals()
    tasks.list_withdrawals()
    set_role(team, "reviewer")
    before = sorted(whole_database())
    listed = [row["action"] for row in ledger.read(tmp_path / "ledger/withdrawals.jsonl")]

    replay()

    assert (listed, sorted(whole_database())) == (["password.change", "password.reset", "member.role"], before)


def test_a_folder_that_is_no_ledger_is_refused(db, tmp_path):
    with pytest.raises(CommandError, match="is no ledger"):
        call_command("replay_ledger", tmp_path)

    (tmp_path / "withdrawals.jsonl").write_text('{"action": "member.add"}\n')
    with pytest.raises(CommandError, match="not a list of withdrawals"):
        call_command("replay_ledger", tmp_path)
