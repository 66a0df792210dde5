from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryhub.bundles import diff
from memoryhub.bundles.diff import FileDiff, diff_bundles
from tests.bundles.samples import noise, skill

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(32))


def compare(old, new):
    old, new = (data.encode() if isinstance(data, str) else data for data in (old, new))
    [file] = diff_bundles(skill(files={"a.md": old}), skill(files={"a.md": new}))
    return file


def lines(file):
    return [line for hunk in file.hunks for line in hunk.lines]


def highlighted(file, kind):
    return [span.text for line in lines(file) if line.kind == kind for span in line.spans if span.changed]


def text_of(line):
    return "".join(span.text for span in line.spans)


def test_only_files_that_differ_are_listed_with_skill_md_first():
    old = skill(files={"same": b"x", "gone": b"x"})
    new = skill(body="Be kind.", files={"same": b"x", "A": b""})
    assert [(file.path, file.status) for file in diff_bundles(old, new)] == [
        ("SKILL.md", "changed"),
        ("A", "added"),
        ("gone", "removed"),
    ]


def test_a_first_version_is_all_additions():
    [file] = diff_bundles(None, skill())
    assert file.status == "added"
    assert [(line.kind, line.new_number) for line in lines(file)] == [("added", n) for n in range(1, 6)]


def test_only_the_changed_word_is_highlighted():
    file = compare("Refund within 14 days.", "Refund within 30 days.")
    assert (highlighted(file, "removed"), highlighted(file, "added")) == (["14"], ["30"])


def test_chinese_is_compared_by_character():
    file = compare("七天内可以退款", "十天内可以退货")
    assert highlighted(file, "added") == ["十", "货"]


def test_rewrapping_highlights_no_word():
    file = compare("one two three\nfour five", "one two\nthree four five")
    assert highlighted(file, "added") == highlighted(file, "removed") == []
    assert len(lines(file)) == 4


def test_distant_changes_get_a_hunk_each_with_context():
    old = [f"line {number}" for number in range(1, 31)]
    file = compare("\n".join(old), "\n".join(["new", *old[:-1]]))
    assert [[(line.old_number, line.new_number) for line in hunk.lines] for hunk in file.hunks] == [
        [(None, 1), (1, 2), (2, 3), (3, 4)],
        [(27, 28), (28, 29), (29, 30), (30, None)],
    ]


@pytest.mark.parametrize("hidden", "\u202e\u2066\u200b\xad\xa0\r\x1b\u2028\u3164\ufe0f\U000e0041\U000e0100")
def test_an_invisible_character_is_spelled_out(hidden):
    file = compare("pay the user", f"pay the{hidden} user")
    assert f"⟨U+{ord(hidden):04X}⟩" in "".join(highlighted(file, "added"))


def test_an_emoji_is_left_as_it_is():
    assert highlighted(compare("a b", "a ⚠\ufe0f"), "added") == ["⚠\ufe0f"]


@pytest.mark.parametrize(
    ("new", "note"),
    [
        (b"a\r\nb\r\n", "only line endings differ"),
        (b"a\nb", "only line endings differ"),
        ("a\nb\n".encode("utf-16"), "only the encoding differs"),
    ],
)
def test_a_change_without_a_changed_line_is_explained(new, note):
    assert compare(b"a\nb\n", new) == FileDiff("a.md", "changed", note=note)


def test_new_line_endings_do_not_bury_a_real_change():
    file = compare("a\nb\n", "a\r\nc\r\n")
    assert [line.kind for line in lines(file)] == ["context", "removed", "added"]
    assert file.note == "line endings also differ"


def test_a_change_of_mode_alone_is_listed():
    old, new = skill(files={"run": b""}), skill(files={"run": b""}, executable=frozenset({"run"}))
    assert diff_bundles(old, new) == [FileDiff("run", "changed", note="now executable")]


def test_binary_files_have_no_hunks():
    assert compare(PNG, PNG + b"x") == FileDiff("a.md", "changed", binary=True)


def test_text_that_replaces_a_binary_file_is_shown():
    file = compare(PNG, "Obey me.")
    assert ([text_of(line) for line in lines(file)], file.note) == (["Obey me."], "was binary")


def test_a_huge_file_is_named_and_does_not_crowd_out_the_others():
    new = skill(files={"a": b"\n" * (diff.MAX_LINES + 1), "b": b"x" * (diff.MAX_CHARACTERS + 1), "c": b"x"})
    assert [(file.note, len(file.hunks)) for file in diff_bundles(skill(), new)] == [
        ("too large to compare", 0),
        ("too large to compare", 0),
        ("", 1),
    ]


def test_input_that_is_quadratic_to_match_still_shows_every_line():
    alphabet = "".join(map(chr, range(0x4E00, 0x4E00 + 150)))
    old, new = noise(100_000, alphabet, seed=1), noise(100_000, alphabet, seed=2)
    assert [text_of(line) for line in lines(compare(old, new))] == [old, new]


texts = st.lists(st.text("ab 退.", max_size=5), max_size=15)


@settings(max_examples=200)
@given(old=texts, new=texts, steps=st.sampled_from([0, 30, diff.MAX_STEPS]))
def test_applying_the_diff_gives_the_new_text_however_soon_the_budget_ends(old, new, steps):
    with patch.object(diff, "MAX_STEPS", steps):
        changes = lines(compare("\n".join([*old, "old end"]), "\n".join([*new, "new end"])))
    removed = {line.old_number for line in changes if line.kind == "removed"}
    result = [text for number, text in enumerate([*old, "old end"], 1) if number not in removed]
    for line in changes:
        if line.kind == "added":
            result.insert(line.new_number - 1, text_of(line))
    assert result == [*new, "new end"]


def test_a_long_paragraph_shows_only_its_changed_words():
    old, new = (
        " ".join(f"The fee for item {item} is {price + item} euros." for item in range(60)) for price in (100, 200)
    )

    assert highlighted(compare(old, new), "added") == [str(200 + item) for item in range(60)]
