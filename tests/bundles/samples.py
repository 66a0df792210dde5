import io
import random
import string
import tarfile
import zipfile

from memoryhub.bundles.bundle import Bundle

SKILL = b"---\nname: refunds\ndescription: Answer questions about refunds.\n---\n\nRefund within 30 days.\n"


def skill(frontmatter="name: refunds\ndescription: Refunds.", body="Be brief.", *, files=None, **options):
    skill_md = f"---\n{frontmatter}\n---\n{body}\n".encode()
    return Bundle({"SKILL.md": skill_md, **(files or {})}, **options)


def zip_of(files, compression=zipfile.ZIP_DEFLATED):
    """Keys are names or ZipInfo objects."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tar_of(files, mode="w:gz", **options):
    """Keys are names or TarInfo objects."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def tar_entry(name, **attributes):
    info = tarfile.TarInfo(name)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))
