import json
import re
from datetime import date
from io import StringIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from memoryhub.evals.cases import from_runs
from memoryhub.evolution.corrections import correction_of
from memoryhub.evolution.material import ProposerInput
from memoryhub.memory.curation import deleting
from memoryhub.memory.writing import subjects
from memoryhub.memory.writing.drafts import parse_draft
from memoryhub.memory.writing.remembering import remember
from memoryhub.privacy.subject_data import Request, SubjectData
from memoryhub.runs.models import Run
from tests.support.database import whole_database

MIA = {
    "name": {"first_name": "Mia", "last_name": "Okafor"},
    "address": {"address1": "975 Sunset Drive", "address2": "Suite 217", "city": "Austin"},
    "dob": "1990-04-05",
}
WEI = {"姓名": "王小明", "收货地址": "北京市朝阳区建国路88号", "出生日期": "1985年3月7日"}


def said(text, role="user"):
    return {"role": role, "content": text}


def looked_up(record, tool="lookup"):
    call = {"id": "1", "name": tool, "arguments": {}}
    result = record if isinstance(record, str) else json.dumps(record)
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": result}]


@pytest.fixture
def agent(team):
    return team.api(team.agent)


@pytest.fixture
def send(agent):
    def send(*messages, **run):
        reply = agent.post("trajectories/", {"trajectories": [{"id": "r1", "messages": messages, **run}]}).json()
        return next(change for change, count in reply.items() if count == 1)

    return send


def stored(step=0):
    return Run.objects.get().messages[step]["content"]


def leaks(*texts):
    everything = " ".join(whole_database()).lower()
    return [text for text in texts if text.lower() in everything]


@pytest.mark.parametrize(
    ("record", "text", "expected"),
    [
        (
            MIA,
            "Hi mia, or OKAFOR, id mia_okafor_36. Mia's bag",
            "Hi [name], or [name], id [name]_[name]_36. [name]'s bag",
        ),
        (MIA, "MIA OKAFOR flies JFK to MIA (Miami), Austin", "[name] [name] flies JFK to MIA (Miami), Austin"),
        (MIA, "975 sunset dr., Ste #217, on Sunset Drive, $975", "[address]., [address], on [address], $975"),
        (MIA, "April 5th, 1990; 5 Apr 1990; 04/05/90; 5.4.1990; 19900405", "; ".join(["[birthdate]"] * 5)),
        (MIA, "Fly on April 5, 2024-04-05 or 1990-04-06", None),
        (
            WEI,
            "王小明好，小明和王先生住建国路88号，生于1985-03-07",
            "[name]好，[name]和[name]住[address]，生于[birthdate]",
        ),
        ({"姓": "张", "名": "伟"}, "张伟要一张票", "[name]要一张票"),
        (
            {"firstName": "May", "lastName": "Will"},
            "May, you may fly on May 20. I will",
            "[name], you may fly on May 20. I will",
        ),
        ({"body": json.dumps({"passengers": [{"name": "José Núñez"}]})}, "jose nunez", "[name] [name]"),
        ({"name": "Ada Obi", "email": "a@example.com"}, "Ada", "[name]"),
        ("姓名：李雷", "李雷", "[name]"),
        ({"customer": "Ada Obi"}, "Obi", "[name]"),
        ("{'first_name': 'Ada', 'dob': '1990-04-05'", "Ada, 5 April 1990", "[name], [birthdate]"),
        ("**Passenger name:** Ada Obi\n收件人：李雷，", "Ada 李雷", "[name] [name]"),
        (
            {},
            "My name is Ada Obi and I was born on 5 April 1990",
            "My name is [name] [name] and I was born on [birthdate]",
        ),
        ({"passengers": ["Ada Obi"], "收件人": "李雷"}, "Obi, 李雷", "[name], [name]"),
        ({"first_name": "प्रिया", "last_name": "Jose\u0301\xa0Ruiz"}, "प्रिया José", "[name] [name]"),
        ("姓名：王小明 电话：无", "小明", "[name]"),
        ("First name: Ada Last name: Obi (VIP)", "Ada Obi, at last", "[name] [name], at last"),
        ("Full name: Ada B. Obi\nAddress: 12 N. Main St", "Obi of 12 N Main Street", "[name] of [address]"),
        ("DOB: 5 ſep 1990", "1990-09-05", "[birthdate]"),
        ({"billing": "Credit Card", "user": "我要退款"}, "By credit card. 我要退款", None),
        ({"user": {"name": "root"}, "name": "Customer Support", "email": ""}, "Support is in /root", None),
        ({"first_name": ["This field is required."], "姓名": "不能为空"}, "This is the field. 不能为空", None),
        ({"note": "你的名字是什么，收件人是本人。"}, "为什么本人", None),
        ({"items": [{"name": "Desk Lamp"}], "tool": {"name": "Search"}}, "Search for a Desk Lamp", None),
        ({"full_name": "acme/shop", "ip_address": "10.0.0.1", "username": "root"}, "root acme/shop 10.0.0.1", None),
        ({"first_name": {"type": "string"}, "last_name": "Unknown"}, "An unknown string", None),
    ],
)
def test_what_a_field_names_is_redacted_wherever_it_recurs(send, record, text, expected):
    send(said(text), *looked_up(record))

    assert stored() == (expected or text)
    assert expected or record is MIA or json.loads(stored(2)) == record


