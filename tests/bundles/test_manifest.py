import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryhub.bundles.bundle import Bundle
from memoryhub.bundles.manifest import is_valid_name, read_manifest, repair, suggested_name
from memoryhub.lib.files.decoding import require_storable
from tests.bundles.samples import SKILL, skill

VALID = "name: refunds\ndescription: Refunds."


def problems(bundle):
    return {problem.code: problem.blocking for problem in read_manifest(bundle).problems}


def test_a_standard_skill_is_read_without_problems():
    manifest = read_manifest(skill(f"{VALID}\nmetadata:\n  owner: support", "\nOne\n---\nTwo", folder="refunds"))
    assert (manifest.name, manifest.description) == ("refunds", "Refunds.")
    assert manifest.instructions == "One\n---\nTwo"
    assert manifest.fields["metadata"] == {"owner": "support"}
    assert manifest.problems == ()


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf" + SKILL, SKILL.replace(b"\n", b"\r\n")])
def test_a_file_from_windows_reads_as_the_clean_one(data):
    assert read_manifest(Bundle({"SKILL.md": data})) == read_manifest(Bundle({"SKILL.md": SKILL}))


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_read_and_noted(encoding):
    bundle = Bundle({"SKILL.md": "---\nname: a\ndescription: 回答退款问题\n---\n".encode(encoding)})
    assert read_manifest(bundle).description == "回答退款问题"
    assert problems(bundle) == {"not_utf8": False}


@pytest.mark.parametrize(
    ("frontmatter", "code"),
    [
        ("description: Refunds.", "no_name"),
        ("name: My Skill\ndescription: Refunds.", "invalid_name"),
        ("name: other\ndescription: Refunds.", "name_unlike_folder"),
        (f"name: refunds\ndescription: {'x' * 1025}", "long_description"),
        (f"{VALID}\ncompatibility: {'x' * 501}", "long_compatibility"),
        (f"{VALID}\ncompatibility:\n  - git", "invalid_compatibility"),
        (f"{VALID}\nmetadata: text", "invalid_metadata"),
        (f"{VALID}\nversion: 2", "unknown_fields"),
        (f"{VALID}\nallowed-tools: [Read]", "yaml_style"),
        (f"{VALID}\nlicense:\tMIT", "yaml_style"),
    ],
)
def test_a_departure_that_clients_tolerate_does_not_block(frontmatter, code):
    assert problems(skill(frontmatter, folder="refunds")) == {code: False}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("# Refunds", "no_frontmatter"),
        (f"---\n{VALID}\n", "no_frontmatter"),
        (f"\n---\n{VALID}\n---\n", "late_frontmatter"),
        ("---\n---\n", "no_description"),
        ("---\nname: a\ndescription: [to do]\n---\n", "no_description"),
        ("---\njust words\n---\n", "invalid_yaml"),
        (f"---\n{VALID}\nname: again\n---\n", "invalid_yaml"),
        (f"---\n{VALID}\nx: !!python/name:print\n---\n", "invalid_yaml"),
        (f'---\n{VALID}\nx: "\\0"\n---\n', "invalid_yaml"),
        pytest.param(f"---\n{VALID}\nx: {'[' * 5000}\n---\n", "invalid_yaml", id="deep"),
        pytest.param(f"---\n{VALID}\nx: {'y' * 50_000}\n---\n", "invalid_yaml", id="long"),
    ],
)
def test_what_stops_a_client_blocks(text, code):
    assert problems(Bundle.from_texts({"SKILL.md": text}))[code] is True


def test_invalid_yaml_names_the_line_of_the_file_and_spares_the_other_fields():
    manifest = read_manifest(skill(f"{VALID}\nlicense: @mit"))
    [problem] = manifest.problems
    assert "Line 4" in problem.message
    assert (manifest.name, manifest.description) == ("refunds", "Refunds.")


@pytest.mark.parametrize(("separator", "named"), [(":\xa0", "U+00A0"), ("：", "U+FF1A")])
def test_a_character_that_only_looks_like_yaml_is_named(separator, named):
    problem = read_manifest(skill(f"name: refunds\ndescription{separator}Refunds.")).problems[0]
    assert f"Line 3 has {named}" in problem.message


