"""Make drafts of many skills at once, from an upload or a repository, and settle clashes of names.

`plan` says what would become of each part, and `carry_out` does it. A clash holds back only its own part.
"""

import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import chain, count

from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.bundles.archives import read_skills
from memoryhub.bundles.bundle import Bundle, quoted
from memoryhub.bundles.manifest import NAME_LENGTH, Manifest, is_valid_name, read_manifest, renamed
from memoryhub.bundles.placement import read_placement
from memoryhub.bundles.repositories import Part
from memoryhub.lib.errors import Invalid, NotFound, Refusal, located
from skills.models import HeldFile, Skill, Version, named
from skills.versions.submissions import check_kind, name_for, require_person_for, submit

HELD_FOR = timedelta(hours=24)
VERSIONS_COMPARED = 20

# Each file's name and content.
Files = Sequence[tuple[str, bytes]]


@dataclass(frozen=True)
class Choices:
    """What the user decided about some of the parts, each named by its source."""

    rename: Mapping[str, str] = field(default_factory=dict)
    skip: Collection[str] = ()
    # Each is to be the next version of the skill that has its name, however little they are alike.
    update: Collection[str] = ()


@dataclass(frozen=True)
class Receipt:
    """What becomes of one part."""

    source: str
    name: str = ""
    bundle: Bundle | None = None
    # The project's skill of that name, and whether this part is taken for its next version.
    skill: Skill | None = None
    is_next: bool = False
    skipped: str = ""
    is_clash: bool = False
    suggested_name: str = ""
    version: Version | None = None


def parts_of_upload(files: Files, *, actor: Actor) -> list[Part]:
    """The skills in uploaded files. Unlike in a repository, each was meant, so one that is unfit refuses them all."""
    parts, seen = [], Counter[str]()
    for filename, data in files:
        seen[filename] += 1
        label = filename if seen[filename] == 1 else f"{filename} ({seen[filename]})"
        for folder, bundle in read_skills(filename, data).items():
            source = f"{label}/{folder}" if folder and len(files) > 1 else folder or label
            with located(f"In {quoted(source)}"):
                _name_of(bundle, actor)
            parts.append(Part(source, bundle))
    return parts


def plan(parts: Sequence[Part], choices: Choices, *, actor: Actor) -> list[Receipt]:
    """Say what importing would make of each part, and store nothing."""
    actor.require(Right.SUBMIT)
    _check(choices, {part.source for part in parts})
    receipts = [_alone(part, choices, actor) for part in parts]
    # Of several that could have one name, it goes to the first, unless the user chose another.
    holders: dict[str, Receipt] = {}
    claims = sorted(receipts, key=lambda each: (each.source in choices.rename, each.source not in choices.update))
    for receipt in claims:
        if not receipt.skipped:
            holders.setdefault(receipt.name, receipt)
    receipts = [_beside(holders.get(receipt.name), receipt) for receipt in receipts]
    taken = set(holders)
    return [replace(each, suggested_name=_suggest(each, taken, actor)) if each.is_clash else each for each in receipts]


def carry_out(receipts: Sequence[Receipt], *, actor: Actor, note: str = "") -> list[Receipt]:
    """Submit the parts that a plan does not skip, a transaction each."""
    done = []
    for receipt in receipts:
        if receipt.skipped or receipt.bundle is None:
            done.append(receipt)
            continue
        try:
            done.append(replace(receipt, version=submit(receipt.bundle, actor=actor, note=note)))
        except Refusal as refusal:
            done.append(replace(receipt, skipped=refusal.message))
    return done


def _check(choices: Choices, sources: Collection[str]) -> None:
    for source, times in Counter([*choices.rename, *set(choices.skip), *set(choices.update)]).items():
        if source not in sources:
            raise Invalid(f"The upload has no part {quoted(source)}. Give a `source` as the preview lists it.")
        if times > 1:
            raise Invalid(f"Choose only one of rename, skip and update for {quoted(source)}.")
    for source, name in choices.rename.items():
        if not is_valid_name(name):
            raise Invalid(
                f"{quoted(source)} cannot be named {quoted(name)}. "
                f"Use up to {NAME_LENGTH} lower-case letters, digits and single hyphens."
            )


def _name_of(bundle: Bundle, actor: Actor) -> str:
    manifest = read_manifest(bundle)
    require_person_for(read_placement(bundle, manifest).kind, actor)
    return name_for(bundle, manifest, None)


