"""Store a bundle as a new draft."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Role, User
from memoryhub.audit import chain
from memoryhub.bundles.bundle import Bundle, is_served
from memoryhub.bundles.manifest import Manifest, Problem, is_valid_name, read_manifest, suggested_name
from memoryhub.bundles.placement import read_placement
from memoryhub.bundles.security import scan
from memoryhub.evals.cases.suites import save_bundled_cases
from memoryhub.evals.formats.case_files import ImportOptions, read_cases
from memoryhub.evals.models import Suite
from memoryhub.evals.specs import CaseSpec
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import GUARDRAIL_KINDS, Kind
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, Refusal
from skills.gating.staleness import circumstances_for, is_same_test
from skills.models import AWAITS_CHANGES, ON_ITS_WAY, File, Skill, State, Version, named
from skills.versions.lifecycle import lock_names, lock_skill, require_in_service


def edited(version: Version, path: str, text: str) -> Bundle:
    """The version's files, with new text in one of them. That file keeps its line endings."""
    if (old := version.bundle()) is None:
        raise Conflict(f"{version.label} {version.why_no_files}, so there is nothing to edit.")
    text = text.replace("\r\n", "\n")
    content = (text.replace("\n", "\r\n") if b"\r\n" in old.files[path] else text).encode()
    return Bundle({**old.files, path: content}, executable=old.executable)


def component_of(bundle: Bundle, origin: Version) -> Component:
    """The component that an agent would be given, were the bundle a version of `origin`'s skill."""
    manifest = read_manifest(bundle)
    placement = read_placement(bundle, manifest)
    return Component(
        name=origin.skill.name,
        kind=placement.kind,
        trigger=placement.trigger,
        paths=placement.paths,
        description=manifest.description,
        instructions=manifest.instructions.strip(),
        config=placement.config,
        variables=placement.variables,
        files={path: content for path, content in bundle.files.items() if is_served(path)},
        executable=frozenset(filter(is_served, bundle.executable)),
    )


def submit_again(version: Version, *, actor: Actor, note: str = "") -> Version:
    """Make a new draft of an earlier version's files, as `git revert` would."""
    if (bundle := version.bundle()) is None:
        raise Conflict(f"{version.label} {version.why_no_files}, so there is nothing to submit.")
    return submit(
        bundle, actor=actor, name=version.skill.name, note=note or f"The same as {version.label}.", based_on=version
    )


@transaction.atomic
def submit(
    bundle: Bundle,
    *,
    actor: Actor,
    name: str | None = None,
    note: str = "",
    proposed: bool = False,
    based_on: Version | None = None,
    coauthors: Collection[User] = (),
    for_a_release: bool = False,
    **origin: Any,
) -> Version:
    """Store a bundle as the skill's next draft, and make the skill if it is new.

    A proposer sets `proposed`, and an editor names the version that it is `based_on`. A push from git gives the people
    who wrote it, and its `branch` and `authors`. Content that was rejected alone may be submitted `for_a_release`.
    """
    actor.require(Right.SUBMIT)
    if actor.role == Role.CI and not origin.get("authors"):
        raise Invalid("Name the commits' `authors`, since they must not approve this version. `mhub check` does.")
    manifest = read_manifest(bundle)
    known = actor.project.skills.filter(named(name)).first() if name else None
    # A renamed skill's files may give any of its names.
    name = known.name if known and manifest.name in known.names else name_for(bundle, manifest, name)
    placement = read_placement(bundle, manifest)
    if proposed or not coauthors:
        require_person_for(placement.kind, actor, proposed=proposed)
    findings = [asdict(each) for each in scan(bundle)]  # Before the lock, since it can take seconds.
    skill = _locked_skill(name, placement.kind, actor.project)
    check_kind(skill, placement.kind)
    retry_of = _refuse_repeat(skill, bundle, origin.get("branch", ""), is_alone=not for_a_release)
    require_in_service(skill)
    remarks = [Problem("placement", remark) for remark in placement.remarks]
    problems = [*manifest.problems, *remarks, *_keep_bundled_cases(bundle, skill, actor)]
    version = Version.objects.create(
        skill=skill,
        number=_next_number(skill),
        digest=bundle.digest,
        file_count=len(bundle.files),
        description=manifest.description,
        instructions=manifest.instructions.strip(),
        trigger=placement.trigger,
        paths=list(placement.paths),
        config=placement.config,
        variables=placement.variables,
        declared_version=_declared_version(manifest),
        problems=[asdict(problem) for problem in problems],
        findings=findings,
        note=note,
        submitted_by=actor.account,
        submitter_reads_holdout=actor.role_allows(Right.REVIEW),
        retry_of=retry_of,
        answers=_returned_version(skill, based_on, actor, origin.get("branch", "")),
        **origin,
    )
    version.coauthors.set(coauthors)
    File.objects.bulk_create(
        File(version=version, path=path, content=content, is_executable=path in bundle.executable)
        for path, content in bundle.files.items()
    )
    chain.record(actor, "version.submit", version, to_state=version.state, details={"digest": version.digest})
    return version


def submit_removal(skill: Skill, *, actor: Actor, coauthors: Collection[User] = (), **origin: Any) -> Version:
    """Store a draft that takes the skill out of the harness, for a release. Hold the skill's lock."""
    if skill.live is None:
        raise Conflict(f"No version of {skill} is live, so there is nothing to remove.")
    if not coauthors:
        require_person_for(skill.kind, actor)
    version = Version.objects.create(
        skill=skill,
        number=_next_number(skill),
        is_removal=True,
        digest=sha256_of(""),
        file_count=0,
        trigger=skill.live.trigger,
        findings=[],
        submitted_by=actor.account,
        submitter_reads_holdout=actor.role_allows(Right.REVIEW),
        **origin,
    )
    version.coauthors.set(coauthors)
    chain.record(actor, "version.submit", version, to_state=version.state, details={"removal": True})
    return version