@pytest.mark.parametrize("result", ["操作成功", "Transfer Complete"])
def test_a_tool_s_own_words_are_no_name(send, result):
    send(*looked_up(result, "update_user"))
    assert stored(1) == result


@pytest.mark.parametrize(
    ("tool", "name"), [("get_customer_details", "[name] [name]"), ("list_products_by_customer", "Ada Obi")]
)
def test_a_tool_tells_whose_a_bare_name_is(send, tool, name):
    send(*looked_up({"name": "Ada Obi"}, tool))

    assert json.loads(stored(1)) == {"name": name}


def test_a_model_and_a_tool_keep_a_name_that_a_customer_shares(send):
    send(*looked_up({"first_name": "Claude"}, "ask_claude"), model="claude-4")

    run = Run.objects.get()
    assert (run.model, run.messages[0]["tool_calls"][0]["function"]["name"]) == ("claude-4", "ask_claude")


def test_a_later_send_and_late_feedback_are_redacted_with_the_earlier_and_it_with_them(send, agent):
    first = said("Okafor here, of 975 Sunset Drive")

    changes = [send(first, id="okafor-1"), *(send(first, *looked_up(MIA), id="okafor-1") for _ in range(2))]
    changes.append(send(first, id="okafor-1"))
    late = {"trajectory": "okafor-1", "feedback": "OKAFOR, born 5 April 1990, left 975 Sunset Dr"}
    agent.post("outcomes/", {"outcomes": [late]})

    assert changes == ["created", "extended", "duplicates", "duplicates"]
    assert Run.objects.get().feedback == "[name], born [birthdate], left [address]"
    assert leaks("Okafor", "Sunset", "1990-04-05") == []


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_parts_of_a_trace_are_redacted_with_each_other(agent, order):
    parts = [
        {"gen_ai.tool.name": "lookup", "gen_ai.tool.call.result": json.dumps(MIA)},
        {"gen_ai.request.model": "m", "gen_ai.completion": "Goodbye, Ms Okafor of Sunset Drive"},
    ]

    for number in order:
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in parts[number].items()]
        span = {"traceId": "a" * 32, "spanId": f"{number + 1:016}", "attributes": attributes}
        agent.post("otlp/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})

    assert leaks("Okafor", "Sunset", "Goodbye, Ms [name] of [address]") == ["Goodbye, Ms [name] of [address]"]


def test_a_subjects_aliases_are_redacted_without_a_label(team, send):
    subjects.describe("c-1", aliases=["+1 415 555 0132", "小明@example.cn"], actor=team.agent)

    send(said("Try 4155550132 or写信给小明@example.cn on 4155550199"), *looked_up({"to": 4155550132}), subject="c-1")

    assert (stored(), stored(2)) == ("Try [phone] or写信给[email] on 4155550199", '{"to": "[phone]"}')


def test_another_run_under_the_same_id_is_a_conflict_though_both_hold_a_name(send):
    assert [send(said(f"Mia wants {wish}"), *looked_up(MIA)) for wish in ("a refund", "a seat")][1] == "conflicts"


def test_a_task_is_one_task_whether_or_not_a_run_reveals_its_names(send):
    send(said("Okafor needs a seat"))
    send(said("Okafor needs a seat"), *looked_up(MIA), id="r2")

    assert len(set(Run.objects.values_list("task_hash", "is_held_aside"))) == 1


@pytest.mark.parametrize("way", ["resend", "command"])
def test_a_run_that_was_stored_with_its_names_loses_them(send, monkeypatch, way):
    messages = [said("Mia Okafor, 王小明"), *looked_up([MIA, WEI])]
    with monkeypatch.context() as patch:
        patch.setattr("memoryhub.runs.redacting.without_labelled", lambda run, _: run)
        send(*messages)
    received = Run.objects.get().received_at
    assert leaks("Okafor")

    if way == "resend":
        assert send(*messages) == "duplicates"
    else:
        call_command("redact_runs", stdout=StringIO())

    assert (leaks("Okafor", "王小明", "Sunset"), Run.objects.get().received_at) == ([], received)


def test_nothing_that_is_made_of_a_run_carries_its_details(team, send):
    feedback = "Mia Okafor gets a bag for free. A bag costs 35 dollars."
    send(
        said("What is a bag for Mia?"), *looked_up(MIA), said("50, Mia.", "assistant"), success=False, feedback=feedback
    )

    run = Run.objects.get()
    made = [
        from_runs.input_up_to(run, 1),
        from_runs.environment_after(run, 1),
        ProposerInput(team.project).transcript(run),
    ]
    assert not re.search("Mia|Okafor|Sunset|1990", json.dumps(made))
    assert correction_of(run).text == "A bag costs 35 dollars."


@pytest.mark.parametrize(
    ("asked", "count"),
    [
        ({"subject": "mia_okafor_36"}, 1),
        ({"subject": "mia_okafor_37"}, 0),
        *(
            ({"subject": "x", "search": [text]}, 1)
            for text in ("okafor", "Mia Okafor from Austin", "975 Sunset", "王小明")
        ),
        *(({"subject": "x", "search": [text]}, 0) for text in ("Mia Chen", "Mia Okafor from Boston")),
    ],
)
def test_erasure_finds_a_run_by_what_was_redacted_from_it(team, send, asked, count):
    send(said("I am Mia Okafor from Austin, mia_okafor_36"), *looked_up([MIA, WEI, {"full_name": "Bo Chen"}]))

    assert SubjectData(Request(**asked), team.admin).runs.count() == count


def test_erasure_knows_a_remark_by_what_was_redacted_from_their_runs(team, send):
    send(
        said("It is mia_okafor_36. Please put Mia by the window."),
        *looked_up([MIA, {"full_name": "Bo Chen"}]),
        subject="c-1",
    )
    send(*looked_up({"full_name": "Bo Chen"}), id="r2", subject="c-2")
    theirs = ["See mia_okafor_36", "She said: please put Mia by the window", "Sent to 975 Sunset Drive"]

    identifiers = SubjectData(Request(subject="c-1"), team.admin).identifiers

    assert identifiers.found_in((text, text) for text in [*theirs, "Mia agrees", "Ask Bo Chen"]) == theirs


def test_a_deleted_entry_leaves_a_run_that_logged_it_with_a_name(team, send):
    entry = {"content": "Mia is diabetic", "type": "assertion", "source": "user", "scope": "user", "subject": "c-1"}
    remember([parse_draft(entry)], actor=team.agent)
    send(said("Hi") | {"memories": [entry["content"]]}, *looked_up(MIA), subject="c-1")

    deleting.delete(list(team.project.memories.all()), actor=team.admin)

    assert Run.objects.get().messages[0]["memories"] == ["[redacted]"]


@pytest.mark.slow
def test_tau_bench_loses_its_customers_details_and_keeps_its_flights(agent, corpus):
    trials = json.loads((corpus / "trajectories/tau-bench/gpt-4o-airline.json").read_bytes())
    data = json.dumps([trial | {"id": str(number)} for number, trial in enumerate(trials)]).encode()
    labelled = re.compile(r'"(first_name|last_name|address\d|dob)": "([^"]+)"')
    kept = re.compile(
        r"HAT\d{3}|\b[A-Z]{3}\b|\$[\d,.]+|(?:price|amount)\W+\d+|2024-\d\d-\d\d|May \d\d?\b(?!\w*,? (?:19|200))"
    )

    agent.post("trajectories/", {"file": SimpleUploadedFile("runs.json", data)}, format="multipart")

    values, left = 0, []
    for row in Run.objects.values():
        messages = trials[int(row["external_id"])]["traj"]
        for key, value in {found for m in messages if m["role"] == "tool" for found in labelled.findall(m["content"])}:
            day = date.fromisoformat(value) if key == "dob" else None
            spellings = rf"{value}|{day:%B} 0?{day.day}\w*, {day.year}|{day:%m/%d/%Y}" if day else value
            values += 1
            left += set(re.findall(rf"(?i)(?:(?<![a-z])|(?<=\\n))(?:{spellings})(?![a-z])", str(row))) - {"MIA"}
        before, after = (
            [re.sub(r"\W", "", found) for m in each for found in kept.findall(text_of(m))]
            for each in (messages, row["messages"])
        )
        assert after == before
    assert (values > 1000, left) == (True, [])


def text_of(message):
    return " ".join([message["content"] or "", *(c["function"]["arguments"] for c in message.get("tool_calls") or ())])
