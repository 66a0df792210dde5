import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.audit.models import Entry
from memoryhub.memory.models import Memory
from memoryhub.memory.writing import importing
from memoryhub.privacy import exporting
from tests.memory.writes import recalled, write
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
        ("Plans a trip", "belief", "task", "r7", "2025-01-01 00"),
        ("Shop opens at nine", "belief", "project", "", "2025-01-01 00"),
    ]


@pytest.mark.parametrize(
    "written",
    [
        ["14/03/2026", "02/04/2026"],
        ["3/14/26", "4/2/26"],
        ["2026/03/14", "2026/04/02"],
        ["14.03.2026", "02.04.2026"],
        ["14 Mar 2026", "April 2nd 2026"],
        ["2026年3月14日", "2026年4月2日 0:00"],
        ["Sat 14 Mar 2026 08:00 GMT+8", "1 Apr 2026 7:00 PM -0500"],
    ],
)
def test_dates_are_read_as_people_type_them(team, written):
    upload(team, "content,date\n" + "".join(map("{},{}\n".format, "AB", written)), subject="ann", **AS_SAID)
    assert [f"{at:%F %R}" for _, at in stored("content", "occurred_at")] == ["2026-03-14 00:00", "2026-04-02 00:00"]


def test_an_entry_of_mem0_with_no_text_says_so(team):
    assert "has no text" in upload(team, json.dumps([{"memory": "", "user_id": "u1"}])).text


@pytest.mark.parametrize(("count", "day"), [(250, "2090-01-31"), ("250", "31/01/2090"), (250.0, "31 Jan 2090")])
def test_one_page_of_mem0_says_so_and_an_entry_lasts_through_its_last_day(team, count, day):
    entry = {"memory": "Likes tea", "user_id": "u1", "expiration_date": day}
    reply = upload(team, json.dumps({"count": count, "results": [entry]})).json()
    assert "1 of 250" in reply["warnings"][0]
    assert f"{Memory.objects.get().expires_at:%F %R}" == "2090-01-31 23:59"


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
        ("content,expires_at\nFine,\nBad,31/13/2030\n", "Line 3: `expires_at` must be a time"),
        ("content,date\nBad,March 2026\n", "must be a time"),
        ("content,date\nBad,14 Mar 2026 09:00 CST\n", "must be a time"),
        ("content,date\nBad,02/04/2026\n", "Line 2: `occurred_at` could have the day or the month first"),
        ("content,date\nA,14/03/2026\nB,03/14/2026\nC,02/04/2026\n", "Line 4: `occurred_at` could have the day"),
        ("note,who\nLikes tea,ann\n", "no column named `content`"),
        ('// Saved today\n{"content": "Fine"}', "Line 1, column 1 is not valid JSON"),
        ("content\n", "no active entries"),
    ],
)
def test_a_bad_file_names_its_line_and_stores_nothing(team, content, words):
    reply = upload(team, content, subject="ann", **AS_SAID)

    assert (reply.status_code, Memory.objects.count()) == (400, 0)
    assert words in reply.json()["error"]["message"]


# As `get_all()` of mem0 2.2.1 returned them. Only its hosted service has `categories`, which were added here.
MEM0_ENTRIES = [
    {
        "id": "bad2b553-8d3e-44c0-8d1f-8e2b631cdae5",
        "memory": "住在杭州",
        "hash": "55566d2fdec59e0a3bf8870b1cb17bfd",
        "metadata": None,
        "created_at": "2026-12-31T22:22:50.457910+00:00",
        "updated_at": "2026-12-31T22:22:50.457910+00:00",
        "user_id": "ann",
        "run_id": "chat-1",
        "role": "user",
        "expiration_date": "2099-01-31",
    },
    {
        "id": "f2d54949-8acb-47bd-947a-c2689396913c",
        "memory": "Likes green tea",
        "hash": "d33c030345a490c9d80c1f970b21bfab",
        "metadata": {"channel": "app", "order": {"n": 3}},
        "created_at": "2026-12-31T22:22:38.332271+00:00",
        "updated_at": "2026-12-31T22:22:38.332271+00:00",
        "user_id": "ann",
        "agent_id": "shop",
        "role": "user",
        "categories": ["food"],
    },
]


def test_a_mem0_export_comes_out_again_with_nothing_lost(team):
    imported = importing.import_file(json.dumps({"results": MEM0_ENTRIES}).encode(), {}, actor=team.admin)
    export = exporting.export(team.project.subjects.get(), "json", actor=team.admin)

    def as_mem0(entry):
        own = entry["metadata"].pop("mem0")
        ours = {"memory": entry["content"], "user_id": entry["subject"], "run_id": entry["thread"]}
        return own | ours | {"metadata": entry["metadata"], "categories": entry["tags"]}

    def filled(entries):
        return {entry["id"]: {name: value for name, value in entry.items() if value} for entry in entries}

    assert imported.warnings == []
    assert filled(map(as_mem0, json.loads(export)["memories"])) == filled(MEM0_ENTRIES)
    labels = sorted((entry.content, entry.tags, entry.metadata) for entry in Memory.objects.all())
    Memory.objects.all().delete()
    importing.import_file(export, {}, actor=team.admin)
    assert sorted((entry.content, entry.tags, entry.metadata) for entry in Memory.objects.all()) == labels


def test_recall_and_lists_filter_by_labels_which_hold_no_secret(team):
    write(team, "Likes green tea", tags="food, drink", metadata='{"shop": 7, "password": "hunter2-Xk29vQ"}')
    write(team, "Likes black tea", tags=["food"])
    write(team, "Likes black tea", tags=["old"])

    assert (
        recalled(team, "tea", tags=["food", "drink"])
        == recalled(team, "tea", metadata={"shop": 7})
        == ["Likes green tea"]
    )
    for query, labels in (("tag=old", {}), ("metadata=shop=7", {"shop": 7, "password": "[secret]"})):
        assert [each["metadata"] for each in team.api(team.admin).get(f"memories/?{query}").json()["results"]] == [
            labels
        ]


def test_a_repeat_adds_only_the_labels_that_fit(team):
    write(team, "Likes tea", tags=[f"session-{number}" for number in range(50)])
    assert len(write(team, "Likes tea", tags=["session-50"]).tags) == 50