def _next_number(skill: Skill) -> int:
    newest = skill.versions.only("number").first()
    return newest.number + 1 if newest else 1


def require_person_for(kind: str, actor: Actor, *, proposed: bool = False) -> None:
    """Refuse a guardrail or knowledge from a machine: people write what restrains an agent, and what is held true."""
    if not (proposed or actor.account.is_machine):
        return
    if kind in GUARDRAIL_KINDS:
        raise Forbidden(
            f"Only a person can make a version of the kind {kind}. A machine can send a suggestion instead.",
            code="suggest_only",
        )
    if kind == Kind.KNOWLEDGE:
        raise Forbidden("Only a person can make a version of the kind knowledge. Edit it by hand.", code="suggest_only")


def check_kind(skill: Skill, kind: Kind) -> None:
    """Raise `Conflict` unless the skill is of this kind, since a new version cannot change it."""
    if skill.kind != kind:
        raise Conflict(
            f"“{skill}” is of the kind {skill.kind}, but this bundle is of the kind {kind}. "
            f"Write `kind: {skill.kind}` in its frontmatter, or give it another name.",
            code="kind",
        )


def name_for(bundle: Bundle, manifest: Manifest, asked: str | None) -> str:
    """The name to store a bundle under: `asked`, or else its own. Refused if it is invalid, or the two disagree."""
    suggested = suggested_name(bundle, manifest)
    name = asked or suggested
    if name is None:
        raise Invalid(
            f"{bundle.folder or 'The text'} names no skill. A SKILL.md begins with `name:` between `---` lines."
        )
    require_valid_name(name)
    if manifest.name and name not in (manifest.name, suggested):
        raise Invalid(f"SKILL.md names the skill “{manifest.name}”, but it was sent as “{name}”. Make them agree.")
    return name


def require_valid_name(name: str) -> None:
    if not is_valid_name(name):
        raise Invalid(f"“{name}” cannot name a skill. Use up to 64 lower-case letters, digits and single hyphens.")


def _locked_skill(name: str, kind: Kind, project: Project) -> Skill:
    same_name = project.skills.filter(named(name))
    if not same_name.exists():
        lock_names(project)
    if (skill := same_name.first()) is None:
        suite, _ = Suite.objects.get_or_create(project=project, name=name)
        skill = Skill.objects.create(project=project, name=name, suite=suite, kind=kind.value)
    return lock_skill(skill.id)


def _refuse_repeat(skill: Skill, bundle: Bundle, branch: str, *, is_alone: bool) -> Version | None:
    """Refuse content that is live, waiting or purged, or was rejected as things stand. Returns its last version."""
    twins = skill.versions.filter(digest=bundle.digest)
    for twin in twins:
        # A job that runs again has not made the changes that were asked for.
        is_unanswered = branch and twin.state == State.RETURNED and is_alone
        if twin.is_purged or is_unanswered or twin.state in (*ON_ITS_WAY, State.PUBLISHED, State.RETIRED):
            raise Conflict(f"This bundle is identical to {twin}, which is in state “{twin.state}”.", code="identical")
        if is_alone and twin.rejected_under and is_same_test(twin.rejected_under, circumstances_for([twin])):
            raise Conflict(
                f"This bundle is identical to {twin}, which was rejected. It can be submitted again once the live "
                "version, the policy, the holdout, probe or safety cases, or something that it ran with has changed.",
                code="identical",
            )
    return twins.first()


def _returned_version(skill: Skill, based_on: Version | None, actor: Actor, branch: str) -> Version | None:
    """The returned version that a new draft answers: the one that was edited, or else its branch's or submitter's."""
    waiting = skill.versions.filter(AWAITS_CHANGES)
    own = waiting.filter(branch=branch) if branch else waiting.filter(branch="", submitted_by=actor.user)
    return (based_on and waiting.filter(id=based_on.id).first()) or own.first()


def _keep_bundled_cases(bundle: Bundle, skill: Skill, actor: Actor) -> list[Problem]:
    """Import the case files under `evals/`. What cannot be imported is a problem, and no reason to refuse."""
    specs: list[CaseSpec] = []
    remarks: list[str] = []
    for path, content in sorted(bundle.files.items()):
        folder, _, filename = path.rpartition("/")
        if folder == "evals" and filename.lower().endswith((".json", ".jsonl", ".csv", ".xlsx", ".yaml", ".yml")):
            try:
                reading = read_cases(filename, content, ImportOptions(beside=bundle.files))
            except Refusal as refusal:
                remarks.append(f"{path} was not imported. {refusal.message}")
            else:
                specs += reading.cases
                remarks += [f"{path}: {warning}" for warning in reading.warnings]
    if specs:
        remarks += save_bundled_cases(skill.suite, specs, bundle=bundle.digest, actor=actor)
    # What only replaced versions proposed is not worth a reviewer's time.
    standing = skill.versions.exclude(state__in=(State.WITHDRAWN, State.RETURNED)).values_list("digest", flat=True)
    skill.suite.proposed_cases.exclude(bundles=[]).exclude(bundles__overlap=[bundle.digest, *standing]).delete()
    return [Problem("bundled_cases", remark) for remark in remarks]


def _declared_version(manifest: Manifest) -> str:
    metadata = manifest.fields.get("metadata")
    nested = metadata.get("version") if isinstance(metadata, dict) else None
    return str(manifest.fields.get("version") or nested or "")[:64]
