"""Evaluation: progress, totals, and each case's outputs."""

from itertools import groupby
from uuid import UUID

import django_filters
from django.db.models import Case, QuerySet, When
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryhub.accounts.access import Right
from memoryhub.evals.execution import experiments
from memoryhub.evals.judges import panels
from memoryhub.evals.models import Arm, FrozenCase, Outcome, Status, Trial, TrialStatus
from memoryhub.evals.results.totals import DOUBTS
from memoryhub.evals.specs import Role
from memoryhub.http.filters import ResultFilter
from memoryhub.web.pages import ProjectRequest, go, list_page, paginate, project_page, show_list
from memoryhub.web.rendering import raw, rendered, side_by_side
from memoryhub.web.screens.reviewing.switches import wants_raw_text
from reviews import decisions, results
from reviews.blinding import Reader
from reviews.pair_sampling import as_questions
from skills.evaluations import stopping
from skills.gating import gates
from skills.models import Evaluation, Purpose
from skills.versions import browsing
from skills.versions.notices import DECAYED

TRIALS_SHOWN = 6
_WORST_FIRST = (
    *(Outcome.LOSS, Outcome.UNCONFIRMED, Outcome.UNSCORED, Outcome.UNVOTED),
    *(Outcome.BOTH_FAIL, Outcome.WIN, Outcome.BOTH_PASS),
)


class EvaluationFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Skill", field_name="version__skill__name", lookup_expr="icontains")
    purpose = django_filters.ChoiceFilter(label="Kind", choices=Purpose.choices, empty_label="Any")
    status = django_filters.ChoiceFilter(
        label="Status", field_name="experiment__status", choices=Status.choices, empty_label="Any"
    )


def worst_first(cases: QuerySet[FrozenCase]) -> QuerySet[FrozenCase]:
    """The order in which cases are listed and stepped through."""
    by_outcome = Case(*(When(outcome=outcome, then=rank) for rank, outcome in enumerate(_WORST_FIRST)))
    return cases.order_by(by_outcome, Case(When(role=Role.SAFETY, then=0), default=1), "key", "id")


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = EvaluationFilter(request.GET, browsing.project_evaluations(request.actor))
    return list_page(request, "evaluations/index.html", filters)


@project_page
def detail(request: ProjectRequest, evaluation: Evaluation) -> HttpResponse:
    reader = Reader(request.actor)
    decided = results.gates(reader, evaluation)
    context = {
        "evaluation": evaluation,
        "version": evaluation.version,
        "is_blind": reader.is_blind_to(evaluation.version),
        "progress": experiments.progress(evaluation.experiment),
        "gates": decided,
        "seats": panels.judges_of(evaluation.experiment),
        "is_gain": gates.shows_gain(decided or ()),
    }
    if totals := results.totals(reader, evaluation):
        tallies = {"holdout": totals.holdout, "safety": totals.safety, "probe": totals.probes}
        context |= {"totals": totals, "tallies": tallies | {"source": totals.source, "train": totals.train}}
        context |= {"report": results.report(reader, evaluation), "solvers": results.by_solver(reader, evaluation)}
        context |= {"doubts": results.doubts(reader, evaluation), "by_tag": results.by_tag(reader, evaluation)}
        context["by_skill"] = results.by_skill(reader, evaluation)
        if evaluation.purpose == Purpose.RERUN:
            context["decayed"] = evaluation.experiment.cases.filter(DECAYED).count()
        if request.actor.can(Right.READ_CASES):
            cases = results.cases(reader, evaluation)
            filters = ResultFilter(request.GET, worst_first(cases.visible))
            context |= {"filters": filters.form, "page": paginate(request, filters.qs), "held_for": cases.held_for}
    return show_list(request, "evaluations/detail.html", context)


@project_page
def progress(request: ProjectRequest, evaluation: Evaluation) -> HttpResponse:
    """Render an evaluation's progress bar, which htmx polls. Once it has stopped, the whole page is reloaded."""
    if request.htmx and not evaluation.experiment.is_active:
        return HttpResponseClientRefresh()
    context = {"evaluation": evaluation, "progress": experiments.progress(evaluation.experiment)}
    return render(request, "evaluations/_progress.html#meter", context)


@project_page
def case(request: ProjectRequest, evaluation: Evaluation, case_id: UUID) -> HttpResponse:
    visible, is_raw = results.cases(Reader(request.actor), evaluation).visible, wants_raw_text(request)
    frozen = get_object_or_404(visible, id=case_id)
    trials = decisions.open_case(frozen, actor=request.actor).trials.order_by("repeat", "arm")
    repeats = [list(pair) for _, pair in groupby(trials, key=lambda trial: trial.repeat)]
    # The failures are what a reviewer came for, and may be two trials in sixty.
    repeats.sort(
        key=lambda pair: [
            all((each.arm, each.status) != (arm, TrialStatus.FAILED) for each in pair) for arm in reversed(Arm)
        ]
    )
    context = {
        "evaluation": evaluation,
        "version": evaluation.version,
        "case": frozen,
        "questions": as_questions(frozen.spec.checks),
        "is_raw": is_raw,
        **_place_of(frozen, ResultFilter(request.GET, worst_first(visible)).qs),
        "judge_calls": panels.statements(frozen),
        "repeats": [_with_outputs(pair, is_raw, highlight=True) for pair in repeats[:TRIALS_SHOWN]],
        "more_repeats": [_with_outputs(pair, is_raw, highlight=False) for pair in repeats[TRIALS_SHOWN:]],
        "finding": DOUBTS.get(frozen.finding),
    }
    return render(request, "evaluations/case.html", context)


@require_POST
@project_page
def cancel(request: ProjectRequest, evaluation: Evaluation) -> HttpResponse:
    stopping.cancel(evaluation, actor=request.actor)
    return go(request, "version", evaluation.version, say="Cancelled.")


@require_POST
@project_page
def resume(request: ProjectRequest, evaluation: Evaluation) -> HttpResponse:
    stopping.resume(evaluation, actor=request.actor)
    return go(request, "evaluation", evaluation)


def _place_of(case: FrozenCase, among: QuerySet[FrozenCase]) -> dict[str, object]:
    """Where the case is in the list that it was opened from, and its neighbours there."""
    ids = [None, *among.values_list("id", flat=True), None]
    if case.id not in ids:
        return {}
    place = ids.index(case.id)
    return {"place": place, "total": len(ids) - 2, "previous": ids[place - 1], "next": ids[place + 1]}


def _with_outputs(trials: list[Trial], is_raw: bool, *, highlight: bool) -> list[tuple[Trial, str]]:
    if highlight and len(trials) == len(Arm):
        outputs = side_by_side(trials[0].output, trials[1].output, as_raw=is_raw)
        return [(trials[0], outputs.left), (trials[1], outputs.right)]
    return [(trial, (raw if is_raw else rendered)(trial.output)) for trial in trials]
