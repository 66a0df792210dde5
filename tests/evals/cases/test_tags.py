import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.accounts.models import Scope
from memoryhub.evals.formats.case_files import ImportOptions, read_cases, write_cases
from memoryhub.evals.formats.results.result_files import read_results
from memoryhub.evals.specs import parse_case
from memoryhub.lib.errors import Invalid
from memoryhub.privacy import erasing
from memoryhub.privacy.subject_data import Request
from memoryhub.web.pages import link
from skills.gating.staleness import has_corrected_cases, why_stale
from tests.support.team import SKILL, case, fresh

CASES = f"skills/{SKILL}/cases/"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'question,Tags\nHi,"refunds, VIP"'),
        ("a.csv", "question,tag\nHi,refunds|VIP| vip "),
        ("a.csv", "问题,分类\nHi,refunds，VIP"),
        ("a.csv", "question,category,subcategory\nHi,refunds,VIP"),
        ("a.csv", "question,tags\nHi,\"['refunds', 'VIP']\""),
        ("a.csv", "question,category\nHi,refunds\nHi,VIP"),
        ("a.csv", "question,category,__expected\nHi,refunds;VIP,contains: a"),
        ("a.csv", "question,__metadata:category,__metadata:tags[],__expected\nHi,refunds,VIP,contains: a"),
        ("a.jsonl", '{"input": "Hi", "tags": ["refunds", "VIP"]}'),
        ("a.json", '[{"input": "Hi", "expectedOutput": "a", "metadata": {"category": "refunds", "tags": ["VIP"]}}]'),
        ("evals.json", '{"evals": [{"prompt": "Hi", "expectations": ["Polite"], "tags": ["refunds", "VIP"]}]}'),
        ("a.yaml", "tests:\n- vars: {question: Hi}\n  metadata: {tags: [refunds, VIP]}"),
        ("a.yaml", "tests:\n- vars: {question: Hi, category: refunds}\n  tags: [VIP]"),
    ],
)
def test_every_importer_reads_tags_and_keeps_them_out_of_the_input(name, text):
    reading = read_cases(name, text.encode())
    assert [(each.input, each.tags) for each in reading.cases] == [("Hi", ("refunds", "VIP"))]
    assert not [each for each in reading.warnings if "tag" in each.lower() or "category" in each]


def test_imported_results_bring_tags_for_their_new_cases():
    line = {"input": "Hi", "category": "refunds", "baseline": "a", "candidate": "b"}
    results = read_results(json.dumps(line).encode())
    assert ([row.tags for row in results.rows], results.warnings) == ([["refunds"]] * 2, [])


def test_a_category_that_is_the_answer_is_no_tag():
    [spec] = read_cases("a.csv", b"text,category\nHi,greeting", ImportOptions(expected_column="category")).cases
    assert (spec.expected, spec.tags) == ("greeting", ())


@pytest.mark.parametrize("tags", [{"a": 1}, "x" * 101, list(range(21))])
def test_unfit_tags_are_refused_but_do_not_cost_a_file_its_case(tags):
    with pytest.raises(Invalid, match=r"(?i)tag"):
        parse_case({"input": "Hi", "tags": tags})
    reading = read_cases("a.jsonl", json.dumps({"input": "Hi", "tags": tags}).encode())
    assert (reading.cases[0].tags, "without its tags" in reading.warnings[0]) == ((), True)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize("tags", [[], ["=A1", "退货"], ["007"], ['say "hi"', "[x]"]])
def test_tags_survive_export_and_import(format, tags):
    spec = parse_case(case("a", "train", tags=tags))
    assert read_cases(f"a.{format}", "".join(write_cases([spec], format)).encode()).cases == [spec]


def test_tags_change_only_when_asked_and_make_nothing_stale(team, candidate):
    api = team.api(team.reviewer)
    address = f"{CASES}{team.skill.suite.cases.get(key='s0').id}/"

    assert api.patch(address, {"tags": ["Fraud"]}).json()["tags"] == ["Fraud"]
    assert (why_stale(fresh(candidate)), has_corrected_cases(fresh(candidate))) == ("", False)
    assert api.post(CASES, {"cases": [case("s0", "safety")]}).json()["unchanged"] == 1
    assert [len(api.get(CASES, {"tag": tag}).json()["results"]) for tag in ("fraud", "Frau")] == [1, 0]
    assert api.patch(address, {"tags": []}).json()["tags"] == []


def test_a_column_that_is_added_to_a_sheet_tags_its_cases(team):
    team.draft("New")
    for text in (b"id,question\n1,Hi\n2,Bye", b"id,question,category\n1,Hi,a\n2,Bye,"):
        reply = (
            team.api(team.author).post(CASES, {"file": SimpleUploadedFile("a.csv", text)}, format="multipart").json()
        )
    assert (reply["created"], reply["updated"], reply["unchanged"]) == (0, 1, 1)


def test_the_form_sets_and_clears_tags(team):
    team.draft("New")
    team.add_cases(case("a", "train"))
    web, address = team.web(team.author), link(team.project, "case", team.skill, team.skill.suite.cases.get().id)
    fields = {"role": "train", "input": "Hi", "checks-TOTAL_FORMS": 0, "checks-INITIAL_FORMS": 0}

    web.post(address, fields | {"tags": "refunds, vip"})
    assert 'value="refunds, vip"' in web.get(address).text
    web.post(address, fields | {"tags": ""})
    assert team.skill.suite.cases.get().tags == []


def test_results_by_tag_keep_the_blind_and_the_holdout(team, live):
    holdout = [case("h0", "holdout", tags=["planted", "Shared"]), case("h1", "holdout", tags=["shared"])]
    team.add_cases(*holdout, case("p0", "probe", tags=["shared"]))
    version = team.evaluate(team.better())

    def by_tag(actor, scope=None):
        rows = team.api(actor, scope).get(f"evaluations/{version.evaluation_id}/").json()["by_tag"]
        return rows and {row["tag"].lower(): (row["n"], row["wins"]) for row in rows}

    def pages(actor):
        addresses = link(team.project, "evaluation", version.evaluation), link(team.project, "cases", team.skill)
        return [team.web(actor).get(address).text for address in addresses]

    assert by_tag(team.reviewer) is by_tag(team.viewer) is None
    assert "By tag" not in pages(team.reviewer)[0]
    team.vote(version)
    assert by_tag(team.reviewer) == {"planted": (1, 1), "shared": (3, 2), "": (5, 4)}
    assert by_tag(team.author) == by_tag(team.reviewer, Scope.WRITE) == {"shared": (1, 0), "": (1, 0)}
    assert all("planted" in page for page in pages(team.reviewer))
    assert not any("planted" in page for page in pages(team.author))
    assert team.api(team.author).get(CASES, {"tag": "planted"}).json()["results"] == []


def test_erasure_reaches_tags(team, live):
    team.add_cases(case("p0", "probe", tags=["customer-7731"]))
    experiment = team.evaluate(team.better()).evaluation.experiment

    erasing.erase(Request(subject="customer-7731"), actor=team.admin, reason="They asked.")
    assert not team.skill.suite.cases.filter(key="p0").exists()
    assert not experiment.cases.exclude(tags=[]).exists()
