import pytest

from memoryhub.bundles.bundle import Bundle, is_served, text_of_file
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge
from tests.bundles.samples import SKILL


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "a/../../x", "/etc/x", "C:/x", "a\\b", "", "a//b", "a/", "./a", "a/.. /b", ".git/config"),
        *("a\0b", "a\nb", "photo\u202egnp.sh", "\ud800", "x" * 256, "退" * 86),
    ],
)
def test_an_unsafe_path_is_refused_in_words_that_can_be_stored(path):
    with pytest.raises(Invalid) as refusal:
        Bundle({"SKILL.md": SKILL, path: b""})
    assert refusal.value.message.isprintable()


@pytest.mark.parametrize("path", ["a..b", ".gitignore", "参考/退款 政策.md", "x" * 255])
def test_an_unusual_but_safe_path_is_kept(path):
    assert path in Bundle({"SKILL.md": SKILL, path: b""}).files


@pytest.mark.parametrize(
    "paths", [["a.md", "A.md"], ["é", "e\u0301"], ["a", "a/b/c"], ["Docs", "docs/a"], ["skill.md"]]
)
def test_paths_that_would_overwrite_each_other_are_refused(paths):
    with pytest.raises(Invalid, match="Rename one"):
        Bundle({"SKILL.md": SKILL} | dict.fromkeys(paths, SKILL))


def test_the_file_limit_is_exact():
    files = {"SKILL.md": SKILL} | {str(number): b"" for number in range(limits.BUNDLE_FILES - 1)}
    assert len(Bundle(files).files) == limits.BUNDLE_FILES
    with pytest.raises(TooLarge, match="512"):
        Bundle(files | {"one-more": b""})


def test_the_size_limit_is_exact():
    files = {"SKILL.md": SKILL, "big": bytes(limits.BUNDLE_BYTES - len(SKILL))}
    assert Bundle(files).files == files
    with pytest.raises(TooLarge, match="16 MiB"):
        Bundle(files | {"one-more": b"x"})


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"docs/SKILL.md": SKILL},
        {"SKILL.md": b" \n"},
        {"SKILL.md": SKILL + b"\0"},
        {"SKILL.md": bytes(range(99))},
    ],
)
def test_a_readable_skill_md_is_required(files):
    with pytest.raises(Invalid, match=r"SKILL\.md"):
        Bundle(files)


def test_a_lower_case_skill_md_is_stored_under_the_standard_name():
    assert Bundle({"skill.md": SKILL}).files == {"SKILL.md": SKILL}


def test_half_a_surrogate_pair_is_refused_with_its_line():
    with pytest.raises(Invalid, match="Line 2"):
        Bundle.from_texts({"SKILL.md": "fine\n\ud83d"})


def test_the_digest_ignores_order_folder_and_mode():
    one = Bundle({"SKILL.md": SKILL, "run": b"x"}, frozenset({"run"}), "refunds")
    assert one.digest == Bundle({"run": b"x", "SKILL.md": SKILL}).digest


def test_the_digest_tells_paths_and_bytes_apart():
    extras = [{}, {"a": b""}, {"a": b"b"}, {"ab": b""}, {"b": b"b"}, {"a": b"", "b": b""}]
    assert len({Bundle({"SKILL.md": SKILL} | extra).digest for extra in extras}) == len(extras)


def test_the_digest_is_that_of_a_sha256sum_listing():
    assert Bundle({"SKILL.md": b"hello\n"}).digest == "472e8eba69af61eb574f580e643efccd44beb1f90896158228ee95e91e5b2497"


def test_changing_the_source_mapping_does_not_change_the_bundle():
    files = {"SKILL.md": SKILL}
    bundle = Bundle(files)
    files["../x"] = b""
    assert list(bundle.files) == ["SKILL.md"]


def test_only_the_evals_folder_is_withheld_from_agents():
    paths = ["SKILL.md", "evals/evals.json", "Evals/a/b", "evals.md", "references/evals/a"]
    assert [path for path in paths if not is_served(path)] == ["evals/evals.json", "Evals/a/b"]


def test_text_is_told_from_binary():
    assert text_of_file("退款政策".encode("gbk")) == "退款政策"
    assert text_of_file(b"") == ""
    assert text_of_file(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))) is None


def test_a_stray_nul_does_not_make_a_script_binary():
    assert text_of_file(b"echo hello\nrm -rf build # \0\n") == "echo hello\nrm -rf build # \ufffd\n"
