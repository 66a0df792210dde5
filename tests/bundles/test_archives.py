import gzip
import io
import stat
import struct
import tarfile
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryhub.bundles import unpacking
from memoryhub.bundles.archives import read_bundles, write_zip
from memoryhub.bundles.bundle import Bundle
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge
from tests.bundles.samples import SKILL, tar_entry, tar_of, zip_of

FILES = {"SKILL.md": SKILL, "assets/logo.png": bytes(range(256)), "notes.md": b"\xef\xbb\xbfa\r\nb"}

either_format = pytest.mark.parametrize("pack", [zip_of, tar_of])


def read(data):
    return read_bundles("upload", data)


def under(folder, files):
    return {folder + path: data for path, data in files.items()}


def refusal_and_peak_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises((Invalid, TooLarge)) as refusal:
            read(data)
        return refusal.value, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_last_zip_entry_declaring(data, size):
    at = data.rindex(b"PK\x01\x02") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


@pytest.mark.parametrize("filename", ["SKILL.md", "skill (1).txt", "", "skill.zip"])
def test_a_lone_skill_md_is_read_whatever_its_name(filename):
    assert read_bundles(filename, SKILL) == [Bundle({"SKILL.md": SKILL})]


@pytest.mark.parametrize("data", [b"<html>Not found</html>", b"7z\xbc\xaf\x27\x1c" + bytes(range(32))])
def test_what_is_neither_a_skill_nor_a_known_archive_is_refused(data):
    with pytest.raises(Invalid, match=r"a zip or a tar\.gz"):
        read_bundles("skill.zip", data)


@either_format
@pytest.mark.parametrize(
    ("prefix", "folder"),
    [("", None), ("./", None), ("refunds/", "refunds"), ("main/skills/refunds/", "refunds")],
)
def test_a_skill_is_found_under_its_wrapping_folders(pack, prefix, folder):
    assert read(pack(under(prefix, FILES))) == [Bundle(FILES, folder=folder)]


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_chinese_names_survive_every_tar_dialect(dialect):
    files = {f"{'a' * 90}/{'退' * 20}.md": b"x", **FILES}
    assert read(tar_of(files, "w", format=dialect))[0].files == files


def test_the_global_header_of_a_git_archive_is_skipped():
    assert read(tar_of(FILES, pax_headers={"comment": "f" * 40}))[0].files == FILES


@either_format
def test_each_topmost_folder_with_a_skill_md_is_one_skill(pack):
    outer = {"SKILL.md": SKILL, "examples/inner/SKILL.md": SKILL}
    bundles = read(pack({"README.md": b"", "x/ab/skill.md": SKILL} | under("x/a/", outer)))
    assert bundles == [Bundle(outer, folder="a"), Bundle({"SKILL.md": SKILL}, folder="ab")]


@either_format
def test_what_macos_and_git_leave_behind_is_ignored(pack):
    clutter = ["__MACOSX/a/SKILL.md", "a/.DS_Store", "a/._SKILL.md", "a/.git/HEAD"]
    assert read(pack(under("a/", FILES) | dict.fromkeys(clutter, b"x"))) == [Bundle(FILES, folder="a")]


def test_windows_separators_and_folder_entries_are_understood():
    data = zip_of({"a\\": b"", "a/docs/": b"", "a\\SKILL.md": SKILL, "a\\docs\\b.md": b"b"})
    assert read(data)[0].files == {"SKILL.md": SKILL, "docs/b.md": b"b"}


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("退款政策.md", "gbk"), ("退款診.md", "gbk"), ("退款.md", "utf-8"), ("réponses.md", "cp437")],
)
def test_a_zip_name_in_an_undeclared_encoding_is_read(name, encoding):
    raw = name.encode(encoding)
    data = zip_of({"SKILL.md": SKILL, "#" * len(raw): b""}).replace(b"#" * len(raw), raw)
    assert set(read(data)[0].files) == {"SKILL.md", name}


@either_format
@pytest.mark.parametrize("path", ["../x", "a/../../x", "..\\x", "/x", "C:\\x", "__MACOSX/../../x"])
def test_a_path_out_of_the_archive_is_refused_even_beside_the_skill(pack, path):
    with pytest.raises(Invalid, match="outside"):
        read(pack({"a/SKILL.md": SKILL, path: b""}))


@pytest.mark.parametrize(
    "kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE, tarfile.GNUTYPE_SPARSE]
)
def test_a_tar_entry_that_is_no_ordinary_file_is_refused(kind):
    with pytest.raises(Invalid, match="ordinary file"):
        read(tar_of(FILES | {tar_entry("x", type=kind, linkname="SKILL.md"): b""}))


def test_a_pax_sparse_file_is_refused():
    with pytest.raises(Invalid, match="sparse"):
        read(tar_of(FILES | {tar_entry("x", pax_headers={"GNU.sparse.major": "1"}): b""}))


def test_a_link_in_a_zip_is_refused():
    link = zipfile.ZipInfo("x")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(Invalid, match="link"):
        read(zip_of(FILES | {link: b"SKILL.md"}))


