"""Short ways to make components of any kind."""

import io
import stat
import zipfile

from memoryhub.bundles.bundle import Bundle
from memoryhub.bundles.starters import starter
from memoryhub.harness.kinds import Kind
from reviews import adoption
from skills.versions import submissions

POLICY = starter(Kind.TOOL_POLICY)


def component_md(name, fields="", body="Be brief."):
    return f"---\nname: {name}\ndescription: A part.\n{fields}\n---\n\n{body}\n"


def bundle(text, **files):
    return Bundle.from_texts({"SKILL.md": text, **files})


def draft(team, text, **files):
    return submissions.submit(bundle(text, **files), actor=team.author)


def adopted(team, text, **files):
    (result,) = adoption.adopt([draft(team, text, **files)], actor=team.reviewer, reason="In use.")
    assert not result.refusal
    return result.version


def zip_of(files, links=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        for path in links:
            info = zipfile.ZipInfo(path)
            info.external_attr = stat.S_IFLNK << 16
            archive.writestr(info, "AGENTS.md")
    return buffer.getvalue()
