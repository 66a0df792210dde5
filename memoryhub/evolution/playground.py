"""Try an unsaved edit of a skill beside the live version, on a typed message or on train cases.

It makes no version and writes no audit entry. Only whoever asked sees the answers, which are deleted after a day.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.bundles.bundle import SKILL_MD, Bundle
from memoryhub.bundles.diff import diff_bundles
from memoryhub.bundles.permissions import permission_changes
from memoryhub.bundles.scanning import find_secrets
from memoryhub.evals.cases import suites
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Arm, Case, Experiment, FrozenCase, Trial
from memoryhub.evals.specs import Role, parse_case
from memoryhub.harness.components import Component
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from reviews.blinding import Reader
from reviews.ownership import is_barred_from
from reviews.version_files import Changes
from skills.evaluations.starting import endpoint_for
from skills.evaluations.tasks import enqueue
from skills.gating.arms import Production
from skills.models import Exchange, Skill, State, Version
from skills.versions import submissions

KEPT_FOR = timedelta(hours=24)
MOST_CASES = 10
# No case can have this key.
TYPED = ""


@dataclass(frozen=True)
class Answers:
    """One question, and what the live version and the edit made of it."""

    case: FrozenCase
    live: Trial
    edit: Trial


@transaction.atomic
def ask(
    base: Version, *, actor: Actor, text: str, message: str = "", cases: Collection[str] = (), endpoint_name: str = ""
) -> Exchange:
    """Queue a message and some train cases, by key, for the live version and for `base` with this SKILL.md."""
    actor.require(Right.AUTHOR)
    lock_against_erasure(actor.project_id)
    skill, around = base.skill, Production(actor.project).around(base)
    asked = [*_typed(message, skill, actor), *_chosen(cases, skill, actor)]
    if not asked:
        raise Invalid("Type a message, or pick a train case.")
    harnesses = around.harnesses(baseline=[skill.live])
    harnesses[Arm.CANDIDATE].append(_component(base, submissions.edited(base, SKILL_MD, text)))
    experiment = experiments.create_experiment(
        skill.suite,
        asked,
        harnesses=harnesses,
        endpoint=endpoint_for(base, endpoint_name),
        repeats=1,
        started_by=actor.account,
    )
    enqueue(experiment.id)
    return Exchange.objects.create(experiment=experiment, base=base, baseline=skill.live, text=text)


def own_exchanges(skill: Skill, actor: Actor) -> QuerySet[Exchange]:
    actor.require(Right.READ_CASES)
    own = Exchange.objects.filter(base__skill=skill, experiment__started_by=actor.account)
    return own.select_related("experiment", "base__skill", "baseline")


def find_exchange(exchange_id: UUID, skill: Skill, *, actor: Actor) -> Exchange:
    if exchange := own_exchanges(skill, actor).filter(id=exchange_id).first():
        return exchange
    raise NotFound("You have no such exchange. The playground keeps one for a day.")


def answers(exchange: Exchange) -> list[Answers]:
    """The answers so far, the typed message's first. One that has yet to come is a pending trial."""
    trials = {(trial.case_id, trial.arm): trial for trial in exchange.experiment.trials.all()}
    return [
        Answers(case, trials[case.id, Arm.BASELINE], trials[case.id, Arm.CANDIDATE])
        for case in exchange.experiment.cases.order_by("key")
    ]


def changes(exchange: Exchange) -> Changes:
    """How the edit differs from the version that it was made of."""
    before, after = exchange.base.bundle(), submissions.edited(exchange.base, SKILL_MD, exchange.text)
    return Changes(exchange.base, None, diff_bundles(before, after), permission_changes(before, after))


def keep_as_case(exchange: Exchange, *, actor: Actor) -> Case:
    """Make a train case of the typed message, with the edit's answer as its reference."""
    typed = next((each for each in answers(exchange) if each.case.key == TYPED), None)
    if typed is None or not typed.edit.output:
        raise Conflict("Only a typed message that the edit has answered can be kept.")
    spec = parse_case({"role": Role.TRAIN, "input": typed.case.input, "expected": typed.edit.output})
    return suites.add_case(exchange.base.skill.suite, spec, actor=actor)


def forget_exchanges(exchanges: QuerySet[Exchange]) -> None:
    Experiment.objects.filter(exchange__in=exchanges).only("id").delete()


def forget_old_exchanges() -> None:
    forget_exchanges(Exchange.objects.filter(created_at__lt=timezone.now() - KEPT_FOR))


def _typed(message: str, skill: Skill, actor: Actor) -> list[Case]:
    if not message.strip():
        return []
    case = suites.unsaved_case(skill.suite, replace(parse_case({"input": message}), key=TYPED), Role.TRAIN)
    # The live version's answer to a pair's task would tell which side of the pair is its own.
    if hidden := _awaiting_votes(actor, Q(skill=skill) | Q(evaluation__experiment__frozen_cases__suite=skill.suite)):
        raise Conflict(f"Until you have locked your votes on {hidden.label}, pick train cases instead.", code="blind")
    # Only for those who can read the holdout, since the refusal tells of it.
    holdout = skill.suite.cases.filter(role=Role.HOLDOUT, fingerprint=case.fingerprint)
    if actor.can(Right.REVIEW) and holdout.exists():
        raise Invalid("That is the input of a holdout case. The playground runs only train cases.")
    return [case]


def _chosen(keys: Collection[str], skill: Skill, actor: Actor) -> list[Case]:
    if len(keys) > MOST_CASES:
        raise Invalid(f"Pick {MOST_CASES} cases at most. To run them all, submit the draft and make a dry run.")
    cases = list(suites.visible_cases(skill.suite, actor).filter(role=Role.TRAIN, key__in=keys))
    if unknown := set(keys) - {case.key for case in cases}:
        raise Invalid(f"{skill} has no train case “{min(unknown)}”.")
    # A change of model is tested on train cases too.
    tested = FrozenCase.objects.filter(suite=skill.suite, key__in=keys, turn=None, role=Role.TRAIN)
    if hidden := _awaiting_votes(actor, Q(evaluation__in=tested.values("experiment"))):
        raise Conflict(f"These cases may be among your pairs. Lock your votes on {hidden} first.", code="blind")
    return cases


def _awaiting_votes(actor: Actor, which: Q) -> Version | None:
    """One of these versions on which the actor may still vote blind."""
    hidden = Version.objects.filter(which, id__in=Reader(actor).hidden, state__in=(State.EVALUATING, State.CANDIDATE))
    return next((each for each in hidden.distinct() if not is_barred_from(each, actor)), None)


def _component(base: Version, bundle: Bundle) -> Component:
    if found := find_secrets(bundle):
        raise Invalid(f"{found[0].path}, line {found[0].line}, holds a secret, so it is not sent to a model.")
    component = submissions.component_of(bundle, base)
    submissions.check_kind(base.skill, component.kind)
    return component
