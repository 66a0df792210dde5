"""Measure each judge against what people chose, and say which judges count.

`closed` is always the experiments whose votes may be used. The caller knows which those are.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import MD5

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evals import concurrency
from memoryhub.evals.judges.agreement import Figures, Verdict, measure
from memoryhub.evals.judges.judge_calls import pending, verdict_of
from memoryhub.evals.models import (
    ACTIVE,
    Answer,
    Arm,
    Experiment,
    FrozenCase,
    JudgeCall,
    JudgeVersion,
    Outcome,
    Status,
    Trial,
)
from memoryhub.evals.specs import Side

# A new judge version is asked about so many imported pairs and so many voted ones, the newest of each.
MOST_ASKED = 500
# With a larger share of its pairs still to judge, a judge could count on the strength of a lucky start.
MOST_WAITING = 0.2


def side_of(outcome: str) -> Side:
    """The better side of a pair whose first output is the baseline's, given the case's outcome."""
    return {Outcome.LOSS.value: Side.FIRST, Outcome.WIN.value: Side.SECOND}.get(outcome, Side.TIE)


def voted_cases(project_id: UUID, closed: QuerySet[Experiment]) -> QuerySet[FrozenCase]:
    """The voted cases of `closed` whose outputs differ. Equal outputs tie for anyone, and so prove nothing."""
    cases = FrozenCase.objects.filter(experiment__in=closed, experiment__suite__project=project_id, differs=True)
    return cases.exclude(voted="")


def _once_each(cases: QuerySet[FrozenCase]) -> list[UUID]:
    """The ids of the latest case with each input and two outputs. Voting on a pair again does not make it two."""
    shown = Trial.objects.filter(case=OuterRef("id"), repeat=OuterRef("shown_repeat"))
    outputs = [Subquery(shown.filter(arm=arm).values_list(MD5("output"))) for arm in Arm]
    rows = cases.order_by("created_at", "id").values_list("id", "fingerprint", *outputs)
    # An erased case has no fingerprint, and its result stands.
    return list({(fingerprint or case, *digests): case for case, fingerprint, *digests in rows}.values())


@dataclass(frozen=True)
class Compared:
    """People's choice beside the judge's, on an imported pair or a voted case."""

    id: UUID
    is_imported: bool
    label: Side
    verdict: Verdict


@dataclass(frozen=True)
class Standing:
    """How far a judge version's calibration has got, and whether it counts toward gates."""

    judge_version: JudgeVersion
    compared: list[Compared]
    # Pairs that it has yet to judge.
    waiting: int

    @cached_property
    def figures(self) -> Figures:
        return measure([(each.label, each.verdict) for each in self.compared])

    @property
    def on_votes(self) -> Figures:
        return measure([(each.label, each.verdict) for each in self.compared if not each.is_imported])

    @property
    def on_imports(self) -> Figures:
        return measure([(each.label, each.verdict) for each in self.compared if each.is_imported])

    @property
    def overturned(self) -> list[Compared]:
        """The pairs on which people and the judge chose differently."""
        return [each for each in self.compared if each.verdict.combined not in (None, each.label)]

    @cached_property
    def objection(self) -> str:
        """Why it does not count toward a gate, or nothing if it does."""
        judge_version, judge = self.judge_version, self.judge_version.judge
        if judge.is_recorded:
            return f"Its verdicts were imported, and it cannot be asked for more. {self.figures.shortfall}".strip()
        if judge.judge_versions.filter(number__gt=judge_version.number).exists():
            return "A later version has replaced it."
        if not judge.is_enabled:
            return "It is switched off."
        if not judge_version.is_intact:
            return "Its endpoint was changed or removed, or its instructions were erased, so its calibration is void."
        if self.waiting > MOST_WAITING * (listed := self.waiting + len(self.compared)):
            return f"It has ruled on only {len(self.compared):,} of its {listed:,} pairs."
        return self.figures.shortfall

    @property
    def counts(self) -> bool:
        return not self.objection


def standing_of(judge_version: JudgeVersion, closed: QuerySet[Experiment]) -> Standing:
    """Compare a judge's answers with the imported labels, and with the votes on the `closed` experiments."""
    voted = voted_cases(judge_version.judge.project_id, closed)
    judge_calls = judge_version.judge_calls.filter(Q(pair__isnull=False) | Q(case__in=_once_each(voted), trial=None))
    answers: dict[tuple[UUID, bool, Side], list[tuple[bool, str]]] = defaultdict(list)
    for pair, label, case, outcome, is_swapped, answer in judge_calls.values_list(
        "pair", "pair__label", "case", "case__voted", "is_swapped", "answer"
    ):
        answers[(pair, True, Side(label)) if pair else (case, False, side_of(outcome))].append((is_swapped, answer))
    compared = [
        Compared(*subject, verdict_of(orders))
        for subject, orders in answers.items()
        if all(answer != Answer.PENDING for _, answer in orders)
    ]
    return Standing(judge_version, compared, waiting=len(answers) - len(compared))


def panel_of(project: Project, closed: QuerySet[Experiment]) -> list[JudgeVersion]:
    """The project's judges that agree with people well enough to count toward gates now."""
    return [judge_version for judge_version in askable_judges(project) if standing_of(judge_version, closed).counts]


def askable_judges(project: Project) -> list[JudgeVersion]:
    """The project's judges that are switched on and can be asked, calibrated or not."""
    judge_versions = [judge.judge_version for judge in project.judges.filter(is_recorded=False, is_enabled=True)]
    return [judge_version for judge_version in judge_versions if judge_version.is_intact]


def queue_calibration(judge_versions: QuerySet[JudgeVersion]) -> None:
    """Queue the calibration of those judge versions that are idle, for the next sweep to start."""
    judge_versions.exclude(status__in=ACTIVE).update(status=Status.QUEUED, message="", leased_until=None)


def claim_due(closed: QuerySet[Experiment]) -> list[UUID]:
    """Store a judge call for each pair not yet asked about, and return the ids of judge versions that need work."""
    judge_versions = JudgeVersion.objects.filter(judge__is_recorded=False, status__in=(*ACTIVE, Status.DONE))
    for judge_version in judge_versions.select_related("judge__project", "endpoint"):
        if judge_version.is_intact:
            _list_new_pairs(judge_version, closed)
            if pending(judge_version, None).exists():
                queue_calibration(judge_versions.filter(id=judge_version.id))
    return concurrency.claim_abandoned(JudgeVersion.objects.all())


@transaction.atomic
def _list_new_pairs(judge_version: JudgeVersion, closed: QuerySet[Experiment]) -> None:
    project = judge_version.judge.project
    lock_against_erasure(project.id)
    judge_calls: list[JudgeCall] = []
    kinds: dict[str, QuerySet] = {"pair": project.labelled_pairs.all(), "case": voted_cases(project.id, closed)}
    for field, rows in kinds.items():
        asked = judge_version.judge_calls.filter(Q((field, OuterRef("id"))), trial=None)
        newest = rows.order_by("-created_at", "id").values("id")[:MOST_ASKED]
        for subject in rows.filter(~Exists(asked), id__in=newest).values_list("id", flat=True):
            about = {"judge_version": judge_version, f"{field}_id": subject}
            judge_calls += [JudgeCall(is_swapped=each, **about) for each in (False, True)]
    JudgeCall.objects.bulk_create(judge_calls, ignore_conflicts=True)
