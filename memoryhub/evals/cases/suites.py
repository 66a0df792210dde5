"""Who may see and change a suite's cases, and the rules that keep the holdout apart."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.evals.cases import edited_sheets, from_runs, selection_sets
from memoryhub.evals.cases.edited_sheets import SheetOptions
from memoryhub.evals.models import Case, FrozenCase, Suite
from memoryhub.evals.specs import KEY_LENGTH, CaseSpec, Role, split_role
from memoryhub.lib import limits
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Conflict, Invalid, TooLarge
from memoryhub.runs.browsing import require_runs
from memoryhub.runs.models import Run

PROTECTED = (Role.HOLDOUT, Role.PROBE, Role.SAFETY)
# They guard what works today. A bundle may bring them, and a change that reaches their skill must meet them.
GUARDING = (Role.SAFETY, Role.PROBE)
HOLDOUT_PERCENT = 50
_CONTENT_FIELDS = [
    "key",
    "role",
    "input",
    "expected",
    "checks",
    "environment",
    "tags",
    "fingerprint",
    "digest",
    "bundled_digest",
    "is_accepted",
    "bundles",
    "replaces",
    "sheet",
    "label",
    "created_at",
]


def readable_roles(actor: Actor) -> list[Role]:
    """The roles of the cases whose inputs, checks and outputs the actor may see. Only this decides who sees holdout."""
    if not actor.can(Right.READ_CASES):
        return []
    return [role for role in Role if role != Role.HOLDOUT or actor.can(Right.REVIEW)]


def readable(actor: Actor) -> Q:
    """A filter for the cases, stored or frozen, that the actor may see."""
    return Q(role__in=readable_roles(actor)) & ~selection_sets.is_kept_from(actor)


def editable_roles(actor: Actor) -> list[Role]:
    return [role for role in Role if actor.can(_right_to_edit(role))]


def visible_cases(suite: Suite, actor: Actor) -> QuerySet[Case]:
    actor.require(Right.READ)
    return suite.cases.filter(readable(actor))


def sheet_names(suite: Suite, actor: Actor) -> list[str]:
    in_sheets = visible_cases(suite, actor).exclude(sheet="")
    return list(in_sheets.order_by("sheet").values_list("sheet", flat=True).distinct())


def count_by_role(suite: Suite) -> dict[str, int]:
    """How many cases the suite has of each role. Anyone may see these totals."""
    counts = dict(suite.cases.order_by().values_list("role").annotate(Count("id")))
    return {role.value: counts.get(role, 0) for role in Role}


@dataclass
class Plan:
    """What saving some cases would do."""

    created: list[Case] = field(default_factory=list)
    updated: list[Case] = field(default_factory=list)
    unchanged: list[Case] = field(default_factory=list)
    # The name of the sheet that they are rows of, whether it is stored already, and its cases that the file lacks.
    sheet: str = ""
    updates_sheet: bool = False
    gone: list[Case] = field(default_factory=list)
    removed: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def cases(self) -> list[Case]:
        return [*self.created, *self.updated, *self.unchanged]

    @property
    def by_role(self) -> dict[str, int]:
        return dict(Counter(case.role for case in self.cases))


def plan_cases(
    suite: Suite,
    specs: Sequence[CaseSpec],
    *,
    actor: Actor,
    role: Role | None = None,
    holdout_percent: int = HOLDOUT_PERCENT,
    sheet: SheetOptions | None = None,
) -> Plan:
    """Work out which cases a save would create, update or leave alone, and store nothing.

    A case with no role of its own takes `role`, or else keeps the role of the case that it replaces or that has its
    input, or else is split by a hash of its input. What an author brings is never split: they have seen it. With
    `sheet`, the cases come from a file, which may be an edit of an earlier one.
    """
    actor.require(Right.AUTHOR)
    if repeated := [key for key, count in Counter(spec.key for spec in specs).items() if count > 1]:
        raise Invalid(f"The key “{repeated[0]}” is used more than once. Give each case its own.")
    stored = visible_cases(suite, actor).exclude(sheet="").only("key", "role", "fingerprint", "sheet", "label", "suite")
    existing = _StoredCases(suite)
    taken = {case.sheet for case in existing.by_key.values()}
    edit = edited_sheets.match(specs, stored, sheet, taken=taken) if sheet else edited_sheets.Edit(specs)
    plan = Plan(sheet=edit.name, updates_sheet=not edit.is_new)
    plan.gone = [case for case in edit.gone if case.role in editable_roles(actor)]
    if edit.lookalike:
        plan.warnings.append(
            f"The sheet “{edit.lookalike}” has some of these IDs, but other inputs, so its cases stay as they are. "
            "If this file is an edit of it, choose it as the sheet to update."
        )
    for spec in edit.specs:
        split = split_role(spec.input, holdout_percent) if actor.can(Right.REVIEW) else Role.TRAIN
        chosen = spec.role or role or existing.role_of(spec, among=editable_roles(actor)) or split
        actor.require(_right_to_edit(chosen))
        old = existing.by_key.get(spec.key)
        if old and (old.role not in editable_roles(actor) or not (old.is_accepted or actor.can(Right.REVIEW))):
            raise Invalid(f"The key “{spec.key}” belongs to a case that only reviewers edit. Choose another.")
        case = unsaved_case(suite, spec, chosen, old)
        case.sheet, case.label = (edit.name, spec.label) if edit.name or not old else (old.sheet, old.label)
        existing.place(case, old, plan)
    unchecked = [case.id for case in plan.updated if not case.checks]
    if losing := suite.cases.filter(id__in=unchecked).exclude(checks=[]).count():
        plan.warnings.append(
            f"Cases that lose all their checks: {losing:,}. To keep checking the reference answer, choose that again."
        )
    return plan


def save_cases(
    suite: Suite,
    specs: Sequence[CaseSpec],
    *,
    actor: Actor,
    role: Role | None = None,
    holdout_percent: int = HOLDOUT_PERCENT,
    sheet: SheetOptions | None = None,
) -> Plan:
    """Add cases, all or none. One whose key is in use replaces the case of that key."""
    with _editing(suite):
        plan = plan_cases(suite, specs, actor=actor, role=role, holdout_percent=holdout_percent, sheet=sheet)
        _store(suite, plan, actor)
        if sheet and sheet.remove_gone:
            plan.removed = delete_cases(suite, plan.gone, actor=actor)
    return plan


@transaction.atomic
def add_case(suite: Suite, spec: CaseSpec, *, actor: Actor, made_from: Run | None = None) -> Case:
    """Add one case, and replace none."""
    if made_from and spec.role not in from_runs.roles_for(made_from):
        raise Invalid("A run becomes a source, probe or safety case, or only holdout if it is held aside.")
    lock_against_erasure(suite.project_id)
    if made_from:
        require_runs(made_from.id)
    with _editing(suite):
        plan = plan_cases(suite, [spec], actor=actor)
        if not plan.created:
            raise Invalid(f"There is a case with the key “{spec.key}” already. Edit it, or choose another key.")
        [case] = plan.created
        if made_from:
            case.run, case.run_hash, case.subject_hash = made_from, made_from.id_hash, made_from.subject_hash
        _store(suite, plan, actor)
    return case


def save_bundled_cases(suite: Suite, specs: Sequence[CaseSpec], *, bundle: str, actor: Actor) -> list[str]:
    """Keep the cases that came inside the bundle with this digest. Returns what its author should know of them.

    Safety cases and probes are proposed to a reviewer. The others are train cases.
    """
    actor.require(Right.SUBMIT)
    with _editing(suite):
        existing, plan, remarks = _StoredCases(suite), Plan(), []
        for spec in _with_own_keys(specs):
            try:
                if spec.role in GUARDING:
                    existing.place_proposed(unsaved_case(suite, spec, spec.role), bundle, plan)
                elif (old := existing.by_key.get(spec.key)) is None or _is_the_bundle_s(old):
                    case = unsaved_case(suite, spec, Role.TRAIN, old)
                    case.bundled_digest = case.digest
                    existing.place(case, old, plan)
            except (Invalid, TooLarge) as refusal:
                remarks.append(refusal.message)
        _store(suite, plan, actor)
    if seen := sum(spec.role == Role.HOLDOUT for spec in specs):
        remarks.append(f"Holdout cases that are kept as train cases, since authors can read a bundle: {seen:,}.")
    return remarks


@transaction.atomic
def propose_case(suite: Suite, spec: CaseSpec, *, actor: Actor, written_by: str = "", run: Run | None = None) -> bool:
    """Store a case that counts for nothing until a reviewer accepts it. False if it is there, or was dropped."""
    actor.require(Right.REVIEW)
    lock_against_erasure(suite.project_id)
    case = unsaved_case(suite, spec, spec.role or Role.TRAIN)
    case.is_accepted, case.written_by = False, written_by
    if run:
        require_runs(run.id)
        case.run, case.run_hash, case.subject_hash = run, run.id_hash, run.subject_hash
    with _editing(suite):
        existing = _StoredCases(suite)
        if (namesake := existing.by_key.get(case.key)) and (namesake.role == Role.TRAIN or namesake.bundles):
            case.key = _another_key(case.key, [case.role, case.digest])
        if case.key in existing.by_key or case.mark in suite.dropped:
            return False
        existing.place(case, None, Plan())
        case.save()
    return True


def proposed_cases(suite: Suite, actor: Actor) -> QuerySet[Case]:
    """The cases that wait for a reviewer. Nobody else sees them, since some are to be holdout."""
    actor.require(Right.REVIEW)
    return suite.proposed_cases.order_by("role", "created_at", "key")


def edit_proposed(case: Case, spec: CaseSpec, *, actor: Actor) -> None:
    """Change what a proposed case says. It still waits to be accepted."""
    actor.require(Right.REVIEW)
    edited, plan = unsaved_case(case.suite, replace(spec, key=case.key), spec.role or Role(case.role), case), Plan()
    edited.is_accepted, edited.bundles, edited.replaces = False, case.bundles, case.replaces
    with _editing(case.suite):
        if not case.suite.proposed_cases.filter(id=case.id).exists():
            raise Conflict("This case is no longer proposed. Nothing was changed.")
        _StoredCases(case.suite).place(edited, case, plan)
        _store(case.suite, plan, actor)


def decide_on_proposed(suite: Suite, *, accept: Collection[UUID], drop: Collection[UUID], actor: Actor) -> list[Case]:
    """Accept some proposed cases and drop others, all or none. Returns those that it accepted."""
    with _editing(suite):
        cases = list(proposed_cases(suite, actor).filter(id__in=[*accept, *drop]))
        if len(cases) != len(set(accept)) + len(set(drop)):
            raise Conflict("Name each case once, and only those that are still proposed. Nothing was changed.")
        accepted, dropped = [each for each in cases if each.id in accept], [each for each in cases if each.id in drop]
        suite.dropped += [case.mark for case in dropped]
        suite.save(update_fields=["dropped"])
        suite.proposed_cases.filter(id__in=drop).delete()
        for case in accepted:
            unedited = suite.cases.filter(key=case.replaces, role=case.role, digest=F("bundled_digest"))
            if delete_cases(suite, unedited, actor=actor):
                case.key = case.replaces
            case.is_accepted, case.bundles, case.replaces, case.created_at = True, [], "", timezone.now()
            case.save()
        for action, some in (("cases.accept", accepted), ("cases.drop", dropped)):
            if some:
                _changed(suite, action, Counter(case.role for case in some), actor)
    return accepted


def delete_cases(suite: Suite, cases: Iterable[Case], *, actor: Actor) -> int:
    """Delete cases from the suite, and return how many. Evaluations that used them keep their own copies."""
    actor.require(Right.AUTHOR)
    with _editing(suite):
        doomed = suite.cases.filter(id__in=[case.id for case in cases])
        roles = Counter(doomed.values_list("role", flat=True))
        for role in roles:
            actor.require(_right_to_edit(Role(role)))
        if roles:
            doomed.delete()
            _changed(suite, "cases.delete", roles, actor)
    return roles.total()


def erase_cases(cases: QuerySet[Case], *, actor: Actor) -> None:
    """Delete cases of any role and suite. Call it inside a transaction, before any audit entry."""
    for suite in Suite.objects.filter(id__in=cases.values("suite")).order_by("id").select_for_update(no_key=True):
        roles = Counter(cases.filter(suite=suite).values_list("role", flat=True))
        cases.filter(suite=suite).delete()
        _changed(suite, "cases.delete", roles, actor)


class _StoredCases:
    """A suite's cases in memory, so that a large import is checked without a query for each."""

    def __init__(self, suite: Suite) -> None:
        cases = suite.stored_cases.defer("input", "expected", "checks", "environment")
        self.by_key, self._dropped = {case.key: case for case in cases}, set(suite.dropped)
        shown = FrozenCase.objects.filter(suite=suite).exclude(role=Role.HOLDOUT)
        self.seen_by_authors = set(shown.values_list("fingerprint", flat=True).distinct())
        self.by_input: dict[str, dict[str, Case]] = {}
        for case in cases:
            self.by_input.setdefault(case.fingerprint, {})[case.key] = case

    def role_of(self, spec: CaseSpec, *, among: Sequence[Role]) -> Role | None:
        twins = self.by_input.get(spec.fingerprint, {})
        known = self.by_key.get(spec.key) or next(iter(twins.values()), None)
        return Role(known.role) if known and known.role in among else None

    def place(self, case: Case, old: Case | None, plan: Plan) -> None:
        self._keep_holdout_apart(case)
        if old is None:
            if len(self.by_key) >= limits.CASES_PER_SKILL:
                raise TooLarge(f"A skill can have at most {limits.CASES_PER_SKILL:,} cases.")
            plan.created.append(case)
        else:
            case.id, case.bundled_digest = old.id, case.bundled_digest or old.bundled_digest
            case.written_by = old.written_by
            if case.from_bundle and case.role == Role.HOLDOUT:
                raise Invalid(f"“{case.key}” came inside a bundle, so it cannot be holdout. Pin it as a probe.")
            if case.fingerprint == old.fingerprint:
                case.created_at = old.created_at
            is_same = all(getattr(case, name) == getattr(old, name) for name in ("digest", "role", "tags", "bundles"))
            is_same &= case.is_accepted == old.is_accepted
            (plan.unchanged if is_same else plan.updated).append(case)
            del self.by_input[old.fingerprint][old.key]
        self.by_key[case.key] = case
        self.by_input.setdefault(case.fingerprint, {})[case.key] = case

    def place_proposed(self, case: Case, bundle: str, plan: Plan) -> None:
        """Place a bundle's safety case or probe. It never changes one that judges a version, accepted or not."""
        case.bundled_digest, case.is_accepted, case.bundles = case.digest, False, [bundle]
        namesake = self.by_key.get(case.key)
        others = [*self.by_input.get(case.fingerprint, {}).values(), *filter(None, [namesake])]
        twins = [each for each in others if case.digest in (each.digest, each.bundled_digest)]
        if case.mark in self._dropped or any(each.is_accepted and each.role in GUARDING for each in twins):
            return
        if old := next((each for each in twins if not each.is_accepted and each.role == case.role), None):
            Case.objects.filter(id=old.id).update(bundles=sorted({*old.bundles, bundle}))
        elif namesake is None or _is_the_bundle_s(namesake):
            self.place(case, namesake, plan)
        else:
            if namesake.is_accepted and (namesake.role, namesake.digest) == (case.role, namesake.bundled_digest):
                case.replaces = case.key
            case.key = _another_key(case.key, [case.role, case.digest])
            if case.key not in self.by_key:
                self.place(case, None, plan)

    def _keep_holdout_apart(self, case: Case) -> None:
        for twin in self.by_input.get(case.fingerprint, {}).values():
            if case.role == Role.HOLDOUT and twin.role != Role.HOLDOUT:
                raise Invalid(
                    f"“{case.key}” cannot be holdout: authors can read its input in the {twin.role} case "
                    f"“{twin.key}”. Use a question that they have not seen."
                )
            if twin.role == Role.HOLDOUT and twin.key != case.key:
                # A twin in the holdout would count twice; one outside it would give the question away.
                raise Invalid(f"“{case.key}” has the same input as a holdout case. Remove or reword it.")
        if case.role == Role.HOLDOUT and case.fingerprint in self.seen_by_authors:
            raise Invalid(f"“{case.key}” cannot be holdout: authors can read its input in an earlier evaluation.")


