"""Comments on a version, or on one line of its diff."""

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.bundles.bundle import text_of_file
from memoryhub.bundles.diff import lines_of
from memoryhub.lib.errors import Invalid
from reviews.blinding import Reader
from reviews.models import Comment, Side
from reviews.version_files import default_base, open_file
from skills.models import Version


def add_comment(
    version: Version, text: str, *, actor: Actor, path: str = "", line: int | None = None, side: str | None = None
) -> Comment:
    """Comment on a version, or on a line of one of its files. The old side is that of the version's usual diff."""
    actor.require(Right.AUTHOR)
    if not text.strip():
        raise Invalid("The comment is empty.")
    line_of = _owner_of_line(version, path, line, side, actor) if path or line is not None else None
    return version.comments.create(author=actor.account, text=text.strip(), line_of=line_of, path=path, line=line)


def visible_comments(reader: Reader, version: Version) -> QuerySet[Comment]:
    """A version's comments. A blind reviewer sees only their own, since others may talk of the results."""
    reader.actor.require(Right.INSPECT)
    # A release has one discussion. A comment on a line stays with its file.
    of_release = Q(version__release=version.release, line=None) if version.release_id else Q()
    comments = Comment.objects.filter(Q(version=version) | of_release).select_related("author")
    return comments.filter(author=reader.actor.user) if reader.is_blind_to(version) else comments


def _owner_of_line(version: Version, path: str, line: int | None, side: str | None, actor: Actor) -> Version:
    if not path or line is None:
        raise Invalid("To comment on a line, give both its file's path and its number.")
    if (owner := default_base(version) if side == Side.OLD else version) is None:
        raise Invalid(f"{version.label} is compared with no earlier version, so its diff has no old side.")
    if not 1 <= line <= len(lines_of(text_of_file(open_file(owner, path, actor=actor)) or "")):
        raise Invalid(f"{path} has no line {line:,} in {owner.label}.")
    return owner
