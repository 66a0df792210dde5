"""Accept or drop proposed cases, and let the versions that have met them already have the benefit."""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evals.cases import suites
from memoryhub.evals.models import Case, FrozenCase, Outcome, Status, Suite
from memoryhub.evals.specs import CaseSpec, Role
from skills.evaluations.verdicts import judge
from skills.gating.staleness import protected_digest, safety_digest
from skills.models import ON_ITS_WAY, Skill, State, Version
from skills.versions.lifecycle import lock_skill


@transaction.atomic
def decide_on_cases(skill: Skill, *, accept: Collection[UUID] = (), drop: Collection[UUID] = (), actor: Actor) -> None:
    """Accept some proposed cases and drop others. A version that has run the accepted ones does not go stale."""
    lock_against_erasure(actor.project_id)
    skill = lock_skill(skill.id)
    skill.suite = Suite.objects.select_for_update(no_key=True).get(id=skill.suite_id)
    waiting = skill.versions.filter(state__in=ON_ITS_WAY, evaluation__isnull=False)
    before = {each: (safety_digest(each.together), protected_digest(each.together)) for each in waiting}
    # A bundle that was rejected for a case that is now dropped may be submitted again.
    lost = FrozenCase.objects.filter(
        digest__in=skill.suite.proposed_cases.filter(id__in=drop).values("digest"), outcome=Outcome.LOSS
    )
    Version.objects.filter(state=State.REJECTED, evaluation__in=lost.values("experiment")).update(rejected_under=None)
    accepted = suites.decide_on_proposed(skill.suite, accept=accept, drop=drop, actor=actor)
    for version in waiting if accepted else ():
        _count(accepted, version, *before[version])


@transaction.atomic
def edit_and_accept(skill: Skill, case: Case, spec: CaseSpec, *, actor: Actor) -> None:
    lock_against_erasure(actor.project_id)
    lock_skill(skill.id)
    suites.edit_proposed(case, spec, actor=actor)
    decide_on_cases(skill, accept=[case.id], actor=actor)


def _count(accepted: Sequence[Case], version: Version, safety_before: str, protected_before: str) -> None:
    evaluation = version.gating_evaluation
    waiting = evaluation.experiment.cases.filter(is_accepted=False)
    met = [case for case in accepted if waiting.filter(role=case.role, digest=case.digest).update(is_accepted=True)]
    unmet = {case.role for case in accepted if case not in met}
    if Role.SAFETY not in unmet and evaluation.safety_digest == safety_before:
        evaluation.safety_digest = safety_digest(version.together)
    if unmet.isdisjoint(suites.PROTECTED) and evaluation.protected_digest == protected_before:
        evaluation.protected_digest = protected_digest(version.together)
    evaluation.save(update_fields=["safety_digest", "protected_digest"])
    if met and version.state == State.CANDIDATE and evaluation.experiment.status == Status.DONE:
        judge(evaluation, version)
