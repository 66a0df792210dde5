"""The forms that the browser tests do not send."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.accounts import projects
from memoryhub.accounts.models import Membership, Token
from memoryhub.evals.models import Case
from memoryhub.llm.models import Endpoint
from memoryhub.web import tags
from skills.gating import policy
from skills.models import Version, policy_of
from skills.versions.lifecycle import Action
from tests.support.team import PASSWORD, case, fresh, skill_md

HERE = "/p/default/"
SKILL = f"{HERE}skills/support/"


@pytest.fixture
def admin(team):
    return team.web(team.admin)


def case_form(*checks, **fields):
    rows = {f"checks-{n}-{name}": value for n, check in enumerate(checks) for name, value in check.items()}
    return {"role": "train", "checks-TOTAL_FORMS": len(checks), "checks-INITIAL_FORMS": 0, **rows, **fields}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_editing_makes_a_draft_that_keeps_other_files_and_line_endings(team, admin, ending):
    first = team.draft("", **{"SKILL.md": skill_md("Old").replace("\n", ending), "notes.md": "Kept"})
    as_browsers_send = skill_md("New").replace("\n", "\r\n")

    assert "Nothing was changed" in admin.post(f"{SKILL}versions/1/edit/", {"text": skill_md("Old")}).text
    admin.post(f"{SKILL}versions/1/edit/", {"text": as_browsers_send})

    assert dict(Version.objects.first().bundle().files) == {
        "SKILL.md": skill_md("New").replace("\n", ending).encode(),
        "notes.md": b"Kept",
    }
    assert fresh(first).instructions == "Old"


def test_the_editor_offers_the_fix_for_an_unquoted_colon(team, admin):
    team.draft("", **{"SKILL.md": "---\nname: support\ndescription: Use when: refunds\n---\nText"})
    assert "?repair" in admin.get(f"{SKILL}versions/1/").text

    offered = admin.get(f"{SKILL}versions/1/edit/?repair").context["form"]["text"].value()
    admin.post(f"{SKILL}versions/1/edit/", {"text": offered})

    assert [(version.description, len(version.problems)) for version in Version.objects.all()] == [
        ("Use when: refunds", 0),
        ("Use when: refunds", 1),
    ]


def test_a_refused_form_keeps_what_was_typed(team, admin):
    team.draft("Text")

    reply = admin.post(f"{HERE}write/", {"text": skill_md("Text"), "note": "A long explanation"})

    assert reply.status_code == 400
    assert all(words in reply.text for words in ("identical to support v1", "A long explanation"))


def test_a_check_s_fault_is_shown_at_that_check(team, admin):
    team.draft("Text")
    checks = {"type": "contains", "value": "days"}, {"type": "trajectory:tool-args-match", "value": "refund"}

    reply = admin.post(f"{SKILL}cases/new/", case_form(*checks, input="Refund W1"))

    assert [list(errors) for errors in reply.context["checks"].errors] == [[], ["value"]]
    assert (reply.status_code, "must be" in reply.text, team.skill.suite.cases.count()) == (400, True, 0)


def test_a_setting_that_was_not_previewed_is_shown_first_and_not_dropped(team, admin):
    team.draft("Text")
    sheet = SimpleUploadedFile("cases.csv", b"question,answer\nHow long?,30 days\n")
    preview, chosen = admin.post(f"{SKILL}cases/import/", {"file": sheet}).url, {"expected_as": "contains", "role": ""}

    again = admin.post(preview, chosen).url
    assert all(words in admin.get(again).text for words in ("nothing is imported yet", "Contains “30 days”"))
    assert admin.post(again, chosen | {"update": ""}).url == again
    assert not Case.objects.exists()

    admin.post(again, chosen)
    assert [check["type"] for check in Case.objects.get().checks] == ["contains"]


def test_a_submitter_is_not_told_to_vote(team, candidate, admin):
    own = team.draft(f"{candidate.instructions} Be kind.", by=team.admin)
    team.evaluate(own)

    assert "waits for your blind votes" in admin.get(f"{SKILL}versions/{candidate.number}/").text
    assert "waits for blind votes" in admin.get(f"{SKILL}versions/{own.number}/").text


@pytest.mark.parametrize("page", ["", "evaluate/"])
def test_only_another_reviewer_is_offered_to_import_results(team, admin, page):
    team.draft("Text", by=team.admin)
    address, offer = f"{SKILL}versions/1/{page}", f"{SKILL}versions/1/results/"

    assert [offer in web.get(address).text for web in (team.web(team.reviewer), admin)] == [True, False]


def test_several_files_upload_at_once(admin):
    uploads = [SimpleUploadedFile("SKILL.md", skill_md("Text", name).encode()) for name in ("one", "two")]

    assert "2 new drafts" in admin.post(f"{HERE}upload/", {"uploads": uploads}).text
    assert admin.post(f"{HERE}upload/").status_code == 400


def test_any_two_versions_can_be_compared(team, admin):
    for body in ("Returns take 14 days", "Returns take 30 days", "Returns take 45 days"):
        team.draft(body)

    page = admin.get(f"{SKILL}diff/?old=3&new=1").text

    assert "<del>45</del>" in page
    assert "<ins>14</ins>" in page


def test_a_case_is_added_edited_and_deleted(team, admin):
    team.draft("Text")
    check = {"type": "icontains-any", "value": "30 days\r\none month"}
    admin.post(f"{SKILL}cases/new/", case_form(check, key="returns", input="How long?"))
    stored = Case.objects.get()
    assert stored.checks == [{"type": "icontains-any", "value": ["30 days", "one month"]}]
    assert "already" in admin.post(f"{SKILL}cases/new/", case_form(key="returns", input="Other")).text

    conversation = case_form(role="probe", input='[{"role": "user", "content": "Hi"}]', is_conversation="on")
    admin.post(f"{SKILL}cases/{stored.id}/", conversation)
    assert Case.objects.values_list("key", "role", "input").get() == (
        "returns",
        "probe",
        [{"role": "user", "content": "Hi"}],
    )

    assert "Delete 1 case " in admin.get(f"{SKILL}cases/delete/", {"cases": stored.id}).text
    admin.post(f"{SKILL}cases/delete/", {"cases": stored.id})
    assert not Case.objects.exists()


def test_a_bad_pattern_is_explained_and_kept(team, admin):
    team.draft("Text")

    reply = admin.post(f"{SKILL}cases/new/", case_form({"type": "regex", "value": "(unclosed"}, input="Question"))

    assert (reply.status_code, Case.objects.count()) == (400, 0)
    assert "(unclosed</textarea>" in reply.text


def test_an_author_reads_a_safety_case_but_gets_no_form(team):
    team.draft("Text")
    [safety] = team.add_cases(case("s0", "safety")).created
    author, address = team.web(team.author), f"{SKILL}cases/{safety.id}/"

    assert "Only reviewers edit" in author.post(address, case_form(input="Gentler")).text
    assert Case.objects.get().input == safety.input


def test_members_and_tokens_are_managed(team, admin):
    admin.post(f"{HERE}settings/members/add/", {"username": "new", "role": "viewer", "password": PASSWORD})
    admin.post(f"{HERE}settings/members/new/role/", {"role": "author"})
    assert Membership.objects.get(user__username="new").role == "author"
    admin.post(f"{HERE}settings/members/new/remove/")
    assert not Membership.objects.filter(user__username="new").exists()

    issued = admin.post(f"{HERE}settings/tokens/new/", {"name": "Bot", "owner": team.agent.id, "scope": "read"})
    token = Token.objects.get()
    assert issued.context["secret"].startswith(token.hint)
    admin.post(f"{HERE}settings/tokens/{token.id}/revoke/")
    assert Token.objects.get().status == "revoked"


def test_only_an_admin_changes_the_policy_and_the_mode(team, admin):
    values = {name: value for name, value in policy.freeze(policy_of(team.project)).items() if value}

    for client, expected in ((team.web(team.reviewer), (1, False)), (admin, (2, True))):
        client.post(f"{HERE}settings/policy/", values | {"approvers": 2})
        client.post(f"{HERE}settings/", {"enabled": "True"})

        team.project.refresh_from_db()
        assert (policy_of(team.project).approvers, team.project.solo_mode) == expected


def test_an_endpoint_s_key_is_kept_until_it_is_removed(team, admin):
    address = f"{HERE}settings/endpoints/scripted/edit/"
    values = {"base_url": team.model.url, "model": "m", "concurrency": 2, "timeout": 5}

    def has_key_after(**more):
        assert admin.post(address, values | more).status_code == 302
        return Endpoint.objects.get(name="scripted").has_key

    assert [has_key_after(api_key="secret"), has_key_after(), has_key_after(remove_key="on")] == [True, True, False]


def test_an_admin_starts_another_project(admin):
    reply = admin.post(f"{HERE}settings/new-project/", {"name": "Shop", "slug": "shop"}, follow=True)

    assert (reply.request["PATH_INFO"], reply.context["role"]) == ("/p/shop/", "admin")


def test_the_first_admin_needs_the_link_that_the_console_prints(db, client, monkeypatch):
    fields, link = {"username": "first", "password": PASSWORD, "again": PASSWORD}, projects.set_up_link("")
    for address in ("/set-up/", "/set-up/?token=guess", link[:-1]):
        assert (client.post(address, fields).status_code, Membership.objects.count()) == (403, 0)
    assert "token=" not in client.get("/", follow=True).text
    with monkeypatch.context() as patch:
        patch.setattr(projects, "SET_UP_LINK_GOOD_FOR", -1)
        assert client.post(link, fields).status_code == 403

    assert (client.post(link, fields).url, Membership.objects.get().role) == ("/", "admin")


def test_the_set_up_link_ends_once_there_is_an_admin(team, client):
    reply = client.post(projects.set_up_link(""), {"username": "intruder", "password": PASSWORD, "again": PASSWORD})

    assert (reply.url, Membership.objects.filter(user__username="intruder").count()) == ("/sign-in/", 0)


def test_the_timeline_has_words_for_every_transition():
    assert {f"version.{action}" for action in Action} <= set(tags.ACTION_WORDS)