def _alone(part: Part, choices: Choices, actor: Actor) -> Receipt:
    """What would become of a part, if no other had its name."""
    if (bundle := part.bundle) is None:
        return Receipt(part.source, skipped=part.skipped)
    if part.source in choices.rename:
        bundle = renamed(bundle, choices.rename[part.source])
    try:
        receipt = Receipt(part.source, _name_of(bundle, actor), bundle)
    except Refusal as refusal:
        return Receipt(part.source, skipped=refusal.message)
    if part.source in choices.skip:
        return Receipt(part.source, receipt.name, skipped="You chose to skip it.")
    if (skill := actor.project.skills.filter(named(receipt.name)).first()) is None:
        return receipt
    receipt, manifest = replace(receipt, name=skill.name, skill=skill), read_manifest(bundle)
    try:
        check_kind(skill, read_placement(bundle, manifest).kind)
    except Refusal as refusal:
        return replace(receipt, is_clash=True, skipped=refusal.message)
    if part.source in choices.update or _continues(skill, manifest, actor):
        return replace(receipt, is_next=True)
    why = f"This project has a different skill named “{skill}”. Rename this one, or make it that skill's next version."
    return replace(receipt, is_clash=True, skipped=why)


def _continues(skill: Skill, manifest: Manifest, actor: Actor) -> bool:
    return any(_is_edit_of(version, manifest, actor) for version in skill.versions.all()[:VERSIONS_COMPARED])


def _is_edit_of(version: Version, manifest: Manifest, actor: Actor) -> bool:
    """Whether a SKILL.md reads as an edit of the version. Like instructions are not enough: publishers copy those."""
    if manifest.instructions == version.instructions:
        return True
    if manifest.description == version.description and version.submitted_by_id == actor.id:
        return True
    return _mostly_shared(manifest.description.split(), version.description.split()) and _mostly_shared(
        manifest.instructions.split(), version.instructions.split()
    )


def _mostly_shared(some: Collection[str], others: Collection[str]) -> bool:
    return 2 * len({*some} & {*others}) >= len({*some, *others})


def _beside(holder: Receipt | None, receipt: Receipt) -> Receipt:
    """What becomes of a part, given the one that gets its name."""
    if holder is None or holder is receipt or not (holder.bundle and receipt.bundle):
        return receipt
    if holder.bundle.digest == receipt.bundle.digest:
        return replace(receipt, is_next=False, skipped=f"It is a copy of {quoted(holder.source)}.")
    why = f"{quoted(holder.source)} has the name “{receipt.name}” already. Rename this one to import it too."
    return replace(receipt, is_next=False, is_clash=True, skipped=why)


def _suggest(receipt: Receipt, taken: set[str], actor: Actor) -> str:
    """Take a name from the folders above the part, which often name its publisher, or else from a number.

    It is free, or else that of the skill which the part became when it was last imported.
    """

    def fits(name: str) -> bool:
        assert receipt.bundle is not None
        skill = actor.project.skills.filter(named(name)).first()
        return skill is None or _continues(skill, read_manifest(receipt.bundle), actor)

    folders = (re.sub(r"[^a-z0-9]+", "-", each.lower()).strip("-") for each in receipt.source.split("/")[-3::-1])
    names: Iterator[str] = chain(
        (f"{folder}-{receipt.name}" for folder in folders if folder != "skills"),
        (f"{receipt.name[: NAME_LENGTH - 6].rstrip('-')}-{number}" for number in count(2)),
    )
    taken.add(name := next(each for each in names if is_valid_name(each) and each not in taken and fits(each)))
    return name


def hold(files: Files, *, actor: Actor) -> uuid.UUID:
    """Store uploaded files while their owner looks at the preview, and return the upload's id."""
    upload = uuid.uuid4()
    for position, (filename, content) in enumerate(files):
        where = {"project": actor.project, "owner": actor.account, "upload": upload, "position": position}
        HeldFile.objects.create(**where, filename=filename, content=content)
    return upload


def held_files(upload: uuid.UUID, *, actor: Actor) -> Files:
    if files := [(file.filename, bytes(file.content)) for file in _held(upload, actor)]:
        return files
    raise NotFound("That upload has been imported, or has waited for over a day. Upload it again.")


def release(upload: uuid.UUID, *, actor: Actor) -> None:
    _held(upload, actor).delete()


def forget_held_files() -> None:
    HeldFile.objects.filter(created_at__lt=timezone.now() - HELD_FOR).delete()


def _held(upload: uuid.UUID, actor: Actor) -> QuerySet[HeldFile]:
    return HeldFile.objects.filter(upload=upload, project=actor.project, owner=actor.account)