def _is_the_bundle_s(case: Case) -> bool:
    """Whether a later bundle may change it: no person has edited or pinned it, or wrote it."""
    return (case.digest, case.role) == (case.bundled_digest, Role.TRAIN)


def _another_key(key: str, content: object) -> str:
    """A key for a case whose own is taken. The same content always gets the same one."""
    return f"{key[: KEY_LENGTH - 9]}-{_digest(content)[:8]}"


def _with_own_keys(specs: Sequence[CaseSpec]) -> list[CaseSpec]:
    """Two files of a bundle can give one key different checks. The last keeps the key, and neither is lost."""
    last, kept = {spec.key: spec for spec in specs}, {}
    for spec in specs:
        key = spec.key if spec == last[spec.key] else _another_key(spec.key, spec.as_dict())
        kept[key] = replace(spec, key=key)
    return list(kept.values())


def _right_to_edit(role: Role) -> Right:
    return Right.REVIEW if role in PROTECTED else Right.AUTHOR


def unsaved_case(suite: Suite, spec: CaseSpec, role: Role, old: Case | None = None) -> Case:
    checks, environment = [check.as_dict() for check in spec.checks], spec.environment.as_dict()
    return Case(
        suite=suite,
        key=spec.key,
        role=str(role),
        input=spec.input,
        expected=spec.expected,
        checks=checks,
        environment=environment,
        tags=old.tags if old and spec.keeps_tags else list(spec.tags),
        fingerprint=spec.fingerprint,
        digest=_digest([spec.input, spec.expected, checks, *([environment] if environment else [])]),
        created_at=timezone.now(),
    )