def test_an_encrypted_zip_is_refused():
    data = bytearray(zip_of(FILES))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(Invalid, match="password"):
        read(bytes(data))


def test_a_compression_method_that_cannot_be_bounded_is_refused():
    with pytest.raises(Invalid, match="Deflate"):
        read(zip_of(FILES, zipfile.ZIP_BZIP2))


@either_format
def test_a_file_that_appears_twice_is_refused(pack):
    with pytest.raises(Invalid, match="twice"):
        read(pack(FILES | {"./SKILL.md": b"another"}))


@either_format
def test_an_archive_without_a_skill_says_so(pack):
    with pytest.raises(Invalid, match=r"no SKILL\.md"):
        read(pack({"README.md": SKILL}))


@either_format
def test_a_truncated_archive_is_never_read_in_part(pack):
    data = pack(FILES)
    for length in range(4, len(data), 7):
        with pytest.raises(Invalid, match="damaged"):
            read(data[:length])


@pytest.mark.parametrize("filler", [b"?", b"\0"])
def test_a_damaged_tar_header_is_not_taken_for_the_end(filler):
    data = tar_of(FILES, "w")
    at = data.index(b"notes.md")
    with pytest.raises(Invalid, match="damaged"):
        read(data[:at] + filler * 512 + data[at + 512 :])


def test_a_zip_bomb_is_refused_before_it_is_inflated():
    data = with_last_zip_entry_declaring(zip_of(FILES), limits.UPLOAD_BYTES + 1)
    with pytest.raises(TooLarge, match="100 MiB"):
        read(data)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: with_last_zip_entry_declaring(zip_of(FILES | {"x": bytes(32 * limits.MIB)}), 9), "damaged"),
        (lambda: gzip.compress(tar_entry("x", size=2**40).tobuf(tarfile.GNU_FORMAT)), "100 MiB"),
        (lambda: tar_of({tar_entry("x", pax_headers={"comment": "1" * 8 * limits.MIB}): b""}), "header"),
        (lambda: tar_of({"x" * 8 * limits.MIB: b""}, format=tarfile.GNU_FORMAT), "header"),
        (lambda: gzip.compress(bytes(32 * limits.MIB)), "damaged"),
        (lambda: b"PK\x03\x04" + b"PK\x01\x02".ljust(46, b"\0") * (unpacking.ENTRIES + 1), "entries"),
    ],
    ids=["lying zip size", "huge tar file", "pax header", "long name", "endless padding", "zip entries"],
)
def test_a_bomb_is_refused_in_little_memory(build, words):
    refusal, peak = refusal_and_peak_memory(build())
    assert words in refusal.message
    assert peak < 4 * limits.MIB


def test_folders_count_towards_the_entries_of_a_tar(monkeypatch):
    monkeypatch.setattr(unpacking, "ENTRIES", 10)
    folders = {tar_entry(str(number), type=tarfile.DIRTYPE): b"" for number in range(9)}
    assert read(tar_of({"SKILL.md": SKILL} | folders))
    with pytest.raises(TooLarge, match="entries"):
        read(tar_of(FILES | folders))


def test_the_size_limit_applies_to_each_skill_and_names_it():
    half = bytes(limits.BUNDLE_BYTES // 2)
    files = {"a/SKILL.md": SKILL, "a/x": half, "b/SKILL.md": SKILL, "b/x": half}
    assert len(read(zip_of(files, zipfile.ZIP_STORED))) == 2
    with pytest.raises(TooLarge, match=r"'b/'.*16 MiB"):
        read(zip_of(files | {"b/y": half}, zipfile.ZIP_STORED))


def test_the_number_of_skills_is_limited():
    files = {f"{number}/SKILL.md": SKILL for number in range(limits.BATCH_ITEMS)}
    assert len(read(zip_of(files))) == limits.BATCH_ITEMS
    with pytest.raises(TooLarge, match="1,001 skills"):
        read(zip_of(files | {"more/SKILL.md": SKILL}))


def test_executable_bits_survive_upload_and_download():
    [bundle] = read(tar_of(under("a/", FILES) | {tar_entry("a/run", mode=0o755): b"true"}))
    assert bundle.executable == {"run"}
    assert read(write_zip("a", bundle)) == [bundle]


def test_a_download_depends_on_neither_order_nor_time():
    data = write_zip("a", Bundle(FILES))
    assert data == write_zip("a", Bundle(dict(reversed(FILES.items()))))
    assert {info.date_time for info in zipfile.ZipFile(io.BytesIO(data)).infolist()} == {(1980, 1, 1, 0, 0, 0)}


@settings(max_examples=400)
@given(
    archive=st.sampled_from([zip_of(FILES), tar_of(FILES), tar_of(under("退/", FILES), "w")[:5120]]),
    edits=st.lists(st.tuples(st.integers(0, 5120), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_corrupted_archive_is_read_or_refused_and_never_crashes(archive, edits):
    data = bytearray(archive)
    for position, byte in edits:
        data[position % len(data)] = byte
    try:
        bundles = read(bytes(data))
    except (Invalid, TooLarge):
        return
    assert all("SKILL.md" in bundle.files for bundle in bundles)