def test_an_unquoted_colon_is_read_and_its_fix_is_offered():
    manifest = read_manifest(skill("name: refunds\ndescription: Use when: refunds"))
    [problem] = manifest.problems
    assert manifest.description == "Use when: refunds"
    assert problem.blocking
    assert "Line 3" in problem.message
    assert 'description: "Use when: refunds"' in problem.message


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('Use when: a "refund" or C:\\x', 'Use when: a "refund" or C:\\x'),
        ("Refunds.\n  Use when: 退款", "Refunds. Use when: 退款"),
        ("Use when:", "Use when:"),
    ],
)
def test_a_repaired_skill_has_no_problem_and_means_the_same(written, meant):
    manifest = read_manifest(Bundle.from_texts({"SKILL.md": repair(f"---\nname: a\ndescription: {written}\n---\n")}))
    assert (manifest.description, manifest.problems) == (meant, ())


def test_repair_touches_nothing_else():
    text = "---\r\nname: a # see: docs\r\ndescription: When: x\r\nlicense: |\r\n  a: b: c\r\n---\r\nk: v: w\r\n"
    assert repair(text) == text.replace("When: x", '"When: x"')


@pytest.mark.parametrize(
    "text",
    [
        SKILL.decode(),
        "no frontmatter: a: b",
        "---\nname: a\n  description: indented\n---\n",
        "---\ndescription: When: x\ntags: [open\n---\n",
    ],
)
def test_repair_declines_when_the_colon_is_not_all_that_is_wrong(text):
    assert repair(text) is None


def test_names_follow_the_specification():
    assert all(map(is_valid_name, ["a", "pdf-2", "x" * 64]))
    assert not any(map(is_valid_name, ["", "A", "-a", "a-", "a--b", "a_b", "a\n", "退款", "x" * 65]))


@pytest.mark.parametrize(
    ("name", "folder", "suggestion"),
    [
        ("My  Refund_Skill", "other", "my-refund-skill"),
        ("2024", None, "2024"),
        ("退款", "Refund Policy", "refund-policy"),
        ("", "refunds", "refunds"),
        ("退款", None, None),
    ],
)
def test_a_name_is_suggested_from_the_frontmatter_and_then_the_folder(name, folder, suggestion):
    bundle = skill(f"name: {name}\ndescription: x", folder=folder)
    assert suggested_name(bundle, read_manifest(bundle)) == suggestion


PIECES = [
    "name:",
    "description:",
    "hooks:",
    "\n",
    "\n  ",
    " ",
    "\t",
    "- ",
    ": ",
    "a",
    "退",
    '"',
    "\\0",
    "\\ud800",
]
PIECES += [
    *"[]{}|>#?%\r\x85\u2028",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "1e999",
    ".nan",
    "2025-13-01",
    "---",
    "...",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_frontmatter_gives_a_manifest_that_can_be_stored(frontmatter):
    manifest = read_manifest(skill(frontmatter))
    require_storable([manifest.name, manifest.fields, [problem.message for problem in manifest.problems]])
    assert json.loads(json.dumps(manifest.fields)) == manifest.fields
    assert manifest.description or manifest.problems[0].blocking


def test_a_description_that_a_hash_cuts_short_is_named_with_its_fix():
    [problem] = read_manifest(skill("name: posts\ndescription: Posts to the #returns channel.")).problems
    assert problem.message.startswith("Line 3")
    fixed = read_manifest(skill(f"name: posts # short\n{problem.message.partition('Write it as: ')[2]}"))
    assert (fixed.description, fixed.problems) == ("Posts to the #returns channel.", ())


def test_skills_inside_a_skill_are_named():
    [problem] = read_manifest(
        skill(files={f"skills/{name}/SKILL.md": b"" for name in ("returns", "delivery")})
    ).problems
    assert all(f"skills/{name}/SKILL.md" in problem.message for name in ("returns", "delivery"))
