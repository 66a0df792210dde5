import csv
import io
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import DatabaseError, transaction

from memoryhub.lib.errors import Conflict
from reviews import decisions
from skills.gating import policy
from skills.models import File, Skill, Version
from tests.support.team import Team, at_once, case, skill_md

VERSIONS = "skills/support/versions/"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return {"file": SimpleUploadedFile("skills.zip", buffer.getvalue())}


def test_an_identical_bundle_is_refused_however_it_arrives(team):
    api, files = team.api(team.author), {"SKILL.md": skill_md("Text"), "notes.md": "More"}
    assert api.post(VERSIONS, {"files": files}).status_code == 201

    again = api.post(VERSIONS, zipped({f"support/{path}": files[path] for path in reversed(files)}), format="multipart")

    assert (again.status_code, again.json()["error"]["code"]) == (409, "identical")
    assert Version.objects.count() == 1


def test_the_route_s_name_fills_a_gap_but_does_not_overrule(team):
    api = team.api(team.author)

    nameless = api.post(VERSIONS, {"files": {"SKILL.md": "---\ndescription: Helps.\n---\nText"}})
    other = api.post(VERSIONS, {"files": {"SKILL.md": skill_md("Text", "billing")}})

    assert (nameless.status_code, other.status_code) == (201, 400)
    assert all(name in other.json()["error"]["message"] for name in ("support", "billing"))


@pytest.mark.parametrize(
    "change",
    [
        lambda team: team.release(team.better()),
        lambda team: team.add_cases(case("p1", "probe")),
        lambda team: policy.change_policy({"repeats": 3}, actor=team.admin),
    ],
    ids=["baseline", "protected cases", "policy"],
)
def test_rejected_content_returns_only_after_a_change_that_its_author_cannot_make(team, live, change):
    rejected = team.evaluate(team.draft("Knows p0"))
    team.add_cases(case("mine", "source"), by=team.author)
    with pytest.raises(Conflict, match="was rejected"):
        team.draft("Knows p0")
    team.skill.suite.cases.filter(key="mine").delete()

    change(team)
    retry = team.draft("Knows p0")

    assert retry.retry_of == rejected
    assert "The safety gate failed." in team.web(team.viewer).get(f"/p/default/{VERSIONS}{retry.number}/").text


def test_a_draft_rejected_by_hand_cannot_be_sent_straight_back(team):
    decisions.reject(team.draft("Text"), actor=team.reviewer, reason="No.")

    with pytest.raises(Conflict, match="was rejected"):
        team.draft("Text")


def test_many_skills_arrive_together_and_the_unchanged_are_skipped(team):
    api, files = team.api(team.author), {f"all/{name}/SKILL.md": skill_md("Text", name) for name in ("one", "two")}
    api.post("skills/", zipped(files), format="multipart")

    reply = api.post("skills/", zipped(files | {"all/two/extra.md": "New"}), format="multipart").json()["skills"]

    assert [(each["name"], each["version"] and each["version"]["number"]) for each in reply] == [
        ("one", None),
        ("two", 2),
    ]


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        ({"../escape.md": "x"}, 400),
        ({"two/SKILL.md": "---\nkind: sytem_prompt\n---\nText"}, 400),
        ({"one/big": b"0" * 2**25}, 413),
    ],
    ids=["dot dot", "misspelt kind", "bomb"],
)
def test_one_bad_part_stores_nothing(team, bad, status):
    upload = zipped({"one/SKILL.md": skill_md("Text", "one")} | bad)

    assert team.api(team.author).post("skills/", upload, format="multipart").status_code == status
    assert not Skill.objects.exists()


def test_drafts_sent_at_once_get_their_own_numbers(committing_team):
    versions = at_once(*(lambda text=text: committing_team.draft(text) for text in "abcd"))

    assert sorted(version.number for version in versions) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda version: Version.objects.update(instructions="Other"),
        lambda version: Version.objects.update(digest="0"),
        lambda version: Version.objects.update(is_purged=True),
        lambda version: Version.objects.all()._raw_delete("default"),
        lambda version: File.objects.update(content=b"Other"),
        lambda version: File.objects.all().delete(),
        lambda version: File.objects.create(version=version, path="late.md", content=b""),
    ],
)
def test_the_database_refuses_to_change_a_version_s_content(team, change):
    version = team.draft("Text")

    with pytest.raises(DatabaseError, match="Cannot"), transaction.atomic():
        change(version)


@pytest.mark.slow
def test_every_public_skill_imports_and_comes_back_byte_for_byte(db, model, corpus):
    with (corpus / "skills/reference-verdicts.tsv").open() as table:
        is_valid = {row[0]: row[1] == "true" for row in csv.reader(table, delimiter="\t")}
    has_problems = {}
    for publisher in sorted(path for path in (corpus / "skills").iterdir() if path.is_dir()):
        team = Team(model, publisher.name)
        api = team.api(team.author)
        originals = {
            str(path.relative_to(publisher)): path.read_bytes() for path in publisher.glob("*/**/*") if path.is_file()
        }
        returned = {}
        for receipt in api.post("skills/", zipped(originals), format="multipart").json()["skills"]:
            address = f"skills/{receipt['name']}/versions/1/"
            with zipfile.ZipFile(io.BytesIO(api.get(f"{address}download/").content)) as archive:
                returned |= {path: archive.read(path) for path in archive.namelist()}
            assert api.get(f"{address}files/SKILL.md").content == originals[f"{receipt['name']}/SKILL.md"]
            has_problems[f"{publisher.name}/{receipt['name']}/SKILL.md"] = bool(receipt["version"]["problems"])
        assert returned == originals

    assert len(has_problems) == 99
    assert has_problems == {path: not is_valid[path] for path in has_problems}


def test_every_public_case_file_imports(team, corpus):
    files = [*(corpus / "tasks/promptfoo").glob("*.*"), *(corpus / "tasks/skill-evals").glob("*/*.json")]
    api, replies = team.api(team.reviewer), {}
    for number, path in enumerate(files):
        team.draft("Text", name=f"skill-{number}")
        upload = {"file": SimpleUploadedFile(path.name, path.read_bytes())}
        replies[path.name] = api.post(f"skills/skill-{number}/cases/", upload, format="multipart").json()

    assert [bool(reply.get("created")) for reply in replies.values()] == [True] * 10
    warnings = " ".join(replies["simple-test.promptfooconfig.yaml"]["warnings"])
    assert all(word in warnings for word in ("javascript", "python", "file://"))


def test_a_change_made_before_a_rejection_does_not_reopen_it(team, candidate):
    team.add_cases(case("p1", "probe"))
    decisions.reject(candidate, actor=team.reviewer, reason="No.")

    with pytest.raises(Conflict, match="was rejected"):
        team.better()
