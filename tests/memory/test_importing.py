import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.audit.models import Entry
from memoryhub.memory.models import Memory
from tests.memory.writes import write
from tests.support.team import Team

AS_SAID = {"type": "assertion", "source": "user", "scope": "user"}


def upload(team, content, **defaults):
    file = SimpleUploadedFile("entries", content if isinstance(content, bytes) else content.encode())
    return team.api(team.admin).post("memories/import/", {"file": file, **defaults}, format="multipart")


def stored(*fields):
    return sorted(Memory.objects.values_list(*fields))


def test_a_table_is_read_by_its_column_names_and_says_what_it_left(team):
    table = "User ID;Text;Key;Mood\n007;我住在北京;home;glad\n007;我住在上海;home;\n".encode("gbk")

    reply = upload(team, table, **AS_SAID).json()

    assert (reply["created"], reply["warnings"]) == (2, ["These fields were not read: mood."])
    assert stored("subject__external_id", "content", "state") == [
        ("007", "我住在上海", "active"),
        ("007", "我住在北京", "superseded"),
    ]
    assert upload(team, table, **AS_SAID).json()["duplicates"] == 2
    assert Memory.objects.get(state="active").content == "我住在上海"


def test_a_confidence_may_have_a_decimal_comma(team):
    upload(team, "content;confidence\nLikes tea;0,9\nHas a cat;０．５\n", subject="ann", **AS_SAID)
    assert stored("confidence") == [(0.5,), (0.9,)]


def test_a_file_of_many_subjects_takes_no_queries_for_each(team, django_assert_max_num_queries):
    table = "subject,content\n" + "".join(f"user-{number},Likes tea\n" for number in range(150))

    with django_assert_max_num_queries(50):
        assert upload(team, table, **AS_SAID).json()["created"] == 150
    assert Entry.objects.get(action="memory.write").note.details_json == '{"created":150,"subjects":150}'


def test_a_mem0_export_becomes_dated_beliefs(team):
    records = [
        {"id": "1", "memory": "Is vegan", "hash": "x", "user_id": "ann", "created_at": "2024-07-20T01:30:36-07:00"},
        {"memory": "Plans a trip", "run_id": "r7", "updated_at": "2025-02-02", "created_at": "2025-01-01"},
        {"memory": "Shop opens at nine", "agent_id": "a", "metadata": None, "created_at": "2025-01-01"},
    ]

    reply = upload(team, json.dumps({"results": records}, indent=2)).json()

    assert (reply["created"], reply["pending"]) == (3, 1)
    assert [(*row[:-1], f"{row[-1]:%F %H}") for row in stored("content", "type", "scope", "thread", "occurred_at")] == [
        ("Is vegan", "belief", "user", "", "2024-07-20 08"),
        ("Plans a trip", "belief", "task", "r7", "2025-02-02 00"),
        ("Shop opens at nine", "belief", "project", "", "2025-01-01 00"),
    ]


def test_a_subject_s_export_moves_their_active_entries_to_another_project(team, model):
    write(team, "Oslo", key="home")
    memory = write(team, "Rome", key="home", conditions="", core=True, expires_at="2099-01-01")
    export = team.api(team.admin).get(f"subjects/{memory.subject_id}/export/").content
    other = Team(model, "other")

    assert "left out: 1" in upload(other, export).json()["warnings"][-1]
    copy = other.project.memories.get()
    assert (copy.subject.external_id, copy.content, copy.core, copy.expires_at) == (
        "ann",
        "Rome",
        True,
        memory.expires_at,
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"content": "Fine"}\n{"content": "Bad", "scope": "world"}', "Line 2: `scope` must be one of"),
        ('{"content": "Fine"}\n{"content": "Bad"', "Line 2"),
        ('{"content": "Fine"}\n"text"', "Line 2: An entry must be an object"),
        ('[{"content": "a\\u0000b"}]', "NUL"),
        ("content,expires_at\nFine,\nBad,31/12/2030\n", "Line 3: `expires_at` must be a time"),
        ("note,who\nLikes tea,ann\n", "no column named `content`"),
        ('// Saved today\n{"content": "Fine"}', "Line 1, column 1 is not valid JSON"),
        ("content\n", "no active entries"),
    ],
)
def test_a_bad_file_names_its_line_and_stores_nothing(team, content, words):
    reply = upload(team, content, subject="ann", **AS_SAID)

    assert (reply.status_code, Memory.objects.count()) == (400, 0)
    assert words in reply.json()["error"]["message"]
