"""Decide: one version, the evidence for it, and the next step."""

from functools import partial
from typing import Any

from django import forms
from django.db.models import Case, Q, When
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Right
from memoryhub.campaigns.browsing import maker_of
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Outcome
from memoryhub.evals.specs import Role
from memoryhub.evolution.proposals.evidence import evidence_for, proposal_of
from memoryhub.lib.errors import Refusal
from memoryhub.web.forms import remark
from memoryhub.web.pages import ProjectRequest, action_page, bind, link, project_page
from memoryhub.web.screens.reviewing.steps import ApproveForm
from reviews import adoption, comments, decisions, imported_results, version_files, voting
from reviews import results as reviews_results
from reviews.blinding import Reader
from reviews.ownership import is_own
from reviews.queue import Step, queue
from skills.gating import gates
from skills.gating.staleness import has_corrected_cases, why_stale
from skills.models import ON_ITS_WAY, Version
from skills.serving.harness import why_over_budget, why_second_architecture
from skills.versions.lifecycle import Action, is_allowed

CASES_SHOWN = 12
_WORST_FIRST = (
    Outcome.LOSS,
    Outcome.UNCONFIRMED,
    Outcome.UNSCORED,
    Outcome.UNVOTED,
    Outcome.BOTH_FAIL,
    Outcome.WIN,
    Outcome.BOTH_PASS,
)


class CommentForm(forms.Form):
    text = remark(required=True, label="Add a comment")


@project_page
def detail(request: ProjectRequest, version: Version) -> HttpResponse:
    reader, proposal = Reader(request.actor), proposal_of(version)
    may = {action.value: is_allowed(version, action, request.actor) for action in Action}
    may["withdraw"] &= is_own(version, request.actor)
    context = {
        "version": version,
        "proposal": proposal,
        "campaign": maker_of(version),
        "evidence": evidence_for(reader, proposal),
        "is_blind": reader.is_blind_to(version),
        "stale": why_stale(version),
        "corrected": has_corrected_cases(version),
        "note": reviews_results.note(reader, version),
        "is_adoptable": request.actor.can(Right.REVIEW)
        and version in adoption.adoptable(request.actor).filter(skill=version.skill),
        "evaluations": version.evaluations.select_related("experiment", "baseline")[:10],
        "reviews": reviews_results.locked_reviews(reader, version),
        "approvals": reviews_results.approvals(reader, version),
        "comments": comments.visible_comments(reader, version),
        "no_room": version.state in ON_ITS_WAY and (why_over_budget(version) or why_second_architecture(version)),
        "comment_form": CommentForm(),
        "may": may,
        "may_import": may[Action.EVALUATE] and imported_results.may_import(version, request.actor),
        **_next_step(request, version),
        **_results(reader, version),
    }
    if not (version.is_purged or reader.is_blind_to(version)):
        context["changes"] = version_files.changes(reader, version_files.default_base(version), version)
    return render(request, "versions/detail.html", context)


@project_page
def comment(request: ProjectRequest, version: Version) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    form, back = bind(CommentForm, request), link(request.actor.project, "version", version)
    add = partial(comments.add_comment, version)
    return action_page(
        request, form, add, title=f"Comment on {version}", button="Comment", say="Comment added.", back=back
    )


def _next_step(request: ProjectRequest, version: Version) -> dict[str, Any]:
    item = next(iter(queue(request.actor, Q(id=version.id))), None)
    if item is None or item.step != Step.DECIDE:
        return {"item": item}
    try:
        decisions.check_approval(version, request.actor)
    except Refusal as refusal:
        return {
            "item": item,
            "cannot_approve": refusal.message,
            "unopened": decisions.unopened_losses(version, request.actor),
        }
    return {"item": item, "approve_form": ApproveForm(version=version)}


def _results(reader: Reader, version: Version) -> dict[str, Any]:
    if (evaluation := reviews_results.current_evaluation(version)) is None:
        return {}
    decided = reviews_results.gates(reader, evaluation)
    results = {
        "evaluation": evaluation,
        "progress": experiments.progress(evaluation.experiment),
        "gates": decided,
        "nothing_compared": reviews_results.why_nothing_was_compared(reader, evaluation),
        "has_failed": any(gate.result == gates.Result.FAIL for gate in decided or ()),
        "is_gain": gates.shows_gain(decided or ()),
        "verdict": decided and gates.verdict(decided, evaluation.baseline_label),
        "totals": reviews_results.totals(reader, evaluation),
        "doubts": reviews_results.doubts(reader, evaluation),
        "report": reviews_results.report(reader, evaluation),
        "solvers": reviews_results.by_solver(reader, evaluation),
        "my_votes": reviews_results.revealed_votes(reader, voting.my_review(version, reader.actor)),
    }
    if reader.actor.can(Right.READ_CASES):
        cases = reviews_results.cases(reader, evaluation)
        worst_first = Case(*(When(outcome=outcome, then=rank) for rank, outcome in enumerate(_WORST_FIRST)))
        ranked = cases.visible.order_by(worst_first, "key")
        results["held_for"] = cases.held_for
        results["case_groups"] = [
            (title, role.value, ranked.filter(role=role)[:CASES_SHOWN])
            for title, role in (("Safety cases", Role.SAFETY), ("Probes", Role.PROBE), ("Claimed fixes", Role.SOURCE))
            # A proposal's evidence lists its fixes.
            if role != Role.SOURCE or not version.claims.exists()
        ]
    return results
