"""List the files of an untrusted zip or tar in bounded time and memory. Nothing touches the disk."""

import io
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memoryhub.bundles.bundle import check_inside, quoted
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.zips import DAMAGE, ENTRIES, is_zip, open_zip

NAME_LENGTH = 1024
TAR_HEADER_BYTES = 64 * 1024
PAX_RECORDS = 32

_ZIP_UTF8 = 0x800
_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Member:
    path: str
    data: bytes
    executable: bool
    is_link: bool = False


def is_archive(data: bytes) -> bool:
    return is_zip(data) or data.startswith(_GZIP) or data[257:263] in (b"ustar\0", b"ustar ")


def unpack(data: bytes, *, with_links: bool = False) -> list[Member]:
    """Read a zip's or tar's files, without what macOS and Git leave. Links are refused, or listed but not followed."""
    try:
        members = list(_zip_members(data) if is_zip(data) else _tar_members(data))
    except (*DAMAGE, tarfile.TarError) as error:
        raise Invalid("The archive is damaged or incomplete. Pack it again, as a zip or tar.gz.") from error
    if not with_links and (link := next((member for member in members if member.is_link), None)):
        raise _not_a_file(link.path)
    return members


def _zip_members(data: bytes) -> Iterator[Member]:
    with open_zip(data, is_read=_zip_path, most_bytes=limits.UPLOAD_BYTES) as archive:
        for info in archive.infolist():
            if path := _zip_path(info):
                mode = info.external_attr >> 16
                yield Member(path, archive.read(info), executable=bool(mode & stat.S_IXUSR), is_link=stat.S_ISLNK(mode))


def _zip_path(info: zipfile.ZipInfo) -> str | None:
    """Where the entry belongs, or None when it is no file of the skill."""
    name = info.orig_filename
    if not info.flag_bits & _ZIP_UTF8:
        name = _decode_name(name.encode("cp437"))
    path = _wanted_path(name)
    kind = stat.S_IFMT(info.external_attr >> 16)
    if path is None or kind == stat.S_IFDIR:
        return None
    if kind not in (0, stat.S_IFREG, stat.S_IFLNK):
        raise _not_a_file(path)
    return None if name.endswith(("/", "\\")) else path


def _tar_members(data: bytes) -> Iterator[Member]:
    """Walk the headers ourselves.

    TarFile takes a damaged header for the end of the archive, and reads extended headers and
    sparse maps of any size before its caller can object.
    """
    stream = io.BufferedReader(_Gunzip(data)) if data.startswith(_GZIP) else io.BytesIO(data)
    unpacked = 0
    long_name = b""
    for _ in range(ENTRIES + 1):
        block = _read_blocks(stream, tarfile.BLOCKSIZE)
        if not any(block):
            _check_tar_end(stream)
            return
        header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        unpacked += max(header.size, 0)
        if unpacked > limits.UPLOAD_BYTES:
            raise TooLarge(
                f"The archive unpacks to more than the limit of {limits.UPLOAD_BYTES // limits.MIB} MiB "
                f"({limits.BUNDLE_BYTES // limits.MIB} MiB for each skill). Leave out its largest files."
            )
        if header.type in (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME):
            long_name = _read_long_name(stream, header) or long_name
            continue
        path = _wanted_path(_decode_name(long_name or header.name.encode(errors="surrogateescape")))
        long_name = b""
        if header.isdir():
            continue
        is_link = header.issym() or header.islnk()
        if path and not is_link and header.type not in (tarfile.REGTYPE, tarfile.AREGTYPE):
            raise _not_a_file(path)
        content = _read_blocks(stream, header.size)
        if path:
            yield Member(path, content, executable=bool(header.mode & stat.S_IXUSR), is_link=is_link)
    raise TooLarge(f"The archive has more than the limit of {ENTRIES:,} entries. Pack only the skills.")


class _Gunzip(io.RawIOBase):
    """One gzip stream. GzipFile would go on through millions of empty ones, or of padding bytes."""

    def __init__(self, data: bytes) -> None:
        self._source = io.BytesIO(data)
        self._inflater = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._source.read(64 * 1024)
            if chunk := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(chunk)] = chunk
                return len(chunk)
            if not packed:
                raise EOFError
        return 0


def _read_blocks(stream: io.BufferedIOBase, size: int) -> bytes:
    if size < 0 or len(content := stream.read(size)) < size:
        raise EOFError
    stream.read(-size % tarfile.BLOCKSIZE)
    return content


def _check_tar_end(stream: io.BufferedIOBase) -> None:
    # Only padding may follow. Reading it to the end also has gzip verify its checksum.
    if stream.read(limits.MIB).strip(b"\0") or stream.read(1):
        raise tarfile.ReadError("data after the end")


def _read_long_name(stream: io.BufferedIOBase, header: tarfile.TarInfo) -> bytes:
    """The name, if any, that an extended header gives the next entry."""
    if header.size > TAR_HEADER_BYTES:
        raise _header_too_large()
    content = _read_blocks(stream, header.size)
    if header.type == tarfile.GNUTYPE_LONGNAME:
        return content.rstrip(b"\0")
    records = dict(_pax_records(content))
    if any(key.startswith(b"GNU.sparse.") for key in records):
        raise Invalid("The archive holds a sparse file. Pack it again without --sparse.")
    return records.get(b"path", b"")


def _pax_records(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record reads `LENGTH key=value\\n`, and its length counts all of that."""
    for _ in range(PAX_RECORDS):
        if not content:
            return
        length = int(content[: content.index(b" ", 0, 8)])
        key, value = content[: length - 1].partition(b" ")[2].split(b"=", 1)
        yield key, value
        content = content[length:]
    raise _header_too_large()


def _decode_name(raw: bytes) -> str:
    """Archivers that do not say which encoding they use write the one of their system."""
    with suppress(UnicodeDecodeError):
        return raw.decode()
    # An accent between ASCII letters is often valid GBK too; Chinese comes in runs of high bytes.
    if re.search(rb"[\x80-\xff]{2}", raw):
        with suppress(UnicodeDecodeError):
            return raw.decode("gbk")
    return raw.decode("cp437")


def _wanted_path(name: str) -> str | None:
    name = name.replace("\\", "/")
    check_inside(name)
    if len(name) > NAME_LENGTH or name.count("/") > limits.NESTING:
        raise Invalid(f"The path {quoted(name)} is too long or too deeply nested. Shorten it.")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if any(part in ("__MACOSX", ".DS_Store", ".git") or part.startswith("._") for part in parts):
        return None
    return "/".join(parts) or None


def _header_too_large() -> TooLarge:
    return TooLarge(
        f"The archive has an extended header over the limit of {TAR_HEADER_BYTES // 1024} KiB or "
        f"{PAX_RECORDS} records. Pack it again without extended attributes, or as a zip."
    )


def _not_a_file(path: str) -> Invalid:
    return Invalid(f"{quoted(path)} is a link, a device or a sparse file. Replace it with an ordinary file.")
