import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from memoryhub.bundles.bundle import Bundle
from memoryhub.bundles.manifest import read_manifest, renamed
from skills import tasks
from skills.models import HeldFile, Skill, Version
from tests.skills.components import zip_of

UPLOAD = "/p/default/upload/"
BODY = "Open the file, read each page, and say what it holds."


def skill(description="Reads a PDF for the user.", body=BODY, name="pdf"):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


THEIRS = skill("Use when forms need filling.", f"{BODY} Then sign.")
BOTH = {"acme/pdf/SKILL.md": skill(), "acme/csv/SKILL.md": skill(name="csv"), "zeta/pdf/SKILL.md": THEIRS}


def file_of(files):
    return SimpleUploadedFile("skills.zip", zip_of(files))


def send(team, files, *, by=None, route="skills/", **fields):
    return team.api(by or team.author).post(route, {"file": file_of(files), **fields}, format="multipart")


def stored():
    return sorted(map(str, Version.objects.all()))


@pytest.mark.parametrize(("route", "key"), [("skills/", "skills"), ("harness/import/", "parts")])
def test_a_clash_holds_back_only_itself_and_can_be_renamed(team, route, key):
    files = BOTH | {"README.md": "Ours."}
    *_, clash = send(team, files, route=route, preview=True).json()[key]
    assert (clash["source"], clash["is_clash"], clash["suggested_name"]) == ("zeta/pdf/", True, "zeta-pdf")
    assert stored() == []

    assert send(team, files, route=route).status_code == 201
    assert stored() == ["csv v1", "pdf v1"]

    for _ in range(2):
        send(team, files, route=route, rename=json.dumps({"zeta/pdf/": "zeta-pdf"}))
    assert stored() == ["csv v1", "pdf v1", "zeta-pdf v1"]
    text = team.api(team.author).get("skills/zeta-pdf/versions/1/files/SKILL.md").text
    assert text == THEIRS.replace("name: pdf", "name: zeta-pdf")
    assert send(team, files, route=route).json()[key][-1]["suggested_name"] == "zeta-pdf"


@pytest.mark.parametrize(
    ("text", "role", "is_next"),
    [
        (skill(body="Quite new."), "author", True),
        (skill(description="Quite new."), "reviewer", True),
        (skill("Reads a long PDF for the user.", f"{BODY} Be brief."), "reviewer", True),
        (skill(body="Quite new."), "reviewer", False),
        (THEIRS, "author", False),
    ],
    ids=["one's own rewrite", "a new description", "a colleague's edit", "a stranger's text", "a publisher's fork"],
)
def test_only_an_edit_becomes_the_next_version_unasked(team, text, role, is_next):
    send(team, {"pdf/SKILL.md": skill()})

    [receipt] = send(team, {"pdf/SKILL.md": text}, by=getattr(team, role)).json()["skills"]
    assert (bool(receipt["version"]), receipt["is_clash"]) == (is_next, not is_next)

    send(team, {"pdf/SKILL.md": text}, by=getattr(team, role), update=["pdf/"])
    assert stored() == ["pdf v1", "pdf v2"]


def test_a_name_stays_with_the_skill_that_had_it(team):
    send(team, {"pdf/SKILL.md": THEIRS})

    receipts = send(team, BOTH | {"zeta/pdf/more.md": "More."}, skip=["acme/csv/"]).json()["skills"]

    assert [each["source"] for each in receipts if each["is_clash"]] == ["acme/pdf/"]
    assert stored() == ["pdf v1", "pdf v2"]


@pytest.mark.parametrize(
    "fields",
    [
        {"rename": '{"zeta/pdf/": "Not A Name"}'},
        {"rename": '["zeta/pdf/"]'},
        {"rename": "{"},
        {"skip": ["nowhere/"]},
        {"skip": ["zeta/pdf/"], "update": ["zeta/pdf/"]},
    ],
)
def test_a_bad_choice_stores_nothing(team, fields):
    assert send(team, BOTH, **fields).status_code == 400
    assert stored() == []


def test_clashes_are_settled_in_the_browser(team):
    web = team.web(team.author)
    page = web.post(UPLOAD, {"uploads": file_of(BOTH), "note": "Moving in."})
    assert "1 name clashes" in page.text
    assert 'name="2-name" value="zeta-pdf"' in page.text
    form = page.context["form"].initial | {"2-choice": "rename"}

    assert team.web(team.reviewer).post(UPLOAD, form).status_code == 404
    for name, why in (("csv", "has the name “csv” already"), ("", "cannot be named")):
        assert why in web.post(UPLOAD, form | {"2-name": name}).text
    assert stored() == []

    assert "3 new drafts" in web.post(UPLOAD, form | {"2-name": "forms"}).text
    assert stored() == ["csv v1", "forms v1", "pdf v1"]
    assert set(Version.objects.values_list("note", flat=True)) == {"Moving in."}
    assert not HeldFile.objects.exists()


def test_a_lone_file_that_clashes_is_asked_about_and_held_for_a_day(team):
    send(team, {"pdf/SKILL.md": skill()})

    page = team.web(team.author).post(UPLOAD, {"uploads": SimpleUploadedFile("SKILL.md", THEIRS.encode())})

    assert "Make it the next version of pdf" in page.text
    assert stored() == ["pdf v1"]
    tasks.forget_held_files()
    assert HeldFile.objects.update(created_at=timezone.now() - timedelta(hours=25))
    tasks.forget_held_files()
    assert not HeldFile.objects.exists()


@pytest.mark.parametrize("front", ["name: pdf", '"name" : pdf', "name: >\r\n  pdf", "metadata:\n  name: pdf"])
@pytest.mark.parametrize("name", ["other", "007", "null", "2024-13-01"])
def test_renaming_changes_the_name_however_it_was_written(front, name):
    bundle = Bundle({"SKILL.md": f"---\r\n{front}\r\ndescription: Reads.\r\n---\r\nname: pdf".encode("utf-16")})

    manifest = read_manifest(renamed(bundle, name))

    assert (manifest.name, manifest.description, manifest.instructions) == (name, "Reads.", "name: pdf")


@pytest.mark.slow
def test_all_the_public_skills_move_in_from_one_archive(team, corpus):
    root = corpus / "skills"
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.glob("*/*/**/*") if path.is_file()}

    receipts = send(team, files).json()["skills"]
    names = {each["source"]: each["suggested_name"] for each in receipts if each["is_clash"]}
    assert (len(names), Skill.objects.count()) == (14, 85)

    send(team, files, rename=json.dumps(names))
    assert Skill.objects.count() == Version.objects.count() == 99


def test_no_public_skill_becomes_the_next_version_of_another_publishers(team, corpus):
    for root in sorted(path for path in (corpus / "skills").iterdir() if path.is_dir()):
        send(team, {str(path.relative_to(root)): path.read_bytes() for path in root.glob("*/SKILL.md")})

    assert Skill.objects.count() == Version.objects.count() == 85


def test_a_renamed_skill_keeps_its_old_name_for_its_own_folder_only(team):
    send(team, {"pdf/SKILL.md": skill()})
    team.api(team.reviewer).post("skills/pdf/rename/", {"name": "reader", "reason": "Clearer."})

    assert send(team, {"pdf/SKILL.md": THEIRS}).json()["skills"][0]["is_clash"]
    send(team, {"pdf/SKILL.md": skill(body="Quite new.")})
    assert stored() == ["reader v1", "reader v2"]
