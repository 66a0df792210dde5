"""Find the skills in an upload, and pack one for download."""

import io
import stat
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext

from memoryhub.bundles.bundle import SKILL_MD, Bundle, is_skill_md, quoted, text_of_file
from memoryhub.bundles.unpacking import Member, is_archive, unpack
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge, located

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_UNIX = 3


def read_bundles(filename: str, data: bytes) -> list[Bundle]:
    return list(read_skills(filename, data).values())


def read_skills(filename: str, data: bytes) -> dict[str, Bundle]:
    """Every skill in a lone SKILL.md, a zip or a tar, by its folder and in that order. All of them, or a refusal."""
    if len(data) > limits.UPLOAD_BYTES:
        raise TooLarge(
            f"{quoted(filename)} is over the upload limit of {limits.UPLOAD_BYTES // limits.MIB} MiB. "
            "Upload it in parts."
        )
    if not is_archive(data):
        return {"": _lone_skill(filename, data)}
    skills = group_by_skill(unpack(data))
    if not skills:
        raise Invalid(f"{quoted(filename)} holds no SKILL.md. Put one at the top of each skill's folder.")
    if len(skills) > limits.BATCH_ITEMS:
        raise TooLarge(
            f"{quoted(filename)} holds {len(skills):,} skills, and the limit is {limits.BATCH_ITEMS:,}. "
            "Upload it in parts."
        )
    return {root: bundle_in(root, members) for root, members in sorted(skills.items())}


def write_zip(name: str | None, bundle: Bundle) -> bytes:
    """Zip the bundle in a folder `name/`, or at the root. The same bundle gives the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        add_to_zip(archive, name, bundle)
    return buffer.getvalue()


def add_to_zip(archive: zipfile.ZipFile, name: str | None, bundle: Bundle) -> None:
    for path, data in bundle.files.items():
        info = zipfile.ZipInfo(f"{name}/{path}" if name else path, date_time=(1980, 1, 1, 0, 0, 0))
        info.create_system = _UNIX
        info.external_attr = (stat.S_IFREG | (0o755 if path in bundle.executable else 0o644)) << 16
        # Stored, not deflated: builds of zlib differ in their output, and clients compare digests.
        archive.writestr(info, data, zipfile.ZIP_STORED)


def _lone_skill(filename: str, data: bytes) -> Bundle:
    if len(data) <= limits.BUNDLE_BYTES:
        text = text_of_file(data)
        # A failed download leaves an error page under the archive's name.
        if text is None or (filename.lower().endswith(_ARCHIVE_SUFFIXES) and not text.startswith("---")):
            raise Invalid(f"{quoted(filename)} is not a SKILL.md, a zip or a tar.gz. Upload one of those.")
    return Bundle({SKILL_MD: data})


def group_by_skill(members: list[Member]) -> dict[str, list[Member]]:
    """Give each file to the topmost folder above it that has a SKILL.md. Others belong to no skill."""
    roots = {folder for folder, name in map(_split, members) if is_skill_md(name)}
    skills: dict[str, list[Member]] = {}
    for member in members:
        root = next((folder for folder in _folders_above(member.path) if folder in roots), None)
        if root is not None:
            skills.setdefault(root, []).append(member)
    return skills


def _split(member: Member) -> tuple[str, str]:
    folder, slash, name = member.path.rpartition("/")
    return folder + slash, name


def _folders_above(path: str) -> Iterator[str]:
    """For `a/b/c`: the root, `a/` and `a/b/`."""
    yield (folder := "")
    for part in path.split("/")[:-1]:
        yield (folder := f"{folder}{part}/")


def bundle_in(root: str, members: list[Member]) -> Bundle:
    """Make a bundle of the archive's files under the folder `root`."""
    files: dict[str, bytes] = {}
    for member in members:
        path = member.path.removeprefix(root)
        if path in files:
            raise Invalid(f"The archive holds {quoted(member.path)} twice. Pack it again.")
        files[path] = member.data
    executable = frozenset(member.path.removeprefix(root) for member in members if member.executable)
    with located(f"In {quoted(root)}") if root else nullcontext():
        return Bundle(files, executable, folder=root.rstrip("/").rpartition("/")[2] or None)