@contextmanager
def _editing(suite: Suite) -> Iterator[None]:
    with transaction.atomic():
        # Two imports at once must not put one input on both sides of the split.
        suite.dropped = Suite.objects.select_for_update(no_key=True).get(id=suite.id).dropped
        yield


def _store(suite: Suite, plan: Plan, actor: Actor) -> None:
    changed = plan.created + plan.updated
    # An unchanged row may have another ID now.
    Case.objects.bulk_create(
        plan.cases if plan.sheet else changed,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=_CONTENT_FIELDS,
    )
    if changed:
        _changed(suite, "cases.save", Counter(case.role for case in changed), actor)


def _changed(suite: Suite, action: str, roles: Counter[str], actor: Actor) -> None:
    protected = sorted(suite.cases.filter(role__in=PROTECTED).values_list("role", "digest"))
    safety = [digest for role, digest in protected if role == Role.SAFETY]
    suite.safety_digest = _digest(safety) if safety else ""
    suite.protected_digest = _digest(protected) if protected else ""
    suite.save(update_fields=["safety_digest", "protected_digest"])
    # Counts only: authors read the log, and even a key can give a holdout case away.
    chain.record(actor, action, suite, details=roles)


def _digest(value: object) -> str:
    return sha256_of(json.dumps(value, sort_keys=True))
